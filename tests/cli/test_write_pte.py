"""The .pte files that Ferrule writes, read back. tests/oracles runs them on ExecuTorch's runtime."""

import json
import struct
import sys

import numpy as np
import pytest
from support.command import (
    FILES,
    FLOWS,
    OPERATORS,
    QUANTIZED,
    TEST_PLUGINS,
    assert_within_steps,
    ferrule,
    ferrule_json,
    outputs_of,
    refusal,
)
from support.executorch import INEXPRESSIBLE

INT8 = QUANTIZED / "deep_int8_block.pt2"
U55 = ("--backends", "tosa", "--option", "tosa.spec=TOSA-1.0+INT+u55")


def origins_of(model):
    return {node["name"].rsplit("_", 1)[0] for node in ferrule_json("explain", model)["nodes"]}


def test_a_pte_is_no_frl_under_another_name(tmp_path):
    for name in ("model.pte", "MODEL.PTE"):
        assert (
            "name a backend that has a delegate"
            in ferrule("compile", FILES / "network.pt2", "-o", tmp_path / name).stderr
        )
        assert (tmp_path / name).read_bytes()[4:12] == b"ET12eh00"


def test_a_transformers_products_go_into_the_delegate_whatever_xnnpack_is_installed(tmp_path):
    ferrule("compile", OPERATORS / "transformer_layer.pt2", "--backends", "xnnpack", "-o", tmp_path / "model.pte")
    origins = origins_of(tmp_path / "model.pte")
    assert {"batchproduct", "fullyconnected"} <= origins
    assert not {"bmm", "mm", "addmm"} & origins


@pytest.mark.parametrize("name", ["deep_xnnpack_block", "xnnpack_layers"])
def test_int8_stays_int8(name, tmp_path):
    ferrule("compile", QUANTIZED / f"{name}.pt2", "--backends", "xnnpack", "-o", tmp_path / "model.pte")
    nodes = ferrule_json("explain", tmp_path / "model.pte")["nodes"]
    assert "int8" in {node["dtype"] for node in nodes if "convolution" in node["target"]}
    answers = np.load(QUANTIZED / f"{name}.npz")
    np.savez(tmp_path / "inputs.npz", **{key: answers[key] for key in answers if key.startswith("input_")})
    assert_within_steps(name, outputs_of(tmp_path / "model.pte", tmp_path, "-i", tmp_path / "inputs.npz"))


def test_free_dims_are_fixed_at_the_given_shape(tmp_path):
    model, inputs = FILES / "free.pt2", FILES / "free_inputs_1.npz"
    shapes = [f"--shape={name}={'x'.join(map(str, array.shape))}" for name, array in np.load(inputs).items()]
    assert "warning" not in ferrule("compile", model, *shapes, "-o", tmp_path / "model.pte").stderr
    np.savez(tmp_path / "inputs.npz", *np.load(inputs).values())
    outputs = outputs_of(tmp_path / "model.pte", tmp_path, "-i", tmp_path / "inputs.npz")
    for output, expected in zip(outputs, np.load(FILES / "free_outputs_1.npz").values(), strict=True):
        np.testing.assert_allclose(output, expected, rtol=1e-4, atol=1e-5)
    assert "has no free dims" in ferrule("compile", model, "-o", tmp_path / "model.pte").stderr


@pytest.mark.parametrize(("name", "reason"), INEXPRESSIBLE.items())
def test_what_cannot_be_expressed_is_refused_and_leaves_no_file(name, reason, tmp_path):
    assert reason in refusal(
        "compile", OPERATORS / f"{name}.pt2", "--backends", "xnnpack", "-o", tmp_path / "model.pte"
    )
    assert list(tmp_path.iterdir()) == []


def test_control_flow_and_a_backend_without_a_delegate_are_refused(tmp_path):
    assert "it has control flow" in refusal("compile", FLOWS / "branches.pt2", "-o", tmp_path / "model.pte")
    assert "onednn has no delegate" in refusal(
        "compile", FILES / "network.pt2", "--backends", "onednn", "-o", tmp_path / "model.pte"
    )


def test_a_third_partys_payload_goes_into_the_file_under_its_own_id(tmp_path):
    tape = ("--plugin-dir", TEST_PLUGINS / "tape", "--backends", "tape")
    ferrule("compile", OPERATORS / "unary.pt2", *tape, "-o", tmp_path / "model.pte")
    ferrule("extract", OPERATORS / "unary.pt2", *tape, "-o", tmp_path / "payloads")
    assert min((tmp_path / "payloads").glob("*.tape")).read_bytes() in (tmp_path / "model.pte").read_bytes()
    assert "TapeBackend: Ferrule cannot read this delegate" in refusal("explain", tmp_path / "model.pte")


def mock_vela(folder, body):
    (folder / "vela").write_text(f"#!{sys.executable}\nimport json, sys, numpy as np\n{body}")
    (folder / "vela").chmod(0o755)
    return "--option", f"tosa.vela={folder / 'vela'}"


def test_velas_options_pass_through_and_its_arrays_become_blocks(tmp_path):
    answers = np.load(QUANTIZED / "deep_int8_block.npz")
    arrays = {"cmd_data": b"COP1", "weight_data": [], "scratch_shape": [96]}
    for side, array in (("input", answers["input_0"]), ("output", answers["arr_0"])):
        arrays |= {
            f"{side}_shape": [[1] * 5 + [array.size]],
            f"{side}_elem_size": [1],
            f"{side}_offset": [0],
            f"{side}_region": [1],
        }
    vela = mock_vela(
        tmp_path,
        f"json.dump(sys.argv[1:-2], open({str(tmp_path / 'flags.json')!r}, 'w'))\n"
        f"np.savez(sys.argv[-2].split('=', 1)[1] + '/model_vela.npz', **{arrays})",
    )
    options = "tosa.vela_options=--accelerator-config ethos-u65-256  --config='my boards.ini'"
    ferrule("compile", INT8, *U55, *vela, "--option", options, "-o", tmp_path / "model.pte")
    flags = json.loads((tmp_path / "flags.json").read_text())
    assert flags == ["--accelerator-config", "ethos-u65-256", "--config=my boards.ini", "--output-format=raw"]
    assert struct.pack("<16sI12xI12x", b"scratch_size", 4, 96) in (tmp_path / "model.pte").read_bytes()
    assert "EthosUBackend: Ferrule cannot read this delegate" in refusal("explain", tmp_path / "model.pte")


def test_velas_absence_or_failure_is_an_error_in_words(tmp_path):
    output = ("-o", tmp_path / "model.pte")
    assert "pip install ethos-u-vela" in refusal("compile", INT8, *U55, *output, environment={"PATH": str(tmp_path)})
    message = refusal("compile", INT8, *U55, *mock_vela(tmp_path, "sys.exit('no such memory mode')"), *output)
    assert "Vela failed:\n  no such memory mode" in message
    assert "which has no floats" in refusal("compile", INT8, "--backends", "tosa", *output)
    assert not (tmp_path / "model.pte").exists()
