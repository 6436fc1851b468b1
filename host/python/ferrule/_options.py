"""The keywords of `load` and `compile`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypedDict, cast

from . import _native
from ._plugins import StrPath, absolute_paths

Shapes = Mapping[str, Sequence[int]]


class Options(TypedDict, total=False):
    """Each means what the command's flag of that name does. `shape_cache_size` has no flag, and is in bytes."""

    backends: str | Sequence[str] | None
    strict: bool
    pins: Mapping[str, str]
    tune: bool
    shapes: Shapes | Sequence[Shapes]
    forbid_new_shapes: bool
    shape_cache_size: int | None
    options: Mapping[str, object]
    threads: int | None
    plugin_dirs: StrPath | Iterable[StrPath]
    model_name: str


def checked(options: Options) -> Options:
    """A copy that neither the current folder nor later changes to the caller's dict matter to."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unknown keywords {sorted(unknown)}; there are {list(Options.__annotations__)}")
    return options | {
        "plugin_dirs": absolute_paths(options.get("plugin_dirs", ())),
        "options": dict(options.get("options", {})),
    }


def not_stored(options: Options) -> Options:
    """Those that a saved program needs again."""
    kept = ("strict", "forbid_new_shapes", "shape_cache_size", "options", "threads", "plugin_dirs")
    return cast(Options, {key: value for key, value in options.items() if key in kept})


def native_options(options: Options) -> _native.Options:
    backends, shapes = options.get("backends") or (), options.get("shapes", ())
    native = _native.Options()
    native.backends(backends.split(",") if isinstance(backends, str) else list(backends))
    native.strict(options.get("strict", False))
    native.tune(options.get("tune", False))
    native.forbid_new_shapes(options.get("forbid_new_shapes", False))
    native.threads(options.get("threads") or 0)
    native.model(options.get("model_name", ""))
    if (size := options.get("shape_cache_size")) is not None:
        native.shape_cache_size(size)
    for subject, backend in options.get("pins", {}).items():
        native.pin(subject, backend)
    for by_input in [shapes] if isinstance(shapes, Mapping) else shapes:
        native.shapes(by_input)
    for key, value in options.get("options", {}).items():
        native.set(key, str(value))
    return native
