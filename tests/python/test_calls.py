"""Calling a model as the module was called."""

import pickle
import sys

import numpy as np
import pytest
from support.command import FILES, OPERATORS, ROOT, assert_model_matches, assert_operator_matches

import ferrule

CALLS = FILES.with_name("calls")
IMAGE = np.load(FILES / "network_input.npy")
SCORES = np.load(FILES / "network_output.npy")


@pytest.fixture(scope="module")
def network():
    return ferrule.load(FILES / "network.pt2")


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.asfortranarray,
        np.ndarray.tolist,
        OnlyDLPack,
        unaligned,
        lambda image: OnlyDLPack(np.asfortranarray(image)),
        lambda image: image[..., ::-1].copy()[..., ::-1],
        lambda image: np.frombuffer(image.tobytes(), image.dtype).reshape(image.shape),
        lambda image: image.astype(">f4"),
        lambda image: image.astype(np.float64),
    ],
)
def test_one_tensor_in_any_form_gives_one_array(network, form):
    assert_model_matches(network(form(IMAGE)), SCORES)
    assert_model_matches(network(input=form(IMAGE)), SCORES)
    assert "torch" not in sys.modules


def test_results_are_the_callers_to_keep():
    model = ferrule.load(FILES / "network.pt2")
    first = model(IMAGE)
    model(IMAGE * 0)[:] = 0
    del model
    assert_model_matches(first, SCORES)


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack])
def test_an_input_is_not_copied_so_a_write_reaches_the_caller(wrap):
    model = ferrule.load(OPERATORS / "input_written.pt2")
    x, y = np.ones((2, 3), np.float32), np.ones(3, np.float32)
    model(wrap(x), wrap(y))
    assert not np.array_equal(x, np.ones((2, 3)))
    for unfit in (np.asfortranarray(x), x.astype(np.float64), np.broadcast_to(x, x.shape), x.astype(">f4")):
        with pytest.raises(ferrule.Error, match="must be a writable float32 array in C order"):
            model(unfit, y)


@pytest.mark.parametrize("is_saved", [False, True])
def test_arguments_and_results_have_the_modules_structure(is_saved, tmp_path):
    model = ferrule.load(FILES / "structured.pt2")
    if is_saved:
        model.save(tmp_path / "structured.frl")
        model = ferrule.load(tmp_path / "structured.frl")
    x, one = np.arange(15, dtype=np.float32).reshape(5, 3), np.ones(3, np.float32)
    result = model(x, (one * 3, one), {"bias": one}, True, scale=2.0)
    for parts, report, nothing, half in (result, pickle.loads(pickle.dumps(result))):
        assert (list(parts), parts["rows"], nothing, half) == (["rows", "range", "halves"], 5, None, 0.5)
        assert (parts["range"].low, parts["range"].high, parts["range"]) == (0, 14, (0, 14))
        assert [part.shape for part in parts["halves"]] == [(5, 1), (5, 2)]
        assert report.note is None
        np.testing.assert_array_equal(report.total, (x + 3) * 2)
    by_name = model(scale=2.0, named={"bias": one}, pair=[one * 3, one], x=x)
    np.testing.assert_array_equal(by_name[1]["total"], result[1][0])


def test_what_the_export_got_by_keyword_is_never_matched_by_position(tmp_path):
    """The module is `forward(x, scale=None, shift=None)`, and a file has the keywords in the export's order."""
    x, scale, shift = (np.full(3, value, np.float32) for value in (2, 10, 1))
    model = ferrule.load(CALLS / "keywords_reversed.pt2")
    model.save(tmp_path / "model.frl")
    for form in (model, ferrule.load(tmp_path / "model.frl"), pickle.loads(pickle.dumps(model))):
        assert form(x, scale=scale, shift=shift).tolist() == form(shift=shift, x=x, scale=scale).tolist() == [21] * 3
        with pytest.raises(TypeError, match=r"give \['shift', 'scale'\] by keyword"):
            form(x, scale, shift)
        with pytest.raises(TypeError, match="by keyword"):
            form.verify((x, scale, shift))


@pytest.mark.parametrize("name", ["keyword_after_gap", "none_between"])
def test_a_tensor_for_a_parameter_that_the_export_lacks_does_not_slide_to_the_next(name):
    model, x = ferrule.load(CALLS / f"{name}.pt2"), np.full(3, 3, np.float32)
    assert model(x, shift=x).tolist() == [6] * 3
    with pytest.raises(TypeError, match="shift"):
        model(x, x)


def test_a_program_of_the_first_release_still_takes_positions(caplog):
    frozen = ROOT / "tests/compatibility/1"
    outputs = ferrule.load(frozen / "cpu_free.frl")(*np.load(frozen / "cpu_free.inputs.npz").values())
    for output, expected in zip(outputs, np.load(frozen / "cpu_free.npz").values(), strict=True):
        assert_model_matches(output, expected)
    assert not caplog.records, "with free dims, the file has the export's own record"
    model, key = ferrule.load(frozen / "cpu_state.frl"), np.ones((2, 1, 4), np.float32)
    for _ in range(2):
        model(key, key)
    assert caplog.text.count("does not record the order") == 1


@pytest.mark.parametrize(
    "form",
    [
        lambda array: pickle.loads(pickle.dumps(array)),
        lambda array: array.astype(np.longlong),
        lambda array: array.astype(np.dtype(np.int64, metadata={"unit": "m"})),
        lambda array: array.astype(np.dtype(">i8").newbyteorder()),
        np.ma.array,
        memoryview,
    ],
)
def test_a_write_reaches_any_array_of_an_equal_dtype(form):
    written = form(np.arange(3))
    assert ferrule.load(CALLS / "write_then_read.pt2")(written, [10] * 3).tolist() == [11, 12, 13]
    assert written.tolist() == [1, 2, 3]


def test_a_write_that_could_not_reach_the_caller_is_refused():
    with pytest.raises(ferrule.Error, match="must be a writable int64 array"):
        ferrule.load(CALLS / "write_then_read.pt2")([1, 2, 3], [1, 2, 3])


def test_a_written_input_may_share_no_element_with_another():
    model, memory = ferrule.load(CALLS / "write_then_read.pt2"), np.arange(9)
    written = memory[1:4]
    for other in (written, memory[3:6], written[::-1], memory[::3], written.view(np.int32)[:3]):
        with pytest.raises(ferrule.Error, match="must not share memory with the input inputs_1"):
            model(written, other)
    assert memory.tolist() == list(range(9))
    assert model(written, memory[4:7]).tolist() == [6, 8, 10]
    assert model(written, memory[::4]).tolist() == [3, 8, 13]


def test_integers_of_any_width_are_taken_if_they_fit():
    model = ferrule.load(CALLS / "write_then_read.pt2")
    for dtype in (np.uint8, np.int16, np.uint16, ">u4", np.uint64):
        assert model(np.zeros(3, np.int64), np.array([0, 1, 200], dtype)).tolist() == [1, 2, 201]
    assert model(np.zeros(3, np.int64), np.array([0, 1, 200], np.uint8).view(bool)).tolist() == [1, 2, 2]
    with pytest.raises(ferrule.Error, match="values that do not fit int64"):
        model(np.zeros(3, np.int64), np.full(3, 2**63, np.uint64))


def test_masked_elements_are_not_read_as_numbers(network):
    with pytest.raises(TypeError, match="has masked elements"):
        network(np.ma.masked_less(IMAGE, 0))


def test_any_byte_but_zero_is_true():
    """Pillow's two-colour images give NumPy such an array."""
    count, floats, inverse = ferrule.load(CALLS / "count_true.pt2")(np.array([255, 0, 2, 1], np.uint8).view(bool))
    assert (count, floats.tolist(), inverse.view(np.uint8).tolist()) == (3, [1, 0, 1, 1], [0, 1, 0, 0])


def test_a_fixed_argument_may_be_left_out_but_not_changed():
    model = ferrule.load(FILES / "keywords.pt2")
    image, shift = np.ones((2, 3), np.float32), np.array([1, 0, -1])
    for result in (model(image, 2, shift=shift), model(image, shift=shift), model(image, shift)):
        assert result.tolist() == [[1, 2, 3]] * 2
    with pytest.raises(ferrule.Error, match="'factor' was fixed at 2"):
        model(image, 3, shift=shift)


@pytest.mark.parametrize(
    ("args", "kwargs", "kind", "words"),
    [
        ((), {}, TypeError, "'input' is missing"),
        ((IMAGE, IMAGE), {}, TypeError, "got 2 arguments"),
        ((IMAGE,), {"input": IMAGE}, TypeError, "given twice"),
        ((), {"image": IMAGE}, TypeError, "no argument 'image'"),
        (("words",), {}, TypeError, "must be a NumPy array of numbers"),
        ((None,), {}, TypeError, "must be a NumPy array of numbers"),
        ((IMAGE[0],), {}, ferrule.Error, r"must be float32\[1, 3, 8, 8\], but is float32\[3, 8, 8\]"),
        ((IMAGE.astype(np.uint8),), {}, ferrule.Error, "but is uint8"),
        ((IMAGE.astype(np.complex64),), {}, ferrule.Error, "a dtype that Ferrule lacks"),
    ],
)
def test_a_wrong_call_is_an_ordinary_exception_and_spoils_nothing(network, args, kwargs, kind, words):
    with pytest.raises(kind, match=words):
        network(*args, **kwargs)
    assert_model_matches(network(IMAGE), SCORES)


def test_free_dims():
    model = ferrule.load(FILES / "free.pt2")
    assert model.inputs[1].free_dims == {0: (0, 8), 1: (3, 32)}
    for index in range(3):
        outputs = model(**np.load(FILES / f"free_inputs_{index}.npz"))
        for output, expected in zip(outputs, np.load(FILES / f"free_outputs_{index}.npz").values(), strict=True):
            assert_model_matches(output, expected)


def test_bfloat16_crosses_as_float32():
    model = ferrule.load(OPERATORS / "activations_bfloat16.pt2")
    spread = np.concatenate([np.linspace(-7, 7, 29), [-100.0, -20.0, -1e-3, 1e-6, 0.1, 25.0]])
    assert_operator_matches(model(spread)[0], np.load(OPERATORS / "activations_bfloat16.npz")["arr_0"], "bfloat16")
