"""Times PT2E int8 models, with Ferrule's own placement, beside ExecuTorch's XNNPACK delegate.

usage: int8.py FERRULE
"""

import sys
import tempfile
from pathlib import Path

import int8_models
import numpy as np
from timing import ferrule_with, peer, ratio_header, take_turns


def compare(ferrule: Path, name: str, inputs: Path) -> str:
    folder = int8_models.exported(name, "xnnpack")
    np.savez(inputs, np.load(folder / "input_0.npy"))
    ours = ferrule_with(ferrule, folder / "model.pt2", "-i", inputs, "--threads", 2)
    with peer("ExecuTorch", int8_models.executorch_xnnpack(folder), inputs, 2) as theirs:
        expected = np.load(folder / "expected_0.npy")
        if not int8_models.decibels(ours.answer, expected) >= int8_models.decibels(theirs.answer, expected) - 1:
            sys.exit(f"Ferrule is further from PyTorch than ExecuTorch is on {name}")
        return take_turns(name, ours, theirs, 15)


def main(ferrule: Path) -> None:
    print(ratio_header("Ferrule", "ExecuTorch"))
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("resnet18", "mobilenet_v2"):
            print(compare(ferrule, name, Path(scratch) / "inputs.npz"), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
