"""The real models that go to and from ExecuTorch. Needs PyTorch; files are made once."""

import shutil
import time
import warnings
from pathlib import Path

import executorch.kernels.quantized  # noqa: F401  (registers the kernels)
import int8_models
import models
import numpy as np
import torch
from architectures import TEXT, Named, pretrained, tokens
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower

NAMES = ["resnet18", "mobilenet_v2", "resnet18_int8", "mobilenet_v2_int8", "minilm"]


def exported(name: str) -> Path:
    """Returns a folder with model.pt2, inputs.npz and expected.npy."""
    folder = models.CACHE / "pte" / name
    if (folder / "expected.npy").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    if name == "minilm":
        torch.manual_seed(0)
        model, inputs = Named(pretrained("sentence-transformers/all-MiniLM-L6-v2"), *TEXT).eval(), tokens(1, 128)
        with torch.no_grad():
            torch.export.save(torch.export.export(model, inputs), folder / "model.pt2")
            np.savez(folder / "inputs.npz", *inputs)
            np.save(folder / "expected.npy", model(*inputs).numpy())
        return folder
    plain = name.removesuffix("_int8")
    source, suffix = (models.exported(name), "") if name == plain else (int8_models.exported(plain, "xnnpack"), "_0")
    shutil.copy(source / "model.pt2", folder)
    np.savez(folder / "inputs.npz", np.load(source / f"input{suffix}.npy"))
    shutil.copy(source / f"expected{suffix}.npy", folder / "expected.npy")
    return folder


def inputs_in(folder: Path) -> list[torch.Tensor]:
    return [torch.from_numpy(array) for array in np.load(folder / "inputs.npz").values()]


def write_with_executorch(archive: Path, file: Path, delegates: bool = True) -> float:
    """Returns the seconds from the .pt2 to the .pte, without the imports."""
    start = time.perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        lowered = to_edge_transform_and_lower(
            torch.export.load(archive),
            partitioner=[XnnpackPartitioner()] if delegates else [],
            compile_config=EdgeCompileConfig(_check_ir_validity=False),
        )
        file.write_bytes(lowered.to_executorch().buffer)
    return time.perf_counter() - start


def from_executorch(folder: Path, delegates: bool = True) -> Path:
    file = folder / ("xnnpack.pte" if delegates else "portable.pte")
    if not file.exists():
        write_with_executorch(folder / "model.pt2", file, delegates)
    return file
