"""Measures models whose input shapes keep changing: whole streams of sentences beside ONNX Runtime, and one new shape.

Each round starts cold, from a model that has just been loaded and has seen none of the stream's shapes.
"""

import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import models
import numpy as np
import onnxruntime
import suite
import torch
import transformers
from architectures import TEXT, pretrained
from support.command import assert_model_matches
from timing import header, markdown

import ferrule

ROUNDS = 7
LONGEST = 512
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT_CONTEXT = 2048

Call = tuple[Any, ...]


def encoder() -> Path:
    """Returns a folder with MiniLM as model.pt2 and model.onnx, with a free batch and length."""
    folder: Path = models.CACHE / "bench" / "minilm.free"
    if not (folder / "model.onnx").exists():
        folder.mkdir(parents=True, exist_ok=True)
        free = {0: torch.export.Dim("batch", max=64), 1: torch.export.Dim("length", max=LONGEST)}
        program = torch.export.export(
            suite.module("minilm"), suite.tokens(16)(2), dynamic_shapes=((free,) * len(TEXT),)
        )
        torch.export.save(program, folder / "model.pt2")
        torch.onnx.export(program, (), folder / "model.onnx", external_data=False, verbose=False)
    return folder


def decoder() -> Path:
    """Returns SmolLM2 with a KV cache as its state, and a free number of tokens."""
    path: Path = models.CACHE / "bench" / "smollm2.pt2"
    if not path.exists():
        model = pretrained(CHAT_MODEL, "AutoModelForCausalLM", dtype=torch.float32).eval()
        model.generation_config.update(use_cache=True, cache_implementation="static")
        step = transformers.TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=CHAT_CONTEXT)
        count = torch.export.Dim("count", max=CHAT_CONTEXT - 1)
        example = {"input_ids": torch.ones(1, 4, dtype=torch.int64), "cache_position": torch.arange(4)}
        free = {"input_ids": {1: count}, "cache_position": {0: count}}
        torch.export.save(torch.export.export(step, (), example, dynamic_shapes=free), path)
    return path


def stream(calls: int, largest_batch: int) -> list[Call]:
    """Sentences of 4 + lognormal(3.1, 0.7) tokens. A batch is padded to its longest."""
    random = np.random.default_rng(0)
    batches = []
    for _ in range(calls):
        lengths = np.minimum(4 + random.lognormal(3.1, 0.7, random.integers(1, largest_batch + 1)).astype(int), LONGEST)
        mask = (np.arange(lengths.max()) < lengths[:, None]).astype(np.int64)
        batches.append((random.integers(1000, 20000, mask.shape) * mask, mask))
    return batches


def on_onnx_runtime(folder: Path) -> Callable[..., Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]


def seconds_for(model: Callable[..., Any], calls: list[Call]) -> float:
    start = time.perf_counter()
    for inputs in calls:
        model(*inputs)
    return time.perf_counter() - start


def traffic_row(name: str, folder: Path, calls: list[Call]) -> str:
    model, peer = ferrule.load(folder / "model.pt2", threads=1), on_onnx_runtime(folder)
    for inputs in calls[:20]:
        assert_model_matches(model(*inputs), peer(*inputs))
    rounds, shares = [], []
    for _ in range(ROUNDS):
        model, peer = ferrule.load(folder / "model.pt2", threads=1), on_onnx_runtime(folder)
        rounds.append((seconds_for(model, calls), seconds_for(peer, calls)))
        shares.append(model.shape_cache().miss_seconds / rounds[-1][0])
    ratios = [theirs / ours for ours, theirs in rounds]
    return markdown(
        name,
        len({inputs[0].shape for inputs in calls}),
        *(f"{1000 * statistics.median(times):.0f}" for times in zip(*rounds, strict=True)),
        f"**{statistics.median(ratios):.2f}**",
        f"{min(ratios):.2f} to {max(ratios):.2f}",
        f"{statistics.median(shares):.1%}",
    )


def new_shape_row(name: str, model: ferrule.Model, call_with: Callable[[int], object]) -> str:
    costs = []
    for length in range(20, 40):
        before = model.shape_cache().miss_seconds
        call_with(length)
        costs.append(model.shape_cache().miss_seconds - before)
    cache = model.shape_cache()
    cost = f"{1000 * statistics.median(costs):.1f}"
    return markdown(name, len(model.explain().nodes), cost, f"{cache.bytes / cache.shapes / 1e6:.2f}")


def main() -> None:
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        folder, chat_file = encoder(), decoder()

    titles = (
        "Shapes",
        "Ferrule, ms",
        "ONNX Runtime, ms",
        "Times as fast",
        "Range over the rounds",
        "Spent on new shapes",
    )
    print(header("Traffic", *titles))
    print(traffic_row("300 single sentences", folder, stream(300, 1)), flush=True)
    print(traffic_row("120 batches of 1 to 8", folder, stream(120, 8)), end="\n\n", flush=True)

    print(header("Model", "Nodes", "A new shape, ms", "Kept for it, MB"))
    minilm = ferrule.load(folder / "model.pt2", threads=1)
    print(new_shape_row("MiniLM-L6", minilm, lambda length: minilm(*np.ones((2, 1, length), np.int64))))
    chat = ferrule.load(chat_file, threads=1)

    def prompt(length: int) -> object:
        return chat(input_ids=np.ones((1, length), np.int64), cache_position=np.arange(length))

    print(new_shape_row("SmolLM2-135M", chat, prompt))


if __name__ == "__main__":
    main()
