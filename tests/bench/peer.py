"""Serves one runtime with one model: makes a first call, and then times a round for each line on stdin.

usage: peer.py RUNTIME MODEL INPUTS.npz THREADS OUTPUT.npy

Each runtime is imported only when it is asked for, so that the others take no memory and start no threads.
"""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from timing import time_round

Loader = Callable[[str, list[Any], int], Callable[[], Any]]


def onnx_runtime() -> Loader:
    import onnxruntime

    def load(model: str, inputs: list[Any], threads: int) -> Callable[[], Any]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        feed = {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)}
        return lambda: session.run(None, feed)[0]

    return load


def open_vino(precision: str = "f32") -> Loader:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It would report the import to its makers.
    import openvino

    def load(model: str, inputs: list[Any], threads: int) -> Callable[[], Any]:
        settings = {
            "INFERENCE_PRECISION_HINT": precision,
            "INFERENCE_NUM_THREADS": threads,
            "PERFORMANCE_HINT": "LATENCY",
        }
        request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
        return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]

    return load


def executorch() -> Loader:
    import torch
    from executorch.extension.pybindings import portable_lib

    def load(model: str, inputs: list[Any], threads: int) -> Callable[[], Any]:
        portable_lib._unsafe_reset_threadpool(threads)
        program = portable_lib._load_for_executorch(model)
        tensors = [torch.from_numpy(array) for array in inputs]
        return lambda: program.forward(tensors, clone_outputs=False)[0]

    return load


def eager() -> Loader:
    import suite
    import torch

    def load(name: str, inputs: list[Any], threads: int) -> Callable[[], Any]:
        torch.set_num_threads(threads)
        module, tensors = suite.module(name), [torch.from_numpy(array) for array in inputs]
        return torch.inference_mode()(lambda: module(*tensors))  # type: ignore[no-any-return]

    return load


RUNTIMES = {"ONNX Runtime": onnx_runtime, "OpenVINO": open_vino, "ExecuTorch": executorch, "PyTorch": eager}
VARIANTS = {"OpenVINO in bfloat16": lambda: open_vino("bf16")}


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def main(runtime: str, model: str, inputs: str, threads: str, output: str) -> None:
    load, arrays = (RUNTIMES | VARIANTS)[runtime](), list(np.load(inputs).values())
    idle, start = peak_megabytes(), time.perf_counter()
    call = load(model, arrays, int(threads))
    result = call()
    first = {"first_result_ms": (time.perf_counter() - start) * 1000, "idle_mb": idle, "peak_mb": peak_megabytes()}
    np.save(output, np.asarray(result))
    print(json.dumps(first), flush=True)
    for _ in sys.stdin:
        print(time_round(call), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
