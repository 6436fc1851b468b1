"""Makes PyTorch's small operator samples as large as real tensors."""

import contextlib
import copy
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from operator_samples import Sample, samples_of

Inputs = tuple[torch.Tensor, ...]
Grows = Callable[[torch.Tensor, int], bool]
"""Whether a dim of a tensor grows."""

MOST_SECONDS = 0.02
"""Work that is more than linear stops growing here."""


def grown(x: torch.Tensor, factor: int, grows: Grows) -> torch.Tensor:
    """Integers repeat, so that indices stay in range. Floats are drawn anew within their range."""
    large = x.repeat([factor if grows(x, dim) else 1 for dim in range(x.ndim)])
    if not x.is_floating_point() or large.numel() == x.numel() or not x.isfinite().all():
        return large
    return large.uniform_(float(x.min()), float(x.max()))


def ways_to_grow(first: torch.Tensor) -> Iterator[Grows]:
    yield lambda x, dim: x.shape[dim] > 1
    yield lambda x, dim: x.shape[dim] == first.shape[0]
    yield lambda x, dim: dim == 0 and x.ndim == first.ndim
    yield lambda x, dim: dim == 0 and x is first


def elements_and_seconds(module: Any, inputs: Inputs) -> tuple[int, float]:
    given, start = copy.deepcopy(inputs), time.perf_counter()
    results = module(*given)
    return sum(x.numel() for x in (*inputs, *results)), time.perf_counter() - start


def grown_to(module: Any, inputs: Inputs, grows: Grows, elements: int) -> tuple[Inputs, Inputs]:
    """Inputs with which a call reads and writes about so many elements, and inputs for ten times that work."""

    def count_at(factor: int) -> tuple[int, float]:
        return elements_and_seconds(module, tuple(grown(x, factor, grows) for x in inputs))

    factor, (count, seconds) = 1, count_at(1)
    for _ in range(40):
        earlier, earlier_factor, earlier_seconds = count, factor, seconds
        factor = max(factor + 1, factor * 3 // 2)
        count, seconds = count_at(factor)
        if count <= earlier:
            raise ValueError("it does not grow")
        if count >= elements or seconds > MOST_SECONDS:
            break
    growth = max(count / earlier, seconds / earlier_seconds if seconds > MOST_SECONDS / 4 else 0)
    power = math.log(growth, factor / earlier_factor)
    larger = max(round(factor * 10 ** (1 / max(power, 1))), factor + 1)
    return tuple(grown(x, factor, grows) for x in inputs), tuple(grown(x, larger, grows) for x in inputs)


def large_sample(entry: Any, elements: int) -> tuple[Any, Inputs, Inputs] | None:
    """From the largest of the entry's float32 samples that PyTorch still takes when it has grown."""
    modules = [Sample(entry, sample) for sample in samples_of(entry, torch.float32)[:30]]
    modules = [module for module in modules if module.inputs and module.inputs[0].numel() > 1]
    modules = [module for module in modules if all(x.layout == torch.strided for x in module.inputs)]
    for module in sorted(modules, key=lambda module: -min(x.numel() for x in module.inputs[:2]))[:4]:
        inputs, module.inputs = tuple(x.detach().contiguous() for x in module.inputs), ()
        for grows in ways_to_grow(inputs[0]):
            with contextlib.suppress(RuntimeError, ValueError, IndexError, TypeError, AssertionError):
                return module, *grown_to(module, inputs, grows, elements)
    return None
