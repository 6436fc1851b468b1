"""Times `ferrule compile` on graphs of 50,000 and of 5,000 nodes.

usage: scaling.py FERRULE
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import models
import torch
from timing import ratio_header, ratio_row

NODES_IN_A_BLOCK = 10
PLACEMENTS = {
    "default": [],
    "tosa": ["--backends", "tosa"],
    "onednn and xnnpack in turns": ["--backends", "onednn,xnnpack"],
}


class Chain(torch.nn.Module):
    """Blocks with layers, views, a written-out activation and a residual, and one tensor that every block reads."""

    def __init__(self, blocks: int) -> None:
        super().__init__()
        self.blocks = blocks
        self.layers = torch.nn.ModuleList(torch.nn.Linear(8, 8) for _ in range(20))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        first = x
        for block in range(self.blocks):
            y = self.layers[block % len(self.layers)](x)
            y = (y * y.sigmoid()).view(4, 2, 4).transpose(1, 2).reshape(4, 8)
            x = (y.softmax(-1) * first + x).tanh()
        return x


def exported(nodes: int) -> Path:
    file = models.CACHE / "bench" / f"chain.{nodes}.pt2"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.export.save(torch.export.export(Chain(nodes // NODES_IN_A_BLOCK), (torch.randn(4, 8),)), file)
    return file


def milliseconds(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - start) * 1000


def main(ferrule: Path) -> None:
    large, small = exported(50_000), exported(5_000)
    print(ratio_header("50,000 nodes", "5,000 nodes").replace("Model", "Placement"))
    with tempfile.TemporaryDirectory() as scratch:
        for name, placement in PLACEMENTS.items():
            command = (ferrule, "compile", *placement, "-o", Path(scratch) / "chain.frl")
            print(
                ratio_row(name, [(milliseconds(*command, large), milliseconds(*command, small)) for _ in range(5)]),
                flush=True,
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
