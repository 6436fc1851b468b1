"""Times a tuned program beside each single backend, and reports the fastest of those.

usage: tune.py FERRULE
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import suite
from timing import check_answer, ferrule_with, ratio_header, take_turns


def compare(ferrule: Path, name: str, program: Path) -> str:
    folder = suite.exported(name, 1)
    model, common = folder / "model.pt2", ("-i", folder / "inputs.npz", "--threads", 2)
    subprocess.run(
        [ferrule, "compile", model, "--tune", "--threads", "2", "-o", program], check=True, capture_output=True
    )
    tuned = ferrule_with(ferrule, program, *common)
    check_answer("the tuned program", tuned, folder)
    singles = {
        backend: ferrule_with(ferrule, model, *common, "--backends", backend)
        for backend in ("cpu", "onednn", "xnnpack")
    }
    best = min(singles, key=lambda backend: min(singles[backend].time_round() for _ in range(2)))
    return take_turns(f"{name} ({best})", tuned, singles[best])


def main(ferrule: Path) -> None:
    print(ratio_header("Tuned", "Best single backend"))
    with tempfile.TemporaryDirectory() as scratch:
        for name in suite.HEADLINE:
            print(compare(ferrule, name, Path(scratch) / "tuned.frl"), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
