"""Times the writing of .pte files beside ExecuTorch's, and both kinds of file on both runtimes, on one thread.

usage: pte.py FERRULE
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pte_models
from timing import ferrule_with, header, markdown, peer

ROUNDS = 7


def seconds_to_write(ferrule: Path, archive: Path, file: Path) -> float:
    start = time.perf_counter()
    subprocess.run(
        [ferrule, "compile", archive, "--backends", "xnnpack", "-o", file], check=True, stdout=subprocess.DEVNULL
    )
    return time.perf_counter() - start


def row_for(ferrule: Path, name: str, scratch: Path) -> str:
    folder = pte_models.exported(name)
    ours, theirs, inputs = scratch / "ours.pte", folder / "xnnpack.pte", folder / "inputs.npz"
    their_seconds = pte_models.write_with_executorch(folder / "model.pt2", theirs)
    our_seconds = statistics.median(seconds_to_write(ferrule, folder / "model.pt2", ours) for _ in range(ROUNDS))
    here = ferrule_with(ferrule, theirs, "-i", inputs, "--threads", 1)
    with peer("ExecuTorch", theirs, inputs, 1) as their_file, peer("ExecuTorch", ours, inputs, 1) as our_file:
        rounds = [[contender.time_round() for contender in (their_file, our_file, here)] for _ in range(ROUNDS)]
    ratios = (statistics.median(times[side] / times[0] for times in rounds) for side in (1, 2))
    return markdown(
        name,
        f"{our_seconds:.3f}",
        f"{their_seconds:.1f}",
        f"{their_seconds / our_seconds:.0f}",
        f"{statistics.median(times[0] for times in rounds):.2f}",
        *(f"{ratio:.2f}" for ratio in ratios),
    )


if __name__ == "__main__":
    writing = ("Ferrule writes, s", "ExecuTorch writes, s", "Times as fast")
    print(
        header("Model", *writing, "Its file on ExecuTorch, ms", "Our file there, ratio", "Its file on Ferrule, ratio")
    )
    for model in sys.argv[2:] or pte_models.NAMES:
        with tempfile.TemporaryDirectory() as temporary:
            print(row_for(Path(sys.argv[1]), model, Path(temporary)), flush=True)
