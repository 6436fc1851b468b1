"""Exports a language model with a static cache, in each form that people deploy."""

from typing import Any

import torch
import transformers
from torchao import quantization

FORMS = ("float32", "bfloat16", "int8", "8da4w")
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def in_form(model: Any, form: str) -> Any:
    if form == "bfloat16":
        for parameter in model.parameters():  # As loading in that dtype does, this leaves the rotary angles in float32.
            parameter.data = parameter.data.bfloat16()
    elif form == "int8":
        quantization.quantize_(model, quantization.Int8WeightOnlyConfig())
    elif form == "8da4w":
        groups = quantization.PerGroup(32)
        quantization.quantize_(model, quantization.Int8DynamicActivationIntxWeightConfig(torch.int4, groups))
    return model.eval()


def chat_model(form: str) -> Any:
    return in_form(transformers.AutoModelForCausalLM.from_pretrained(CHAT_MODEL, dtype=torch.float32), form)


def exported(model: Any, capacity: int, has_free_length: bool = True) -> Any:
    model.generation_config.update(use_cache=True, cache_implementation="static")
    wrapper = transformers.TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=capacity)
    count, free = 3 if has_free_length else 1, torch.export.Dim("length", max=capacity - 1)
    inputs = {"input_ids": torch.ones(1, count, dtype=torch.long), "cache_position": torch.arange(count)}
    shapes = {"input_ids": {1: free}, "cache_position": {0: free}} if has_free_length else None
    with torch.no_grad():
        return torch.export.export(wrapper, (), inputs, dynamic_shapes=shapes)
