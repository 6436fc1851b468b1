"""Exports PyTorch's own operator samples (`op_db`) with eager PyTorch's answers. Files are made once."""

import contextlib
import copy
import io
import logging
import os
import re
import warnings
from pathlib import Path

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

CACHE = Path(os.environ["FERRULE_CACHE"]) / "op_db" / str(torch.__version__)


class Sample(torch.nn.Module):
    """One call, whose tensors are the model's inputs and whose other arguments are fixed."""

    def __init__(self, entry, sample):
        super().__init__()
        self.function = entry.get_op()
        leaves, self.structure = tree_flatten((sample.input, sample.args, sample.kwargs))
        self.inputs = tuple(leaf for leaf in leaves if isinstance(leaf, torch.Tensor))
        self.fixed = [torch.Tensor if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]

    def forward(self, *inputs):
        remaining = iter(inputs)
        leaves = [next(remaining) if leaf is torch.Tensor else leaf for leaf in self.fixed]
        first, rest, keywords = tree_unflatten(leaves, self.structure)
        results = tree_leaves(self.function(first, *rest, **keywords))
        return [result for result in results if isinstance(result, torch.Tensor)]


def entries(dtype):
    return {entry.full_name: entry for entry in op_db if dtype in entry.supported_dtypes("cpu")}


def samples_of(entry, dtype):
    torch.manual_seed(0)
    return list(entry.sample_inputs("cpu", dtype))


def answers_in_float64(entry, dtype, index):
    """What a sample gives from the same inputs when nothing is rounded on the way."""
    module = Sample(entry, samples_of(entry, dtype)[index])
    results = module(*(x.double() if x.is_floating_point() else x for x in module.inputs))
    return [parts_of(x.numpy(force=True)) if x.is_complex() else x.double().numpy(force=True) for x in results]


def parts_of(numbers):
    return np.stack([numbers.real, numbers.imag], -1)


def draws_numbers(program):
    """Dropout and attention are tagged as random too, whatever their arguments."""
    targets = [node.target for node in program.graph.nodes if isinstance(node.target, torch._ops.OpOverload)]
    return any(
        torch.Tag.nondeterministic_seeded in target.tags and not re.search("dropout|attention|rrelu", str(target))
        for target in targets
    )


def write_sample(module, is_decomposed, path):
    inputs, module.inputs = module.inputs, ()
    results = module(*copy.deepcopy(inputs))
    if not results:
        return
    program = torch.export.export(module, copy.deepcopy(inputs))
    program.example_inputs = (inputs, {})
    archive = io.BytesIO()
    torch.export.save(program.run_decompositions() if is_decomposed else program, archive)
    np.savez(
        path.with_suffix(".npz"),
        *((result.float() if result.dtype == torch.bfloat16 else result).numpy(force=True) for result in results),
        dtypes=[str(result.dtype).removeprefix("torch.") for result in results],
        is_random=draws_numbers(program),
    )
    path.write_bytes(archive.getvalue())


def exported(entry, dtype, limit, is_decomposed=False):
    """The archives of up to `limit` samples, evenly spread; each has a .npz of answers beside it.

    A sample that PyTorch cannot export, or that gives no tensor that NumPy can hold, is left out.
    """
    folder = CACHE / f"{str(dtype).removeprefix('torch.')}-{limit}{'-core' if is_decomposed else ''}" / entry.full_name
    if not (folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        logging.disable()
        with warnings.catch_warnings(), torch.no_grad(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            samples = samples_of(entry, dtype)
            for index in sorted({(2 * place + 1) * len(samples) // (2 * limit) for place in range(limit)}):
                with contextlib.suppress(Exception):
                    write_sample(Sample(entry, samples[index]), is_decomposed, folder / f"{index}.pt2")
        logging.disable(logging.NOTSET)
        (folder / "done").touch()
    return sorted(folder.glob("*.pt2"))
