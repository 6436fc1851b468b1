"""ExecuTorch's own files, against PyTorch's answers."""

import shutil

import numpy as np
import pytest
from support.command import (
    EXECUTORCH,
    STATE_CALLS,
    assert_operator_matches,
    backends_of,
    ferrule,
    ferrule_json,
    outputs_of,
    refusal,
)

NAMES = sorted(path.stem for path in EXECUTORCH.glob("*.pte"))
# XNNPACK has its own formula for a row's scale and keeps a group's as bfloat16, and either can move a rounding.
ROUNDED = {"int8": 0.01, "int8_dynamic": 0.01, "int4": 0.02}


def inputs_of(name, folder):
    answers = np.load(EXECUTORCH / f"{name}.npz")
    np.savez(folder / "inputs.npz", **{key: answers[key] for key in answers if key.startswith("input_")})
    return "-i", folder / "inputs.npz"


def assert_gives_the_answers(name, model, folder, *arguments):
    answers = np.load(EXECUTORCH / f"{name}.npz")
    result = ferrule("run", model, *inputs_of(name, folder), "--repeat", STATE_CALLS, "-o", folder / "out", *arguments)
    assert ("no first value" in result.stderr) == (model.name == "state_unset.pte")
    assert len(list((folder / "out").iterdir())) == len(answers) - len(np.load(folder / "inputs.npz"))
    for path in (folder / "out").iterdir():
        output, expected = np.load(path), answers[path.stem.replace("output", "arr")]
        if name in ROUNDED:
            np.testing.assert_allclose(output, expected, atol=ROUNDED[name] * np.abs(expected).max())
        else:
            assert_operator_matches(output, expected, "float32", path.stem)


@pytest.mark.parametrize("backend", ["cpu", "reference", "tosa"])
@pytest.mark.parametrize("name", NAMES)
def test_matches_pytorch(name, backend, tmp_path):
    strict = ["--strict"] if backend == "reference" else []
    assert_gives_the_answers(name, EXECUTORCH / f"{name}.pte", tmp_path, "--backends", backend, *strict)


@pytest.mark.parametrize("name", ["network", "state", "external"])
def test_a_program_file_of_it_needs_nothing_else(name, tmp_path):
    ferrule("compile", EXECUTORCH / f"{name}.pte", "-o", tmp_path / "model.frl")
    assert_gives_the_answers(name, tmp_path / "model.frl", tmp_path)


def test_a_delegate_is_raised_to_the_operators_that_pytorch_had():
    nodes = ferrule_json("explain", EXECUTORCH / "network.pte", "--backends", "cpu", "--strict")["nodes"]
    assert [node["target"] for node in nodes].count("aten.convolution.default") == 2
    assert "aten.permute.default" not in {node["target"] for node in nodes}


def test_quantized_layers_stay_on_integers():
    nodes = ferrule_json("explain", EXECUTORCH / "int8.pte")["nodes"]
    assert {node["dtype"] for node in nodes if "convolution" in node["target"]} == {"int8"}
    for name in ("int4", "int8_dynamic"):
        assert backends_of(EXECUTORCH / f"{name}.pte")["ferrule.quantized_linear.default"] == {"cpu"}


def test_a_method_is_chosen_by_name(tmp_path):
    model = EXECUTORCH / "network.pte"
    assert outputs_of(model, tmp_path, "--model", "get_width") == [5]
    assert outputs_of(model, tmp_path, "--model", "get_scale") == [0.5]
    assert "no method called width; it has forward, get_" in refusal("run", model, "--model", "width")


def test_a_delegate_that_cannot_be_read_is_refused_by_name(tmp_path):
    (tmp_path / "model.pte").write_bytes((EXECUTORCH / "network.pte").read_bytes().replace(b"XnnpackB", b"Vulkan_B"))
    assert "Vulkan_Backend: Ferrule cannot read this delegate" in refusal("explain", tmp_path / "model.pte")


def test_every_unknown_kernel_is_listed(tmp_path):
    contents = (EXECUTORCH / "network_portable.pte").read_bytes()
    (tmp_path / "model.pte").write_bytes(
        contents.replace(b"aten::relu", b"acme::relu").replace(b"aten::mean", b"acme::mean")
    )
    message = refusal("explain", tmp_path / "model.pte")
    assert "acme.relu.out: Ferrule has no such operator" in message
    assert "acme.mean.out: Ferrule has no such operator" in message


def test_missing_data_is_named(tmp_path):
    shutil.copy(EXECUTORCH / "external.pte", tmp_path)
    assert "neither in the program nor in a .ptd file beside it" in refusal("explain", tmp_path / "external.pte")
    assert "name the .pte" in refusal("explain", EXECUTORCH / "weights.ptd")


def test_data_files_that_disagree_are_refused_unless_one_has_the_programs_name(tmp_path):
    shutil.copy(EXECUTORCH / "external_portable.pte", tmp_path / "model.pte")
    contents = (EXECUTORCH / "external_portable.ptd").read_bytes()
    (tmp_path / "first.ptd").write_bytes(contents)
    (tmp_path / "second.ptd").write_bytes(contents[:-512] + bytes(512))
    assert "give the right one the program's name" in refusal("explain", tmp_path / "model.pte")
    (tmp_path / "first.ptd").rename(tmp_path / "model.ptd")
    assert_gives_the_answers("external_portable", tmp_path / "model.pte", tmp_path)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.99])
def test_a_file_that_is_cut_short_is_refused(share, tmp_path):
    contents = (EXECUTORCH / "network.pte").read_bytes()
    (tmp_path / "model.pte").write_bytes(contents[: int(len(contents) * share)])
    assert "truncated" in refusal("explain", tmp_path / "model.pte")
