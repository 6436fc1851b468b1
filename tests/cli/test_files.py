"""Archives and inputs as people have them."""

import json
import zipfile

import numpy as np
import pytest
from support.command import FILES, assert_model_matches, backends_of, outputs_of, refusal

NETWORK = FILES / "network.pt2"
KEYWORDS = FILES / "keywords.pt2"


def entries():
    """The network's files, without their root folder."""
    with zipfile.ZipFile(NETWORK) as archive:
        return {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}


def zipped(path, files, **options):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in files.items():
            with archive.open(name, "w", **options) as entry:
                entry.write(contents)
    return path


def assert_is_the_network(model, folder, *arguments):
    (output,) = outputs_of(model, folder, *arguments)
    assert_model_matches(output, np.load(FILES / "network_output.npy"))


def test_the_layouts_of_older_releases(tmp_path):
    files, weights = entries(), (FILES / "network_weights.pt").read_bytes()
    graph, samples = files["models/model.json"], files["data/sample_inputs/model.pt"]
    flat = {
        "serialized_exported_program.json": graph,
        "serialized_state_dict.pt": weights,
        "serialized_example_inputs.pt": samples,
    }
    rooted = {
        "m/models/model.json": graph,
        "m/data/weights/model.pt": weights,
        "m/data/sample_inputs/model.pt": samples,
    }
    for layout in (flat, rooted):
        assert_is_the_network(zipped(tmp_path / "old.pt2", layout), tmp_path)


@pytest.mark.parametrize(
    "rename",
    [lambda name: name, lambda name: f"Downloads/my model/{name}", lambda name: f"m/{name}".replace("/", "\\")],
    ids=["no_root", "deeper", "windows"],
)
def test_an_archive_that_was_zipped_again(rename, tmp_path):
    files = {rename(name): contents for name, contents in entries().items()}
    files["__MACOSX/m/models/._model.json"] = b"\0"
    assert_is_the_network(zipped(tmp_path / "model.zip", files), tmp_path)


def test_zip64(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    model = zipped(tmp_path / "model.pt2", entries(), force_zip64=True)
    assert b"PK\x06\x06" in model.read_bytes()
    assert_is_the_network(model, tmp_path)


def test_a_model_that_says_it_lives_on_a_gpu(tmp_path):
    cpu, gpu = (
        json.dumps(device).encode() for device in ({"type": "cpu", "index": None}, {"type": "cuda", "index": 0})
    )
    files = {name: contents.replace(cpu, gpu) for name, contents in entries().items()}
    assert gpu in files["models/model.json"]
    assert_is_the_network(zipped(tmp_path / "model.pt2", files), tmp_path)


def test_one_of_several_models_is_chosen_by_name(tmp_path):
    both = FILES / "two_models.pt2"
    assert_is_the_network(both, tmp_path, "--model", "encoder")
    np.testing.assert_array_equal(outputs_of(both, tmp_path, "--model", "head"), [[-1, -1]])
    assert "2 models (encoder, head); choose one with --model" in refusal("run", both)
    assert "no model called tail; it has encoder, head" in refusal("run", both, "--model", "tail")


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (b"\x08\x0a\x12\x07pytorch", "an ONNX model; save the PyTorch model with torch.export.save"),
        (b"\x38\0\0\0ET11eh00", "an ExecuTorch program (.pte) in another version"),
        (b"\x38\0\0\0ET12eh00", "the file is truncated"),
        (b'\x10\0\0\0\0\0\0\0{"weight":{}}   ', "a safetensors file"),
        (b"<!DOCTYPE html>", "a web page"),
        ({"m/data.pkl": b"", "m/constants.pkl": b""}, "a TorchScript file"),
        ({"m/data/aotinductor/model/a.wrapper.so": b""}, "an AOTInductor package"),
        ({"model.pt2": b""}, "with a .pt2 inside"),
    ],
)
def test_another_kind_of_file_is_named(contents, words, tmp_path):
    path = tmp_path / "model.pt2"
    zipped(path, contents) if isinstance(contents, dict) else path.write_bytes(contents)
    assert words in refusal("run", path)


def test_inputs_from_npz_files_in_any_width(tmp_path):
    image, shift = np.asfortranarray(np.arange(6.0).reshape(2, 3)).astype(">f8"), np.array([4, 5, 6], np.uint32)
    np.savez_compressed(tmp_path / "named.npz", shift=shift, image=image)
    np.savez(tmp_path / "ordered.npz", image, shift.astype(np.uint64))
    np.savez(tmp_path / "one.npz", anything=shift.astype(np.uint16))
    for inputs in (["named.npz"], ["ordered.npz"], ["shift=one.npz", "image=named.npz"]):
        arguments = [word for file in inputs for word in ("-i", file)]
        np.testing.assert_array_equal(outputs_of(KEYWORDS, tmp_path, *arguments, cwd=tmp_path), [image * 2 - shift])


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"image": np.zeros((2, 3)), "shift": np.zeros(3, int), "label": 1}, "no input called label"),
        ({"image": np.full((2, 3), 1e300), "shift": np.zeros(3, int)}, "image has values that do not fit float32"),
        ({"image": np.zeros((2, 3)), "shift": np.full(3, 65535, np.uint16)}, "shift has values that do not fit int8"),
        ({"image": np.zeros((2, 3)), "shift": np.full(3, 2**64 - 1, np.uint64)}, "does not fit int64"),
    ],
)
def test_an_npz_that_does_not_fit(arrays, words, tmp_path):
    np.savez(tmp_path / "inputs.npz", **arrays)
    assert words in refusal("run", KEYWORDS, "-i", tmp_path / "inputs.npz")


@pytest.mark.parametrize("backend", ["tosa", "mps"])
def test_an_int64_mask_is_cast_before_it_is_reshaped(backend):
    assert backends_of(FILES / "pooled_tokens.pt2", "--backends", backend, "--strict")["aten.mul.Tensor"] == {backend}
