"""The MPS backend on its portable executor, and the fields of its payloads."""

import json
import subprocess

import pytest
from support.command import (
    OPERATORS,
    ROOT,
    assert_conforms,
    assert_matches_fixture,
    backends_of,
    ferrule,
    refusal,
)
from support.placement import assert_takes_all_but, unused_operators

ON_MPS = ("--backends", "mps")
HALF = ("--option", "mps.precision=fp16")
LIMITS = (
    "it has no (int64|bfloat16|float64)",
    "has no divisor of its own",
    "only 2-D convolution",
    "takes no empty tensors",
    "which the model tests for",
)


def decoded(name, folder, *arguments):
    ferrule("extract", OPERATORS / name, *ON_MPS, "--strict", *arguments, "-o", folder)
    options = ["--json", "--strict-json", "--defaults-json"]
    subprocess.run(["flatc", *options, ROOT / "plugins/mps/mps.fbs", "--", "0.mps"], cwd=folder, check=True)
    return json.loads((folder / "0.json").read_text().replace(" inf", " Infinity").replace("-inf", "-Infinity"))


def fields_of(graph):
    return [(node["kind_type"], node["kind"]) for node in graph["nodes"]]


def types_of(graph, ids):
    return [graph["tensors"][index]["type"] for index in ids]


@pytest.mark.parametrize("name", sorted(path.name for path in OPERATORS.glob("*.pt2")))
def test_every_fixture_matches_pytorch(name, tmp_path):
    assert_matches_fixture(name, OPERATORS / name, tmp_path, *ON_MPS)
    assert_takes_all_but(LIMITS, OPERATORS / name, "mps")


def test_the_fixtures_make_it_run_every_operator_it_declares():
    assert not unused_operators(OPERATORS.glob("*.pt2"), "mps")


def test_each_activation_is_one_node_with_its_fields(tmp_path):
    graph = decoded("activation_attributes.pt2", tmp_path)
    assert fields_of(graph) == [
        ("HardTanh", {"min_value": -0.5, "max_value": 2.0}),
        ("ReLU", {}),
        ("LeakyReLU", {"negative_slope": 0.01}),
        ("LeakyReLU", {"negative_slope": 3.0}),
        ("GELU", {"approximate": "none"}),
        ("GELU", {"approximate": "tanh"}),
        ("Softmax", {"dim": 0, "half_to_float": False}),
        ("LogSoftmax", {"dim": 1, "half_to_float": False}),
        ("Softmax", {"dim": 1, "half_to_float": True}),
        ("LogSoftmax", {"dim": 0, "half_to_float": True}),
    ]
    last = graph["nodes"][-1]
    assert types_of(graph, [*last["inputs"], last["output"]]) == ["Float16", "Float32"]
    assert len({node["debug_handle"] for node in graph["nodes"]}) == len(graph["nodes"])


def test_half_precision_has_casts_at_the_borders_and_writes_each_tensor_once(tmp_path):
    graph = decoded("fuse_residual_block.pt2", tmp_path, *HALF)
    first, *inner, last = graph["nodes"]
    assert (first["kind_type"], last["kind_type"]) == ("Cast", "Cast")
    assert types_of(graph, graph["inputs"] + graph["outputs"]) == ["Float32", "Float32"]
    assert {kind for node in inner for kind in types_of(graph, node["inputs"])} == {"Float16"}
    written = graph["inputs"] + [node["output"] for node in graph["nodes"]]
    assert len(set(written)) == len(written)
    assert all(tensor["host_id"] == -1 for tensor in graph["tensors"])


def test_it_takes_transposed_convolutions_and_indices():
    assert backends_of(OPERATORS / "conv_transposed.pt2", *ON_MPS)["aten.convolution.default"] >= {"mps"}
    assert backends_of(OPERATORS / "embedding.pt2", *ON_MPS, "--strict")["aten.index_select.default"] == {"mps"}


def test_it_conforms_in_half_precision():
    assert_conforms("mps", *HALF, "--filter", "float32", cases=400)


def test_a_wrong_option_is_refused():
    assert "must be fp32 or fp16" in refusal("ops", "mps", "--option", "mps.precision=half")
    assert "only on Apple's systems" in refusal("ops", "mps", "--option", "mps.executor=native")
