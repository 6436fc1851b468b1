"""Between a module's arguments and result, and a program's flat lists of tensors. docs/embedding.md has the format."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._native import Error
from ._results import NamedTuple, Record

Tree = dict[str, Any]


def _has(tree: Tree, kind: str) -> bool:
    return tree["kind"] == kind or any(_has(item, kind) for item in tree.get("items", ()))


def _fixed_value(leaf: Tree) -> Any:
    return float(leaf["value"]) if leaf["kind"] == "float" else leaf.get("value")


def _as_array(value: Any) -> Any:
    """Something that the extension can read, and the same object wherever that is so already."""
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
        # PyTorch does not export a tensor that is part of an autograd graph.
        return value.detach() if getattr(value, "requires_grad", False) else value
    array = np.asarray(value)
    if array.dtype.isbuiltin == 1 and array.flags.aligned:
        return array
    # ml_dtypes gives NumPy a bfloat16 that DLPack does not know of.
    copy = array.astype(np.float32 if array.dtype.name == "bfloat16" else array.dtype.newbyteorder("="))
    copy.flags.writeable = False  # so that a model which writes to it is refused
    return copy


def _children(tree: Tree, value: Any, path: str) -> list[tuple[Any, str]]:
    if tree["kind"] in ("tuple", "list"):
        if not isinstance(value, tuple | list) or len(value) != len(tree["items"]):
            raise TypeError(f"the argument {path} must be a {tree['kind']} of {len(tree['items'])}")
        return [(item, f"{path}[{index}]") for index, item in enumerate(value)]
    keys = tree["keys"]
    if tree["kind"] == "record" and not isinstance(value, Mapping):
        value = {key: getattr(value, key) for key in keys if hasattr(value, key)}
    if not isinstance(value, Mapping) or set(value) != set(keys):
        raise TypeError(f"the argument {path} must be a dict with the keys {keys}")
    return [(value[key], f"{path}[{key!r}]") for key in keys]


def _flatten(tree: Tree, value: Any, path: str, arrays: list[Any]) -> None:
    if tree["kind"] == "tensor":
        arrays.append(_as_array(value))
    elif "items" in tree:
        for item, (child, child_path) in zip(tree["items"], _children(tree, value, path), strict=True):
            _flatten(item, child, child_path, arrays)
    elif np.ndim(value) > 0 or (value != (fixed := _fixed_value(tree)) and str(value) != str(fixed)):
        raise Error(f"the argument {path} was fixed at {_fixed_value(tree)!r} by the export")


def _build(tree: Tree, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
    kind = tree["kind"]
    if kind == "tensor":
        return outputs[tree["index"]]
    if kind == "size":
        return int(inputs[tree["index"]].shape[tree["dim"]])
    if "items" not in tree:
        return _fixed_value(tree)
    items = [_build(item, inputs, outputs) for item in tree["items"]]
    if kind == "list":
        return items
    if kind == "tuple":
        return NamedTuple(items, tree["keys"]) if "keys" in tree else tuple(items)
    return (Record if kind == "record" else dict)(zip(tree["keys"], items, strict=True))


class Signature:
    def __init__(self, text: str) -> None:
        signature = json.loads(text)
        self._trees: dict[str, Tree] = {entry["name"]: entry["value"] for entry in signature["arguments"]}
        self._fixed = {name for name, tree in self._trees.items() if not _has(tree, "tensor")}
        self._result: Tree = signature["result"]
        self._has_unknown_result = _has(self._result, "unknown")

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        given = {}
        names = iter(self._trees)
        for value in args:
            name = next(names, None)
            # An argument that the export fixed may be left out, even between two others.
            while name in self._fixed and hasattr(value, "__dlpack__"):
                name = next(names, None)
            if name is None:
                raise TypeError(f"the model takes {list(self._trees)}, but got {len(args)} arguments by position")
            given[name] = value
        for name, value in kwargs.items():
            if name not in self._trees:
                raise TypeError(f"the model has no argument {name!r}; it takes {list(self._trees)}")
            if name in given:
                raise TypeError(f"the argument {name!r} is given twice")
            given[name] = value
        return given

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        given = self._bind(args, kwargs)
        arrays: list[Any] = []
        for name, tree in self._trees.items():
            if name in given:
                _flatten(tree, given[name], repr(name), arrays)
            elif name not in self._fixed:
                raise TypeError(f"the argument {name!r} is missing; the model takes {list(self._trees)}")
        return arrays

    def result_of(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        if self._has_unknown_result:
            raise Error("the model returns a Python number that it computes; let it return a tensor instead")
        return _build(self._result, inputs, outputs)
