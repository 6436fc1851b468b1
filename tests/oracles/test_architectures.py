"""Models of many kinds against PyTorch."""

import architectures
import numpy as np
import pytest
from support import arm
from support.command import assert_model_matches, ferrule, ferrule_json, outputs_of


def assert_matches_every_answer(name, model, scratch, *arguments):
    for inputs in architectures.exported(name).glob("*.inputs.npz"):
        answers = np.load(str(inputs).replace(".inputs", ""))
        for output, expected in zip(
            outputs_of(model, scratch, "-i", inputs, *arguments), answers.values(), strict=True
        ):
            assert np.ptp(expected) > 0
            assert_model_matches(output, expected)


@pytest.mark.parametrize("form", ["model.pt2", "core.pt2"])
@pytest.mark.parametrize("name", architectures.NAMED | architectures.SWEEP)
def test_matches_pytorch(name, form, tmp_path):
    assert_matches_every_answer(name, architectures.exported(name) / form, tmp_path)


@pytest.mark.parametrize("backend", ["tosa", "mps"])
@pytest.mark.parametrize("form", ["model.pt2", "core.pt2"])
def test_minilm_is_one_partition_behind_the_casts_of_its_inputs(form, backend, tmp_path):
    model, strict = architectures.exported("minilm") / form, ("--backends", backend, "--strict")
    nodes = ferrule_json("explain", model, *strict)["nodes"]
    assert {node["partition"] for node in nodes if node["backend"] == backend} == {1}
    assert {node["target"] for node in nodes if node["backend"] != backend} == {
        "aten.clamp.default",
        "aten._to_copy.default",
    }
    assert_matches_every_answer("minilm", model, tmp_path, *strict)


@pytest.mark.parametrize("form", ["model.pt2", "core.pt2"])
def test_arms_reference_model_runs_minilm(form, tmp_path):
    folder = architectures.exported("minilm")
    ferrule("extract", folder / form, "--backends", "tosa", "--strict", "-o", tmp_path)
    assert arm.profile_faults(tmp_path / "0.tosa", "TOSA-1.0+INT+FP") == ""
    (output,) = arm.run_extracted(tmp_path, list(np.load(folder / "0.inputs.npz").values()))
    assert_model_matches(output, np.load(folder / "0.npz")["arr_0"])
