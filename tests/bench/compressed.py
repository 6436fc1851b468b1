"""Times int8 and cpu.precision=bf16 beside the peers, and 16-bit floats beside float32, on two threads.

An error is the root of the mean square of the difference from PyTorch's float32 answer, as a share of that answer's.
"""

import argparse
import statistics
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import compressed_suite
import numpy as np
import suite
from numpy.typing import ArrayLike
from timing import Contender, ferrule_with, header, markdown, peer

THREADS = 2
INT8 = ("resnet18", "resnet50", "mobilenet_v2", "minilm")
INT8_PEERS = ("ONNX Runtime", "OpenVINO")
BFLOAT16 = ("resnet50", "vit_small", "minilm")
RATIO = ("Times as fast", "Middle half of the rounds")


def error_of(answer: ArrayLike, exact: Path) -> float:
    expected = np.load(exact)
    return float(np.linalg.norm(np.asarray(answer, np.float32) - expected) / np.linalg.norm(expected))


def check_error(name: str, ours: float, theirs: float, most: float) -> list[str]:
    if not ours <= most * theirs:
        sys.exit(f"{name}: Ferrule's error is {ours:.2%}, more than {most} times {theirs:.2%}")
    return [f"{ours:.2%}", f"{theirs:.2%}"]


def race(ours: Contender, others: Sequence[Contender], rounds: int) -> tuple[float, list[str]]:
    """Returns how many times as fast ours is as the fastest other, and the cells with all times and that ratio."""
    own, *times = zip(*([each.time_round() for each in (ours, *others)] for _ in range(rounds)), strict=True)
    ratios = sorted(min((np.divide(theirs, own) for theirs in times), key=statistics.median))
    ratio, spread = statistics.median(ratios), f"{ratios[rounds // 4]:.2f} to {ratios[-1 - rounds // 4]:.2f}"
    return ratio, [*(f"{statistics.median(each):.2f}" for each in (own, *times)), f"**{ratio:.2f}**", spread]


def ferrule_on(options: argparse.Namespace, folder: Path, inputs: Path, *arguments: str) -> Contender:
    return ferrule_with(options.ferrule, folder / "model.pt2", "-i", inputs, "--threads", THREADS, *arguments)


def in_int8(name: str, options: argparse.Namespace) -> tuple[float, list[str]]:
    folder = compressed_suite.in_int8(name)
    inputs, exact = folder / "inputs.npz", folder / "float.npy"
    ours = ferrule_on(options, folder, inputs)
    errors = check_error(name, error_of(ours.answer, exact), error_of(np.load(folder / "expected.npy"), exact), 1.5)
    with ExitStack() as stack:
        peers = [stack.enter_context(peer(runtime, folder / "model.onnx", inputs, THREADS)) for runtime in INT8_PEERS]
        ratio, cells = race(ours, peers, options.rounds)
    return ratio, cells + errors


def with_bfloat16_products(name: str, options: argparse.Namespace) -> tuple[float, list[str]]:
    folder = suite.exported(name, 1)
    inputs, exact = folder / "inputs.npz", folder / "expected.npy"
    ours = ferrule_on(options, folder, inputs, "--option", "cpu.precision=bf16")
    with peer("OpenVINO in bfloat16", folder / "model.onnx", inputs, THREADS) as theirs:
        errors = check_error(name, error_of(ours.answer, exact), error_of(theirs.answer, exact), 2)
        ratio, cells = race(ours, [theirs], options.rounds)
    return ratio, cells + errors


def in_16_bits(dtype: str, options: argparse.Namespace) -> tuple[float, list[str]]:
    wide, narrow = suite.exported("minilm", 1), compressed_suite.in_16_bits("minilm", dtype)
    inputs, exact = wide / "inputs.npz", wide / "expected.npy"
    ours = ferrule_on(options, narrow, inputs)
    errors = check_error(dtype, error_of(ours.answer, exact), error_of(np.load(narrow / "expected.npy"), exact), 1.5)
    ratio, cells = race(ours, [ferrule_on(options, wide, inputs)], options.rounds)
    return ratio, cells + errors


Measure = Callable[[str, argparse.Namespace], tuple[float, list[str]]]
INT8_TITLES = ("Model", "Ferrule", *INT8_PEERS, *RATIO, "Error", "PyTorch's error")
TABLES: dict[str, tuple[Measure, Sequence[str], Sequence[str]]] = {
    "int8": (in_int8, INT8, INT8_TITLES),
    "others": (in_int8, tuple(suite.INT8_OTHERS), INT8_TITLES),
    "bf16": (with_bfloat16_products, BFLOAT16, ("Model", "Ferrule", "OpenVINO", *RATIO, "Error", "OpenVINO's error")),
    "16-bit": (in_16_bits, ("float16", "bfloat16"), ("MiniLM in", "It", "float32", *RATIO, "Error", "PyTorch's error")),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench compressed", description=__doc__)
    parser.add_argument("ferrule", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"some of {', '.join(TABLES)}")
    parser.add_argument("--rounds", type=int, default=11, help="of half a second for each runtime (default: 11)")
    options = parser.parse_intermixed_args()
    if unknown := set(options.tables) - set(TABLES):
        parser.error(f"unknown tables: {', '.join(sorted(unknown))}")
    for measure, names, titles in (TABLES[table] for table in options.tables or TABLES):
        print(header(*titles))
        ratios = []
        for name in names:
            ratio, cells = measure(name, options)
            ratios.append(ratio)
            print(markdown(name, *cells), flush=True)
        print(f"\nGeometric mean: **{statistics.geometric_mean(ratios):.2f}**\n")


if __name__ == "__main__":
    main()
