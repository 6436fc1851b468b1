"""One round for ExecuTorch.

usage: time_executorch.py PROGRAM.pte INPUT.npy THREADS OUTPUT.npy
"""

import sys
from pathlib import Path

import numpy as np
import torch
from executorch.extension.pybindings import portable_lib
from timing import report_median


def main(program: Path, image: Path, threads: int, output: Path) -> None:
    portable_lib._unsafe_reset_threadpool(threads)
    module = portable_lib._load_for_executorch(str(program))
    inputs = [torch.from_numpy(np.load(image))]
    np.save(output, module.forward(inputs)[0].numpy())
    report_median(lambda: module.forward(inputs))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
