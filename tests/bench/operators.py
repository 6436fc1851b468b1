"""Times each float32 entry of PyTorch's `op_db` beside eager PyTorch, on one thread, at two sizes.

A call reads and writes about 250,000 elements, and then ten times as many. The slowest entries are listed.
"""

import argparse
import contextlib
import io
import logging
import re
import statistics
import time
import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any

import operator_samples
import torch
from grown_samples import Inputs, large_sample
from timing import header, markdown

import ferrule

ELEMENTS = 250_000
SECONDS = 0.04
SLOW = 2
MOST_MEMORY = 32
"""For each byte of the inputs and outputs. Past that, a decomposition is taken to need another order of memory."""
REFUSED = "are refused"
TOO_LARGE = f"need over {MOST_MEMORY} times the memory of their inputs and outputs"


@dataclass
class Measurement:
    ours: float
    theirs: float

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs


def measure(module: Any, inputs: Inputs) -> Measurement:
    """The best calls of both, which take turns. PyTorch's views and lazy results are made dense, as ours are."""
    ferrule.set_memory_limit(MOST_MEMORY * sum(x.nbytes for x in (*inputs, *module(*inputs))) + (1 << 20))
    model = ferrule.compile(torch.export.export(module, inputs), threads=1)
    arrays = [x.numpy() for x in inputs]
    own = {x.untyped_storage().data_ptr() for x in inputs}

    def ours() -> object:
        return model(*arrays)

    def eager() -> list[torch.Tensor]:
        return [
            x.clone(memory_format=torch.contiguous_format) if x.untyped_storage().data_ptr() in own else x
            for x in module(*inputs)
        ]

    times: tuple[list[float], list[float]] = ([], [])
    while len(times[0]) < 2 or sum(map(sum, times)) < SECONDS:
        for run, taken in zip((ours, eager), times, strict=True):
            start = time.perf_counter()
            run()
            taken.append(time.perf_counter() - start)
    return Measurement(min(times[0]) * 1000, min(times[1]) * 1000)


def measure_entry(entry: Any) -> tuple[Measurement, Measurement] | str:
    """Or why it is left out."""
    if not (sample := large_sample(entry, ELEMENTS)):
        return "have no tensor that can grow"
    try:
        return measure(*sample[:2]), measure(sample[0], sample[2])
    except ferrule.Error as error:
        return TOO_LARGE if "memory" in str(error) else REFUSED
    except Exception:  # PyTorch raises many kinds.
        return "cannot be exported"


def report(results: dict[str, tuple[Measurement, Measurement]], rows: int) -> None:
    print(header("Entry", "Ferrule, ms", "PyTorch, ms", "Ratio", "Ratio at ten times the size"))
    for name, (small, large) in sorted(results.items(), key=lambda item: -max(m.ratio for m in item[1]))[:rows]:
        print(markdown(name, f"{small.ours:.3f}", f"{small.theirs:.3f}", f"{small.ratio:.2f}", f"{large.ratio:.2f}"))
    for title, size in (("first", 0), ("larger", 1)):
        ratios = [pair[size].ratio for pair in results.values()]
        print(
            f"\nAt the {title} size, the geometric mean of {len(ratios)} ratios is "
            f"{statistics.geometric_mean(ratios):.2f}, and {sum(ratio > SLOW for ratio in ratios)} are over {SLOW}."
        )
    steep = [name for name, (small, large) in results.items() if large.ratio > SLOW * max(small.ratio, 1)]
    print(f"\nThe ratio more than doubles with the size, to over {SLOW}, for: {', '.join(steep) or 'none'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="the ferrule command, which ./dev passes")
    parser.add_argument("pattern", nargs="?", default="", help="only the entries that match this expression")
    parser.add_argument("--rows", type=int, default=40, help="how many of the slowest to list")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable()
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    with contextlib.redirect_stderr(io.StringIO()):
        entries = operator_samples.entries(torch.float32)
        outcomes = {name: measure_entry(entries[name]) for name in entries if re.search(arguments.pattern, name)}
    report({name: pair for name, pair in outcomes.items() if not isinstance(pair, str)}, arguments.rows)
    for reason, count in Counter(outcome for outcome in outcomes.values() if isinstance(outcome, str)).items():
        names = [name for name, outcome in outcomes.items() if outcome == reason == TOO_LARGE]
        print(f"{count} entries {reason}.", *names)


if __name__ == "__main__":
    main()
