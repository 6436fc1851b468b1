"""Times the vulkan backend beside eager PyTorch on the same GPU, in float32 and at batch 1.

Both sides take their inputs from the host and bring their results back. PyTorch's TF32 is off, as it is a lower
precision.
"""

import argparse
import sys
from collections.abc import Callable
from typing import Any

import decoders
import suite
import torch
from support.command import assert_model_matches
from timing import ratio_header, ratio_row, time_round

import ferrule

ROUNDS = 9
PROMPT = list(range(1000, 1008))

Calls = tuple[Callable[[], Any], Callable[[], Any]]
"""Ferrule's and PyTorch's."""


def network(name: str, device: torch.device, options: dict[str, str]) -> Calls:
    module, (image,) = suite.module(name), suite.images(1)
    model = ferrule.compile(torch.export.export(module, (image,)), backends="vulkan", strict=True, options=options)
    module.to(device)
    calls = (lambda: model(image), lambda: module(image.to(device)).cpu().numpy())
    assert_model_matches(calls[0](), calls[1]())
    return calls


def decoding(count: int, device: torch.device, options: dict[str, str]) -> Calls:
    module = decoders.chat_model("float32")
    model = ferrule.compile(decoders.exported(module, 256), backends="vulkan", strict=True, options=options)
    module.to(device)

    def with_ferrule() -> list[int]:
        model.reset()
        return list(model.generate(PROMPT, max_new_tokens=count))

    def with_pytorch() -> list[int]:
        tokens, cache = [], None
        ids = torch.tensor([PROMPT], device=device)
        for _ in range(count):
            result = module(ids, past_key_values=cache, use_cache=True)
            ids, cache = result.logits[:, -1:].argmax(-1), result.past_key_values
            tokens.append(int(ids.item()))
        return tokens

    if with_ferrule() != with_pytorch():
        sys.exit("Ferrule's tokens depart from PyTorch's")
    return with_ferrule, with_pytorch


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
    options, count = {"vulkan.device": gpu}, 2 if rehearses else 64
    if not rehearses:
        print(f"{gpu}\n\n{ratio_header('Ferrule', 'PyTorch')}")
    makers: dict[str, Callable[[], Calls]] = {
        "ResNet-50": lambda: network("resnet50", device, options),
        "ViT-small": lambda: network("vit_small", device, options),
        f"SmolLM2-135M, {count} tokens": lambda: decoding(count, device, options),
    }
    for title, make in makers.items():
        ours, theirs = make()
        rounds = [(time_round(ours), time_round(theirs)) for _ in range(0 if rehearses else ROUNDS)]
        print(ratio_row(title, rounds) if rounds else f"{title}: the answers agree", flush=True)


if __name__ == "__main__":
    main()
