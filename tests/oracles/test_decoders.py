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


def perplexity(passages, logits_of):
    losses = [torch.nn.functional.cross_entropy(logits_of(tokens)[:-1].float(), tokens[1:]) for tokens in passages]
    return torch.stack(losses).mean().exp().item()


@pytest.mark.parametrize("form", decoders.FORMS)
def test_the_chat_model_has_pytorchs_perplexity(form, ferrule, tmp_path):
    # A text that never changes. Rounding activations is chaotic: noise of 1e-7 in PyTorch's own embeddings moves its
    # perplexity on one passage by over 1%, so that form is judged on many.
    text = "".join(path.read_text() for path in sorted((ROOT / "tests/abi/1.1").rglob("*.h*")))
    count = 20 if form == "8da4w" else 1
    encoded = transformers.AutoTokenizer.from_pretrained(decoders.CHAT_MODEL).encode(text)
    passages = torch.tensor(encoded[: count * 512]).view(count, 512)
    prompt = passages[0, :40].tolist()
    module = decoders.chat_model(form)
    with torch.no_grad():
        expected = perplexity(passages, lambda tokens: module(tokens[None], use_cache=False).logits[0])
    answer = greedy(module, prompt, 32) if form == "float32" else None
    torch.export.save(decoders.exported(module, 1024), tmp_path / "model.pt2")
    model = ferrule.load(tmp_path / "model.pt2")

    def logits_of(tokens):
        """Half as a prompt, and half token by token."""
        model.reset()
        pieces = [np.arange(256), *np.arange(256, 512)[:, None]]
        return torch.cat([torch.from_numpy(model(input_ids=tokens[None, at], cache_position=at)[0]) for at in pieces])

    actual = perplexity(passages, logits_of)
    print(f"{form}: {actual:.3f} beside PyTorch's {expected:.3f}")
    assert actual == pytest.approx(expected, rel=0.01)
    if answer is not None:
        assert list(model.generate(prompt, max_new_tokens=32)) == answer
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
