"""The benchmark's models in int8 and 16-bit floats, for Ferrule and its peers. Needs PyTorch; files are made once."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import int8_models
import numpy as np
import onnx
import quantizing
import suite
import torch
from onnxruntime import quantization

DYNAMIC = ("minilm",)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, model: Path, samples: list[suite.Inputs]) -> None:
        names = [port.name for port in onnx.load(model).graph.input]
        self.feeds: Iterator[dict[str, Any]] = (
            {name: tensor.numpy() for name, tensor in zip(names, sample, strict=True)} for sample in samples
        )

    def get_next(self) -> dict[str, Any] | None:
        return next(self.feeds, None)


def quantize_for_peers(source: Path, target: Path, samples: list[suite.Inputs] | None) -> None:
    """As ONNX Runtime's manual advises: weights by channel, and uint8 activations. Dynamic if there are no samples."""
    model = onnx.load(source)
    del model.graph.value_info[:]  # The quantizer changes shapes, and would stumble over the recorded ones.
    onnx.save(model, target)
    if samples is None:
        quantization.quantize_dynamic(target, target, per_channel=True)
    else:
        kind = quantization.QuantType.QUInt8
        quantization.quantize_static(target, target, Samples(source, samples), per_channel=True, activation_type=kind)


def in_int8(name: str) -> Path:
    """Returns a folder with model.pt2, model.onnx, inputs.npz, and PyTorch's answers float.npy and expected.npy."""
    source = suite.exported(name, 1)
    folder = source.with_suffix(".int8")
    if (folder / "expected.npy").exists():
        return folder
    folder.mkdir(exist_ok=True)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        model, is_dynamic = suite.module(name), name in DYNAMIC
        samples = [suite.RECIPES[name][1](1)] if is_dynamic else [(image,) for image in int8_models.images_for(name)]
        np.savez(folder / "inputs.npz", *samples[0])
        np.save(folder / "float.npy", model(*samples[0]).numpy())
        quantize_for_peers(source / "model.onnx", folder / "model.onnx", None if is_dynamic else samples)
        quantizer = quantizing.for_xnnpack(dynamic=is_dynamic)
        if is_dynamic:  # This step would turn the whole numbers that a transformer adds to its indices into floats.
            quantizer.transform_for_annotation = lambda graph: graph
        quantized = quantizing.quantized(model, quantizer, samples)
        torch.export.save(torch.export.export(quantized, samples[0]), folder / "model.pt2")
        np.save(folder / "expected.npy", quantized(*samples[0]).numpy())
    return folder


def in_16_bits(name: str, dtype: str) -> Path:
    """Returns a folder with model.pt2 and expected.npy, for a model that takes no floats."""
    source = suite.exported(name, 1)
    folder = source.with_suffix(f".{dtype}")
    if (folder / "expected.npy").exists():
        return folder
    folder.mkdir(exist_ok=True)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        model = suite.module(name).to(getattr(torch, dtype))
        inputs = tuple(map(torch.from_numpy, np.load(source / "inputs.npz").values()))
        torch.export.save(torch.export.export(model, inputs), folder / "model.pt2")
        np.save(folder / "expected.npy", model(*inputs).float().numpy())
    return folder
