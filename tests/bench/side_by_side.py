"""Times Ferrule beside ONNX Runtime on the same models, in float32 with batch 1.

The speed of a shared machine drifts, so the two take turns in short rounds and only their ratio is reported as a
result. Each round is a fresh process, so that no idle thread pool competes with the other runtime.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import models
import numpy as np
from timing import median_ms, table_row

TOLERANCE = 5e-4


def check_answer(runtime: str, output: Path, folder: Path) -> None:
    expected = np.load(folder / "expected.npy")
    error = np.abs(np.load(output) - expected).max() / np.abs(expected).max()
    if not error <= TOLERANCE:
        sys.exit(f"{runtime} departs from PyTorch on {folder.name} by {error:.1e} of the largest value")


def compare(name: str, options: argparse.Namespace, scratch: Path) -> str:
    folder = models.exported(name)
    placement = ["--backends", options.backends] if options.backends else []
    model: list[str | Path] = [
        folder / "model.pt2",
        "-i",
        folder / "input.npy",
        "--threads",
        options.threads,
        *placement,
    ]
    peer: list[str | Path] = [
        sys.executable,
        Path(__file__).with_name("time_onnxruntime.py"),
        folder,
        options.threads,
        scratch / "peer.npy",
    ]

    subprocess.run([options.ferrule, "run", *model, "-o", scratch], check=True, stdout=subprocess.DEVNULL)
    check_answer("Ferrule", scratch / "output_0.npy", folder)
    median_ms(peer)
    check_answer("ONNX Runtime", scratch / "peer.npy", folder)

    rounds = [(median_ms([options.ferrule, "bench", *model, "--json"]), median_ms(peer)) for _ in range(options.rounds)]
    return table_row(name, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"some of {', '.join(models.MODELS)} (default: all)")
    parser.add_argument("--ferrule", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--threads", default="2", help="for both runtimes (default: 2)")
    parser.add_argument("--rounds", type=int, default=15, help="of one second for each runtime (default: 15)")
    parser.add_argument("--backends", help="Ferrule's order of priority (default: its own choice)")
    options = parser.parse_args()
    if unknown := set(options.models) - set(models.MODELS):
        parser.error(f"unknown models: {', '.join(sorted(unknown))}")

    print("| Model | Ferrule, ms | ONNX Runtime, ms | Ratio of times | Range over the rounds |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.models or models.MODELS:
            print(compare(name, options, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
