"""Times `torch.compile` and `model.module()` beside a plain call of the model, on two threads."""

import functools
import statistics
import warnings

import numpy as np
import suite
import torch
from support.command import assert_model_matches
from timing import header, markdown, time_round
from torch.utils._pytree import tree_leaves

import ferrule
from ferrule._torch_compile import backend

ROUNDS = 9


def row_of(name: str) -> str:
    module, inputs = suite.module(name), suite.RECIPES[name][1](1)
    model = ferrule.compile(torch.export.export(module, inputs), threads=2)
    wrapped: torch.nn.Module = model.module()
    compiled = torch.compile(module, backend=backend, options={"threads": 2})
    calls = [functools.partial(run, *inputs) for run in (model, wrapped, compiled)]
    for call in calls:
        assert_model_matches(np.asarray(tree_leaves(call())[0]), tree_leaves(module(*inputs))[0].numpy())
    rounds = [[time_round(call) for call in calls] for _ in range(ROUNDS)]
    ratios = (statistics.median(times[column] / times[0] for times in rounds) for column in (1, 2))
    return markdown(name, f"{statistics.median(times[0] for times in rounds):.2f}", *(f"{r:.2f}" for r in ratios))


def main() -> None:
    warnings.simplefilter("ignore")
    print(header("Model", "A plain call, ms", "`model.module()`, ratio", "`torch.compile`, ratio"))
    with torch.no_grad():
        for name in ("resnet50", "minilm"):
            print(row_of(name), flush=True)


if __name__ == "__main__":
    main()
