"""Finds the order of `forward`'s parameters, which an export records only for the arguments that it got by position."""

import inspect
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch.export import ExportedProgram


def _subclasses(base: type) -> Iterator[type]:
    subclass: type
    for subclass in type.__subclasses__(base):
        yield subclass
        yield from _subclasses(subclass)


def _exported_class_names(program: "ExportedProgram") -> set[str]:
    stacks = (node.meta.get("nn_module_stack") or {} for node in program.graph.nodes)
    return {name for stack in stacks for path, name in stack.values() if path == "" and isinstance(name, str)}


def _order_of(module_class: type, exported: list[str]) -> tuple[str, ...]:
    forward = inspect.getattr_static(module_class, "forward")
    if not inspect.isfunction(forward):
        return ()
    order = []
    for parameter in list(inspect.signature(forward).parameters.values())[1:]:
        is_positional = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        # A call can step over a parameter that the export left out by passing None, if that is its default.
        if not is_positional or (parameter.name not in exported and parameter.default is not None):
            break
        order.append(parameter.name)
    return tuple(order)


def forward_order(program: "ExportedProgram") -> tuple[str, ...]:
    """The parameters that may be given by position, or none if the module's class is not known for certain.

    The program names that class but does not hold it, so it is looked for among those that exist. Nothing is imported.
    """
    import torch

    call = program.module_call_graph[0].signature
    names = _exported_class_names(program)
    if call is None or not call.forward_arg_names or len(names) != 1:
        return ()
    classes = (found for found in _subclasses(torch.nn.Module) if f"{found.__module__}.{found.__qualname__}" in names)
    orders = {_order_of(found, call.forward_arg_names) for found in classes}
    return orders.pop() if len(orders) == 1 else ()
