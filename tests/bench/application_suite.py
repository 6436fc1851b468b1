"""Four whole applications, each from its raw input to its final answer, with weights from a seed."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import nn
from torchvision import ops

Inputs = tuple[torch.Tensor, ...]


def block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)
    nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(layer, nn.SiLU())


class Stage(nn.Module):
    """Halves the image, and then works on half of the channels."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.down, self.join = block(inputs, outputs, stride=2), block(outputs, outputs, 1)
        self.inner = nn.Sequential(block(half, half), block(half, half))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        first, second = self.down(x).chunk(2, 1)
        return self.join(torch.cat([first, second + self.inner(second)], 1))


class Detector(nn.Module):
    """In the style of YOLO: from bytes through three scales to the boxes that suppression leaves."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(block(3, 16, stride=2), Stage(16, 32))
        self.stages = nn.ModuleList([Stage(32, 64), Stage(64, 128), Stage(128, 256)])
        self.heads = nn.ModuleList(nn.Sequential(block(size, 64), nn.Conv2d(64, 84, 1)) for size in (64, 128, 256))

    def forward(self, image: torch.Tensor) -> Inputs:
        x, all_boxes, all_logits = self.stem(image.permute(2, 0, 1)[None].float() / 255 - 0.5), [], []
        for stage, head in zip(self.stages, self.heads, strict=True):
            x = stage(x)
            rows, steps = head(x)[0].flatten(1).T, torch.arange(x.shape[-1]) + 0.5
            centres = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1).flatten(0, 1)
            reach = rows[:, :4].sigmoid() * 4
            all_boxes.append(torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], 1) * (640 / x.shape[-1]))
            all_logits.append(rows[:, 4:])
        logits, classes = torch.cat(all_logits).max(1)
        is_likely = logits > logits.mean() + 1.5 * logits.std()
        boxes, scores, classes = torch.cat(all_boxes)[is_likely], logits[is_likely].sigmoid(), classes[is_likely]
        kept = ops.nms(boxes + classes[:, None] * 1024.0, scores, 0.45)
        return boxes[kept], scores[kept], classes[kept]


class RoutedLayer(nn.Module):
    """Attention, and then two of eight experts for each token."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project, self.mix, self.gate = nn.Linear(width, 3 * width), nn.Linear(width, width), nn.Linear(width, 8)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)) for _ in range(8)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = self.project(F.layer_norm(x, x.shape[1:])).view(1, len(x), 3, 4, -1).permute(2, 0, 3, 1, 4)
        x = x + self.mix(F.scaled_dot_product_attention(*heads)[0].transpose(0, 1).flatten(1))
        tokens = F.layer_norm(x, x.shape[1:])
        weights, choices = self.gate(tokens).softmax(1).topk(2)
        for index, expert in enumerate(self.experts):
            rows, places = torch.where(choices == index)
            x = x.index_add(0, rows, expert(tokens[rows]) * weights[rows, places, None])
        return x


class Retriever(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.vectors = nn.Parameter(F.normalize(torch.randn(100_000, 128)))

    def forward(self, queries: torch.Tensor) -> Inputs:
        return tuple((F.normalize(queries) @ self.vectors.T).topk(10))


class Recommender(nn.Module):
    """In the style of DLRM: bags of eight tables, and the products of each pair of features."""

    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.EmbeddingBag(50_000, 64) for _ in range(8))
        self.bottom = nn.Sequential(nn.Linear(13, 256), nn.ReLU(), nn.Linear(256, 64), nn.ReLU())
        self.top = nn.Sequential(nn.Linear(100, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 1))

    def forward(self, dense: torch.Tensor, items: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        own = self.bottom(dense)
        features = torch.stack([own, *(table(items[n], offsets[n]) for n, table in enumerate(self.tables))], 1)
        rows, columns = torch.triu_indices(9, 9, 1)
        return self.top(torch.cat([own, (features @ features.mT)[:, rows, columns]], 1)).sigmoid()


def photo() -> Inputs:
    patches = F.interpolate(torch.rand(1, 3, 24, 24), (640, 640), mode="bilinear")[0]
    return ((patches * 220 + torch.rand(3, 640, 640) * 35).permute(1, 2, 0).contiguous().to(torch.uint8),)


def requests() -> Inputs:
    offsets = torch.stack([torch.randperm(4095)[:127].sort().values + 1 for _ in range(8)])
    return torch.randn(128, 13), torch.randint(50_000, (8, 4096)), F.pad(offsets, (1, 0))


APPLICATIONS: dict[str, tuple[Callable[[], nn.Module], Callable[[], Inputs]]] = {
    "detector": (Detector, photo),
    "experts": (lambda: nn.Sequential(*(RoutedLayer(256) for _ in range(4))), lambda: (torch.randn(128, 256),)),
    "retrieval": (Retriever, lambda: (torch.randn(4, 128),)),
    "recommender": (Recommender, requests),
}
