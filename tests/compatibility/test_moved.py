"""Programs that were compiled on this machine run on other processors, which QEMU emulates."""

import os

import numpy as np
import pytest
from support import frozen
from support.command import (
    BUILD,
    FILES,
    OPERATORS,
    ROOT,
    assert_matches_fixture,
    assert_model_matches,
    backends_of,
    ferrule,
    outputs_of,
)

pytestmark = pytest.mark.skipif(
    "FERRULE_MOVED" not in os.environ, reason="it needs the cross-build of ./dev test aarch64"
)


@pytest.fixture(params=["aarch64", "x86_64"])
def emulated(request, tmp_path):
    """The command on an Arm, or on an x86 from before AVX."""
    if request.param == "aarch64":
        root = f"{os.environ['FERRULE_CACHE']}/aarch64"
        line = f"qemu-aarch64 -cpu cortex-a72 -L '{root}' '{ROOT}/build/aarch64/bin/ferrule'"
    else:
        line = f"qemu-x86_64 -cpu Nehalem '{BUILD}/bin/ferrule'"
    (script := tmp_path / "ferrule").write_text(f'#!/bin/sh\nexec {line} "$@"\n')
    script.chmod(0o755)
    return {"program": script}


@pytest.mark.parametrize("backend", ["cpu", "mps", "onednn", "reference", "tosa", "xnnpack"])
def test_a_program_from_this_machine(emulated, backend, tmp_path):
    ferrule("compile", FILES / "network.pt2", "--backends", backend, "-o", program := tmp_path / "model.frl")
    assert backends_of(program, **emulated)["aten.convolution.default"] == {backend}
    assert_model_matches(
        outputs_of(program, tmp_path, "--strict", **emulated)[0], np.load(FILES / "network_output.npy")
    )


@pytest.mark.parametrize("file", frozen.PROGRAMS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_frozen_program(emulated, file, tmp_path):
    if file.stem == "vulkan":
        pytest.skip("the emulated machines have no Vulkan driver")
    frozen.assert_runs(file, tmp_path, "--strict", **emulated)


def test_every_operator_fixture(emulated, tmp_path):
    for model in sorted(set(OPERATORS.glob("*.pt2")) - set(OPERATORS.glob("*.core.pt2"))):
        ferrule("compile", model, "--backends", "cpu", "-o", program := tmp_path / "model.frl")
        assert_matches_fixture(model.name, program, tmp_path, **emulated)
