"""Exports the real models that the full tests use. Needs PyTorch; files are made once."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
import torchvision

CACHE = Path(os.environ["FERRULE_CACHE"]) / "models" / str(torch.__version__)


def with_live_statistics(model: torch.nn.Module, size: int = 224) -> torch.nn.Module:
    """Sets batch-norm statistics from one batch; with the defaults, random activations decay towards zero."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.randn(8, 3, size, size))
    return model


MODELS: dict[str, Callable[[], torch.nn.Module]] = {
    "resnet18": lambda: timm.create_model("resnet18.a1_in1k", pretrained=True),
    "resnet50": lambda: timm.create_model("resnet50.a1_in1k", pretrained=True),
    "mobilenet_v2": lambda: with_live_statistics(torchvision.models.mobilenet_v2()),
    "mobilenet_v3_small": lambda: with_live_statistics(torchvision.models.mobilenet_v3_small()),
}
PRETRAINED = ("resnet18", "resnet50")


def exported(name: str) -> Path:
    """Returns a folder with model.pt2, core.pt2 (decomposed), input.npy and expected.npy."""
    folder = CACHE / name
    if (folder / "expected.npy").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    model = MODELS[name]().eval()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        program = torch.export.export(model, (torch.randn(1, 3, 224, 224),))
        torch.export.save(program, folder / "model.pt2")
        torch.export.save(program.run_decompositions(), folder / "core.pt2")
        image = torch.randn(1, 3, 224, 224)
        np.save(folder / "input.npy", image.numpy())
        np.save(folder / "expected.npy", model(image).numpy())
    return folder
