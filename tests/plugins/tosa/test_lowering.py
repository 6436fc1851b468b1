"""What the payloads hold, what a target declines, and what firmware gets."""

import json

import numpy as np
import pytest
from support import arm
from support.command import (
    OPERATORS,
    QUANTIZED,
    assert_conforms,
    assert_matches_fixture,
    assert_within_steps,
    backends_of,
    ferrule,
    ferrule_json,
    outputs_of,
    refusal,
)
from support.placement import assert_takes_all_but, unused_operators
from tosa import ClampAttribute, Conv2dAttribute, NanPropagationMode

INT, INT16, U55 = "TOSA-1.0+INT", "TOSA-1.0+INT+int16", "TOSA-1.0+INT+int16+int4+u55"
WIDEST = ("--option", "tosa.spec=TOSA-1.0+INT+FP+int16+bf16")
LIMITS = (
    "has no (int64|float64)",
    "no operator for it in u?int",
    "no transposed 3-D convolution",
    "every dim must be at least 1",
)


def on(spec):
    return "--backends", "tosa", "--option", f"tosa.spec={spec}"


def lowered(model, spec, folder):
    """The operators of every partition, with the types of their inputs and their attribute tables."""
    ferrule("extract", model, *on(spec), "-o", folder)
    found = []
    for file in sorted(folder.glob("*.tosa")):
        assert arm.profile_faults(file, spec) == ""
        tensors = arm.tensors_of(file)
        for name, operator in arm.operators_of(file):
            inputs = [tensors.get(operator.Inputs(index)) for index in range(operator.InputsLength())]
            found.append((name, [arm.TYPE_NAMES[tensor.Type()] for tensor in inputs if tensor], operator.Attribute()))
    return found


def attributes(kind, table):
    decoded = kind()
    decoded.Init(table.Bytes, table.Pos)
    return decoded


@pytest.mark.parametrize(
    ("model", "spec", "types", "accumulator"),
    [
        (OPERATORS / "conv_windows.pt2", "TOSA-1.0+FP", ["FP32"] * 5, "FP32"),
        (QUANTIZED / "int8_layers.pt2", INT, ["INT8", "INT8", "INT32", "INT8", "INT8"], "INT32"),
        (QUANTIZED / "int16_layers.pt2", INT16, ["INT16", "INT8", "INT48", "INT16", "INT8"], "INT48"),
    ],
)
def test_convolution(model, spec, types, accumulator, tmp_path):
    found = [entry for entry in lowered(model, spec, tmp_path) if entry[0] in ("CONV2D", "DEPTHWISE_CONV2D")]
    assert found
    for _, inputs, table in found:
        fields = attributes(Conv2dAttribute.Conv2dAttribute, table)
        assert (inputs, arm.TYPE_NAMES[fields.AccType()], fields.LocalBound()) == (types, accumulator, False)


def test_a_quantized_multiply_goes_through_int32(tmp_path):
    found = lowered(OPERATORS / "int8_mul_broadcast.pt2", INT, tmp_path)
    arithmetic = [(name, inputs[0]) for name, inputs, _ in found if name != "RESHAPE"]
    assert arithmetic == [("RESCALE", "INT8"), ("RESCALE", "INT8"), ("MUL", "INT32"), ("RESCALE", "INT32")]


def test_a_missing_bound_of_a_float_clamp_is_infinite(tmp_path):
    found = lowered(OPERATORS / "fuse_residual_block.pt2", "TOSA-1.0+FP", tmp_path)
    clamp = attributes(ClampAttribute.ClampAttribute, next(table for name, _, table in found if name == "CLAMP"))
    bounds = [bound.view(np.float32).tolist() for bound in (clamp.MinValAsNumpy(), clamp.MaxValAsNumpy())]
    assert (bounds, clamp.NanMode()) == ([[0], [np.inf]], NanPropagationMode.NanPropagationMode.PROPAGATE)


@pytest.mark.parametrize("form", [".pt2", ".core.pt2"])
def test_integer_activations_are_tables_even_when_they_were_decomposed(form, tmp_path):
    names = [name for name, _, _ in lowered(QUANTIZED / f"int8_activations{form}", INT, tmp_path)]
    assert names.count("TABLE") == 5


@pytest.mark.parametrize("form", [".pt2", ".core.pt2"])
@pytest.mark.parametrize(
    ("name", "spec"),
    [
        *[(name, INT) for name in ("int8_layers", "int8_layers_per_tensor", "int8_activations", "int8_pairs")],
        *[(name, INT16) for name in ("int16_layers", "int16_activations")],
        *[(name, U55) for name in ("deep_int8_block", "uint8_by_hand")],
        *[(name, "TOSA-1.0+INT+FP") for name in ("xnnpack_layers", "deep_xnnpack_block")],
        ("deep_int8_block", "TOSA-1.0+FP"),
    ],
)
def test_firmware_gets_pytorchs_answer_from_the_extracted_files_alone(name, spec, form, tmp_path):
    model, answers = QUANTIZED / f"{name}{form}", np.load(QUANTIZED / f"{name}.npz")
    ferrule("extract", model, *on(spec), "--strict", "-o", tmp_path)
    assert [file.name for file in tmp_path.glob("*.tosa")] == ["0.tosa"]
    theirs = arm.run_extracted(tmp_path, [answers[key] for key in sorted(answers) if key.startswith("input_")])
    assert_within_steps(name, theirs)
    if "FP" not in spec:
        for ours, expected in zip(outputs_of(model, tmp_path, *on(spec)), theirs, strict=True):
            np.testing.assert_array_equal(ours, expected)


def test_the_manifest_names_the_payloads_tensors_with_their_quantization(tmp_path):
    ferrule("extract", OPERATORS / "int8_mul_broadcast.pt2", *on(INT), "-o", tmp_path)
    before, partition, after = json.loads((tmp_path / "manifest.json").read_text())["partitions"]
    block = arm.block_of(tmp_path / partition["file"])
    assert [value["name"] for value in partition["inputs"]] == [block.Inputs(index).decode() for index in range(2)]
    fields = ("shape", "dim_order", "dtype", "scale", "zero_point")
    assert [[value[field] for field in fields] for value in partition["inputs"] + partition["outputs"]] == [
        [[2, 3, 4], [0, 1, 2], "int8", 0.02, -7],
        [[4], [0], "int8", 0.03, 11],
        [[2, 3, 4], [0, 1, 2], "int8", 0.05, 3],
    ]
    assert [node["arguments"]["scale"] for node in before["nodes"] + after["nodes"]] == [0.02, 0.03, 0.05]


@pytest.mark.parametrize("name", sorted(path.name for path in OPERATORS.glob("*.pt2")))
def test_every_fixture_matches_pytorch(name, tmp_path):
    assert_matches_fixture(name, OPERATORS / name, tmp_path, "--backends", "tosa", *WIDEST)
    assert_takes_all_but(LIMITS, OPERATORS / name, "tosa", *WIDEST)


def test_the_fixtures_make_it_run_every_operator_it_declares():
    assert not unused_operators([*OPERATORS.glob("*.pt2"), *QUANTIZED.glob("*.pt2")], "tosa", *WIDEST)


def test_int64_indices_reach_it_as_int32_and_stay_checked(tmp_path):
    model = QUANTIZED / "deep_int8_tokens.pt2"
    assert backends_of(model, *on(INT))["aten.index_select.default"] == {"tosa"}
    model = OPERATORS / "embedding.pt2"
    assert backends_of(model, *on("TOSA-1.0+FP"))["aten.embedding.default"] == {"tosa"}
    for index in (11, -1, 2**32 + 1):
        np.save(tmp_path / "tokens.npy", np.full((2, 2), index))
        assert "out of range" in refusal("run", model, "--backends", "tosa", "-i", tmp_path / "tokens.npy")


@pytest.mark.parametrize(
    ("model", "spec", "reason"),
    [
        (OPERATORS / "conv_windows.pt2", INT, "float32 needs the FP profile; add +FP to tosa.spec"),
        (OPERATORS / "conv_windows.pt2", U55, "which the Ethos-U55 lacks; quantize the model"),
        (
            OPERATORS / "activations_bfloat16.pt2",
            "TOSA-1.0+FP",
            "bfloat16 needs the bf16 extension; add +bf16 to tosa.spec",
        ),
        (QUANTIZED / "int16_layers.pt2", INT, "int16 needs the int16 extension; add +int16 to tosa.spec"),
        (QUANTIZED / "deep_int8_tokens.pt2", U55, "the Ethos-U55 has no GATHER"),
    ],
)
def test_a_refusal_names_what_the_target_lacks(model, spec, reason):
    assert reason in refusal("explain", model, *on(spec), "--strict")


def test_the_spec_decides_the_capabilities():
    def dtypes(spec, target="aten.convolution.default"):
        return ferrule_json("ops", "tosa", "--option", f"tosa.spec={spec}")["backends"]["tosa"].get(target)

    assert dtypes("TOSA-1.0+FP") == ["float16", "float32"]
    assert dtypes("TOSA-1.0+FP+bf16") == ["float16", "bfloat16", "float32"]
    assert dtypes(INT) == dtypes(" tosa-1.0 + int ") == ["quint8", "qint8"]
    assert dtypes("TOSA-1.0+INT+int16+int4+cf") == ["quint8", "qint8", "qint16"]
    assert dtypes(INT, "aten.where.self")
    assert not dtypes(U55, "aten.where.self")


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("TOSA-0.80+BI", "must start with TOSA-1.0"),
        ("", "must start with TOSA-1.0"),
        ("TOSA-1.0", "needs a profile"),
        ("TOSA-1.0+INT+int17", "unknown part 'int17'"),
        ("TOSA-1.0+INT+bf16", "has +bf16, which needs +FP"),
        ("TOSA-1.0+INT+FP+u55", "the Ethos-U55 has no floats"),
    ],
)
def test_a_wrong_spec_is_refused_with_the_cause(spec, cause):
    assert cause in refusal("ops", "tosa", "--option", f"tosa.spec={spec}")


@pytest.mark.parametrize(
    ("spec", "groups"), [(INT, ""), ("TOSA-1.0+FP", ""), (INT16, "int16"), ("TOSA-1.0+FP+bf16", "bfloat16"), (U55, "")]
)
def test_it_conforms_on_each_target(spec, groups):
    assert_conforms("tosa", "--option", f"tosa.spec={spec}", "--filter", groups, cases=300)
