"""Times the vulkan backend beside PyTorch on the same GPU, in float32 and at batch 1.

PyTorch runs eagerly, and also as a CUDA graph, which spares it Python's work for each operator. All sides take their
inputs from the host and bring their results back. PyTorch's TF32 is off, as it is a lower precision. The weights are
random, so nothing is downloaded.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import decoders
import models
import timm
import torch
import transformers
from support.command import assert_model_matches
from timing import header, markdown, time_round

import ferrule

ROUNDS = 5
PROMPT = list(range(1000, 1008))
CAPACITY = 256
SMOL_LM2 = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}


@dataclass
class Calls:
    ours: Callable[[], Any]
    eager: Callable[[], Any]
    graphed: Callable[[], Any]


def as_graph(function: Callable[..., torch.Tensor], *inputs: torch.Tensor) -> Callable[[], torch.Tensor]:
    """Replays the function on whatever those tensors then hold. On the CPU it only calls it."""
    if not inputs[0].is_cuda:
        return lambda: function(*inputs)
    with torch.cuda.stream(
        torch.cuda.Stream()
    ):  # Libraries choose their kernels before the capture, and apart from it.
        for _ in range(3):
            function(*inputs)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        output = function(*inputs)

    def replay() -> torch.Tensor:
        graph.replay()
        return output

    return replay


def network(name: str, device: torch.device, options: dict[str, str]) -> Calls:
    module, image = models.with_live_statistics(timm.create_model(name)).eval(), torch.randn(1, 3, 224, 224)
    model = ferrule.compile(torch.export.export(module, (image,)), backends="vulkan", strict=True, options=options)
    replay = as_graph(module.to(device), resident := image.to(device, copy=True))

    def graphed() -> Any:
        resident.copy_(image)
        return replay().cpu().numpy()

    calls = Calls(lambda: model(image), lambda: module(image.to(device)).cpu().numpy(), graphed)
    for theirs in (calls.eager, calls.graphed):
        assert_model_matches(calls.ours(), theirs())
    return calls


def decoding(count: int, device: torch.device, options: dict[str, str]) -> Calls:
    module = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMOL_LM2)).eval()
    model = ferrule.compile(decoders.exported(module, CAPACITY), backends="vulkan", strict=True, options=options)
    module.to(device)
    cache = transformers.StaticCache(module.config, max_cache_len=CAPACITY)

    def step(ids: torch.Tensor, past: Any) -> torch.Tensor:
        return module(ids, past_key_values=past, use_cache=True).logits[:, -1:].argmax(-1)

    prompt = torch.tensor([PROMPT], device=device)
    replay = as_graph(lambda ids: step(ids, cache), last := step(prompt, cache))

    def ours() -> list[int]:
        model.reset()
        return list(model.generate(PROMPT, max_new_tokens=count))

    def eager() -> list[int]:
        tokens, ids, growing = [], prompt, transformers.DynamicCache(config=module.config)
        for _ in range(count):
            tokens.append(int((ids := step(ids, growing)).item()))
        return tokens

    def graphed() -> list[int]:
        cache.reset()
        first = int(last.copy_(step(prompt, cache)).item())
        return [first, *(int(last.copy_(replay()).item()) for _ in range(count - 1))]

    if not ours() == eager() == graphed():
        sys.exit("Ferrule's tokens depart from PyTorch's")
    return Calls(ours, eager, graphed)


def row(title: str, calls: Calls) -> str:
    rounds = [[time_round(call) for call in (calls.ours, calls.eager, calls.graphed)] for _ in range(ROUNDS)]
    ratios = [min(theirs) / ours for ours, *theirs in rounds]
    times = (f"{statistics.median(each):.2f}" for each in zip(*rounds, strict=True))
    return markdown(title, *times, f"**{statistics.median(ratios):.2f}**", f"{min(ratios):.2f} to {max(ratios):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="the ferrule command, which ./dev passes")
    parser.add_argument("--rehearse", action="store_true", help="check the answers on any device, and time nothing")
    rehearses = parser.parse_args().rehearse
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    if not rehearses and not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA or ROCm GPU here, and a software device's speed says nothing; try --rehearse")
    device = torch.device("cpu" if rehearses else "cuda")
    gpu = "auto" if rehearses else torch.cuda.get_device_name()
    options, count = {"vulkan.device": gpu}, 3 if rehearses else 64
    if not rehearses:
        titles = ("Ferrule, ms", "Eager PyTorch, ms", "As a CUDA graph, ms", "Times as fast", "Range over the rounds")
        print(f"{gpu}, PyTorch {torch.__version__}\n\n{header('Model', *titles)}")
    makers: dict[str, Callable[[], Calls]] = {
        "ResNet-50": lambda: network("resnet50", device, options),
        "ViT-small": lambda: network("vit_small_patch16_224", device, options),
        f"SmolLM2-135M, {count} tokens": lambda: decoding(count, device, options),
    }
    for title, make in makers.items():
        torch.manual_seed(0)
        calls = make()
        print(f"{title}: the answers agree" if rehearses else row(title, calls), flush=True)


if __name__ == "__main__":
    main()
