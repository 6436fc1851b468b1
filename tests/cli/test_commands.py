"""What each command does with good input."""

import json
import subprocess

import numpy as np
import pytest
from support.command import (
    BUILD,
    FILES,
    ROOT,
    TEST_PLUGINS,
    assert_model_matches,
    backends_of,
    ferrule,
    ferrule_json,
    outputs_of,
    refusal,
)

NETWORK = FILES / "network.pt2"
CHAIN = FILES / "chain.pt2"
TAPE = ("--plugin-dir", TEST_PLUGINS / "tape")
IMAGE = np.load(FILES / "network_input.npy")
SCORES = np.load(FILES / "network_output.npy")


def test_the_demo_reads_its_digit_and_names_the_backends():
    text = subprocess.check_output([BUILD / "bin/ferrule_demo", ROOT / "docs/demo/digits.pt2"], text=True)
    assert "prediction: 7" in text
    assert "cpu        aten.convolution.default" in text
    assert "cpu        aten.argmax.default" in text


@pytest.mark.parametrize(
    "command",
    ["plugins", "ops", "explain", "compile", "run", "bench", "verify", "extract", "conformance", "new-plugin"],
)
def test_help_gives_an_example(command):
    assert command in ferrule("--help").stdout
    assert f"Example: ferrule {command}" in ferrule(command, "--help").stdout


def test_plugins_and_ops_describe_the_backends():
    listed = {plugin["name"]: plugin for plugin in ferrule_json("plugins", *TAPE)["plugins"]}
    assert {name: plugin["emulated"] for name, plugin in listed.items()} == {
        "tape": True,
        "cpu": False,
        "onednn": False,
        "mps": True,
        "tosa": True,
        "vulkan": "llvmpipe" in listed["vulkan"]["device"],
        "xnnpack": False,
        "reference": False,
    }
    assert listed["tape"]["version"] == "1.0"
    assert "option tape.order" in ferrule("plugins", *TAPE).stdout
    assert ferrule_json("ops", "tape", *TAPE, "--option", "tape.operations=add") == {
        "backends": {"tape": {"aten.add.Tensor": ["float32"]}}
    }


def test_explain_gives_the_backend_the_module_and_the_reasons():
    nodes = {node["name"]: node for node in ferrule_json("explain", NETWORK, "--backends", "onednn")["nodes"]}
    assert "batch_norm" not in nodes
    assert (nodes["conv2d"]["backend"], nodes["conv2d"]["module"], nodes["conv2d"]["declined"]) == ("onednn", "0", {})
    assert nodes["max_pool2d"]["declined"] == {"onednn": "it has no visitor for aten.max_pool2d.default"}
    assert nodes["conv2d"]["partition"] + 1 == nodes["max_pool2d"]["partition"]
    assert (
        "not onednn: it has no visitor for aten.max_pool2d.default"
        in ferrule("explain", NETWORK, "--backends", "onednn").stdout
    )


def test_run_says_when_it_uses_the_samples():
    result = ferrule("run", NETWORK)
    assert "sample inputs" in result.stderr
    assert result.stdout.startswith("output_0: float32[1, 4]")


def test_an_export_with_free_dims_has_its_samples_too():
    assert "output_1: float32[5, 2]" in ferrule("run", FILES / "free.pt2").stdout


@pytest.mark.parametrize(
    "image",
    [IMAGE, np.asfortranarray(IMAGE), IMAGE.astype(">f4"), IMAGE.astype(np.float64)],
    ids=["plain", "fortran", "big_endian", "float64"],
)
def test_inputs_are_read_however_numpy_saved_them(image, tmp_path):
    np.save(tmp_path / "a=b.npy", image)
    assert_model_matches(outputs_of(NETWORK, tmp_path, "-i", tmp_path / "a=b.npy")[0], SCORES)


def test_inputs_go_by_name_or_in_order(tmp_path):
    np.save(tmp_path / "image.npy", np.ones((2, 3), np.float32))
    np.save(tmp_path / "shift.npy", np.array([1, 0, -1]))
    arguments = ("-i", f"shift={tmp_path}/shift.npy", "-i", tmp_path / "image.npy")
    assert outputs_of(FILES / "keywords.pt2", tmp_path, *arguments)[0].tolist() == [[1, 2, 3]] * 2
    assert outputs_of(FILES / "keywords.pt2", tmp_path)[0].tolist() == [[-1, 0, 1], [5, 6, 7]]


def test_a_model_is_known_by_its_content_not_its_name(tmp_path):
    ferrule("compile", NETWORK, "-o", tmp_path / "program.bin")
    ferrule("compile", tmp_path / "program.bin", "-o", tmp_path / "program.bin")
    assert_model_matches(outputs_of(tmp_path / "program.bin", tmp_path)[0], SCORES)
    assert ferrule_json("explain", tmp_path / "program.bin") == ferrule_json("explain", NETWORK)


def test_bench_reports_its_times():
    report = ferrule_json("bench", NETWORK, "--repeat", 7, "--threads", 1)
    assert report["runs"] == 7
    assert 0 < report["min_ms"] <= report["median_ms"]
    assert report["load_ms"] > 0


def test_extract_writes_payloads_and_a_manifest(tmp_path):
    ferrule("extract", CHAIN, *TAPE, "--backends", "tape", "--option", "tape.operations=add+mul+clamp", "-o", tmp_path)
    partitions = json.loads((tmp_path / "manifest.json").read_text())["partitions"]
    assert [(part["backend"], part["file"]) for part in partitions] == [
        ("tape", "0.tape"),
        ("cpu", None),
        ("tape", "1.tape"),
    ]
    (output,) = partitions[0]["outputs"]
    assert (
        output.items()
        >= {"name": "mul", "dtype": "float32", "shape": [2, 3], "dim_order": [0, 1], "scale": None}.items()
    )
    # The two payloads hold three instructions and one.
    sizes = [(tmp_path / name).stat().st_size for name in ("0.tape", "1.tape")]
    assert sizes[0] == 3 * sizes[1] > 0


@pytest.fixture
def taped(tmp_path):
    ferrule(
        "compile", CHAIN, *TAPE, "--backends", "tape", "--option", "tape.order=reversed", "-o", tmp_path / "taped.frl"
    )
    return tmp_path / "taped.frl"


def test_a_stored_payload_runs_in_a_fresh_process(taped, tmp_path):
    assert backends_of(taped, *TAPE)["aten.tanh.default"] == {"tape"}
    assert_model_matches(outputs_of(taped, tmp_path, *TAPE, "--strict")[0], outputs_of(CHAIN, tmp_path)[0])


def test_a_changed_compile_time_option_places_the_program_anew(taped):
    placed = backends_of(taped, *TAPE, "--option", "tape.operations=add")
    assert (placed["aten.add.Tensor"], placed["aten.tanh.default"]) == ({"tape"}, {"cpu"})
    assert "ferrule.reorder.default" in placed, "the stored tape.order still holds"


def test_an_incompatible_payload_is_lowered_again_unless_strict(taped):
    newer = (*TAPE, "--option", "tape.version=2")
    result = ferrule("run", taped, *newer)
    assert "warning: lowering the model again" in result.stderr
    assert result.stdout == ferrule("run", taped, *TAPE).stdout
    assert "cannot read version 1" in refusal("run", taped, *newer, "--strict")


def test_a_program_whose_backend_is_missing_says_so_and_can_be_placed_anew(taped, tmp_path):
    assert "backend tape, which is not installed" in refusal("run", taped)
    assert_model_matches(outputs_of(taped, tmp_path, "--backends", "cpu")[0], outputs_of(CHAIN, tmp_path)[0])


def test_ops_lists_the_arguments_as_a_visitor_sees_them():
    assert "aten.add.Tensor(Tensor self, Tensor other, Scalar alpha)\n" in ferrule("ops", "--signatures").stdout
    listed = ferrule_json("ops", "--signatures")["signatures"]
    assert {"name": "stride", "type": "int[]"} in listed["aten.convolution.default"]
    assert "aten.conv2d.default" not in listed
    declared = ferrule_json("ops", "xnnpack")["backends"]["xnnpack"]
    assert list(ferrule_json("ops", "xnnpack", "--signatures")["signatures"]) == list(declared)
