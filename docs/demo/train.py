"""Trains the demo's digit classifier and writes digits.pt2 beside this file. Needs PyTorch and scikit-learn.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning Repository,
1998; CC BY 4.0), in the 1,797-image form that scikit-learn ships.
"""

from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import nn

HELD_OUT = 360
# The model's sample input is a drawing of our own, so the demo shows a digit that training never saw.
SHADES = {" ": 0.0, ".": 0.25, "+": 0.6, "#": 1.0}
DRAWING = (
    " .####+ ",
    " .+..#+ ",
    "    .#. ",
    "  .+##+ ",
    "  +##+. ",
    "   #+   ",
    "  .#.   ",
    "  +#    ",
)


def layer(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs))


class Digits(nn.Module):
    """Returns the most likely digit and the probability of each."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = layer(1, 16)
        self.block = layer(16, 16)
        self.pool = nn.MaxPool2d(2)
        self.head = nn.Linear(16 * 4 * 4, 10)

    def scores(self, image: torch.Tensor) -> torch.Tensor:
        features = self.stem(image).relu()
        features = (self.block(features) + features).relu()
        scores: torch.Tensor = self.head(self.pool(features).flatten(1))
        return scores

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        scores = self.scores(image)
        return scores.argmax(1), scores.softmax(1)


def main() -> None:
    torch.manual_seed(0)
    data = load_digits()
    images = torch.tensor(data.images, dtype=torch.float32).unsqueeze(1) / 16
    labels = torch.tensor(data.target)
    model = Digits()
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    for _ in range(30):
        for batch in torch.randperm(len(labels) - HELD_OUT).split(32):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model.scores(images[batch]), labels[batch]).backward()
            optimizer.step()

    model.eval()
    correct = int((model(images[-HELD_OUT:])[0] == labels[-HELD_OUT:]).sum())
    print(f"{correct} of {HELD_OUT} held-out digits are right")

    drawing = torch.tensor([[[[SHADES[mark] for mark in row] for row in DRAWING]]])
    program = torch.export.export(model, (drawing,))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It holds paths of this machine.
    torch.export.save(program, Path(__file__).with_name("digits.pt2"))
    print("PyTorch's answer for the drawing:", *model(drawing))


if __name__ == "__main__":
    main()
