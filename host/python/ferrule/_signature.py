"""Between a module's arguments and result, and a program's flat lists of tensors. docs/embedding.md has the format."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ._arrays import is_array
from ._devices import Device, DeviceTensor, as_input
from ._native import Error
from ._reports import TensorInfo
from ._results import NamedTuple, Record

Tree = dict[str, Any]
FindClass = Callable[[str, Sequence[Any]], type | None]
"""Gives the class of a result from its name and its fields, or None if a stand-in is to be used."""

_NONE: Tree = {"kind": "constant", "value": None}
_log = logging.getLogger("ferrule")


def _has(tree: Tree, kind: str) -> bool:
    return tree["kind"] == kind or any(_has(item, kind) for item in tree.get("items", ()))


def _fixed_value(leaf: Tree) -> Any:
    return float(leaf["value"]) if leaf["kind"] == "float" else leaf.get("value")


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


def _flatten(tree: Tree, value: Any, path: str, tensors: list[Any]) -> None:
    if tree["kind"] == "tensor":
        tensors.append(value)
    elif "items" in tree:
        for item, (child, child_path) in zip(tree["items"], _children(tree, value, path), strict=True):
            _flatten(item, child, child_path, tensors)
    elif np.ndim(value) > 0 or (value != (fixed := _fixed_value(tree)) and str(value) != str(fixed)):
        raise Error(f"the argument {path} was fixed at {_fixed_value(tree)!r} by the export")


def _build(tree: Tree, inputs: Sequence[Any], outputs: Sequence[Any], find_class: FindClass | None) -> Any:
    kind = tree["kind"]
    if kind == "tensor":
        return outputs[tree["index"]]
    if kind == "number":
        number = outputs[tree["index"]]
        return (number.numpy() if isinstance(number, DeviceTensor) else number).item()
    if kind == "size":
        return int(inputs[tree["index"]].shape[tree["dim"]])
    if "items" not in tree:
        return _fixed_value(tree)
    items = [_build(item, inputs, outputs, find_class) for item in tree["items"]]
    if find_class and "class" in tree and "keys" in tree and (original := find_class(tree["class"], tree["keys"])):
        return original(**dict(zip(tree["keys"], items, strict=True)))
    if kind == "list":
        return items
    if kind == "tuple":
        return NamedTuple(items, tree["keys"]) if "keys" in tree else tuple(items)
    return (Record if kind == "record" else dict)(zip(tree["keys"], items, strict=True))


class Signature:
    def __init__(self, text: str, inputs: Sequence[TensorInfo], forward_order: Sequence[str]) -> None:
        """`forward_order` has the first parameters of the module's `forward`, if they are known."""
        signature = json.loads(text)
        self._inputs = inputs
        self._trees: dict[str, Tree] = {entry["name"]: entry["value"] for entry in signature["arguments"]}
        self._required = [name for name, tree in self._trees.items() if _has(tree, "tensor")]
        # The first release stored no such count.
        self._is_order_in_doubt = "positional" not in signature
        recorded = list(self._trees)[: signature.get("positional")]
        self._order = list(forward_order) if list(forward_order[: len(recorded)]) == recorded else recorded
        # A tensor in the place of a None is meant for that parameter, so only these can be stepped over.
        self._skippable = {name for name, tree in self._trees.items() if name not in self._required and tree != _NONE}
        self._result: Tree = signature["result"]
        self._has_unknown_result = _has(self._result, "unknown")

    def _names_for(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[str]:
        """The parameter that each argument by position is for."""
        if not self._skippable:
            return self._order
        missing = [name for name in self._required if name not in kwargs]
        names: list[str] = []
        has_skipped = False
        for name in self._order:
            rest = args[len(names) :]
            if name in self._skippable and rest and is_array(rest[0]) and set(missing) - set(names):
                has_skipped = True
            else:
                names.append(name)
        # A call that leaves out a fixed argument gives only the export's tensors, so one more can only be the last.
        keywords = [name for name in missing if name not in names]
        return names + keywords if has_skipped and len(keywords) == 1 else names

    def _too_many(self, count: int) -> TypeError:
        message = f"the model takes {self._order} by position, but got {count} argument{'s' * (count != 1)}"
        if keywords := [name for name in self._trees if name not in self._order]:
            message += f"; give {keywords} by keyword, as the export was given them"
        return TypeError(message)

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        names = self._names_for(args, kwargs)
        if len(args) > len(names):
            raise self._too_many(len(args))
        given = dict(zip(names, args, strict=False))
        for name, value in kwargs.items():
            if name in given:
                raise TypeError(f"the argument {name!r} is given twice")
            given[name] = value
        for name, value in given.items():
            if name not in self._trees and (value is not None or name not in self._order):
                raise TypeError(f"the model has no argument {name!r}; it was exported with {list(self._trees)}")
        for name in self._required:
            if name not in given:
                raise TypeError(f"the argument {name!r} is missing; the model takes {list(self._trees)}")
        if self._is_order_in_doubt and len(args) > 1:
            self._is_order_in_doubt = False
            _log.warning(
                "this .frl does not record the order of forward's parameters, and takes them as %s; "
                "give them by keyword, or compile the .pt2 again",
                self._order,
            )
        return given

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any], devices: Sequence[Device]) -> list[Any]:
        given = self._bind(args, kwargs)
        values: list[Any] = []
        for name, tree in self._trees.items():
            if name in given:
                _flatten(tree, given[name], repr(name), values)
        if len(values) != len(self._inputs):
            raise Error("the model's signature does not fit its inputs")
        return [as_input(value, input, devices) for value, input in zip(values, self._inputs, strict=True)]

    def result_of(self, inputs: Sequence[Any], outputs: Sequence[Any], find_class: FindClass | None = None) -> Any:
        if self._has_unknown_result:
            raise Error(
                "the model returns something that is neither a tensor nor a number, or its .frl is too old for it"
            )
        return _build(self._result, inputs, outputs, find_class)
