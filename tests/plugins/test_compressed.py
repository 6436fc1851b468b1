"""Compressed weights stay small and reach cpu's kernels. test_operators.py has these models' answers."""

import pytest
from support.command import (
    FILES,
    OPERATORS,
    PATIENT,
    assert_matches_fixture,
    backends_of,
    ferrule,
    ferrule_json,
    refusal,
)

LAYERS = {"weights": 8, "weights_bfloat16": 8, "dynamic": 8, "shifted": 1, "tokens_and_groups": 3}
FORMS = [".pt2", ".core.pt2"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", LAYERS)
def test_every_compressed_layer_is_one_node_on_cpu(name, form):
    nodes = ferrule_json("explain", OPERATORS / f"compressed_{name}{form}")["nodes"]
    products = [node for node in nodes if node["target"].endswith(("linear.default", "mm.default"))]
    expected = [("ferrule.quantized_linear.default", "cpu")] * LAYERS[name]
    assert [(node["target"], node["backend"]) for node in products] == expected


@pytest.mark.parametrize("extensions", ["none", "emulated"])
@pytest.mark.parametrize("name", LAYERS)
def test_each_arithmetic_gives_pytorchs_answers(name, extensions, tmp_path):
    model = f"compressed_{name}.pt2"
    assert_matches_fixture(model, OPERATORS / model, tmp_path, "--option", f"cpu.extensions={extensions}")


def test_a_backend_without_the_composite_gets_its_parts():
    placed = backends_of(OPERATORS / "compressed_weights.pt2", "--backends", "onednn")
    assert "ferrule.quantized_linear.default" not in placed
    assert placed["aten.linear.default"] == {"onednn"}


@pytest.mark.parametrize("name", ["four_bits.pt2", "four_bits_free.pt2"])
def test_four_bits_take_half_a_byte_in_a_program_file(name, tmp_path):
    ferrule("compile", FILES / name, "-o", tmp_path / "model.frl")
    assert 0.5 < (tmp_path / "model.frl").stat().st_size / (256 * 1024) < 0.6
    assert backends_of(tmp_path / "model.frl")["ferrule.quantized_linear.default"] == {"cpu"}


def test_another_subclass_is_refused_by_name_with_the_way_forward():
    message = refusal("run", FILES / "float8.pt2")
    assert "Float8Tensor" in message
    assert "IntxWeightOnlyConfig" in message


@pytest.mark.parametrize("form", FORMS)
def test_a_constant_scale_and_shift_fold_into_the_convolution(form):
    placed = backends_of(OPERATORS / f"fuse_frozen_batch_norm{form}")
    assert set(placed) - {"ferrule.reorder.default"} == {"aten.convolution.default", "aten.relu.default"}


@pytest.mark.parametrize("extensions", ["none", "emulated"])
@pytest.mark.parametrize("groups", ["convolution.default/q", "linear.default/q", "quantized_linear"])
def test_each_integer_arithmetic_conforms(groups, extensions):
    options = ("--filter", groups, "--cases", 170, "--option", f"cpu.extensions={extensions}")
    assert ferrule_json("conformance", "cpu", *options, *PATIENT)["passed"] > 100


@pytest.mark.parametrize("extensions", ["auto", "emulated"])
@pytest.mark.parametrize("groups", ["convolution.default/float32", "aten.linear.default/"])
def test_bfloat16_products_conform(groups, extensions):
    options = ("--option", f"cpu.extensions={extensions}", "--option", "cpu.precision=bf16")
    assert ferrule_json("conformance", "cpu", "--filter", groups, "--cases", 100, *options, *PATIENT)["passed"] > 50


def test_a_precision_that_does_not_exist_is_refused():
    assert "fp32 or bf16" in refusal("run", FILES / "network.pt2", "--option", "cpu.precision=fp16")
