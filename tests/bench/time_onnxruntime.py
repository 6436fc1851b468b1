"""One round for ONNX Runtime, timed as `ferrule bench` times: 0.2 s to warm up, then the median over 1 s.

usage: time_onnxruntime.py MODEL_FOLDER THREADS OUTPUT.npy
"""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime


def main(folder: Path, threads: int, output: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: np.load(folder / "input.npy")}
    np.save(output, session.run(None, feed)[0])

    def times_over(seconds: float) -> list[float]:
        times: list[float] = []
        while sum(times) < seconds:
            start = time.perf_counter()
            session.run(None, feed)
            times.append(time.perf_counter() - start)
        return times

    times_over(0.2)
    print(json.dumps({"median_ms": statistics.median(times_over(1.0)) * 1000}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
