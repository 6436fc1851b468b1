"""Times the TOSA backend on int8 MobileNetV2: lowering beside ExecuTorch's, execution beside Arm's reference model.

usage: tosa_backend.py FERRULE

Ferrule's lowering is the whole `ferrule extract` process, from the .pt2 to the files on disk. ExecuTorch's leaves out
its imports and the reading of the archive. Both executors get the file that Ferrule wrote, and one thread.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import int8_models
import numpy as np
import tosa_reference_model

SPEC = "TOSA-1.0+INT"
ROUNDS = 5


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def report(task: str, peer: str, rounds: list[tuple[float, float]]) -> None:
    ours, theirs = (statistics.median(times) * 1000 for times in zip(*rounds, strict=True))
    ratios = [theirs / ours for ours, theirs in rounds]
    spread = f"{min(ratios):.0f} to {max(ratios):.0f}"
    print(f"| {task} | {ours:.0f} | {peer} | {theirs:.0f} | {statistics.median(ratios):.0f} | {spread} |", flush=True)


def main(program: str, scratch: Path) -> None:
    def ferrule(*arguments: object) -> bytes:
        return subprocess.run([program, *map(str, arguments)], check=True, stdout=subprocess.PIPE).stdout

    def lower() -> None:
        ferrule("extract", archive, "--backends", "tosa", "--option", f"tosa.spec={SPEC}", "--strict", "-o", scratch)

    archive = int8_models.exported("mobilenet_v2", "tosa") / "model.pt2"
    print("| Task | Ferrule, ms | Peer | Peer, ms | Times as fast | Range over the rounds |\n|---|---|---|---|---|---|")
    rounds = [(seconds(lower), int8_models.lower_with_executorch(archive, SPEC)[1]) for _ in range(ROUNDS)]
    report("Lowering", "ExecuTorch", rounds)

    image = np.random.default_rng(0).integers(-100, 100, (1, 3, 224, 224), dtype=np.int8)
    np.save(scratch / "image.npy", image)
    model = [scratch / "0.tosa", "-i", scratch / "image.npy", "--threads", 1]
    graph = (scratch / "0.tosa").read_bytes()
    ferrule("run", *model, "-o", scratch)
    if tosa_reference_model.run(graph, [image])[0][0].tobytes() != np.load(scratch / "output_0.npy").tobytes():
        sys.exit("the two executors disagree")
    rounds = [
        (
            json.loads(ferrule("bench", *model, "--json"))["median_ms"] / 1000,
            seconds(lambda: tosa_reference_model.run(graph, [image])),
        )
        for _ in range(ROUNDS)
    ]
    report("Execution", "Arm's reference model", rounds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], Path(folder))
