"""Times whole applications beside ONNX Runtime and eager PyTorch, on one thread, over inputs that change."""

import argparse
import itertools
import statistics
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from application_suite import APPLICATIONS, Inputs
from support.command import assert_model_matches
from timing import header, markdown, time_round
from torch.utils._pytree import tree_leaves

import ferrule

ROUNDS = 5
INPUTS = 32


def onnx_runtime(module: torch.nn.Module, example: Inputs) -> Callable[..., Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as scratch:
        torch.onnx.export(module, example, file := Path(scratch) / "model.onnx", external_data=False, verbose=False)
        session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    return lambda *inputs: session.run(None, {name: x.numpy() for name, x in zip(names, inputs, strict=True)})


def time_over(run: Callable[..., Any], calls: list[Inputs]) -> float:
    turns = itertools.cycle(calls)
    return time_round(lambda: run(*next(turns)))


def arrays_of(name: str, result: object) -> list[Any]:
    """Boxes go by their place, as rounding may swap two whose scores are all but equal."""
    arrays = [np.asarray(leaf) for leaf in tree_leaves(result)]
    return [array[arrays[0].sum(1).argsort()] for array in arrays] if name == "detector" else arrays


def row_of(name: str) -> str:
    torch.manual_seed(0)
    module, calls = APPLICATIONS[name][0]().eval(), [APPLICATIONS[name][1]() for _ in range(INPUTS)]
    model = ferrule.compile(torch.export.export(module, calls[0]), threads=1, strict=True)
    for call in calls[:4]:
        for actual, expected in zip(arrays_of(name, model(*call)), arrays_of(name, module(*call)), strict=True):
            assert_model_matches(actual, expected)
    runtimes = (model, onnx_runtime(module, calls[0]), module)
    rounds = [[time_over(run, calls) for run in runtimes] for _ in range(ROUNDS)]
    ratio = statistics.median(ours / min(theirs) for ours, *theirs in rounds)
    return markdown(name, *(f"{statistics.median(times):.2f}" for times in zip(*rounds, strict=True)), f"{ratio:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="the ferrule command, which ./dev passes")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(APPLICATIONS)}")
    names = parser.parse_args().names or APPLICATIONS
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    print(header("Application", "Ferrule, ms", "ONNX Runtime, ms", "PyTorch, ms", "Ratio to the faster"))
    for name in names:
        print(row_of(name), flush=True)


if __name__ == "__main__":
    main()
