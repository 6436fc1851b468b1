"""Notices when tensors change that were compiled into a model as constants.

A tensor's version misses writes through `.data`, and reading all weights in every call would take too long. So each
one's storage is marked as copy-on-write, without a second owner. PyTorch drops that mark, and copies nothing, whenever
it hands out a pointer through which the storage could be written. Only a tensor without the mark has to be read again.
"""

import contextlib
import zlib
from collections.abc import Sequence
from pathlib import Path

import torch

_markings = 0
"""How often a mark has been set. One that another watcher has set again may hide a change from this one."""


def _states_of(tensors: Sequence[torch.Tensor]) -> list[tuple[object, ...]]:
    """Whether each has the mark, and where it lies. This runs in every call, so the loops are left to C."""
    questions = (torch._C._is_cow_tensor, torch._C._data_address, torch.Tensor.storage_offset, torch.Tensor.stride)
    return list(zip(*(map(question, tensors) for question in questions), strict=True))


def _checksum_of(tensor: torch.Tensor) -> int:
    # Through a copy, as asking for the tensor's own memory would drop the mark.
    return zlib.crc32(tensor.detach().clone(memory_format=torch.contiguous_format).view(-1).view(torch.uint8).numpy())


def _is_shared(tensor: torch.Tensor) -> bool:
    """True if something else holds its storage, as a NumPy array of it does."""
    storage = tensor.untyped_storage()
    holders: int = torch._C._storage_Use_Count(storage._cdata)
    return holders > 2 + (tensor._base is not None)  # The tensor, the variable above, and the tensor that it views.


def _private_file_maps() -> list[range]:
    if not (maps := Path("/proc/self/maps")).exists():
        return []
    rows = (line.split() for line in maps.read_bytes().splitlines())
    spans = (row[0].split(b"-") for row in rows if row[1].endswith(b"p") and row[4] != b"0")
    return [range(int(start, 16), int(end, 16)) for start, end in spans]


def _move_out_of_files(weights: Sequence[torch.Tensor]) -> None:
    """safetensors leaves weights in a private map of their file, which cannot be marked."""
    maps = _private_file_maps()
    for weight in weights:
        if not _is_shared(weight) and any(torch._C._data_address(weight) in addresses for addresses in maps):
            storage = weight.untyped_storage()
            storage._swap_data_ptr_(storage.clone())


def _mark(tensor: torch.Tensor) -> None:
    global _markings
    storage = tensor.untyped_storage()
    # A pointer that is already out could write past a new mark. NumPy's make the storage unresizable.
    may_be_lent = not storage.resizable() or hasattr(storage, "_ferrule_was_marked")
    if torch._C._is_cow_tensor(tensor) or (may_be_lent and _is_shared(tensor)):
        return
    with contextlib.suppress(RuntimeError):  # Memory that PyTorch does not own cannot be marked.
        torch._lazy_clone(tensor.detach())
        vars(storage)["_ferrule_was_marked"] = True
        _markings += 1


class WeightWatcher:
    def __init__(self, weights: Sequence[torch.Tensor]) -> None:
        _move_out_of_files(weights)
        self._checksums = list(map(_checksum_of, weights))
        self._start(weights)

    def _start(self, weights: Sequence[torch.Tensor]) -> None:
        for weight in weights:
            _mark(weight)
        self._marked_states = [(True, *place) for _, *place in _states_of(weights)]
        self._markings = _markings

    def matches(self, weights: Sequence[torch.Tensor]) -> bool:
        """True if they hold what the first ones did."""
        states, are_marks_mine = _states_of(weights), self._markings == _markings
        if are_marks_mine and states == self._marked_states:
            return True
        suspects = [
            index for index, state in enumerate(states) if not are_marks_mine or state != self._marked_states[index]
        ]
        if any(_checksum_of(weights[index]) != self._checksums[index] for index in suspects):
            return False
        self._start(weights)
        return True
