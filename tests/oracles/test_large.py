"""A model above 4 GiB, in which one weight is that large too and others lie behind it."""

import torch
from support.command import assert_model_matches, backends_of, ferrule, outputs_of

WORDS, WIDTH = 1_060_000, 1024


class Large(torch.nn.Module):
    def __init__(self):
        super().__init__()
        table = torch.empty(WORDS, WIDTH)
        for part in table.split(10_000):
            part.copy_(torch.randn(len(part), 1) + torch.randn(WIDTH))
        self.embed, self.mix = torch.nn.Embedding.from_pretrained(table), torch.nn.Linear(WIDTH, WIDTH)

    def forward(self, words):
        hidden = self.mix(self.embed(words)).tanh()
        return hidden, torch.nn.functional.linear(hidden, self.embed.weight)


def test_it_compiles_and_runs_from_both_files(tmp_path):
    archive, program = tmp_path / "large.pt2", tmp_path / "large.frl"
    module, words = Large().eval(), torch.tensor([0, WORDS // 2, WORDS - 1])
    with torch.no_grad():
        expected = module(words)
    try:
        torch.export.save(torch.export.export(module, (words,)), archive)
        del module
        ferrule("compile", archive, "-o", program)
        assert min(archive.stat().st_size, program.stat().st_size) > 2**32
        assert "reference" not in set.union(*backends_of(program).values())
        for model in (archive, program):
            for output, wanted in zip(outputs_of(model, tmp_path), expected, strict=True):
                assert_model_matches(output, wanted.numpy())
    finally:
        archive.unlink(missing_ok=True)
        program.unlink(missing_ok=True)
