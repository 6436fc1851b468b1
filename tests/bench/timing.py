"""What the benchmarks share: one way to time a round of each runtime, and one way to report rounds."""

import json
import math
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from support.command import assert_model_matches

WARM_UP_SECONDS = 0.2  # as in `ferrule bench`
ROUND_SECONDS = 0.3
FEWEST_CALLS = 3


@dataclass
class Contender:
    """A runtime that has made its first call."""

    answer: Any
    start_up: dict[str, float]
    time_round: Callable[[], float]


def time_round(call: Callable[[], object]) -> float:
    """The median call in milliseconds, after warming up."""

    def times_over(seconds: float, fewest: int) -> list[float]:
        times: list[float] = []
        while sum(times) < seconds or len(times) < fewest:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return times

    times_over(WARM_UP_SECONDS, 1)
    return statistics.median(times_over(ROUND_SECONDS, FEWEST_CALLS)) * 1000


def json_from(*command: object) -> Any:
    return json.loads(subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout)


def ferrule_with(ferrule: Path, *arguments: object) -> Contender:
    """Each round is a fresh process."""
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(
            list(map(str, (ferrule, "run", *arguments, "-o", scratch))), check=True, stdout=subprocess.DEVNULL
        )
        answer = np.load(Path(scratch) / "output_0.npy")
    first = json_from(ferrule, "bench", *arguments, "--json", "--repeat", 1)
    calls = max(math.ceil(ROUND_SECONDS * 1000 / first["median_ms"]), FEWEST_CALLS)
    return Contender(
        answer, first, lambda: json_from(ferrule, "bench", *arguments, "--json", "--repeat", calls)["median_ms"]
    )


@contextmanager
def served(name: str, script: str, *arguments: object) -> Iterator[tuple[Any, Callable[[object], Any]]]:
    """Gives the first line that a script prints, and a function that asks it for another. Both are JSON.

    The process is stopped between questions, so that its threads cannot spin while another runtime is timed.
    """
    command = map(str, (sys.executable, Path(__file__).with_name(script), name, *arguments))
    with subprocess.Popen(list(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def reply() -> Any:
            if not (line := process.stdout and process.stdout.readline()):
                sys.exit(f"{name} failed on {arguments[0]}")
            process.send_signal(signal.SIGSTOP)
            return json.loads(line)

        def ask(question: object) -> Any:
            process.send_signal(signal.SIGCONT)
            print(question, file=process.stdin, flush=True)
            return reply()

        try:
            yield reply(), ask
        finally:
            process.kill()


@contextmanager
def peer(runtime: str, model: object, inputs: Path, threads: int) -> Iterator[Contender]:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "output.npy"
        with served(runtime, "peer.py", model, inputs, threads, output) as (start_up, ask):
            yield Contender(np.load(output), start_up, lambda: float(ask("")))


def check_answer(name: str, contender: Contender, folder: Path) -> None:
    expected = np.load(folder / "expected.npy")
    try:
        assert_model_matches(contender.answer, expected)
    except AssertionError as error:
        sys.exit(f"{name} departs from PyTorch on {folder.name}{error}")


def markdown(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def header(*titles: str) -> str:
    return f"{markdown(*titles)}\n{'|---' * len(titles)}|"


def ratio_header(first: str, second: str) -> str:
    return header("Model", f"{first}, ms", f"{second}, ms", "Ratio of times", "Range over the rounds")


def ratio_row(name: str, rounds: Sequence[tuple[float, float]]) -> str:
    """Both median times, then the median and the range of the rounds' ratios."""
    ratios = [ours / theirs for ours, theirs in rounds]
    ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    low, middle, high = min(ratios), statistics.median(ratios), max(ratios)
    return markdown(name, f"{ours:.2f}", f"{theirs:.2f}", f"{middle:.2f}", f"{low:.2f} to {high:.2f}")


def take_turns(name: str, first: Contender, second: Contender, rounds: int = 9) -> str:
    return ratio_row(name, [(first.time_round(), second.time_round()) for _ in range(rounds)])
