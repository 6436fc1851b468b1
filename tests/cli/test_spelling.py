"""Flags as people type them give what the clean ones do, or a message that names the cause."""

import numpy as np
import pytest
from support.archives import edited
from support.command import FILES, backends_of, ferrule, ferrule_json, outputs_of, refusal

NETWORK = FILES / "network.pt2"
DECODER = FILES / "decoder.pt2"


@pytest.mark.parametrize(
    "flags",
    [
        ("--backends", "XNNPACK, Onednn"),
        ("--backends", "xnnpack,", "onednn"),
        ("--backends=xnnpack,", "onednn"),
        ("--backends", " xnnpack onednn "),
        ("--backends", "['xnnpack', 'onednn']"),
        ("--Backends", "xnnpack,onednn,"),
    ],
)
def test_a_list_of_backends(flags):
    assert ferrule_json("EXPLAIN", *flags, NETWORK) == ferrule_json("explain", NETWORK, "--backends", "xnnpack,onednn")


def test_a_backend_as_an_argument():
    assert list(ferrule_json("ops", "ONEDNN,", "Cpu")["backends"]) == ["onednn", "cpu"]
    ferrule("conformance", "CPU", "--filter", "aten.neg", "--cases", "1e1", "--timeout", "120 s")


@pytest.mark.parametrize(
    "words",
    [
        ["rows=5X4"],
        ["ROWS = 5 x 4"],
        ["rows=5,4"],
        ["rows=5,", "4"],
        ["rows=[5, 4]"],
        ["rows=(5,4), positions=(5,)"],
        ["rows=5,4,positions=5"],
        ["positions=5,rows=5x4"],
        ["rows=torch.Size([5, 4])"],
        ["rows=5*4"],
        ["rows=5\N{MULTIPLICATION SIGN}4"],
    ],
)
def test_a_shape(words, tmp_path):
    np.savez(tmp_path / "five.npz", np.ones((5, 4), np.float32), np.arange(5))
    (sums,) = outputs_of(DECODER, tmp_path, "--shape", *words, "--no_new_shapes", "-i", tmp_path / "five.npz")
    assert sums.tolist() == [5] * 4


@pytest.mark.parametrize(
    ("size", "count"),
    [("1.5k", 1536), ("1.5 KiB", 1536), ("2KB", 2048), (".001m", 1049), ("1e3", 1000), (" 900 b", 900)],
)
def test_a_size(size, count):
    assert f"memory limit of {count}," in refusal("run", NETWORK, "--max-memory", size)


@pytest.mark.parametrize(("text", "count"), [("1,000", 1000), ("1_000", 1000), ("1e2", 100), ("010", 10), (" 7", 7)])
def test_a_count(text, count):
    assert ferrule_json("bench", NETWORK, "--repeat", text, "--threads", "1.0")["runs"] == count


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--shape", "rows=5x4,6x4", "both x and a comma"),
        ("--shape", "rows=1,024", "not thousands"),
        ("--shape", "rows=-1x4", "'-1' is no size"),
        ("--shape", "rows=5,,4", "'' is no size"),
        ("--shape", "5x4", "NAME=1x128"),
        ("--max-memory", "1,5G", "decimals or thousands"),
        ("--max-memory", "1.5", "lacks a unit"),
        ("--max-memory", "99E", "too large"),
        ("--max-memory", "half", "no size such as 1.5G"),
        ("--repeat", "1.5", "1.5"),
    ],
)
def test_what_is_unclear_is_wrong_usage(flag, value, cause):
    assert cause in ferrule("run", DECODER, flag, value, status=2).stderr


def test_options(tmp_path):
    clean = ("--backends", "mps", "--option", "mps.precision=fp16")
    ferrule("compile", NETWORK, *clean, "-o", tmp_path / "clean.frl")
    ferrule("compile", NETWORK, "--backends", "mps", "-o", tmp_path / "full.frl")
    half = ferrule("run", tmp_path / "clean.frl").stdout
    assert ferrule("run", tmp_path / "full.frl").stdout != half
    assert ferrule("run", tmp_path / "full.frl", "--option", " MPS.Precision = FP16").stdout == half
    assert "as both" in refusal("run", NETWORK, *clean, "--option", "mps.PRECISION=fp32")


@pytest.mark.parametrize(
    "pins", ["ATEN.Linear = TOSA, 0=Mps", "aten::linear=tosa,0=mps", "torch.ops.aten.linear.default=tosa,0=mps"]
)
def test_pins(pins):
    placed = backends_of(NETWORK, "--pin", pins)
    assert (placed["aten.linear.default"], placed["aten.convolution.default"]) == ({"tosa"}, {"mps"})


def test_modules_that_differ_only_in_case_must_be_spelled_exactly(tmp_path):
    def rename(text):
        return text.replace(b",0,torch.nn", b",Layer,torch.nn").replace(b",5,torch.nn", b",layer,torch.nn")

    model = edited(NETWORK, tmp_path / "model.pt2", "models/model.json", rename)
    placed = backends_of(model, "--pin", "layer=tosa")
    assert (placed["aten.convolution.default"], placed["aten.linear.default"]) == ({"cpu"}, {"tosa"})
    assert "could be Layer or layer" in refusal("run", model, "--pin", "LAYER=tosa")


def test_inputs_and_models(tmp_path):
    np.save(tmp_path / "a,b.npy", np.ones((2, 3), np.float32))
    np.save(tmp_path / "image.npy", np.ones((2, 3), np.float32))
    np.savez(tmp_path / "all.npz", Shift=np.array([1, 0, -1]), unused=np.zeros(1))
    (tmp_path / "all.npz").rename(tmp_path / "ALL.NPZ")
    for inputs in (("-i", "IMAGE = a,b.npy", "-i", "shift=ALL.NPZ"), ("-i", "image.npy, SHIFT=ALL.NPZ")):
        assert outputs_of(FILES / "keywords.pt2", tmp_path, *inputs, cwd=tmp_path)[0].tolist() == [[1, 2, 3]] * 2
    assert "[-1, -1]" in ferrule("run", FILES / "two_models.pt2", "--model", "Head").stdout
