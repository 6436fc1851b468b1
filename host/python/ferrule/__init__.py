"""Compiles and runs what `torch.export` makes, on backends that are plugins. PyTorch itself is optional.

model = ferrule.load("model.pt2")
scores = model(image)
"""

from ._devices import Device, DeviceCounters, DeviceTensor
from ._loading import compile, load
from ._model import Model
from ._native import Error, installation_prefix, set_memory_limit, version
from ._options import Options
from ._plugins import Plugin, plugins
from ._reports import Explanation, ShapeCacheInfo, TensorInfo, Verification
from ._results import NamedTuple, Record

__version__ = version()
__all__ = [
    "Device",
    "DeviceCounters",
    "DeviceTensor",
    "Error",
    "Explanation",
    "Model",
    "NamedTuple",
    "Options",
    "Plugin",
    "Record",
    "ShapeCacheInfo",
    "TensorInfo",
    "Verification",
    "compile",
    "installation_prefix",
    "load",
    "plugins",
    "set_memory_limit",
]
