"""The XNNPACK backend on the fixtures, and its stored payloads."""

import numpy as np
import pytest
from support.command import OPERATORS, QUANTIZED, assert_matches_fixture, ferrule, ferrule_json, refusal
from support.placement import assert_takes_all_but, unused_operators

ON_XNNPACK = ("--backends", "xnnpack")
LIMITS = (
    "only constant weights and biases",
    "has no divisor of its own",
    "no 3-D convolution",
    "which the model tests for",
    "cannot clamp to a single value",
    "a dilated window meets padding",
)


def nodes_of(model, *arguments):
    nodes = ferrule_json("explain", model, *arguments)["nodes"]
    return [node for node in nodes if node["target"] != "ferrule.reorder.default"]


@pytest.mark.parametrize("name", sorted(path.name for path in OPERATORS.glob("*.pt2")))
def test_every_fixture_matches_pytorch(name, tmp_path):
    assert_matches_fixture(name, OPERATORS / name, tmp_path, *ON_XNNPACK, propagates_nan=False)
    assert_takes_all_but(LIMITS, OPERATORS / name, "xnnpack")


def test_the_fixtures_make_it_run_every_operator_it_declares():
    assert not unused_operators([*OPERATORS.glob("*.pt2"), *QUANTIZED.glob("*.pt2")], "xnnpack")


@pytest.mark.parametrize("form", [".pt2", ".core.pt2"])
def test_int8_layers_run_on_integers(form):
    nodes = nodes_of(QUANTIZED / f"deep_xnnpack_block{form}", *ON_XNNPACK)
    layers = [node for node in nodes if node["target"].split(".")[1] in ("convolution", "linear", "addmm")]
    assert [(node["backend"], node["dtype"]) for node in layers] == [("xnnpack", "int8")] * 3


def test_it_is_not_the_default_for_floats():
    assert "xnnpack" not in {node["backend"] for node in nodes_of(OPERATORS / "fuse_residual_block.pt2")}


def test_a_clamp_with_one_user_is_fused_into_its_producer():
    nodes = nodes_of(OPERATORS / "fuse_residual_block.pt2", *ON_XNNPACK, "--strict")
    clamps = [index for index, node in enumerate(nodes) if node["target"] == "aten.relu.default"]
    assert clamps
    assert all(nodes[index]["step"] == nodes[index - 1]["step"] for index in clamps)


def test_an_old_library_declines_a_run_time_right_side():
    if "aten.bmm.default" in ferrule_json("ops", "xnnpack")["backends"]["xnnpack"]:
        pytest.skip("this XNNPACK takes run-time weights")
    message = refusal("explain", QUANTIZED / "int8_pairs.pt2", *ON_XNNPACK, "--strict")
    assert "it has no visitor for aten.bmm.default" in message
    reasons = [node["declined"].get("xnnpack", "") for node in nodes_of(OPERATORS / "matmul.pt2", *ON_XNNPACK)]
    assert any("not ones computed at run time" in reason for reason in reasons)


def test_a_program_file_holds_each_weight_once_and_extract_puts_them_in_the_payload(tmp_path):
    model = OPERATORS / "conv_wide_enough_for_winograd.pt2"
    for backend in ("reference", "xnnpack"):
        ferrule("compile", model, "--backends", backend, "-o", tmp_path / f"{backend}.frl")
    ferrule("extract", tmp_path / "xnnpack.frl", "-o", tmp_path)
    payload = (tmp_path / "0.xnnpack").read_bytes()
    graph_offset, constants_size = np.frombuffer(payload, "<u4", 1, 10)[0], np.frombuffer(payload, "<u8", 1, 22)[0]
    assert (payload[4:8], payload[graph_offset + 4 : graph_offset + 8]) == (b"XH00", b"XN01")
    growth = (tmp_path / "xnnpack.frl").stat().st_size - (tmp_path / "reference.frl").stat().st_size
    assert growth < constants_size / 2
