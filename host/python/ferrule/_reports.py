"""What a model says about itself. Names and reasons come from the model's file, so treat them as untrusted text."""

import json
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TensorInfo:
    name: str
    dtype: str
    shape: tuple[int, ...]
    free_dims: dict[int, tuple[int, int]]
    """The lowest and the highest size of each dim of an input that the export left free, or of an output that
    depends on data."""
    is_written: bool = False
    """Whether it is an input that the model writes to."""
    is_complex: bool = False
    """If so, `dtype` and `shape` are those of its `view_as_real`."""


def tensors_of(text: str) -> tuple[TensorInfo, ...]:
    return tuple(
        TensorInfo(
            t["name"],
            t["dtype"],
            tuple(t["shape"]),
            {dim: (low, high) for dim, low, high in t["free_dims"]},
            t["is_written"],
            t["is_complex"],
        )
        for t in json.loads(text)
    )


class Explanation(str):
    """The text of `ferrule explain`, with the two parts of its JSON and its page as attributes."""

    summary: dict[str, Any]
    nodes: list[dict[str, Any]]
    html: str

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, repr=False)
class Verification:
    """The JSON of `ferrule verify`. It prints as the command's text, and is true if it passed."""

    text: str
    passed: bool
    checked: int
    unchecked: int
    departure: dict[str, Any] | None
    outputs: list[dict[str, Any]]

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True)
class ShapeCacheInfo:
    hits: int
    """Calls whose input shapes were ready."""
    misses: int
    """Calls whose input shapes had to be lowered."""
    evictions: int
    """Sets of shapes that were dropped to make room."""
    hit_seconds: float
    miss_seconds: float
    shapes: int
    """The sets of shapes that it keeps now, besides those lowered ahead."""
    bytes: int
    """An estimate of their memory."""
    byte_limit: int
