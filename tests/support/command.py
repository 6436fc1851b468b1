"""Runs the built `ferrule` command, and says what matching PyTorch means."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("FERRULE_BUILD", ROOT / "build/release"))
PLUGINS = BUILD / "lib/ferrule/plugins"
TEST_PLUGINS = BUILD / "test_plugins"
OPERATORS = ROOT / "tests/fixtures/operators"
QUANTIZED = ROOT / "tests/fixtures/quantized"
FILES = ROOT / "tests/fixtures/files"
FLOWS = ROOT / "tests/fixtures/flows"
EXECUTORCH = ROOT / "tests/fixtures/executorch"
STATE_CALLS = 3
IS_SANITIZED = BUILD.name == "sanitizers"
# For conformance: an emulated backend's largest cases are no hangs, under a sanitizer or on a busy machine.
PATIENT = ("--timeout", 120)
IS_THOROUGH = "FERRULE_THOROUGH" in os.environ
TIME_LIMIT = 3000 if IS_THOROUGH else 300


def ferrule(*arguments, status=0, program=BUILD / "bin/ferrule", environment=None, **options):
    """The user's own plugins are kept out."""
    variables = os.environ | {"FERRULE_PLUGIN_PATH": "", "XDG_DATA_HOME": str(BUILD / "no_data")} | (environment or {})
    result = subprocess.run(
        [program, *map(str, arguments)], capture_output=True, text=True, timeout=TIME_LIMIT, env=variables, **options
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def ferrule_json(*arguments, **options):
    return json.loads(ferrule(*arguments, "--json", **options).stdout)


def assert_conforms(plugin, *arguments, cases, share=0.5, **options):
    """With so many cases, or in `./dev test long` with all that the command makes by default. Returns its stderr."""
    count = () if IS_THOROUGH else ("--cases", cases)
    result = ferrule("conformance", plugin, *arguments, *count, *PATIENT, "--json", **options)
    report = json.loads(result.stdout)
    assert (report["failed"], report["crashed"], report["notes"]) == (0, 0, [])
    assert report["passed"] > cases * share
    return result.stderr


def refusal(*arguments, **options):
    """The one message of a command that fails on bad input."""
    result = ferrule(*arguments, status=1, **options)
    assert result.stdout == ""
    assert result.stderr.count("error: ") == 1
    return result.stderr


def backends_of(model, *arguments, **options):
    """The backends that get each operator."""
    found = {}
    for node in ferrule_json("explain", model, *arguments, **options)["nodes"]:
        found.setdefault(node["target"], set()).add(node["backend"])
    return found


def outputs_of(model, folder, *arguments, **options):
    for stale in folder.glob("output_*.npy"):
        stale.unlink()
    assert "warning" not in ferrule("run", model, "-o", folder, *arguments, **options).stderr
    return [np.load(folder / f"output_{index}.npy") for index in range(len(list(folder.glob("output_*.npy"))))]


def typical_sizes(expected):
    """For each element, the size of the numbers around it, which no outlier moves.

    That is the median of the magnitudes that are finite and not zero: along the line through the element that has the
    largest one, or over the whole tensor if that is more.
    """
    sizes = np.where(np.isfinite(expected), np.abs(expected), 0).astype(float)
    if not sizes.any():
        return sizes

    def median(numbers, axis):
        zeros = np.sum(numbers == 0, axis, keepdims=True)
        return np.take_along_axis(np.sort(numbers, axis), (zeros + numbers.shape[axis] - 1) // 2, axis)

    typical = np.full(sizes.shape, median(sizes.ravel(), 0)[0])
    for axis in range(sizes.ndim):
        typical = np.maximum(typical, median(sizes, axis))
    return typical


def assert_within(actual, expected, allowed, label=""):
    """`allowed` is each element's own tolerance. Infinities and NaNs must match."""
    actual, expected, allowed = np.broadcast_arrays(actual.astype(float), expected.astype(float), allowed)
    with np.errstate(invalid="ignore"):
        is_close = np.isfinite(expected) & (np.abs(actual - expected) <= allowed)
    off = np.argwhere(~(is_close | (actual == expected) | (np.isnan(actual) & np.isnan(expected))))
    lines = [
        f"{list(at)} is {actual[at]:.8g}, not {expected[at]:.8g} ± {allowed[at]:.2g}"
        for at in map(tuple, off[:5].tolist())
    ]
    assert not lines, f"{label}: {len(off)} of {expected.size} elements are off: " + "; ".join(lines)


def assert_operator_matches(actual, expected, dtype, label="", rounds_midway=False):
    """`rounds_midway` is for a 16-bit sum whose terms are rounded. Where it cancels, its error is a share of those."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), label
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, label)
        return
    relative, absolute = {"float16": (2e-3, 1e-5), "bfloat16": (2e-2, 1e-5)}.get(dtype, (1e-4, 1e-5))
    sizes = np.abs(expected.astype(float))
    if rounds_midway and dtype in ("float16", "bfloat16"):
        sizes = np.maximum(sizes, typical_sizes(expected))
    assert_within(actual, expected, relative * sizes + absolute, label)


def assert_matches_fixture(name, model, folder, *arguments, propagates_nan=True, **options):
    answers = np.load(OPERATORS / f"{name.split('.')[0]}.npz")
    outputs = outputs_of(model, folder, "--repeat", STATE_CALLS, *arguments, **options)
    assert len(outputs) == len(answers["dtypes"])
    for index, dtype in enumerate(answers["dtypes"]):
        output, expected = outputs[index], answers[f"arr_{index}"]
        if not propagates_nan and expected.dtype.kind == "f":
            output = np.where(np.isnan(expected), expected, output)
        # PyTorch rounds each dequantized weight to 16 bits, and `cpu` does not.
        rounds_midway = name.startswith("compressed_weights_bfloat16")
        assert_operator_matches(output, expected, dtype, f"output {index}", rounds_midway=rounds_midway)


def assert_within_steps(name, outputs):
    """Against a quantized fixture: one step for one operator, and three for a small network."""
    answers = np.load(QUANTIZED / f"{name.split('.')[0]}.npz")
    for index, (output, step) in enumerate(zip(outputs, answers["steps"], strict=True)):
        expected, label = answers[f"arr_{index}"], f"output {index}"
        if step == 0:
            assert_operator_matches(output, expected, answers["dtypes"][index], label)
            continue
        assert (output.shape, output.dtype) == (expected.shape, expected.dtype), label
        assert np.abs(np.rint((output - expected) / step)).max() <= (3 if name.startswith("deep_") else 1), label


def assert_model_matches(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert not np.isnan(expected).any()
    assert_within(actual, expected, 5e-4 * np.maximum(np.abs(expected), typical_sizes(expected)))
