"""Real models on the TOSA backend, judged by PyTorch, ExecuTorch, Arm's reference model and Vela."""

import json
import subprocess
import sys
from pathlib import Path

import int8_models
import models
import numpy as np
import pytest
from int8_models import decibels
from support import arm
from support.command import BUILD, assert_model_matches, ferrule, ferrule_json, outputs_of
from support.manual import blocks

NAMES = ["resnet18", "mobilenet_v2", "mobilenet_v3_small"]
INT, FP = "TOSA-1.0+INT", "TOSA-1.0+FP"
NPUS = {
    "ethos-u55-128": ("u55", "Ethos_U55_High_End_Embedded", "Shared_Sram"),
    "ethos-u85-256": ("cf", "Ethos_U85_SYS_DRAM_Mid", "Sram_Only"),
}


def on(spec):
    return "--backends", "tosa", "--strict", "--option", f"tosa.spec={spec}"


def extract_one_partition(model, spec, folder):
    ferrule("extract", model, *on(spec), "-o", folder)
    assert [file.name for file in folder.glob("*.tosa")] == ["0.tosa"]
    assert arm.profile_faults(folder / "0.tosa", spec) == ""
    return next(part for part in json.loads((folder / "manifest.json").read_text())["partitions"] if part["file"])


def quantize(image, port):
    return (np.rint(image * np.float32(1 / port["scale"])) + port["zero_point"]).clip(-128, 127).astype(np.int8)


@pytest.mark.parametrize("form", ["model.pt2", "core.pt2"])
@pytest.mark.parametrize("name", NAMES)
def test_float_models_match_pytorch_on_both_executors(name, form, tmp_path):
    folder = models.exported(name)
    extract_one_partition(folder / form, FP, tmp_path)
    (theirs,) = arm.run_extracted(tmp_path, [np.load(folder / "input.npy")])
    (ours,) = outputs_of(folder / form, tmp_path, *on(FP), "-i", folder / "input.npy")
    for output in (theirs, ours):
        assert_model_matches(output, np.load(folder / "expected.npy"))


@pytest.mark.parametrize("form", ["model.pt2", "core.pt2"])
@pytest.mark.parametrize("name", NAMES)
def test_int8_models_give_the_reference_models_bits(name, form, tmp_path):
    folder = int8_models.exported(name, "tosa")
    extract_one_partition(folder / form, INT, tmp_path)
    theirs = arm.run_extracted(tmp_path, [np.load(folder / "input_0.npy")])
    np.testing.assert_array_equal(outputs_of(folder / form, tmp_path, *on(INT), "-i", folder / "input_0.npy"), theirs)


@pytest.mark.parametrize("name", NAMES)
def test_int8_models_are_as_near_to_pytorch_as_executorchs_lowering_is(name, tmp_path):
    folder = int8_models.exported(name, "tosa")
    partition = extract_one_partition(folder / "model.pt2", INT, tmp_path)
    (port,), (result,) = partition["inputs"], partition["outputs"]
    ours, theirs, expected = [], [], []
    for index in range(int8_models.IMAGE_COUNT):
        image = folder / f"input_{index}.npy"
        ours += outputs_of(folder / "model.pt2", tmp_path, *on(INT), "-i", image)
        (stored,) = arm.run_reference_model(int8_models.executorch_tosa(folder, INT), [quantize(np.load(image), port)])
        theirs.append((stored.astype(np.float32) - result["zero_point"]) * result["scale"])
        expected.append(np.load(folder / f"expected_{index}.npy"))
    print(f"{name}: Ferrule {decibels(ours, expected):.1f} dB, ExecuTorch {decibels(theirs, expected):.1f} dB")
    assert decibels(ours, expected) >= decibels(theirs, expected) - 1


@pytest.mark.parametrize("quantizer", int8_models.QUANTIZERS)
def test_int8_resnet_needs_no_integer_backend(quantizer, tmp_path):
    folder = int8_models.exported("resnet18", quantizer)
    assert {
        node["backend"] for node in ferrule_json("explain", folder / "model.pt2", "--backends", "cpu")["nodes"]
    } == {"cpu"}
    outputs = outputs_of(folder / "model.pt2", tmp_path, "--backends", "cpu", "-i", folder / "input_0.npy")
    # Sums in another order round a few activations the other way, which costs about as much as one step at the output.
    assert decibels(outputs, np.load(folder / "expected_0.npy")) > 30


@pytest.mark.parametrize("spec", [FP, INT])
@pytest.mark.parametrize("name", NAMES)
def test_runs_executorchs_files_with_the_reference_models_results(name, spec, tmp_path):
    folder = models.exported(name) if spec == FP else int8_models.exported(name, "tosa")
    image = np.load(folder / ("input.npy" if spec == FP else "input_0.npy"))
    if spec == INT:
        image = quantize(image, extract_one_partition(folder / "model.pt2", INT, tmp_path)["inputs"][0])
    np.save(tmp_path / "image.npy", image)
    file = int8_models.executorch_tosa(folder, spec)
    (ours,), (theirs,) = (
        outputs_of(file, tmp_path, "-i", tmp_path / "image.npy"),
        arm.run_reference_model(file, [image]),
    )
    (assert_model_matches if spec == FP else np.testing.assert_array_equal)(ours, theirs)


@pytest.mark.parametrize("npu", NPUS)
@pytest.mark.parametrize("name", NAMES)
def test_vela_leaves_nothing_on_the_cpu(name, npu, tmp_path):
    token, system, memory = NPUS[npu]
    extract_one_partition(int8_models.exported(name, "tosa") / "model.pt2", f"{INT}+int16+int4+{token}", tmp_path)
    target = [f"--accelerator-config={npu}", f"--system-config={system}", f"--memory-mode={memory}"]
    command = [
        Path(sys.executable).with_name("vela"),
        *target,
        "--config=Arm/vela.ini",
        "--output-format=raw",
        "0.tosa",
    ]
    assert (
        "CPU operators = 0 " in subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    )


def test_the_manuals_recipe_from_pytorch_to_vela(tmp_path):
    (script,), commands = blocks("docs/tosa.md", "python"), "".join(blocks("docs/tosa.md", "sh")[1:])
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    path = f"PATH={BUILD / 'bin'}:{Path(sys.executable).parent}:$PATH\n"
    result = subprocess.run(["sh", "-ec", path + commands], cwd=tmp_path, check=True, capture_output=True, text=True)
    assert "CPU operators = 0 " in result.stdout
    assert b"EthosUBackend" in (tmp_path / "model.pte").read_bytes()
