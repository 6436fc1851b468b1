"""Real models on the MPS backend's portable executor."""

import models
import numpy as np
import pytest
from support.command import assert_model_matches, backends_of, ferrule_json, outputs_of

STRICT = ("--backends", "mps", "--strict")
NAMES = ["resnet18", "mobilenet_v2", "mobilenet_v3_small"]


@pytest.mark.parametrize("form", ["model.pt2", "core.pt2"])
@pytest.mark.parametrize("name", NAMES)
def test_one_partition_matches_pytorch_in_both_precisions(name, form, tmp_path):
    folder = models.exported(name)
    expected = np.load(folder / "expected.npy")
    nodes = ferrule_json("explain", folder / form, *STRICT)["nodes"]
    assert {(node["backend"], node["partition"]) for node in nodes} == {("mps", 0)}
    arguments = (*STRICT, "-i", folder / "input.npy")
    assert_model_matches(*outputs_of(folder / form, tmp_path, *arguments), expected)
    (half,) = outputs_of(folder / form, tmp_path, *arguments, "--option", "mps.precision=fp16")
    error = np.abs(half - expected).max() / np.abs(expected).max()
    print(f"{name} in fp16: {error:.2%}")
    assert 1e-5 < error <= 0.03


def test_resnet_split_across_three_backends_matches_pytorch(tmp_path):
    folder = models.exported("resnet18")
    split = ("--backends", "mps", "--pin", "layer1=tosa", "--pin", "layer3=xnnpack")
    assert backends_of(folder / "model.pt2", *split)["aten.convolution.default"] == {"tosa", "xnnpack", "mps"}
    (output,) = outputs_of(folder / "model.pt2", tmp_path, *split, "-i", folder / "input.npy")
    assert_model_matches(output, np.load(folder / "expected.npy"))
