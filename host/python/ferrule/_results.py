"""Stand-ins for the classes that a module returns. The real ones are never imported, as a file must not choose code."""

from collections.abc import Iterable
from typing import Any, Self


class Record(dict[Any, Any]):
    """In place of a dataclass or a Transformers output: `result.logits`, `result["logits"]` or `result[0]`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the result has no field {name!r}; it has {list(self)}")
        return self[name]

    def __missing__(self, key: object) -> Any:
        if isinstance(key, int | slice):
            return tuple(self.values())[key]
        raise KeyError(key)


class NamedTuple(tuple[Any, ...]):
    """In place of a named tuple. Unlike a class that is made on the spot, it pickles."""

    _fields: tuple[str, ...] = ()

    def __new__(cls, items: Iterable[Any], fields: Iterable[str] = ()) -> Self:
        made = super().__new__(cls, items)
        made._fields = tuple(fields)
        return made

    def __getattr__(self, name: str) -> Any:
        if name not in self._fields:
            raise AttributeError(f"the result has no field {name!r}; it has {list(self._fields)}")
        return self[self._fields.index(name)]
