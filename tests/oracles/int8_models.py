"""The real models in int8, and what ExecuTorch makes of them. Needs PyTorch; files are made once."""

import tempfile
import time
import warnings
from pathlib import Path

import models
import numpy as np
import quantizing
import torch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from numpy.typing import ArrayLike
from sklearn.datasets import load_sample_images

QUANTIZERS = {"tosa": quantizing.for_tosa, "xnnpack": quantizing.for_xnnpack}
IMAGE_COUNT = 8


def photographs(count: int) -> list[torch.Tensor]:
    """Random crops of scikit-learn's two sample photographs, normalised as for ImageNet."""
    wholes = [torch.tensor(image).permute(2, 0, 1)[None] / 255 for image in load_sample_images().images]
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    corners = torch.randint(200, (count, 2)).tolist()
    crops = [wholes[index % 2][..., y : y + 224, 2 * x : 2 * x + 224] for index, (y, x) in enumerate(corners)]
    return [((crop - mean) / deviation).contiguous() for crop in crops]


def images_for(name: str) -> list[torch.Tensor]:
    """The models with random weights have the statistics of noise, and would saturate on a photograph."""
    return photographs(IMAGE_COUNT) if name in models.PRETRAINED else list(torch.randn(IMAGE_COUNT, 1, 3, 224, 224))


def exported(name: str, quantizer: str) -> Path:
    """Returns a folder with model.pt2, core.pt2 (decomposed), and input_N.npy and expected_N.npy for each image."""
    folder = models.CACHE / f"{name}.{quantizer}"
    if (folder / f"expected_{IMAGE_COUNT - 1}.npy").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        samples = [(image,) for image in images_for(name)]
        model = quantizing.quantized(models.MODELS[name]().eval(), QUANTIZERS[quantizer](), samples)
        program = torch.export.export(model, samples[0])
        torch.export.save(program, folder / "model.pt2")
        torch.export.save(program.run_decompositions(), folder / "core.pt2")
        for index, image in enumerate(images_for(name)):
            np.save(folder / f"input_{index}.npy", image.numpy())
            np.save(folder / f"expected_{index}.npy", model(image).numpy())
    return folder


def decibels(actual: ArrayLike, expected: ArrayLike) -> float:
    """The signal-to-noise ratio."""
    return float(10 * np.log10(np.square(expected).sum() / np.square(np.subtract(actual, expected)).sum()))


def lower_with_executorch(archive: Path, spec: str) -> tuple[bytes, float]:
    """The one TOSA file that ExecuTorch's Arm backend writes, and the seconds that took, not counting the loading."""
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as scratch:
        warnings.simplefilter("ignore")
        program = torch.export.load(archive)
        partitioner = TOSAPartitioner(TosaCompileSpec(spec).dump_intermediate_artifacts_to(scratch))
        start = time.perf_counter()
        to_edge_transform_and_lower(
            program, partitioner=[partitioner], compile_config=EdgeCompileConfig(_check_ir_validity=False)
        )
        seconds = time.perf_counter() - start
        (file,) = Path(scratch).glob("*.tosa")
        return file.read_bytes(), seconds


def executorch_tosa(folder: Path, spec: str) -> Path:
    file = folder / "executorch.tosa"
    if not file.exists():
        file.write_bytes(lower_with_executorch(folder / "model.pt2", spec)[0])
    return file


def executorch_xnnpack(folder: Path) -> Path:
    """The model as an ExecuTorch program, delegated to XNNPACK."""
    file = folder / "xnnpack.pte"
    if not file.exists():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            lowered = to_edge_transform_and_lower(
                torch.export.load(folder / "model.pt2"), partitioner=[XnnpackPartitioner()]
            )
            file.write_bytes(lowered.to_executorch().buffer)
    return file
