"""Real models against PyTorch."""

import models
import numpy as np
import pytest
from support.command import assert_model_matches, backends_of, ferrule, outputs_of


@pytest.mark.parametrize("backend", ["onednn", "cpu"])
@pytest.mark.parametrize("form", ["model.pt2", "core.pt2"])
@pytest.mark.parametrize("name", models.MODELS)
def test_matches_pytorch_from_the_archive_and_from_a_program_file(name, form, backend, tmp_path):
    folder = models.exported(name)
    placement = ["--backends", backend]
    ferrule("compile", folder / form, *placement, "-o", tmp_path / "model.frl")
    placed = backends_of(tmp_path / "model.frl")
    assert placed["aten.convolution.default"] == {backend}
    assert "reference" not in set.union(*placed.values())
    for model, arguments in ((folder / form, placement), (tmp_path / "model.frl", ["--strict"])):
        (output,) = outputs_of(model, tmp_path, "-i", folder / "input.npy", *arguments)
        assert_model_matches(output, np.load(folder / "expected.npy"))


@pytest.mark.parametrize("backend", ["cpu", "onednn", "xnnpack", "tosa", "mps"])
def test_verify_raises_no_false_alarm(backend):
    folder = models.exported("mobilenet_v3_small")
    assert backends_of(folder / "model.pt2", "--backends", backend)["aten.convolution.default"] == {backend}
    ferrule("verify", folder / "model.pt2", "-i", folder / "input.npy", "--backends", backend)
