"""Tensors that stay in the memory of a backend's device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import as_array
from ._reports import TensorInfo

DLPACK_HOSTS = (1, 3, 11)
"""The device types of host memory, which CUDA and ROCm may have pinned."""


@dataclass(frozen=True)
class DeviceCounters:
    """What this process has asked of a device so far, weights included."""

    uploads: int
    uploaded_bytes: int
    downloads: int
    downloaded_bytes: int
    copies: int
    waits: int


class DeviceTensor:
    """An input for any model that uses its device, and for any library that takes that device through DLPack."""

    def __init__(self, tensor: _native.Tensor) -> None:
        """Use `Device.upload` or `Model.call_to`."""
        self._tensor = tensor
        self.shape = tuple(tensor.shape)
        self.dtype = tensor.dtype()

    @property
    def device(self) -> "Device":
        return Device(self._tensor.device())

    def numpy(self) -> NDArray[Any]:
        """A copy in host memory; of bfloat16, in float32."""
        return self._tensor.download()[0]

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.device().dlpack_device()

    def __dlpack__(self, *, stream: Any = None, **options: Any) -> Any:
        """Any stream will do, as no work on the tensor is pending."""
        return self._tensor.exporter(self._tensor.device()).__dlpack__(**options)

    def __array__(self, *args: Any, **options: Any) -> NDArray[Any]:
        raise TypeError(f"the tensor is on the device of {self.device.name}; copy it with numpy()")

    def __repr__(self) -> str:
        return f"<ferrule.DeviceTensor {self.dtype}{list(self.shape)} on {self.device.name!r}>"


class Device:
    """The memory of a backend that has its own."""

    def __init__(self, device: _native.Device) -> None:
        """Use `Model.devices`."""
        self._device = device
        self.name = device.name()

    def upload(self, array: Any) -> DeviceTensor:
        """Copies an array from host memory."""
        return DeviceTensor(self._device.upload([as_input(array, TensorInfo("to upload", "int64", (), {}), [self])]))

    def counters(self) -> DeviceCounters:
        return DeviceCounters(*self._device.counters())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and self._device.is_same(other._device)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"<ferrule.Device {self.name!r}>"


def as_input(value: Any, input: TensorInfo, devices: Sequence[Device]) -> Any:
    """What the extension takes for an argument. Another library's work on a device tensor has ended by then."""
    if isinstance(value, DeviceTensor):
        return value._tensor
    value = as_array(value, input)
    if not devices or type(value) is np.ndarray or not hasattr(value, "__dlpack_device__"):
        return value
    place = tuple(map(int, value.__dlpack_device__()))
    if place[0] in DLPACK_HOSTS:
        return value
    for device in (device._device for device in devices):
        if device.dlpack_device() == place:
            stream = device.native_stream()
            capsule = value.__dlpack__() if stream is None else value.__dlpack__(stream=stream)
            device.wait()
            return device.borrow(capsule, input.name)
    raise TypeError(
        f"the input {input.name} is on the DLPack device {place}, which the model does not use; move it to the CPU"
    )
