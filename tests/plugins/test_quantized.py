"""PT2E models against PyTorch's answers, with and without a backend that computes on integers."""

import pytest
from support.command import QUANTIZED, assert_within_steps, ferrule, ferrule_json, outputs_of

MODELS = sorted(path.name for path in QUANTIZED.glob("*.pt2"))


@pytest.mark.parametrize("backend", ["reference", "cpu", "mps", "onednn", "tosa", "xnnpack"])
@pytest.mark.parametrize("name", MODELS)
def test_matches_pytorch_from_a_program_file(name, backend, tmp_path):
    ferrule("compile", QUANTIZED / name, "--backends", backend, "-o", tmp_path / "model.frl")
    assert_within_steps(name, outputs_of(tmp_path / "model.frl", tmp_path, "--strict"))
    nodes = ferrule_json("explain", tmp_path / "model.frl")["nodes"]
    convolutions = {node["backend"] for node in nodes if node["target"] == "aten.convolution.default"}
    assert not convolutions or backend in convolutions


@pytest.mark.parametrize("name", ["deep_int8_block.pt2", "deep_xnnpack_block.core.pt2"])
def test_with_no_integer_backend_the_weights_are_dequantized_once_and_nothing_is_slow(name):
    nodes = ferrule_json("explain", QUANTIZED / name, "--backends", "onednn")["nodes"]
    assert {node["backend"] for node in nodes if node["target"] == "aten.convolution.default"} == {"onednn"}
    assert not [node for node in nodes if "per_channel" in node["target"] or node["backend"] == "reference"]


@pytest.mark.parametrize("form", [".pt2", ".core.pt2"])
def test_int8_layers_run_on_integers_on_cpu_by_default(form):
    nodes = ferrule_json("explain", QUANTIZED / f"deep_xnnpack_block{form}")["nodes"]
    layers = [node for node in nodes if node["target"].split(".")[1] in ("convolution", "linear", "addmm")]
    assert [(node["backend"], node["dtype"]) for node in layers] == [("cpu", "int8")] * 3


def test_a_float_pattern_says_why_it_is_no_integer_node():
    nodes = ferrule_json("explain", QUANTIZED / "int16_layers.pt2", "--backends", "tosa")["nodes"]
    convolution = next(node for node in nodes if node["target"] == "aten.convolution.default")
    assert (convolution["backend"], convolution["dtype"]) == ("tosa", "float32")
    assert convolution["declined"]["tosa"].startswith("as an integer node, int16 needs the int16 extension")
