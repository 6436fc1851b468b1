"""Exported decoders generate what PyTorch does, through the generator and the chat command."""

import importlib
import os
import subprocess
import sys
from collections import Counter

import decoders
import numpy as np
import pytest
import torch
import transformers
from architectures import GROUPED, small
from support.command import BUILD, ROOT

FAMILIES = {
    "mistral": {**GROUPED, "sliding_window": None},
    "qwen2": GROUPED,
    "qwen3": {**GROUPED, "head_dim": 24},
    "gemma": {**GROUPED, "num_key_value_heads": 1, "head_dim": 16},
    "phi3": {**GROUPED, "bos_token_id": 1, "eos_token_id": 2},
    "olmo2": GROUPED,
    "granite": GROUPED,
    "gpt_neox": {"intermediate_size": 96},
    "gpt2": {},
}


@pytest.fixture
def ferrule(monkeypatch):
    monkeypatch.syspath_prepend(BUILD / "python")
    return importlib.import_module("ferrule")


@torch.no_grad()
def greedy(module, prompt, count):
    tokens = torch.tensor([prompt])
    for _ in range(count):
        tokens = torch.cat([tokens, module(tokens, use_cache=False).logits[:, -1:].argmax(-1)], 1)
    return tokens[0, len(prompt) :].tolist()


@pytest.mark.parametrize("family", FAMILIES)
def test_other_families_match_and_get_the_same_fusions(family, ferrule):
    torch.manual_seed(0)
    module = small(family, "AutoModelForCausalLM", **FAMILIES[family], initializer_range=0.2).eval()
    for parameter in module.parameters():  # Norms start out all alike.
        parameter.data += torch.randn_like(parameter) / 20
    prompt = torch.randint(100, (77,)).tolist()
    expected = greedy(module, prompt, 16)
    model = ferrule.compile(decoders.exported(module, 128))
    assert list(model.generate(prompt, max_new_tokens=16)) == expected
    nodes = model.explain().nodes
    counts = Counter(node["target"] for node in nodes)
    assert {node["backend"] for node in nodes} == {"cpu"}
    assert counts["ferrule.cache_attention.default"] == 2
    assert counts["ferrule.rotary.default"] == (0 if family == "gpt2" else 4)
    assert counts["aten.rms_norm.default"] + counts["aten.layer_norm.default"] >= 5


def perplexity(logits, tokens):
    return torch.nn.functional.cross_entropy(logits[:-1].float(), tokens[1:]).exp().item()


@pytest.mark.parametrize("form", decoders.FORMS)
def test_the_chat_model_has_pytorchs_perplexity(form, ferrule, tmp_path):
    page = (ROOT / "docs/architecture.md").read_text().partition("## A model's way")[2]
    tokens = torch.tensor(transformers.AutoTokenizer.from_pretrained(decoders.CHAT_MODEL).encode(page)[:512])
    module = decoders.chat_model(form)
    with torch.no_grad():
        expected = perplexity(module(tokens[None], use_cache=False).logits[0], tokens)
    answer = greedy(module, tokens[:40].tolist(), 32) if form == "float32" else None
    torch.export.save(decoders.exported(module, 1024), tmp_path / "model.pt2")
    model = ferrule.load(tmp_path / "model.pt2")

    # Half as a prompt, and half token by token.
    pieces = [np.arange(256), *np.arange(256, 512)[:, None]]
    logits = np.concatenate([model(input_ids=tokens[None, at], cache_position=at)[0] for at in pieces])
    actual = perplexity(torch.from_numpy(logits), tokens)
    print(f"{form}: {actual:.3f} beside PyTorch's {expected:.3f}")
    assert actual == pytest.approx(expected, rel=0.01)
    if answer is not None:
        assert list(model.generate(tokens[:40], max_new_tokens=32)) == answer
        assert_chat_remembers(tmp_path / "model.pt2")


def assert_chat_remembers(path):
    command = [sys.executable, "-m", "ferrule", "chat", path, "--tokenizer", decoders.CHAT_MODEL]
    lines = "My cat is called Quimby.\nWhat is my cat called?\n/reset\nWhat is my cat called?\n"
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    result = subprocess.run(
        [*command, "--max-new-tokens", "20"], input=lines, capture_output=True, text=True, env=environment, check=True
    )
    *_, remembered, forgotten = result.stdout.splitlines()
    assert "Quimby" in remembered
    assert "Quimby" not in forgotten
    assert result.stderr.count("tokens/s]") == 3
