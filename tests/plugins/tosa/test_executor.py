"""Files from Arm's serializer: every operator against Arm's reference model, and the refusal of invalid graphs."""

import re

import numpy as np
import pytest
import tosa_serializer as ts
from support import arm
from support.command import assert_operator_matches, ferrule, outputs_of, refusal
from tosa_graphs import DOUBLE, IGNORE, PROPAGATE, SINGLE, Graph, code, stored

FLOATS = ("FP32", "FP16")
INTEGERS = ("INT8", "INT16", "INT32")
NARROW = ("INT8", "INT16", *FLOATS)
WIDE = ("INT32", *FLOATS)
ALL = ("BOOL", *INTEGERS, *FLOATS)
SHAPE, OTHER = (2, 3, 19), (2, 1, 19)
NAN, INF = float("nan"), float("inf")
CASES = {}


def case(operators, variants):
    """Registers `build(graph, operator, variant)` for each operator and variant."""

    def register(build):
        for operator in operators.split():
            for variant in variants:
                CASES[f"{operator}-{build.__name__}-{variant}"] = (build, operator, variant)
        return build

    return register


def zero_point(graph, kind, value):
    return graph.constant(kind, [value if kind == "INT8" else 0])


def sum_kind(kind):
    return {"INT8": "INT32", "INT16": "INT48"}.get(kind, kind)


@case("ERF SIGMOID TANH CEIL FLOOR COS SIN EXP RECIPROCAL", FLOATS)
@case("ABS", WIDE)
@case("BITWISE_NOT", INTEGERS)
@case("CLZ", ["INT32"])
@case("LOGICAL_NOT", ["BOOL"])
@case("IDENTITY", ALL)
def unary(g, operator, kind):
    g.add(operator, [g.input(kind, SHAPE)], kind, SHAPE)


@case("LOG RSQRT", FLOATS)
def positive(g, operator, kind):
    g.add(operator, [g.input(kind, SHAPE, 0.1)], kind, SHAPE)


@case("ADD SUB", WIDE)
@case("BITWISE_AND BITWISE_OR BITWISE_XOR", INTEGERS)
@case("LOGICAL_AND LOGICAL_OR LOGICAL_XOR", ["BOOL"])
def binary(g, operator, kind):
    g.add(operator, [g.input(kind, OTHER), g.input(kind, SHAPE)], kind, SHAPE)


@case("POW", FLOATS)
def power(g, operator, kind):
    g.add(operator, [g.input(kind, SHAPE, 0.1), g.input(kind, OTHER)], kind, SHAPE)


@case("INTDIV", [(1, 999), (-999, -1)])
def divide(g, operator, divisors):
    g.add(operator, [g.input("INT32", SHAPE), g.input("INT32", OTHER, *divisors)], "INT32", SHAPE)


@case("MAXIMUM MINIMUM", WIDE)
def extreme(g, operator, kind):
    g.add(operator, [g.input(kind, SHAPE), g.input(kind, OTHER)], kind, SHAPE, PROPAGATE)


@case("EQUAL GREATER GREATER_EQUAL", WIDE)
def compare(g, operator, kind):
    sides = [g.input(kind, shape, values=g.draw("INT8", shape, -2, 2)) for shape in (SHAPE, OTHER)]
    g.add(operator, sides, "BOOL", SHAPE)


@case("LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT", INTEGERS)
def shift(g, operator, kind, *rounds):
    g.add(operator, [g.input(kind, SHAPE), g.input(kind, SHAPE, 0, int(kind[3:]) - 1)], kind, SHAPE, *rounds)


@case("ARITHMETIC_RIGHT_SHIFT", [(kind, rounds) for kind in INTEGERS for rounds in (False, True)])
def signed_shift(g, operator, variant):
    shift(g, operator, *variant)


@case("MUL", [(kind, 0) for kind in (*INTEGERS, *FLOATS)] + [("INT32", 31)])
def multiply(g, operator, variant):
    kind, bits = variant
    operands = [g.input(kind, SHAPE), g.input(kind, OTHER), g.constant("INT8", [bits])]
    g.add(operator, operands, kind if kind in FLOATS else "INT32", SHAPE)


@case("NEGATE", (*INTEGERS, *FLOATS))
def negate(g, operator, kind):
    g.add(operator, [g.input(kind, SHAPE), zero_point(g, kind, 40), zero_point(g, kind, -9)], kind, SHAPE)


def bounds(kind, *numbers):
    return [list(np.array(number, stored(kind)).tobytes()) for number in numbers]


@case("CLAMP", NARROW)
def clamp(g, operator, kind):
    g.add(operator, [g.input(kind, SHAPE)], kind, SHAPE, *bounds(kind, -1, 100), PROPAGATE)


@case("CLAMP MAXIMUM MINIMUM REDUCE_MAX REDUCE_MIN ARGMAX MAX_POOL2D", ["PROPAGATE", "IGNORE"])
def with_nan(g, operator, mode):
    mode, shape = {"PROPAGATE": PROPAGATE, "IGNORE": IGNORE}[mode], (1, 5, 2, 1)
    x = g.input("FP32", shape, values=np.reshape([NAN, 1, 2, NAN, NAN, NAN, NAN, -INF, INF, NAN], shape))
    if operator == "CLAMP":
        g.add(operator, [x], "FP32", shape, *bounds("FP32", -1, 1.5), mode)
    elif operator == "MAX_POOL2D":
        g.add(operator, [x], "FP32", (1, 5, 1, 1), [1, 2], [1, 1], [0] * 4, mode)
    elif operator.endswith("IMUM"):
        g.add(operator, [g.input("FP32", shape), x], "FP32", shape, mode)
    else:
        g.add(operator, [x], *(("INT32", (1, 5, 1)) if operator == "ARGMAX" else ("FP32", (1, 5, 1, 1))), 2, mode)


@case("TABLE", ["INT8", "INT16"])
def table(g, operator, kind):
    entries = g.weights(kind, [256]) if kind == "INT8" else g.weights(kind, [513], -16000, 16000)
    g.add(operator, [g.input(kind, SHAPE), entries], kind if kind == "INT8" else "INT32", SHAPE)


@case("SELECT", ALL)
def select(g, operator, kind):
    g.add(operator, [g.input("BOOL", OTHER), g.input(kind, SHAPE), g.input(kind, (1, 1, 1))], kind, SHAPE)


@case("CAST", [(a, b) for a in ALL for b in ALL if a != b and not ("BOOL" in (a, b) and {a, b} & set(FLOATS))])
def cast(g, operator, kinds):
    halves = g.draw("INT16", SHAPE, -600, 600) / 2 if kinds[0] in FLOATS else None
    g.add(operator, [g.input(kinds[0], SHAPE, values=halves)], kinds[1], SHAPE)


RESCALES = [(a, b, True, "SINGLE", False, False) for a in INTEGERS for b in INTEGERS] + [
    ("INT32", "INT8", True, "DOUBLE", False, False),
    ("INT16", "INT16", False, "SINGLE", False, False),
    *[(a, b, True, "SINGLE", side, not side) for a in INTEGERS[:2] for b in INTEGERS[:2] for side in (False, True)],
]


@case("RESCALE", RESCALES)
def rescale(g, operator, variant):
    source, result, scale32, rounding, *unsigned = variant
    bits = 31 if scale32 else 15
    shifts = bits + min(int(source[3:]), 30) - min(int(result[3:]), 24)
    factors = [
        g.weights(f"INT{bits + 1}", [19], 2 ** (bits - 1), 2**bits - 1),
        g.weights("INT8", [19], shifts - 2, shifts),
    ]
    zero_points = [
        g.constant(kind, [-32768]) if kind == "INT16" and is_unsigned else zero_point(g, kind, -20)
        for kind, is_unsigned in zip((source, result), unsigned, strict=True)
    ]
    mode = {"SINGLE": SINGLE, "DOUBLE": DOUBLE}[rounding]
    g.add(operator, [g.input(source, SHAPE), *factors, *zero_points], result, SHAPE, scale32, mode, True, *unsigned)


@case("REDUCE_ALL REDUCE_ANY", ["BOOL"])
@case("REDUCE_PRODUCT", FLOATS)
@case("REDUCE_SUM", WIDE)
def reduction(g, operator, kind):
    g.add(operator, [g.input(kind, SHAPE)], kind, OTHER, 1)


@case("REDUCE_MAX REDUCE_MIN", (*INTEGERS, *FLOATS))
def extreme_along(g, operator, kind):
    g.add(operator, [g.input(kind, SHAPE)], kind, (2, 3, 1), 2, PROPAGATE)


@case("ARGMAX", NARROW)
def argmax(g, operator, kind):
    g.add(operator, [g.input(kind, SHAPE, -2, 2)], "INT32", (2, 19), 1, PROPAGATE)


@case("CONV2D CONV3D DEPTHWISE_CONV2D TRANSPOSE_CONV2D", [(kind, kind) for kind in FLOATS])
@case("CONV2D CONV3D DEPTHWISE_CONV2D TRANSPOSE_CONV2D", [("INT8", "INT8"), ("INT8", "INT4"), ("INT16", "INT8")])
def convolution(g, operator, kinds, stride=2):
    kind, weight_kind = kinds
    window = ([2, 0, 1, 3], [stride, 1], [1, 2])
    image, weight, result, window = {
        "CONV2D": ((2, 7, 6, 3), (21, 3, 2, 3), (2, 4, 8, 21), window),
        "DEPTHWISE_CONV2D": ((2, 7, 6, 3), (3, 2, 3, 2), (2, 4, 8, 6), window),
        "CONV3D": ((1, 3, 4, 5, 3), (4, 2, 3, 1, 3), (1, 3, 2, 5, 4), ([1, 0, 0, 1, 0, 0], [1, 2, 1], [1, 1, 1])),
        "TRANSPOSE_CONV2D": ((1, 3, 4, 3), (4, 3, 2, 3), (1, 8, 12, 4), ([-1, 2, 2, -1], [2, 3])),
    }[operator]
    sums = sum_kind(kind)
    bias = g.weights(sums, [1 if weight_kind == "INT4" else result[-1]])
    operands = [g.input(kind, image), g.weights(weight_kind, weight), bias]
    zero_points = [zero_point(g, kind, 100), zero_point(g, weight_kind, -90)]
    g.add(operator, operands + zero_points, sums, result, *window, False, code("FP32" if kind in FLOATS else sums))


@case("DEPTHWISE_CONV2D", [3, 17])
def largest_sums(g, operator, size):
    shape = (1, size, size, 9)
    operands = [g.input("INT8", shape, 126), g.weights("INT8", (size, size, 9, 1), 126), g.weights("INT32", [9])]
    zero_points = [zero_point(g, "INT8", -128) for _ in range(2)]
    g.add(operator, operands + zero_points, "INT32", (1, 1, 1, 9), [0] * 4, [1, 1], [1, 1], False, code("INT32"))


@case("MATMUL", [(kind, sum_kind(kind)) for kind in NARROW] + [("FP16", "FP32")])
def matrix_product(g, operator, kinds):
    kind, sums = kinds
    sides = [g.input(kind, (2, 5, 3), -1 if kind == "FP16" else None), g.input(kind, (2, 3, 35))]
    g.add(operator, [*sides, zero_point(g, kind, -128), zero_point(g, kind, 127)], sums, (2, 5, 35))


@case("AVG_POOL2D MAX_POOL2D", NARROW)
def pool(g, operator, kind):
    operands, last = [g.input(kind, (2, 7, 6, 9))], PROPAGATE
    if operator == "AVG_POOL2D":
        operands += [zero_point(g, kind, 11), zero_point(g, kind, -30)]
        last = code("FP32" if kind in FLOATS else "INT32")
    g.add(operator, operands, kind, (2, 4, 7, 9), [3, 4], [2, 1], [2, 0, 1, 3], last)


@case("RESIZE", [(kind, mode) for kind in NARROW for mode in ("NEAREST", "BILINEAR")])
def resize(g, operator, variant):
    kind, mode = variant
    operands = [g.input(kind, (2, 4, 5, 3)), g.sizes(4, 2, 3, 4), g.sizes(-1, 2), g.sizes(1, 2)]
    g.add(
        operator, operands, sum_kind(kind) if mode == "BILINEAR" else kind, (2, 8, 4, 3), getattr(ts.ResizeMode, mode)
    )


@case("CONCAT PAD RESHAPE REVERSE SLICE TILE TRANSPOSE", ALL)
def movement(g, operator, kind):
    rest, shape, *attributes = {
        "CONCAT": lambda: ([g.input(kind, OTHER), g.weights(kind, SHAPE)], (2, 7, 19), 1),
        "PAD": lambda: ([g.sizes(0, 1, 2, 0, 1, 3), g.constant(kind, [1])], (3, 5, 23)),
        "RESHAPE": lambda: ([g.sizes(19, 6)], (19, 6)),
        "REVERSE": lambda: ([], SHAPE, 2),
        "SLICE": lambda: ([g.sizes(1, 0, 4), g.sizes(1, 2, 9)], (1, 2, 9)),
        "TILE": lambda: ([g.sizes(2, 1, 3)], (4, 3, 57)),
        "TRANSPOSE": lambda: ([], (19, 2, 3), [2, 0, 1]),
    }[operator]()
    g.add(operator, [g.input(kind, SHAPE), *rest], kind, shape, *attributes)


@case("GATHER SCATTER", ALL[1:])
def indexed(g, operator, kind, indices=((2, 0), (1, 2))):
    operands = [g.input(kind, SHAPE), g.input("INT32", (2, 2), values=indices)]
    if operator == "GATHER":
        g.add(operator, operands, kind, (2, 2, 19))
    else:
        g.add(operator, [*operands, g.input(kind, (2, 2, 19))], kind, SHAPE)


@pytest.mark.parametrize("name", CASES)
def test_matches_the_reference_model(name, tmp_path):
    build, operator, variant = CASES[name]
    build(graph := Graph(), operator, variant)
    file, *inputs = graph.save(tmp_path)
    (expected,) = arm.run_reference_model(file, graph.inputs)
    (actual,) = outputs_of(file, tmp_path, *inputs)
    # Arm's model rounds each of a bilinear resize's four products, and each partial sum of a matrix product.
    dtype = "float16" if "FP16" in name else expected.dtype.name
    assert_operator_matches(actual, expected, dtype, rounds_midway="BILINEAR" in name or operator == "MATMUL")


def test_the_cases_cover_both_profiles():
    # Nearly every case has the first two. The third has no meaning of its own, and is refused below.
    assert len({operator for _, operator, _ in CASES.values()} | {"CONST", "CONST_SHAPE", "CUSTOM"}) == 68


def rescale_by(g, shift, zero=0):
    operands = [g.constant("INT32", [1]), g.constant("INT8", [shift]), g.constant("INT16", [zero])]
    operands = [g.input("INT16", [2]), *operands, g.constant("INT8", [0])]
    g.add("RESCALE", operands, "INT8", [2], True, SINGLE, False, False, False)


INVALID = {
    "CONV2D .*: the stride 4 must divide": lambda g: convolution(g, "CONV2D", ("INT8", "INT8"), stride=4),
    "CONV2D .*: stride .* is past level 8K": lambda g: convolution(g, "CONV2D", ("INT8", "INT8"), stride=9000),
    "CONV2D .*: has no form that takes FP32, INT8": lambda g: convolution(g, "CONV2D", ("FP32", "INT8")),
    "ADD .*: has no form that takes INT8, INT8": lambda g: binary(g, "ADD", "INT8"),
    "ADD .*: needs 2 inputs, not 1": lambda g: unary(g, "ADD", "FP32"),
    "ADD .*: the inputs must have equal ranks": lambda g: g.add(
        "ADD", [g.input("FP32", [2, 2]), g.input("FP32", [2])], "FP32", [2, 2]
    ),
    r"ABS .*: the output must have the shape \[2\], not \[3\]": lambda g: g.add(
        "ABS", [g.input("FP32", [2])], "FP32", [3]
    ),
    "CLAMP .*: needs min_val <= max_val": lambda g: g.add(
        "CLAMP", [g.input("FP32", [2])], "FP32", [2], *bounds("FP32", 1, 0), PROPAGATE
    ),
    "MUL .*: the shift must be 0": lambda g: multiply(g, "MUL", ("INT8", 3)),
    "RESCALE .*: a shift must be from 2 to 62, not 63": lambda g: rescale_by(g, 63),
    "RESCALE .*: a zero point of INT16 must be 0": lambda g: rescale_by(g, 30, 5),
    "SLICE .*: the slice .* must lie inside": lambda g: g.add(
        "SLICE", [g.input("FP32", [4]), g.sizes(3), g.sizes(2)], "FP32", [2]
    ),
    "GATHER .*: index 3 is out of range": lambda g: indexed(g, "GATHER", "FP32", ((0, 3), (0, 0))),
    "SCATTER .*: index -1 is out of range": lambda g: indexed(g, "SCATTER", "FP32", ((0, -1), (0, 1))),
    "CUSTOM: no implementation of 'magic'": lambda g: g.add(
        "CUSTOM", [g.input("FP32", [2])], "FP32", [2], "magic", "acme", []
    ),
    "RFFT2D: is in neither": lambda g: g.add("RFFT2D", [g.input("FP32", [1, 2, 2])], "FP32", [1, 2, 2], False),
}


@pytest.mark.parametrize("message", INVALID)
def test_an_invalid_graph_is_refused_with_the_operator_and_the_rule(message, tmp_path):
    INVALID[message](graph := Graph())
    assert re.search(message, refusal("run", *graph.save(tmp_path)))


def test_a_file_from_another_producer_is_a_model_like_any_other(tmp_path):
    binary(graph := Graph(), "SUB", "FP32")
    file, *inputs = graph.save(tmp_path)
    ferrule("compile", file, "-o", tmp_path / "graph.frl")
    for arguments in ([tmp_path / "graph.frl"], [file, "--backends", "tosa", "--strict"]):
        np.testing.assert_array_equal(
            outputs_of(arguments[0], tmp_path, *arguments[1:], *inputs), [np.subtract(*graph.inputs)]
        )
    assert "no other can run it" in refusal("run", file, *inputs, "--backends", "cpu")
    assert "a tosa file holds none" in refusal("run", file)
    file.write_bytes(file.read_bytes()[:200])
    assert "damaged or cut short" in refusal("run", file, *inputs)
