"""Bad input gets one clear message and status 1; wrong usage gets status 2."""

import re
import zipfile

import numpy as np
import pytest
from support.archives import edited
from support.command import FILES, ferrule, refusal

NETWORK = FILES / "network.pt2"


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["frobnicate"],
        ["run"],
        ["compile", NETWORK],
        ["run", NETWORK, "--threads", 0],
        ["run", NETWORK, "--option", "cpu.x"],
    ],
)
def test_wrong_usage(arguments):
    result = ferrule(*arguments, status=2)
    assert "--help" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"", "is empty"),
        (b"some words\n", "not a .pt2 archive, a .frl program or a .pte"),
        (NETWORK.read_bytes()[:5000], "truncated"),
        (NETWORK.read_bytes()[:-10], "truncated"),
        ((FILES / "state_dict.pt").read_bytes(), "torch.save file"),
    ],
    ids=["empty", "text", "half", "nearly_whole", "state_dict"],
)
def test_a_file_that_is_no_model(contents, words, tmp_path):
    (tmp_path / "model.pt2").write_bytes(contents)
    message = refusal("run", tmp_path / "model.pt2")
    assert "model.pt2: " in message
    assert words in message


def test_a_missing_file_or_a_folder(tmp_path):
    assert "nothing.pt2: cannot open: No such file" in refusal("run", tmp_path / "nothing.pt2")
    assert "is a folder" in refusal("explain", tmp_path)


def test_a_changed_weight_is_noticed(tmp_path):
    contents = bytearray(NETWORK.read_bytes())
    with zipfile.ZipFile(NETWORK) as archive:
        weight = archive.read(next(name for name in archive.namelist() if name.endswith("weight_0")))
    contents[contents.index(weight) + 5] ^= 1
    (tmp_path / "model.pt2").write_bytes(contents)
    assert "weight_0 is damaged" in refusal("run", tmp_path / "model.pt2")


@pytest.mark.parametrize(
    ("suffix", "change", "words"),
    [
        ("weight_0", lambda contents: contents[:8], "weight 0.weight: the data is truncated"),
        ("weight_0", lambda _: None, "the archive lacks"),
        ("model_weights_config.json", lambda _: None, "the archive does not hold it"),
        ("models/model.json", lambda contents: contents[:100], "JSON is damaged"),
        ("models/model.json", lambda contents: contents.replace(b'"major": 8', b'"major": 9'), "version 9"),
        (
            "models/model.json",
            lambda contents: contents.replace(b'{"as_int": 72}', b'{"as_int": 73}'),
            "but PyTorch recorded",
        ),
        ("sample_inputs/model.pt", lambda _: b"junk", "no usable sample inputs"),
    ],
)
def test_a_damaged_archive(suffix, change, words, tmp_path):
    assert words in refusal("run", edited(NETWORK, tmp_path / "model.pt2", suffix, change))


def test_a_pickle_is_read_as_data_only(tmp_path):
    def with_foreign_global(contents):
        (tmp_path / "inner.zip").write_bytes(contents)
        return edited(
            tmp_path / "inner.zip",
            tmp_path / "changed.zip",
            "data.pkl",
            lambda pickle: pickle.replace(b"collections\nOrderedDict", b"fractions\nFraction"),
        ).read_bytes()

    model = edited(NETWORK, tmp_path / "model.pt2", "sample_inputs/model.pt", with_foreign_global)
    assert "an object of type fractions.Fraction" in refusal("run", model)
    ferrule("run", model, "-i", FILES / "network_input.npy")


def test_unsupported_operators_are_listed_all_at_once_with_their_modules():
    message = refusal("run", FILES / "unsupported.pt2")
    assert "aten.poisson.default: Ferrule has no such operator\n    at poisson (first), poisson_1 (second)" in message
    assert "_standard_gamma (second)" in message


def test_what_would_give_wrong_numbers_is_refused():
    assert refusal("run", FILES / "training.pt2").count("call model.eval()") == 2
    assert "call model.eval()" in refusal("run", FILES / "training.core.pt2")
    assert "writes to whole, which shares its memory with row" in refusal("run", FILES / "shared_state.pt2")


@pytest.mark.parametrize(
    ("places", "divisors", "words"),
    [([[3], [0]], [1, 2], "the index 3 is out of range for a size of 3"), ([[2], [0]], [1, 0], "divided by zero")],
)
def test_bad_integers_are_errors_even_where_they_would_stay_inside_the_tensor(places, divisors, words, tmp_path):
    np.savez(tmp_path / "inputs.npz", np.zeros((2, 3)), places, divisors)
    assert words in refusal("run", FILES / "indexing.pt2", "-i", tmp_path / "inputs.npz")


def test_inputs_that_do_not_fit(tmp_path):
    def refusal_of(array, model=NETWORK, *more):
        np.save(tmp_path / "x.npy", array)
        return refusal("run", model, *more, "-i", tmp_path / "x.npy")

    image = FILES / "network_input.npy"
    assert "input must be float32[1, 3, 8, 8], but is float32[3, 8, 8]" in refusal_of(np.zeros((3, 8, 8), np.float32))
    assert "but is uint8[1, 3, 8, 8]" in refusal_of(np.zeros((1, 3, 8, 8), np.uint8))
    assert "must be real, but is complex" in refusal_of(np.zeros(1, np.complex64))
    assert "has 1 input (input: float32[1, 3, 8, 8]), but got 2" in refusal_of(np.zeros(1), NETWORK, "-i", image)
    assert "do not fit int8" in refusal_of(np.array([1, 2, 300]), FILES / "keywords.pt2", "-i", image)
    assert "no input called x" in refusal("run", NETWORK, "-i", f"x={image}")
    assert "not a .npy file" in refusal("run", NETWORK, "-i", NETWORK)


@pytest.mark.parametrize("backend", ["cpu", "reference", "tosa", "mps", "xnnpack", "onednn"])
@pytest.mark.parametrize(("place", "node"), [(0, "embedding"), (1, "gather"), (2, "index"), (3, "index_1")])
def test_an_index_out_of_range_is_an_error_on_every_backend(backend, place, node, tmp_path):
    runs_it = "cpu" if backend in ("xnnpack", "onednn") else backend
    for wrong in (5, -6, 2**32, -(2**63)):
        indices = np.ones((4, 2, 2), np.int64)
        indices[place, 1, 1] = wrong
        np.savez(tmp_path / "inputs.npz", np.zeros((5, 5)), *indices)
        message = refusal("run", FILES / "lookups.pt2", "-i", tmp_path / "inputs.npz", "--backends", backend)
        assert re.search(rf"{runs_it} failed in node {node}\b.* is out of range for a size of 5", message)


def test_unknown_backends_and_options():
    assert "unknown backend 'onedn'; the installed ones are: cpu, mps, onednn" in refusal(
        "run", NETWORK, "--backends", "onedn"
    )
    assert "unknown backend 'x'" in refusal("ops", "x")
    assert "unknown backend 'x'" in refusal("ops", "--option", "x.y=1")
    assert "unknown option cpu.speed" in refusal("run", NETWORK, "--option", "cpu.speed=11")


def test_strict_gives_the_reasons():
    assert "node max_pool2d (3): onednn declines aten.max_pool2d.default" in refusal(
        "run", NETWORK, "--backends", "onednn", "--strict"
    )
