"""Times a model that takes turns between XNNPACK and oneDNN, on two threads, beside the sum of its parts.

usage: xnnpack_backend.py FERRULE
"""

import itertools
import sys
import tempfile
from pathlib import Path

import torch
from timing import json_from, ratio_header, ratio_row
from torch import nn

THREADS = 2
ROUNDS = 9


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
    nodes = json_from(ferrule, "explain", *commands["whole"])["nodes"]
    order = [backend for backend, _ in itertools.groupby(node["backend"] for node in nodes) if backend != "cpu"]
    if order != ["onednn", "xnnpack"] * len(turns):
        sys.exit(f"the model does not alternate: {order}")

    def timed(name: str) -> float:
        return float(json_from(ferrule, "bench", *commands[name])["median_ms"])

    print(ratio_header("Alternating", "Sum of the parts"))
    rounds = [(timed("whole"), timed("onednn") + timed("xnnpack")) for _ in range(ROUNDS)]
    print(ratio_row(f"{len(order)} partitions", rounds))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        alternate(sys.argv[1], Path(folder))
