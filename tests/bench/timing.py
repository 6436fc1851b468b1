"""What the benchmarks share: one way to time a call, and one way to report rounds."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence


def report_median(call: Callable[[], object]) -> None:
    """Times as `ferrule bench` does, 0.2 s to warm up and then the median over 1 s, and prints the same JSON."""

    def times_over(seconds: float) -> list[float]:
        times: list[float] = []
        while sum(times) < seconds:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return times

    times_over(0.2)
    print(json.dumps({"median_ms": statistics.median(times_over(1.0)) * 1000}))


def median_ms(command: Sequence[object]) -> float:
    output = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout
    return float(json.loads(output)["median_ms"])


def table_row(name: str, rounds: Sequence[tuple[float, float]]) -> str:
    """Both median times, then the median and the range of the rounds' ratios."""
    ratios = [ours / theirs for ours, theirs in rounds]
    ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    low, middle, high = min(ratios), statistics.median(ratios), max(ratios)
    return f"| {name} | {ours:.2f} | {theirs:.2f} | {middle:.2f} | {low:.2f} to {high:.2f} |"
