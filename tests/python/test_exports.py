"""What an export says besides its operators: guards, assertions, views and shared buffers."""

import numpy as np
import pytest
from support.archives import edited, regraphed
from support.command import OPERATORS, ROOT

import ferrule

EXPORTS = ROOT / "tests/fixtures/exports"
in_both_forms = pytest.mark.parametrize("suffix", [".pt2", ".core.pt2"])


def ones(*shape):
    return np.ones(shape, np.float32)


def reloaded(model, folder):
    model.save(folder / "model.frl")
    return ferrule.load(folder / "model.frl")


def branch(model, length, first, second):
    return model(2, (ones(3), ones(length)), first=ones(first), second=ones(second)).tolist()


@in_both_forms
@pytest.mark.parametrize("name", ["branches", "branches_strict"])
def test_a_branch_on_sizes_runs_only_where_its_guards_hold(name, suffix, tmp_path):
    original = ferrule.load(EXPORTS / (name + suffix))
    for model in (original, reloaded(original, tmp_path)):
        assert branch(model, 6, 13, 9) == [3] * 6
        for sizes, guard in (((5, 13, 9), "% 2"), ((6, 9, 12), "& 4"), ((6, 12, 13), "% 3")):
            with pytest.raises(ferrule.Error, match=f"exported only for inputs with .*{guard}"):
                branch(model, *sizes)


@pytest.mark.parametrize("guard", ["math.gamma(L['first'].size()[0]) > 1", "L['other'].size()[0] > 1"])
def test_a_guard_that_cannot_be_evaluated_allows_only_the_exported_shapes(guard, tmp_path):
    path = regraphed(EXPORTS / "branches.pt2", tmp_path / "model.pt2", lambda root: root["guards_code"].append(guard))
    model = ferrule.load(path)
    assert branch(model, 4, 5, 6) == [3] * 4
    with pytest.raises(ferrule.Error, match="cannot evaluate"):
        branch(model, 6, 5, 6)


def test_a_lower_bound_lets_small_sizes_through_only_if_the_whole_size_has_one_of_two():
    model = ferrule.load(EXPORTS / "pairs.pt2")
    assert model(ones(4)).tolist() == [2, 2]
    with pytest.raises(ferrule.Error, match="at least 4"):
        model(ones(2))


@in_both_forms
@pytest.mark.parametrize("backend", [None, "reference", "xnnpack", "tosa", "mps"])
def test_a_broken_check_on_contents_fails_the_call(backend, suffix, tmp_path):
    original = ferrule.load(EXPORTS / f"checks{suffix}", backends=[backend] if backend else [])
    assert (backend or "cpu") in {node["backend"] for node in original.explain().nodes}
    for model in (original, reloaded(original, tmp_path)):
        for x, count, scale, words in (
            (ones(4), -2, 2, ">= 0"),
            (ones(4), 4, 2, "u0 <"),
            (ones(6), 3, 2, "Mod"),
            (ones(4), 2, 1.5, "0.5"),
            (ones(4) - 1, 2, 2, "Runtime assertion"),
            (ones(4) * 9, 2, 2, "x is too large"),
        ):
            with pytest.raises(ferrule.Error, match=f"the model's own check .*{words}"):
                model(x, count, np.float32(scale))
        assert model(ones(5), 4, np.float32(1.51)).tolist() == [4] * 5


def test_checks_fall_back_under_strict_placement():
    model = ferrule.load(EXPORTS / "checks.pt2", backends=["tosa"], strict=True)
    assert {"tosa", "cpu"} == {node["backend"] for node in model.explain().nodes}


@in_both_forms
def test_a_check_inside_a_block_sees_the_numbers_from_outside(suffix):
    model = ferrule.load(EXPORTS / f"check_in_block{suffix}")
    assert model(ones(2), 4).tolist() == [5, 5]
    with pytest.raises(ferrule.Error, match="the model's own check"):
        model(ones(2), 3)


@in_both_forms
def test_a_write_reaches_the_base_of_a_view_and_not_of_a_copy(suffix):
    expected = [ones(3, 3) * 2 for _ in range(7)]
    np.fill_diagonal(expected[0], 0)
    expected[1][:, 0] = expected[2][:, 1] = expected[3][2] = 0
    np.testing.assert_array_equal(ferrule.load(EXPORTS / f"views{suffix}")(ones(3, 3)), expected)


@in_both_forms
def test_a_squeeze_drops_a_free_dim_that_is_one(suffix, tmp_path):
    original = ferrule.load(EXPORTS / f"squeezes{suffix}", shapes=[{"inputs_0": (1, 4)}, {"inputs_0": (3, 4)}])
    for model in (original, reloaded(original, tmp_path)):
        assert [result.tolist() for result in model(ones(1, 4))] == [4, [4] * 4, 16]
        assert [result.tolist() for result in model(ones(2, 4))] == [[4, 4], [[4] * 4] * 2, [8] * 4]


@pytest.mark.parametrize("name", ["column", "unaligned_row", "transposed", "crossing", "unsaved", "unsaved_flat"])
def test_a_buffer_that_shares_elements_with_a_written_one_is_refused(name):
    with pytest.raises(ferrule.Error, match="writes to written, which shares its memory with read"):
        ferrule.load(EXPORTS / f"sharing_{name}.pt2")


def test_buffers_may_lie_between_each_others_elements():
    model = ferrule.load(EXPORTS / "sharing_interleaved.pt2")
    assert [model(ones(1)).tolist() for _ in range(2)] == [[1, 5, 9, 13]] * 2


def test_a_buffer_may_start_as_a_copy_of_a_written_one():
    np.testing.assert_array_equal(ferrule.load(EXPORTS / "sharing_unsaved_copy.pt2")(ones(1)).ravel(), range(16))


def test_infinities_may_be_bare_as_pytorch_2_6_wrote_them(tmp_path):
    def unquote(text):
        assert b'"-Infinity"' in text
        return text.replace(b'"-Infinity"', b"-Infinity").replace(b'"Infinity"', b"Infinity")

    model = ferrule.load(edited(EXPORTS / "infinity.pt2", tmp_path / "model.pt2", "models/model.json", unquote))
    assert model(np.float32([-1, 2])).tolist() == [-np.inf, 2]


@pytest.mark.parametrize("version", [None, 2, {"major": 7, "minor": 3}])
def test_an_archive_that_is_too_old_is_refused_in_words(version, tmp_path):
    def backdate(root):
        del root["schema_version"]
        root.update({"schema_version": version} if version else {})

    with pytest.raises(ferrule.Error, match=r"saved by a PyTorch before 2\.6"):
        ferrule.load(regraphed(EXPORTS / "infinity.pt2", tmp_path / "model.pt2", backdate))


@in_both_forms
def test_a_singular_matrix_is_an_error(suffix):
    with pytest.raises(ferrule.Error, match=r"singular|cannot factor|not positive-definite"):
        ferrule.load(OPERATORS / f"solutions{suffix}")(np.zeros((2, 4, 4), np.float32), ones(2, 4, 3))
