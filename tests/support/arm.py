"""Arm's tools as judges of a .tosa file. Each runs in a child process, as some faults abort them."""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
from tosa import DType, Op, TosaGraph

TOOLS = Path(sysconfig.get_paths()["purelib"]) / "bin"
OPERATOR_NAMES = {number: name for name, number in vars(Op.Op).items() if name.isupper()}
TYPE_NAMES = {number: name for name, number in vars(DType.DType).items() if name.isupper()}


def block_of(file):
    return TosaGraph.TosaGraph.GetRootAs(Path(file).read_bytes()).Regions(0).Blocks(0)


def operators_of(file):
    """All but the constants, as (name, operator)."""
    block = block_of(file)
    operators = [block.Operators(index) for index in range(block.OperatorsLength())]
    named = [(OPERATOR_NAMES[operator.Op()], operator) for operator in operators]
    return [(name, operator) for name, operator in named if not name.startswith("CONST")]


def tensors_of(file):
    block = block_of(file)
    return {block.Tensors(index).Name(): block.Tensors(index) for index in range(block.TensorsLength())}


def run_reference_model(file, inputs):
    """With the checks of level 8K. bfloat16 goes in and comes out as float32."""
    import ml_dtypes
    import tosa_reference_model

    block, tensors = block_of(file), tensors_of(file)
    types = [TYPE_NAMES[tensors[block.Inputs(index)].Type()] for index in range(block.InputsLength())]
    arrays = [
        array.astype(ml_dtypes.bfloat16).view(np.uint16) if kind == "BF16" else array
        for array, kind in zip(inputs, types, strict=True)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch) / "outputs.npz"
        child = os.fork()
        if child == 0:
            try:
                arrays = [np.array(array, order="C") for array in arrays]
                outputs, status = tosa_reference_model.run(Path(file).read_bytes(), arrays, tosa_level="EIGHTK")
                if status == tosa_reference_model.GraphStatus.TOSA_VALID:
                    np.savez(results, *[np.frombuffer(output.tobytes(), np.uint8) for output in outputs])
            except ValueError as error:
                print(error, file=sys.stderr, flush=True)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert results.exists(), "the reference model refuses the graph"
        raw = list(np.load(results).values())
    dtypes = {"BOOL": bool, "BF16": ml_dtypes.bfloat16, "FP16": np.float16, "FP32": np.float32}
    outputs = []
    for index, data in enumerate(raw):
        tensor = tensors[block.Outputs(index)]
        kind = TYPE_NAMES[tensor.Type()]
        shape = [tensor.Shape(dim) for dim in range(tensor.ShapeLength())]
        array = data.view(dtypes.get(kind, kind.lower())).reshape(shape)
        outputs.append(array.astype(np.float32) if kind == "BF16" else array)
    return outputs


def profile_faults(file, spec):
    """What Arm's MLIR validator finds against the profiles and extensions of a tosa.spec string."""
    parts = spec.split("+")[1:]
    profiles = ",".join(f"pro_{part.lower()}" for part in parts if part.isupper())
    extensions = ",".join(part for part in parts if part in ("int16", "int4", "bf16"))
    target = f"profiles={profiles} level=8k specification_version=1.0" + f" extensions={extensions}" * bool(extensions)
    steps = [f"--tosa-deserialize=tosa-flatbuffer-filename={file}", f"--tosa-attach-target={target}"]
    command = [TOOLS / "tosa-opt", *steps, "--tosa-validate=strict-op-spec-alignment", "-o", os.devnull]
    result = subprocess.run(command, input="module {}", capture_output=True, text=True, timeout=300)
    return result.stderr[:2000] if result.returncode else ""


def run_step(node, values):
    """One of the steps that a manifest leaves to the host."""
    given = {
        name: values[argument["id"]] if isinstance(argument, dict) else argument
        for name, argument in node["arguments"].items()
    }
    match node["target"]:
        case "quantized_decomposed.quantize_per_tensor.default":
            steps = np.rint(given["input"] * np.float32(1 / given["scale"])) + given["zero_point"]
            return steps.clip(given["quant_min"], given["quant_max"]).astype(given["dtype"])
        case "quantized_decomposed.dequantize_per_tensor.default":
            return (given["input"].astype(np.float32) - given["zero_point"]) * np.float32(given["scale"])
        case "aten._to_copy.default":
            return given["self"].astype(given["dtype"])
        case "aten.clamp.default":
            return given["self"].clip(given["min"], given["max"])
        case "ferrule.reorder.default":
            return given["self"]
    raise AssertionError(f"{node['target']} was left to the host")


def run_extracted(folder, inputs):
    """Does what firmware would, with nothing but the extracted files and the reference model."""
    manifest = json.loads((folder / "manifest.json").read_text())

    def logical(array, value):
        return np.asarray(array).transpose(np.argsort(value["dim_order"]))

    values = {value["id"]: array for value, array in zip(manifest["inputs"], inputs, strict=True)}
    values |= {value["id"]: logical(np.load(folder / value["file"]), value) for value in manifest["constants"]}
    for partition in manifest["partitions"]:
        if partition["file"] is None:
            for node in partition["nodes"]:
                values[node["outputs"][0]["id"]] = np.asarray(run_step(node, values))
            continue
        arrays = [values[value["id"]].transpose(value["dim_order"]) for value in partition["inputs"]]
        arrays = [array.view(np.int8) if array.dtype == np.uint8 else array for array in arrays]
        results = run_reference_model(folder / partition["file"], arrays)
        for value, array in zip(partition["outputs"], results, strict=True):
            values[value["id"]] = logical(array.view(np.uint8) if value["dtype"] == "uint8" else array, value)
    return [values[value["id"]] for value in manifest["outputs"]]
