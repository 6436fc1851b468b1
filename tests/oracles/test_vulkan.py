"""Real models on the vulkan backend, with whatever GPU it finds."""

import sys
from dataclasses import astuple

import decoders
import models
import numpy as np
import pytest
import timm
import torch
from architectures import GROUPED, TEXT, Named, pretrained, small
from support.command import BUILD, assert_model_matches
from test_decoders import greedy
from torchao import quantization

sys.path.insert(0, str(BUILD / "python"))
import ferrule

MODELS = {
    "resnet18": models.MODELS["resnet18"],
    "mobilenet_v2": models.MODELS["mobilenet_v2"],
    "vit_small": lambda: timm.create_model("vit_small_patch16_224"),
    "minilm": lambda: Named(pretrained("sentence-transformers/all-MiniLM-L6-v2"), *TEXT),
}


def wholly_on_vulkan(program):
    model = ferrule.compile(program, backends="vulkan", strict=True)
    assert {node["backend"] for node in model.explain().nodes} == {"vulkan"}
    return model


def traffic_of(model, work):
    before = astuple(model.devices[0].counters())
    result = work()
    return result, ferrule.DeviceCounters(*np.subtract(astuple(model.devices[0].counters()), before))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_matches_pytorch_with_one_transfer_for_each_input_and_output(name):
    torch.manual_seed(0)
    module = MODELS[name]().eval()
    text = (torch.randint(1000, 20000, (1, 48)), (torch.arange(48) < 40).long()[None])
    inputs = text if name == "minilm" else (torch.randn(1, 3, 224, 224),)
    model = wholly_on_vulkan(torch.export.export(module, inputs))
    model(*inputs)
    output, traffic = traffic_of(model, lambda: model(*inputs))
    assert (traffic.uploads, traffic.downloads, traffic.copies, traffic.waits) == (len(inputs), 1, 0, 1)
    assert_model_matches(output, module(*inputs).detach().numpy())


@pytest.mark.parametrize("form", ["float32", "int8", "int4", "8da4w"])
def test_a_decoder_gives_pytorchs_tokens_with_its_cache_and_compressed_weights_on_the_device(form):
    torch.manual_seed(0)
    module = decoders.in_form(small("llama", "AutoModelForCausalLM", **GROUPED, initializer_range=0.2), form)
    if form == "int4":
        quantization.quantize_(module, quantization.IntxWeightOnlyConfig(torch.int4, quantization.PerGroup(32)))
    prompt = torch.randint(100, (41,)).tolist()
    model = wholly_on_vulkan(decoders.exported(module, 256))
    layers = {node["target"] for node in model.explain().nodes if "linear" in node["target"]}
    assert layers == {"aten.linear.default" if form == "float32" else "ferrule.quantized_linear.default"}
    tokens = model.generate(prompt, max_new_tokens=12)
    first = next(tokens)
    rest, traffic = traffic_of(model, lambda: list(tokens))
    assert [first, *rest] == greedy(module, prompt, 12)
    assert (traffic.uploaded_bytes, traffic.downloaded_bytes) == (11 * 16, 11 * 4 * module.config.vocab_size)
