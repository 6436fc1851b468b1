"""Finds the backends, including those that other packages ship."""

import json
import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from . import _native

StrPath = str | os.PathLike[str]
ENTRY_POINT_GROUP = "ferrule.plugins"

_log = logging.getLogger("ferrule")


@dataclass(frozen=True)
class Plugin:
    name: str
    version: str
    path: str
    device: str
    execution: Literal["native", "emulated", "elsewhere"]
    kind: Literal["step", "graph"]
    precision: str
    propagates_nan: bool
    priority: int
    device_memory: bool
    operators: dict[str, list[str]] = field(repr=False)
    """The dtypes of each operator."""
    options: list[dict[str, Any]] = field(repr=False)


def absolute_paths(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    return [Path(path).absolute() for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def _paths_of(entry: EntryPoint) -> list[Path]:
    target = entry.load()
    if not isinstance(target, ModuleType):
        return absolute_paths(target() if callable(target) else target)
    libraries = sorted(file for folder in target.__path__ for file in Path(folder).rglob("libferrule_*.so"))
    if not libraries:
        raise FileNotFoundError(f"{target.__name__} holds no libferrule_*.so")
    return libraries


def shipped_paths() -> list[Path]:
    """A broken package stops nothing."""
    paths = []
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            paths += _paths_of(entry)
        except Exception as error:
            _log.warning("skipped the %s entry point %s: %s", ENTRY_POINT_GROUP, entry.name, error)
    return paths


def find_plugins(plugin_dirs: StrPath | Iterable[StrPath]) -> _native.Registry:
    return _native.Registry([*absolute_paths(plugin_dirs), *shipped_paths()])


def plugins(plugin_dirs: StrPath | Iterable[StrPath] = ()) -> list[Plugin]:
    """The backends, in the order found. Files that fail, crash or hang on loading are warnings on the logger."""
    registry = find_plugins(plugin_dirs).screened()
    for failure in registry.failures():
        _log.warning("skipped %s", failure)
    names = [entry.name for entry in fields(Plugin)]
    return [Plugin(*(found[name] for name in names)) for found in json.loads(registry.plugins())]
