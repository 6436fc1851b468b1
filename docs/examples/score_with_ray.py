"""Scores a batch of images with Ray Data.

usage: score_with_ray.py MODEL IMAGES.npy SCORES.npy

MODEL takes one tensor and returns one, and was exported with a free batch size.
"""

import sys
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

import ferrule

Batch = dict[str, NDArray[Any]]
WORKERS = 2


class Scorer:
    """Each worker unpickles the model once, and is then given batch after batch."""

    def __init__(self, model: ferrule.Model) -> None:
        self.model = model

    def __call__(self, batch: Batch) -> Batch:
        return {"row": batch["row"], "scores": self.model(batch["image"])}


def main(model_path: str, images_path: str, scores_path: str) -> None:
    # Ray brings the parallelism, so each model keeps to one thread.
    model = ferrule.load(model_path, threads=1)
    ray.init(address="local", num_cpus=WORKERS + 1, include_dashboard=False)
    images = ray.data.from_items([{"row": row, "image": image} for row, image in enumerate(np.load(images_path))])
    scored = images.map_batches(
        Scorer, fn_constructor_args=(model,), batch_size=32, compute=ray.data.ActorPoolStrategy(size=WORKERS)
    )
    rows = sorted(scored.take_all(), key=lambda row: row["row"])
    np.save(scores_path, np.stack([row["scores"] for row in rows]))


if __name__ == "__main__":
    main(*sys.argv[1:])
