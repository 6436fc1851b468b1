"""The models of the side-by-side benchmark, in each runtime's format. Needs PyTorch; files are made once."""

import warnings
from collections.abc import Callable
from pathlib import Path

import models
import numpy as np
import timm
import torch
import torchvision
from architectures import TEXT, Named, pretrained

Inputs = tuple[torch.Tensor, ...]
Recipe = tuple[Callable[[], torch.nn.Module], Callable[[int], Inputs]]


def images(batch: int) -> Inputs:
    return (torch.randn(batch, 3, 224, 224),)


def tokens(length: int) -> Callable[[int], Inputs]:
    return lambda batch: (torch.randint(1000, 20000, (batch, length)), torch.ones(batch, length, dtype=torch.int64))


def from_torchvision(name: str) -> Recipe:
    return lambda: models.with_live_statistics(torchvision.models.get_model(name)), images


HEADLINE: dict[str, Recipe] = {
    **{name: (make, images) for name, make in models.MODELS.items()},
    "vit_small": (lambda: timm.create_model("vit_small_patch16_224"), images),
    "minilm": (lambda: Named(pretrained("sentence-transformers/all-MiniLM-L6-v2"), *TEXT), tokens(128)),
    "distilgpt2": (
        lambda: Named(pretrained("distilbert/distilgpt2", "AutoModelForCausalLM", use_cache=False), *TEXT),
        tokens(64),
    ),
}
OTHERS: dict[str, Recipe] = {
    **{name: from_torchvision(name) for name in ("efficientnet_b0", "convnext_tiny", "densenet121", "swin_t")},
    "whisper_encoder": (
        lambda: Named(pretrained("openai/whisper-tiny").encoder, "input_features"),
        lambda batch: (torch.randn(batch, 80, 3000),),
    ),
}
INT8_OTHERS = {name: from_torchvision(name) for name in ("squeezenet1_1", "regnet_x_800mf", "mnasnet1_0")}
RECIPES = HEADLINE | OTHERS | INT8_OTHERS


def module(name: str) -> torch.nn.Module:
    torch.manual_seed(0)
    return RECIPES[name][0]().eval()


def exported(name: str, batch: int) -> Path:
    """Returns a folder with model.pt2, model.onnx, inputs.npz, expected.npy and, for batch 1, core.pt2."""
    folder = models.CACHE / "bench" / f"{name}.{batch}"
    if (folder / "expected.npy").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        model, inputs = module(name), RECIPES[name][1](batch)
        program = torch.export.export(model, inputs)
        torch.export.save(program, folder / "model.pt2")
        if batch == 1:
            torch.export.save(program.run_decompositions(), folder / "core.pt2")
        torch.onnx.export(model, inputs, folder / "model.onnx", external_data=False, verbose=False)
        np.savez(folder / "inputs.npz", *inputs)
        np.save(folder / "expected.npy", model(*inputs).numpy())
    return folder
