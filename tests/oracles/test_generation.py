"""A language model with a static KV cache generates what PyTorch does."""

import numpy as np
import pytest
import torch
import transformers
from architectures import GROUPED, pretrained, small
from support.command import outputs_of

TOKENS = 32
PROMPT = [64, 12, 88, 31]


class Generator(torch.nn.Module):
    """Each call reads one token and, once past the prompt, writes the next."""

    def __init__(self, model):
        super().__init__()
        self.step = transformers.TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=64)
        self.register_buffer("tokens", torch.tensor([PROMPT + [0] * TOKENS]))
        self.register_buffer("position", torch.tensor([0]))

    def forward(self):
        logits = self.step(input_ids=self.tokens[:, self.position], cache_position=self.position)
        self.position.add_(1)
        chosen = torch.where(self.position < len(PROMPT), self.tokens[:, self.position], logits.argmax(-1))
        self.tokens[:, self.position] = chosen
        return self.tokens.clone()


MODELS = {
    "distilgpt2": lambda: pretrained("distilbert/distilgpt2", "AutoModelForCausalLM"),
    "llama": lambda: small("llama", "AutoModelForCausalLM", **GROUPED, use_cache=True, initializer_range=0.2),
}


@pytest.mark.parametrize("name", MODELS)
def test_greedy_tokens_are_pytorchs(name, tmp_path):
    torch.manual_seed(0)
    model = MODELS[name]().eval()
    expected = torch.tensor([PROMPT])
    with torch.no_grad():
        for _ in range(TOKENS):
            expected = torch.cat([expected, model(expected, use_cache=False).logits[:, -1:].argmax(-1)], 1)
        model.generation_config.update(use_cache=True, cache_implementation="static")
        program = torch.export.export(Generator(model), ())
    torch.export.save(program, tmp_path / "model.pt2")
    (tokens,) = outputs_of(tmp_path / "model.pt2", tmp_path, "--repeat", len(PROMPT) + TOKENS - 1)
    assert expected[0, len(PROMPT) :].unique().numel() > 3
    np.testing.assert_array_equal(tokens, expected)
