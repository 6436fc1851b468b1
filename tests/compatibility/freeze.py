"""Writes the programs that every later version must run: `python freeze.py VERSION`, once for each format version.

A folder that exists is never touched. Beside each NAME.frl, NAME.npz has PyTorch's outputs for its inputs.
"""

import shutil
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.command import FILES, FLOWS, OPERATORS, QUANTIZED, ferrule
from support.frozen import options_for

BACKENDS = ("cpu", "mps", "onednn", "reference", "tosa", "vulkan", "xnnpack")
OPERATOR_FIXTURES = {
    "state": "state_cache",
    "written": "write_to_input",
    "float16": "activations_float16",
    "compressed": "compressed_weights",
    "compressed_dynamic": "compressed_dynamic",
    "compressed_embeddings": "compressed_packed_embeddings",
}
FLOW_FIXTURES = ("nested", "recurrence", "selection", "detections")


def main(version):
    folder = Path(__file__).parent / version
    folder.mkdir()

    def freeze(name, model):
        backend = name.split("_")[0]
        ferrule("compile", model, "--backends", backend, *options_for(backend), "-o", folder / f"{name}.frl")

    for backend in BACKENDS:
        freeze(backend, FILES / "network.pt2")
        np.savez(folder / f"{backend}.npz", np.load(FILES / "network_output.npy"))
    for backend in ("cpu", "tosa", "xnnpack"):
        freeze(f"{backend}_int8", QUANTIZED / "deep_xnnpack_block.pt2")
        shutil.copy(QUANTIZED / "deep_xnnpack_block.npz", folder / f"{backend}_int8.npz")
    for name, fixture in OPERATOR_FIXTURES.items():
        freeze(f"cpu_{name}", OPERATORS / f"{fixture}.pt2")
        shutil.copy(OPERATORS / f"{fixture}.npz", folder / f"cpu_{name}.npz")
    for name in FLOW_FIXTURES:
        freeze(f"cpu_{name}", FLOWS / f"{name}.pt2")
        calls = np.load(FLOWS / f"{name}.npz")
        for part, suffix in (("input", "inputs.npz"), ("output", "npz")):
            np.savez(folder / f"cpu_{name}.{suffix}", *(calls[key] for key in calls if key.startswith(f"0_{part}_")))
    freeze("cpu_free", FILES / "free.pt2")
    shutil.copy(FILES / "free_inputs_0.npz", folder / "cpu_free.inputs.npz")
    shutil.copy(FILES / "free_outputs_0.npz", folder / "cpu_free.npz")


if __name__ == "__main__":
    main(*sys.argv[1:])
