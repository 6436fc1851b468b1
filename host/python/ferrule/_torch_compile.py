"""The backend for `torch.compile(module, backend="ferrule")`."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves

from ._loading import compile
from ._native import Error
from ._options import Options, checked
from ._torch_module import TorchModule
from ._torch_weights import WeightWatcher

MOST_COMPILATIONS = 4
"""For one graph with its weights as constants. After so many changes they become inputs, which is slower."""

_log = logging.getLogger("ferrule")
_reasons_given: set[str] = set()


def _warn(reason: str) -> None:
    if reason not in _reasons_given:
        _reasons_given.add(reason)
        _log.warning("a graph runs in PyTorch and not in Ferrule, because %s", reason)


def _example_of(node: Any) -> Any:
    return node.meta.get("example_value") if isinstance(node, torch.fx.Node) else node


def _is_weight(node: torch.fx.Node) -> bool:
    example = _example_of(node)
    is_static = isinstance(example, torch.nn.Parameter) or node.meta.get("tensor_dict", {}).get(
        "_dynamo_static_input_type"
    )
    return bool(is_static) and isinstance(example, torch.Tensor) and not _free_dims_of(example)


def _is_python_float(node: torch.fx.Node) -> bool:
    """With `dynamic=True`, Dynamo passes a number such as a norm's `eps` in a tensor, and the graph takes it out."""
    example = _example_of(node)
    is_one_float = isinstance(example, torch.Tensor) and example.dtype == torch.float64 and example.dim() == 0
    return is_one_float and all(user.target == "item" for user in node.users)


def _free_dims_of(example: Any) -> Any:
    if isinstance(example, torch.Tensor):
        return {
            dim: torch.export.Dim.AUTO for dim, size in enumerate(example.shape) if isinstance(size, torch.SymInt)
        } or None
    return torch.export.Dim.AUTO if isinstance(example, torch.SymInt) else None


def _objection_to(graph: torch.fx.Graph) -> str | None:
    inputs = [_example_of(node) for node in graph.find_nodes(op="placeholder")]
    outputs = [_example_of(node) for node in tree_leaves(graph.find_nodes(op="output")[0].args)]
    inputs, outputs = ([item for item in side if isinstance(item, torch.Tensor)] for side in (inputs, outputs))
    if any(tensor.device.type != "cpu" or tensor.layout != torch.strided for tensor in inputs + outputs):
        return "it has tensors that are sparse or not on the CPU"
    storages = [{StorageWeakRef(tensor.untyped_storage()) for tensor in side} for side in (inputs, outputs)]
    if storages[0] & storages[1] or len(storages[1]) < len(outputs):
        return "a result shares its memory with an input or another result, and Ferrule would copy it"
    return None


class _Exported(torch.nn.Module):
    """The graph with its weights as buffers, its floats fixed, and each size read from a tensor that has it."""

    def __init__(
        self,
        graph: Callable[..., Any],
        weights: dict[int, torch.Tensor],
        floats: dict[int, float],
        sizes: dict[int, tuple[int, int]],
        places: list[int],
    ) -> None:
        super().__init__()
        self._call: Callable[[list[Any]], Any] = lambda arguments: graph(*arguments)
        self._weight_places, self._floats, self._sizes, self._places = list(weights), floats, sizes, places
        for place, weight in weights.items():
            self.register_buffer(f"weight_{place}", weight.detach().clone())

    def forward(self, *inputs: Any) -> Any:
        arguments = dict(zip(self._places, inputs, strict=True))
        arguments |= {place: getattr(self, f"weight_{place}") for place in self._weight_places}
        arguments |= {place: numpy.float64(number) for place, number in self._floats.items()}
        arguments |= {place: arguments[tensor].size(dim) for place, (tensor, dim) in self._sizes.items()}
        return self._call([arguments[place] for place in range(len(arguments))])


@dataclass
class _Version:
    """The graph as compiled for one set of weights and floats."""

    module: TorchModule
    places: list[int]
    """Of the graph's arguments that the module takes."""
    floats: str
    watcher: WeightWatcher


class _CompiledGraph:
    """Compiles at the first call, when Dynamo's own tracing is over."""

    def __init__(self, graph: torch.fx.GraphModule, options: Options) -> None:
        self._graph, self._options = graph, options
        nodes = graph.graph.find_nodes(op="placeholder")
        examples = list(map(_example_of, nodes))
        self._free_dims = list(map(_free_dims_of, examples))
        self._weights = [place for place, node in enumerate(nodes) if _is_weight(node)]
        self._floats = [place for place, node in enumerate(nodes) if _is_python_float(node) and not _is_weight(node)]
        holders = {
            str(example.shape[dim]): (place, dim)
            for place, example in enumerate(examples)
            if isinstance(example, torch.Tensor)
            for dim in self._free_dims[place] or ()
        }
        self._sizes = {
            place: holders[str(example)]
            for place, example in enumerate(examples)
            if isinstance(example, torch.SymInt) and str(example) in holders
        }
        self._objection = _objection_to(graph.graph)
        self._versions: list[_Version] = []
        self._lock = threading.Lock()

    def _compile(self, arguments: Sequence[Any]) -> tuple[TorchModule, list[int]]:
        places = sorted(set(range(len(arguments))) - {*self._weights, *self._floats, *self._sizes})
        weights = {place: arguments[place] for place in self._weights}
        floats = {place: arguments[place].item() for place in self._floats}
        module = _Exported(self._graph.forward, weights, floats, self._sizes, places)
        inputs = tuple(item.detach().clone() if torch.is_tensor(item := arguments[place]) else item for place in places)
        free_dims = {"inputs": tuple(self._free_dims[place] for place in places)} if places else None
        with torch.no_grad():
            return compile(
                torch.export.export(module, inputs, dynamic_shapes=free_dims, strict=False), **self._options
            ).module(), places

    def _version_with_constants(self, arguments: Sequence[Any]) -> _Version | None:
        """None if the weights or floats that count as constants turn out not to be."""
        weights = [arguments[place] for place in self._weights]
        # As text, NaN equals itself and -0 is not 0.
        floats = repr([arguments[place].item() for place in self._floats])
        for version in reversed(self._versions):
            if floats == version.floats and version.watcher.matches(weights):
                return version
        if len(self._versions) == MOST_COMPILATIONS:
            return None
        module, places = self._compile(arguments)
        if weights and module.model._program.has_state():
            return None  # The buffers that a graph writes to must stay PyTorch's own.
        self._versions.append(_Version(module, places, floats, WeightWatcher(weights)))
        return self._versions[-1]

    def _version_for(self, arguments: Sequence[Any]) -> _Version:
        while not (version := self._version_with_constants(arguments)):
            # The weights become inputs, and so do the floats if they are what changes.
            if len({each.floats for each in self._versions}) > 1 or not self._weights:
                self._floats = []
            self._weights, self._versions = [], []
        return version

    def _reason_to_decline(self, arguments: Sequence[Any]) -> str | None:
        if torch.is_grad_enabled() and any(getattr(argument, "requires_grad", False) for argument in arguments):
            return "it needs gradients; for inference, call it under torch.no_grad()"
        return "it is called under autocast" if torch.is_autocast_enabled("cpu") else self._objection

    def __call__(self, *arguments: Any) -> Any:
        if not (reason := self._reason_to_decline(arguments)):
            try:
                with self._lock:
                    version = self._version_for(arguments)
            except Exception as error:  # The export raises many kinds.
                reason = self._objection = f"it cannot be compiled: {error}"
            else:
                try:
                    return version.module.forward(*[arguments[place] for place in version.places])
                except (Error, TypeError) as error:
                    reason = f"Ferrule refuses this call: {error}"
        _warn(reason)
        return self._graph.forward(*arguments)


def backend(
    graph: torch.fx.GraphModule, example_inputs: Sequence[Any], options: Options | None = None
) -> Callable[..., Any]:
    """`options` has the keywords of `ferrule.compile`."""
    return _CompiledGraph(graph, checked(options or {})).__call__
