"""One export with free dims runs at every shape that it allows, and at no other."""

import numpy as np
import pytest
from support.command import FILES, assert_model_matches, backends_of, ferrule, ferrule_json, outputs_of, refusal

FREE = FILES / "free.pt2"


def assert_matches(model, index, folder, *arguments):
    outputs = outputs_of(model, folder, "-i", FILES / f"free_inputs_{index}.npz", *arguments)
    for output, expected in zip(outputs, np.load(FILES / f"free_outputs_{index}.npz").values(), strict=True):
        assert_model_matches(output, expected)


@pytest.mark.parametrize("backend", ["onednn", "cpu", "reference", "xnnpack", "tosa", "mps"])
@pytest.mark.parametrize("name", ["free.pt2", "free.core.pt2"])
def test_every_backend_runs_other_shapes_from_the_archive_and_from_a_program_file(name, backend, tmp_path):
    ferrule("compile", FILES / name, "--backends", backend, "-o", tmp_path / "model.frl")
    assert backends_of(tmp_path / "model.frl", "--shape", "image=5x3x20x8")["aten.convolution.default"] == {backend}
    for index in range(3):
        assert_matches(FILES / name, index, tmp_path, "--backends", backend)
        assert_matches(tmp_path / "model.frl", index, tmp_path)


def test_shapes_are_lowered_ahead_and_new_ones_can_be_forbidden(tmp_path):
    program = tmp_path / "model.frl"
    shapes = ("--shape", "image=1x3x7x12,tokens=1x3", "--shape", "tokens=8x32", "--shape", "image=8x3x10x7")
    ferrule("compile", FREE, *shapes, "-o", program)
    assert [1, 4, 3, 5] in [node["shape"] for node in ferrule_json("explain", program)["nodes"]]
    for index in (0, 1):
        assert_matches(program, index, tmp_path, "--no-new-shapes")
        assert_matches(program, index, tmp_path, "--no-new-shapes", "--backends", "cpu")
    assert "not lowered ahead" in refusal("run", program, "-i", FILES / "free_inputs_2.npz", "--no-new-shapes")


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ("tokens=9x4", "dim 0 of the input image is 9, but the model was exported for at most 8"),
        ("tokens=2x33", "dim 1 of the input tokens is 33, but the model was exported for at most 32"),
        ("tokens=2x2", "dim 1 of the input tokens is 2, but the model was exported for at least 3"),
        ("image=2x4x9x9", "dim 1 of the input image is 4, but was exported with the fixed size 3"),
        ("image=2x3x9x9,tokens=3x5", "dim 0 of the input tokens is 3, but must be 2 to fit dim 0 of the input image"),
        ("longer=12", "dim 0 of the input longer is 12"),
        ("tokens=5", "the input tokens must have 2 dims"),
        ("words=5", "no input called words; it has image, tokens, longer"),
    ],
)
def test_a_shape_that_the_export_does_not_allow_is_refused_by_name(shape, words):
    assert words in refusal("explain", FREE, "--shape", shape)


def test_a_branch_on_a_size_is_taken_only_where_it_was_traced(tmp_path):
    np.save(tmp_path / "even.npy", np.zeros(6, np.float32))
    np.save(tmp_path / "odd.npy", np.zeros(5, np.float32))
    np.testing.assert_array_equal(outputs_of(FILES / "even.pt2", tmp_path, "-i", tmp_path / "even.npy"), [np.ones(6)])
    assert "['x'].size()[0] % 2" in refusal("run", FILES / "even.pt2", "-i", tmp_path / "odd.npy")


def test_a_static_model_has_only_its_own_shape():
    ferrule("explain", FILES / "network.pt2", "--shape", "input=1x3x8x8")
    assert "export it with dynamic_shapes" in refusal("explain", FILES / "network.pt2", "--shape", "input=2x3x8x8")
    assert "NAME=1x128" in ferrule("explain", FREE, "--shape", "1x128", status=2).stderr
