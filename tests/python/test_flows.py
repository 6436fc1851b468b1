"""Control flow, and sizes that depend on data: every fixture's calls in a row against PyTorch's."""

import copy

import numpy as np
import pytest
from support.archives import regraphed
from support.command import FLOWS, assert_operator_matches, ferrule_json, refusal
from support.command import ferrule as command
from test_interruptions import interrupted

import ferrule

MODELS = sorted(path.name for path in FLOWS.glob("*.pt2") if path.stem != "draws")


def calls_of(name):
    arrays = np.load(FLOWS / f"{name.split('.')[0]}.npz")
    return [
        [
            [arrays[key] for key in arrays if key.startswith(f"{call}_{part}_")]
            for part in ("input", "output", "written")
        ]
        for call in sorted({key.split("_")[0] for key in arrays})
    ]


def leaves(result):
    return [leaf for item in result for leaf in leaves(item)] if isinstance(result, tuple | list) else [result]


def assert_calls_match(model, name):
    for call, (inputs, outputs, written) in enumerate(calls_of(name)):
        results = leaves(model(*inputs))
        for index, (actual, expected) in enumerate(zip(results + inputs, outputs + written, strict=True)):
            assert actual.dtype == expected.dtype
            for part in (np.real, np.imag):
                assert_operator_matches(part(actual), part(expected), "float32", f"call {call}, array {index}")


@pytest.mark.parametrize("backends", ["cpu", "onednn", "xnnpack", "tosa", "reference"])
@pytest.mark.parametrize("name", MODELS)
def test_every_call_matches_pytorch(name, backends):
    assert_calls_match(ferrule.load(FLOWS / name, backends=backends), name)


@pytest.mark.parametrize("name", MODELS)
def test_a_program_file_does_too_with_no_fallback(name, tmp_path):
    command("compile", FLOWS / name, "-o", tmp_path / "model.frl", "--strict")
    assert_calls_match(ferrule.load(tmp_path / "model.frl", strict=True), name)


@pytest.mark.parametrize("name", MODELS)
def test_verify_and_the_profile_follow_the_call(name):
    command("verify", FLOWS / name)
    assert ferrule_json("bench", FLOWS / name, "--repeat", 2, "--profile")["profile"]["steps"]


def test_the_command_writes_as_many_rows_as_were_found(tmp_path):
    for inputs, outputs, _ in calls_of("detections"):
        np.savez(tmp_path / "in.npz", *inputs)
        command("run", FLOWS / "detections.pt2", "-i", tmp_path / "in.npz", "-o", tmp_path)
        np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), outputs[0], strict=True)
    assert {0, 1} < {len(outputs[0]) for _, outputs, _ in calls_of("detections")}


def test_each_branch_is_placed_like_any_graph():
    nodes = ferrule_json("explain", FLOWS / "branches.pt2", "--backends", "xnnpack")["nodes"]
    assert [node["backend"] for node in nodes if node["target"] == "aten.linear.default"] == ["xnnpack"] * 2


def test_a_dim_that_depends_on_data_is_shown_as_free():
    assert [list(output.free_dims) for output in ferrule.load(FLOWS / "detections.pt2").outputs] == [[0], [0]]


def test_a_loop_without_end_can_be_interrupted_and_the_model_stays_usable():
    model = ferrule.load(FLOWS / "halving.pt2")
    with interrupted():
        model(np.full(4, np.inf, np.float32))
    assert_calls_match(model, "halving")


def test_a_reset_brings_back_state_that_several_stages_write():
    model = ferrule.load(FLOWS / "writes.pt2")
    assert_calls_match(model, "writes")
    model.reset()
    assert_calls_match(model, "writes")


def test_a_free_integer_keeps_to_the_exports_guards():
    model = ferrule.load(FLOWS / "free_integer.pt2")
    assert model(np.ones(3, np.float32), 5)[1].shape == (15,)
    with pytest.raises(ferrule.Error):
        model(np.ones(3, np.float32), -2)


def nest(root, levels):
    """Makes the first branch hold a copy of the whole model, again and again."""
    whole = copy.deepcopy(graph := root["graph_module"]["graph"])
    for _ in range(levels - 1):
        (cond,) = (node for node in graph["nodes"] if node["target"].endswith(".cond"))
        operands = cond["inputs"][3]["arg"]["as_tensors"]
        graph = cond["inputs"][1]["arg"]["as_graph"]["graph"] = copy.deepcopy(whole)
        graph["inputs"] = [{"as_tensor": operand} for operand in operands]


def test_nesting_has_a_limit(tmp_path):
    source = FLOWS / "branches.pt2"
    assert_calls_match(ferrule.load(regraphed(source, tmp_path / "a.pt2", lambda root: nest(root, 64))), "branches")
    assert "limit of 64 levels" in refusal("run", regraphed(source, tmp_path / "b.pt2", lambda root: nest(root, 65)))
