"""Times the XNNPACK backend on two threads: taking turns with oneDNN, and on int8 models beside ExecuTorch's delegate.

usage: xnnpack_backend.py FERRULE
"""

import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import int8_models
import numpy as np
import torch
from timing import median_ms, table_row
from torch import nn

THREADS = 2
ROUNDS = 9
HEADER = "| Model | {}, ms | {}, ms | Ratio of times | Range over the rounds |\n|---|---|---|---|---|"


def alternate(ferrule: str, scratch: Path) -> None:
    """Each convolution goes to oneDNN and each run of pools to XNNPACK. The parts are the same layers, unmixed."""
    torch.manual_seed(0)
    turns = [
        (nn.Conv2d(64, 64, 3, padding=1), nn.Sequential(*[nn.MaxPool2d(5, 1, 2) for _ in range(3)])) for _ in range(8)
    ]
    models = {
        "whole": list(itertools.chain(*turns)),
        "onednn": [turn[0] for turn in turns],
        "xnnpack": [turn[1] for turn in turns],
    }
    commands = {}
    for name, layers in models.items():
        torch.export.save(
            torch.export.export(nn.Sequential(*layers), (torch.randn(1, 64, 56, 56),)), scratch / f"{name}.pt2"
        )
        commands[name] = [scratch / f"{name}.pt2", "--backends", "onednn,xnnpack", "--threads", str(THREADS), "--json"]
    nodes = json.loads(
        subprocess.run([ferrule, "explain", *map(str, commands["whole"])], check=True, stdout=subprocess.PIPE).stdout
    )["nodes"]
    order = [backend for backend, _ in itertools.groupby(node["backend"] for node in nodes) if backend != "cpu"]
    if order != ["onednn", "xnnpack"] * len(turns):
        sys.exit(f"the model does not alternate: {order}")

    def timed(name: str) -> float:
        return median_ms([ferrule, "bench", *commands[name]])

    print(HEADER.format("Alternating", "Sum of the parts"))
    rounds = [(timed("whole"), timed("onednn") + timed("xnnpack")) for _ in range(ROUNDS)]
    print(table_row(f"{len(order)} partitions", rounds), end="\n\n", flush=True)


def beside_executorch(ferrule: str, name: str, scratch: Path) -> str:
    folder = int8_models.exported(name, "xnnpack")
    image, expected = folder / "input_0.npy", np.load(folder / "expected_0.npy")
    ours = [str(folder / "model.pt2"), "-i", str(image), "--backends", "xnnpack", "--strict", "--threads", str(THREADS)]
    script = Path(__file__).with_name("time_executorch.py")
    peer = [sys.executable, script, int8_models.executorch_xnnpack(folder), image, THREADS, scratch / "peer.npy"]
    subprocess.run([ferrule, "run", *ours, "-o", scratch], check=True, stdout=subprocess.DEVNULL)
    median_ms(peer)
    our_decibels, their_decibels = (
        int8_models.decibels(np.load(scratch / file), expected) for file in ("output_0.npy", "peer.npy")
    )
    if not our_decibels >= their_decibels - 1:
        sys.exit(f"Ferrule is further from PyTorch than ExecuTorch is on {name}")
    return table_row(name, [(median_ms([ferrule, "bench", *ours, "--json"]), median_ms(peer)) for _ in range(ROUNDS)])


def main(ferrule: str, scratch: Path) -> None:
    alternate(ferrule, scratch)
    print(HEADER.format("Ferrule", "ExecuTorch"))
    for name in ("resnet18", "mobilenet_v2"):
        print(beside_executorch(ferrule, name, scratch), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], Path(folder))
