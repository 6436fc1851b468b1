"""Ferrule's .pte files on ExecuTorch's runtime, and ExecuTorch's on Ferrule."""

import io
import sys
import zipfile
from pathlib import Path

import executorch.kernels.quantized  # noqa: F401  (registers the kernels)
import int8_models
import numpy as np
import pte_models
import pytest
import torch
from executorch.backends.arm.arm_vela import vela_compile
from executorch.backends.arm.ethosu import EthosUCompileSpec
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.extension.pybindings.portable_lib import _load_for_executorch
from support.command import (
    OPERATORS,
    QUANTIZED,
    STATE_CALLS,
    assert_model_matches,
    assert_operator_matches,
    assert_within_steps,
    ferrule,
    outputs_of,
)
from support.executorch import EXPRESSIBLE
from torch.utils._pytree import tree_leaves

BACKENDS = ["cpu", "xnnpack"]
THEIR_KERNELS_DIFFER = {
    "norms": "ExecuTorch's layer norm rounds the mean once more, which shows where that is far from 0",
    "unread_outside_a_sample": "ExecuTorch's grid_sample gives 0 for a place that is NaN",
}


def samples_of(archive):
    with zipfile.ZipFile(archive) as entries:
        (name,) = (name for name in entries.namelist() if "sample_inputs" in name)
        return [
            leaf.contiguous()
            for leaf in tree_leaves(torch.load(io.BytesIO(entries.read(name))))
            if torch.is_tensor(leaf)
        ]


def on_executorch(program, inputs, calls=1):
    runtime = _load_for_executorch(str(program))
    outputs = [runtime.forward(inputs) for _ in range(calls)][-1]
    return [(output.float() if output.dtype == torch.bfloat16 else output).numpy() for output in outputs]


def written(archive, folder, *arguments):
    ferrule("compile", archive, *arguments, "-o", folder / "model.pte")
    return folder / "model.pte"


def plan_of(program):
    return deserialize_pte_binary(program.read_bytes()).program.execution_plan[0]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", EXPRESSIBLE)
def test_operators_match_pytorch(name, backend, tmp_path):
    if name in THEIR_KERNELS_DIFFER:
        pytest.skip(THEIR_KERNELS_DIFFER[name])
    archive, answers = OPERATORS / f"{name}.pt2", np.load(OPERATORS / f"{name}.npz")
    outputs = on_executorch(written(archive, tmp_path, "--backends", backend), samples_of(archive), STATE_CALLS)
    for index, (output, dtype) in enumerate(zip(outputs, answers["dtypes"], strict=True)):
        expected = answers[f"arr_{index}"]
        if backend == "xnnpack" and expected.dtype.kind == "f":
            output = np.where(np.isnan(expected), expected, output)
        assert_operator_matches(
            output, expected, dtype, f"output {index}", rounds_midway=name.startswith("compressed_")
        )


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", sorted(path.stem for path in QUANTIZED.glob("*.npz")))
def test_quantized_operators_match_pytorch(name, backend, tmp_path):
    archive = QUANTIZED / f"{name}.pt2"
    assert_within_steps(name, on_executorch(written(archive, tmp_path, "--backends", backend), samples_of(archive)))


def test_a_models_assertion_makes_the_call_fail(tmp_path):
    class Checked(torch.nn.Module):
        def forward(self, x):
            torch._assert_async((x > 0).all(), "must be positive")
            return x + 1

    torch.export.save(torch.export.export(Checked(), (torch.ones(2),)), tmp_path / "model.pt2")
    program = written(tmp_path / "model.pt2", tmp_path)
    assert on_executorch(program, [torch.ones(2)])[0].tolist() == [2, 2]
    with pytest.raises(RuntimeError):
        on_executorch(program, [-torch.ones(2)])


def assert_is_right(name, output, folder):
    expected = np.load(folder / "expected.npy")
    if name.endswith("int8"):
        (theirs,) = on_executorch(pte_models.from_executorch(folder), pte_models.inputs_in(folder))
        assert int8_models.decibels(output, expected) >= int8_models.decibels(theirs, expected) - 1
    else:
        assert_model_matches(output, expected)


@pytest.mark.parametrize("name", pte_models.NAMES)
def test_real_models_run_in_the_delegate(name, tmp_path):
    folder = pte_models.exported(name)
    program = written(folder / "model.pt2", tmp_path, "--backends", "xnnpack")
    assert not {"aten::convolution", "aten::addmm", "aten::mm", "aten::bmm"} & {
        op.name for op in plan_of(program).operators
    }
    assert_is_right(name, on_executorch(program, pte_models.inputs_in(folder))[0], folder)


@pytest.mark.parametrize("delegates", [True, False])
@pytest.mark.parametrize("name", pte_models.NAMES)
def test_executorchs_own_files_run_on_ferrule(name, delegates, tmp_path):
    folder = pte_models.exported(name)
    (output,) = outputs_of(pte_models.from_executorch(folder, delegates), tmp_path, "-i", folder / "inputs.npz")
    assert_is_right(name, output, folder)


@pytest.mark.parametrize("npu", ["ethos-u55-128", "ethos-u85-256"])
def test_an_ethos_u_payload_is_what_executorch_makes_of_the_same_tosa(npu, tmp_path):
    archive = int8_models.exported("mobilenet_v2", "tosa") / "model.pt2"
    target = ("--backends", "tosa", "--strict", "--option", "tosa.spec=TOSA-1.0+INT" + "+u55" * ("u55" in npu))
    program = written(archive, tmp_path, *target, "--option", f"tosa.vela={Path(sys.prefix) / 'bin/vela'}")
    ferrule("extract", archive, *target, "-o", tmp_path / "files")
    (tosa,) = (tmp_path / "files").glob("*.tosa")
    parsed = deserialize_pte_binary(program.read_bytes()).program
    (delegate,) = parsed.execution_plan[0].delegates
    assert delegate.id == "EthosUBackend"
    assert [op.name.split("::")[1] for op in parsed.execution_plan[0].operators] == [
        "quantize_per_tensor",
        "dequantize_per_tensor",
    ]
    theirs = vela_compile(tosa.read_bytes(), EthosUCompileSpec(npu).compiler_flags)
    assert parsed.backend_delegate_data[delegate.processed.index].data == theirs
