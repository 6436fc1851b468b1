"""Compares Ferrule with ONNX Runtime from the model's file to the first result, in time and in peak memory.

usage: start_up.py FERRULE
"""

import statistics
import sys
from pathlib import Path

import suite
from timing import header, json_from, markdown, peer

ROUNDS = 7
TINY_MODEL = Path(__file__).parents[2] / "docs/demo/digits.pt2"
# A child starts with its parent's peak, so a small process has to stand between.
MEASURE = """import os, resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print([(time.perf_counter() - start) * 1000, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6])"""


def measured(*command: object) -> list[float]:
    return list(json_from(sys.executable, "-S", "-c", MEASURE, *command))


def one_round(ferrule: Path, folder: Path) -> list[float]:
    """Ferrule's time is the whole process, with its libraries. The peer's leaves out Python's start and the imports."""
    milliseconds, megabytes = measured(
        ferrule, "run", folder / "model.pt2", "-i", folder / "inputs.npz", "--threads", 2
    )
    floor, _ = measured(ferrule, "run", TINY_MODEL, "--threads", 2)
    with peer("ONNX Runtime", folder / "model.onnx", folder / "inputs.npz", 2) as theirs:
        figures = theirs.start_up
    return [milliseconds, floor, figures["first_result_ms"], megabytes, figures["peak_mb"], figures["idle_mb"]]


def main(ferrule: Path) -> None:
    times = ("Ferrule, ms", "On a tiny model", "ONNX Runtime, ms")
    print(header("Model", *times, "Ferrule, MB", "ONNX Runtime, MB", "Of that, Python and libraries"))
    for name in suite.HEADLINE:
        rounds = [one_round(ferrule, suite.exported(name, 1)) for _ in range(ROUNDS)]
        print(markdown(name, *(round(statistics.median(figures)) for figures in zip(*rounds, strict=True))), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
