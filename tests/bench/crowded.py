"""Measures throughput with twice as many processes as cores, as a server's workers would run.

Ferrule with its default threads stands beside itself with one thread each, and beside ONNX Runtime's default.
"""

import argparse
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from peer import onnx_runtime
from timing import header, markdown

MODELS = ("resnet18", "mobilenet_v3_small", "minilm")
PROCESSES = 2 * len(os.sched_getaffinity(0))
ROUNDS = 5
WARM_UP_SECONDS = 0.5
ROUND_SECONDS = 2.0
DEFAULT_THREADS = 0  # in both runtimes


def load(runtime: str, folder: Path, threads: int, backends: list[str]) -> Callable[[], Any]:
    inputs = list(np.load(folder / "inputs.npz").values())
    if runtime == "ONNX Runtime":
        return onnx_runtime()(str(folder / "model.onnx"), inputs, threads)
    import ferrule

    model = ferrule.load(folder / "model.pt2", threads=threads, backends=backends)
    return lambda: model(*inputs)


def calls_a_second(all_loaded: Any, *what: Any) -> float:
    """One process's share. It keeps running after its round, so that the others' rounds end in a crowd too."""

    def rate_over(seconds: float) -> float:
        start, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < seconds:
            call()
            calls += 1
        return calls / elapsed

    call = load(*what)
    call()
    all_loaded.wait(timeout=300)
    rate_over(WARM_UP_SECONDS)
    rate = rate_over(ROUND_SECONDS)
    rate_over(WARM_UP_SECONDS / 2)
    return rate


def throughput(*what: Any) -> float:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(PROCESSES, context) as pool:
        all_loaded = manager.Barrier(PROCESSES)
        shares = [pool.submit(calls_a_second, all_loaded, *what) for _ in range(PROCESSES)]
        return sum(share.result() for share in shares)


def main() -> None:
    import suite  # Here, so that the workers do not import PyTorch.

    parser = argparse.ArgumentParser(prog="./dev bench crowded", description=__doc__)
    parser.add_argument("ferrule", help=argparse.SUPPRESS)
    parser.add_argument("models", nargs="*", metavar="MODEL", default=MODELS)
    parser.add_argument("--backends", nargs="+", default=[], help="Ferrule's order of priority")
    options = parser.parse_args()
    os.environ.pop("OMP_NUM_THREADS", None)

    contenders = (("Ferrule", DEFAULT_THREADS), ("Ferrule", 1), ("ONNX Runtime", DEFAULT_THREADS))
    print(f"Calls a second, over {PROCESSES} processes:\n")
    print(header("Model", "Default threads", "One thread each", "Share of that", "ONNX Runtime", "Times as many"))
    for name in options.models:
        folder = suite.exported(name, 1)
        rounds = [
            [throughput(runtime, folder, threads, options.backends) for runtime, threads in contenders]
            for _ in range(ROUNDS)
        ]
        default, single, peer = (f"{statistics.median(rates):.0f}" for rates in zip(*rounds, strict=True))
        share, times = (statistics.median(rates[0] / rates[other] for rates in rounds) for other in (1, 2))
        print(markdown(name, default, single, f"**{share:.0%}**", peer, f"**{times:.2f}**"), flush=True)


if __name__ == "__main__":
    main()
