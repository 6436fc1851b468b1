"""Times other forms of a model beside its default export: decomposed, and with attention and GELU written by hand.

usage: forms.py FERRULE
"""

import math
import sys
from pathlib import Path

import suite
import torch
from timing import check_answer, ferrule_with, ratio_header, take_turns


class GeluByHand(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return 0.5 * x * (1 + torch.erf(x / math.sqrt(2)))


def vit_by_hand(folder: Path) -> Path:
    file = folder / "by_hand.pt2"
    if not file.exists():
        model = suite.module("vit_small")
        for block in model.blocks:
            block.attn.fused_attn = False
            block.mlp.act = GeluByHand()
        torch.export.save(torch.export.export(model, suite.images(1)), file)
    return file


def compare(ferrule: Path, name: str, other: Path) -> str:
    folder = other.parent
    forms = [
        ferrule_with(ferrule, file, "-i", folder / "inputs.npz", "--threads", 2)
        for file in (other, folder / "model.pt2")
    ]
    for form in forms:
        check_answer("Ferrule", form, folder)
    return take_turns(name, forms[0], forms[1])


def main(ferrule: Path) -> None:
    print(ratio_header("Other form", "Default export"))
    for name in suite.HEADLINE:
        print(compare(ferrule, name, suite.exported(name, 1) / "core.pt2"), flush=True)
    print(compare(ferrule, "vit_small, by hand", vit_by_hand(suite.exported("vit_small", 1))))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
