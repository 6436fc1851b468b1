"""A model as a `torch.nn.Module`."""

import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ._model import Model
from ._reports import TensorInfo


def _imported_class(name: str, fields: Sequence[Any]) -> type | None:
    """A file must not choose code, so this imports nothing, and finds only dataclasses and named tuples."""
    found = pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE.get(name)
    if found is None:
        module, _, attribute = name.rpartition(".")
        found = getattr(sys.modules.get(module), "__dict__", {}).get(attribute)
    if not isinstance(found, type):
        return None
    if dataclasses.is_dataclass(found):
        return found if set(fields) <= {field.name for field in dataclasses.fields(found) if field.init} else None
    return found if issubclass(found, tuple) and getattr(found, "_fields", None) == tuple(fields) else None


def _tensor_of(array: Any, output: TensorInfo) -> torch.Tensor:
    tensor = torch.from_numpy(array)
    if output.dtype == "bfloat16":
        return tensor.view(torch.bfloat16)
    return torch.view_as_complex(tensor) if output.is_complex else tensor


class TorchModule(torch.nn.Module):
    """It has no parameters, and its results have no gradients."""

    def __init__(self, model: Model, config: Any = None) -> None:
        super().__init__()
        self.model = model
        self.config = config
        self.device = torch.device("cpu")
        floats = [tensor.dtype for tensor in (*model.inputs, *model.outputs) if "float" in tensor.dtype]
        self.dtype = getattr(torch, floats[0] if floats else "float32")
        self.eval()

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        model = self.model
        inputs = model._signature.flatten(args, kwargs, model.devices)
        arrays = model._runners.run(model._program.run_without_copies, inputs)
        return model._signature.result_of(inputs, list(map(_tensor_of, arrays, model.outputs)), _imported_class)

    def extra_repr(self) -> str:
        return repr(self.model)
