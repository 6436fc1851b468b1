"""Writes the programs that every later version must run: `python freeze.py VERSION`, once for each format version.

A folder that exists is never touched. Beside each NAME.frl, NAME.npz has PyTorch's outputs for its inputs.
"""

import shutil
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.command import FILES, OPERATORS, QUANTIZED, ferrule

BACKENDS = ("cpu", "mps", "onednn", "reference", "tosa", "xnnpack")


def main(version):
    folder = Path(__file__).parent / version
    folder.mkdir()

    def freeze(name, model, *options):
        ferrule("compile", model, "--backends", name.split("_")[0], *options, "-o", folder / f"{name}.frl")

    for backend in BACKENDS:
        freeze(backend, FILES / "network.pt2")
        np.savez(folder / f"{backend}.npz", np.load(FILES / "network_output.npy"))
    for backend in ("cpu", "tosa", "xnnpack"):
        freeze(f"{backend}_int8", QUANTIZED / "deep_xnnpack_block.pt2")
        shutil.copy(QUANTIZED / "deep_xnnpack_block.npz", folder / f"{backend}_int8.npz")
    freeze("cpu_state", OPERATORS / "state_cache.pt2")
    shutil.copy(OPERATORS / "state_cache.npz", folder / "cpu_state.npz")
    freeze("cpu_free", FILES / "free.pt2")
    shutil.copy(FILES / "free_inputs_0.npz", folder / "cpu_free.inputs.npz")
    shutil.copy(FILES / "free_outputs_0.npz", folder / "cpu_free.npz")


if __name__ == "__main__":
    main(*sys.argv[1:])
