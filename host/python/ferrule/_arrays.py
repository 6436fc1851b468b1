"""Turns an argument into an array whose memory holds its value, which is all that the extension looks at."""

import sys
from typing import Any

import numpy as np

from ._native import Error
from ._reports import TensorInfo


def is_array(value: Any) -> bool:
    return hasattr(value, "__dlpack__")


def _is_plain(array: np.ndarray[Any, Any]) -> bool:
    # Dtypes are judged by what they describe: an unpickled one is equal to NumPy's own, but is another object.
    return (dtype := array.dtype).char in "?bBhilqefd" and dtype.isnative and array.flags.aligned


def _from_numpy(value: Any, input: TensorInfo) -> tuple[Any, bool]:
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        raise TypeError(f"the input {input.name} has masked elements; give them a value with filled()")
    array = np.asarray(value)
    if _is_plain(array):
        return array, isinstance(value, list | tuple | int | float | np.generic)
    if array.dtype.kind == "u":
        if (signed := array.astype(np.int64)).min(initial=0) < 0:
            raise Error(f"the input {input.name} has values that do not fit {input.dtype}")
        return signed, True
    # ml_dtypes gives NumPy a bfloat16 that DLPack does not know of.
    return array.astype(np.float32 if array.dtype.name == "bfloat16" else array.dtype.newbyteorder("=")), True


def _from_dlpack(value: Any, input: TensorInfo) -> tuple[Any, bool]:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return value, False
    # A subclass such as a masked, distributed or fake tensor exports memory, but keeps its values elsewhere.
    if type(value).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"the input {input.name} is a {type(value).__name__}; pass a plain tensor with its values")
    if input.is_written:
        # A backward pass that needs the old value must fail rather than use the new one.
        torch.autograd.graph.increment_version(value)
    if value.requires_grad:
        value = value.detach()
    # PyTorch puts off negating, and DLPack cannot say so.
    return (value.resolve_neg(), True) if value.is_neg() else (value, False)


def _parts_of(value: Any, input: TensorInfo) -> Any:
    """Of complex numbers, in a new last dim."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        if value.is_complex() and not value.is_conj():
            return torch.view_as_real(value.detach())
        value = value.numpy(force=True)
        is_own = False
    else:
        is_own = isinstance(value, np.ndarray)
    array = np.asarray(value, np.result_type(input.dtype, np.complex64))
    if input.is_written and not (is_own and array is value):
        raise Error(f"the model writes to the input {input.name}, so that must be a writable {array.dtype} array")
    return array[..., np.newaxis].view(input.dtype)


def as_complex(parts: Any) -> Any:
    return parts.view(np.result_type(parts.dtype, np.complex64))[..., 0]


def as_array(value: Any, input: TensorInfo) -> Any:
    """Shares the argument's memory wherever that holds its value already."""
    if input.is_complex:
        value = _parts_of(value, input)
    if type(value) is np.ndarray and _is_plain(value):
        return value
    convert = _from_dlpack if is_array(value) and not isinstance(value, np.ndarray) else _from_numpy
    array, is_copy = convert(value, input)
    if is_copy and input.is_written:
        raise Error(
            f"the model writes to the input {input.name}, so that must be a writable {input.dtype} array in C order"
        )
    return array
