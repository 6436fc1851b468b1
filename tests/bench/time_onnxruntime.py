"""One round for ONNX Runtime.

usage: time_onnxruntime.py MODEL_FOLDER THREADS OUTPUT.npy
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from timing import report_median


def main(folder: Path, threads: int, output: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: np.load(folder / "input.npy")}
    np.save(output, session.run(None, feed)[0])
    report_median(lambda: session.run(None, feed))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
