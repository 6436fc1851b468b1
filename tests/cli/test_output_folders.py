"""What `run -o` and `extract` leave in a folder: all of one model, and nothing of another."""

import json

import numpy as np
import pytest
from support.command import FILES, TEST_PLUGINS, ferrule, refusal

NETWORK = FILES / "network.pt2"
TWO_OUTPUTS = FILES / "free.pt2"
USERS = ["notes.txt", "1.jpg", "01.tosa", "output_01.npy", "output_best.npy", "output_1.npy.bak", "constant_x.npy"]


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def extracted(model, folder, *arguments):
    ferrule("extract", model, *arguments, "-o", folder)
    return json.loads((folder / "manifest.json").read_text())


@pytest.fixture
def folder(tmp_path):
    for name in USERS:
        (tmp_path / name).write_text("mine")
    return tmp_path


def test_run_removes_an_earlier_models_outputs_and_nothing_else(folder):
    ferrule("run", TWO_OUTPUTS, "-o", folder)
    assert names_in(folder) == {*USERS, "output_0.npy", "output_1.npy"}
    ferrule("run", NETWORK, "-o", folder)
    assert names_in(folder) == {*USERS, "output_0.npy"}


def test_run_removes_neither_its_input_nor_a_file_that_no_run_left(tmp_path):
    for name, inputs in (("output_2024.npy", ()), ("output_1.npy", ("-i", tmp_path / "output_1.npy"))):
        np.save(tmp_path / name, np.load(FILES / "network_input.npy"))
        assert f"{name} would pass for an output" in refusal("run", NETWORK, *inputs, "-o", tmp_path)
        assert names_in(tmp_path) == {name}
        (tmp_path / name).unlink()


def test_extract_removes_an_earlier_models_files_and_nothing_else(folder):
    extracted(NETWORK, folder, "--backends", "tosa", "--pin", "aten.max_pool2d=mps", "--pin", "aten.linear=cpu")
    assert {"0.tosa", "1.mps"} < names_in(folder)
    assert len(list(folder.glob("constant_[0-9]*.npy"))) == 2
    extracted(FILES / "decoder.pt2", folder)
    assert names_in(folder) == {*USERS, "state_0.npy", "manifest.json"}
    extracted(NETWORK, folder, "--backends", "tosa")
    assert names_in(folder) == {*USERS, "0.tosa", "manifest.json"}
    assert "would replace the model" in refusal("extract", folder / "0.tosa", "-o", folder)


@pytest.mark.parametrize("name", ["7.xnnpack", "constant_900.npy", "state_0.npy"])
def test_extract_removes_no_file_that_it_cannot_account_for(name, tmp_path):
    (tmp_path / name).write_text("mine")
    assert f"{name} would pass for" in refusal("extract", NETWORK, "--backends", "tosa", "-o", tmp_path)
    assert names_in(tmp_path) == {name}


def test_a_plugin_without_an_extract_hook_gets_its_weights_beside_the_payload(tmp_path):
    manifest = extracted(FILES / "scaled.pt2", tmp_path, "--plugin-dir", TEST_PLUGINS / "tape", "--backends", "tape")
    ((partition,), (constant,)) = manifest["partitions"], manifest["constants"]
    assert (partition["file"], partition["constants"]) == ("0.tape", [constant["id"]])
    assert np.load(tmp_path / constant["file"]).tolist() == [2, 3, 4]


def test_the_manifest_has_all_that_a_call_changes_or_requires(tmp_path):
    manifest = extracted(FILES / "counting.pt2", tmp_path, "--backends", "tosa")
    (state,), (write,), (check,) = manifest["states"], manifest["written_inputs"], manifest["checks"]
    assert np.load(tmp_path / state["file"]).tolist() == [5, 6, 7]
    assert write["input"] == manifest["inputs"][0]
    assert check["message"].endswith("the step must be positive")
    read = {value["id"] for partition in manifest["partitions"] for value in partition["inputs"]}
    made = {value["id"] for partition in manifest["partitions"] for value in partition["outputs"]}
    assert state["input"]["id"] in read - made
    assert {state["output"]["id"], write["output"]["id"], check["condition"]["id"]} <= made
    assert any(partition["file"] == "0.tosa" for partition in manifest["partitions"])
