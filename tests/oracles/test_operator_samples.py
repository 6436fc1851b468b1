"""PyTorch's own operator samples, through export and Ferrule."""

import collections
import re
import subprocess

import numpy as np
import operator_samples
import pytest
import torch
from support.command import BUILD, ROOT, assert_operator_matches, assert_within

SAMPLES = {"float32": 12, "float16": 6, "bfloat16": 6, "int64": 6}
UNDEFINED_CONTENTS = ("empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided")
# PyTorch promises no order among equal elements, and only the float32 samples have none.
UNDEFINED_INDICES = ("kthvalue", "median", "topk")
# A singular vector or an eigenvector has no sign of its own, and those of a null space no direction.
UNDEFINED_VECTORS = ("linalg.eigh", "linalg.svd", "svd")
# For some samples the export records a wrong bound or rank, so that Ferrule must refuse the call.
MISRECORDED = {"masked_select": "break the model's own check", "unique_consecutive": "nothing in the export defines"}
# What the importer says of an operator, an argument or a type that it lacks. Any other error is a fault.
UNSUPPORTED = re.compile(
    "Ferrule has no such operator|(is|are) not supported|it belongs to training|is in training mode"
    "|has dropout|reaches storage outside its input"
    "|needs a float tensor, not int64"
)


def ferrule(*arguments):
    return subprocess.run([BUILD / "bin/ferrule", *arguments], capture_output=True, text=True, timeout=300)


def is_refused_on_import(model, result):
    is_named = result.returncode == 1 and result.stderr.count("error: ") == 1 and UNSUPPORTED.search(result.stderr)
    return is_named and ferrule("explain", model).returncode == 1


def assert_matches(entry, dtype, model, position, actual, answers):
    """PyTorch's kernels round too, which shows where a sum cancels. Ours may be nearer to the exact result."""
    expected, kind = answers[f"arr_{position}"], answers["dtypes"][position]
    if entry.name in UNDEFINED_CONTENTS:
        expected = np.zeros_like(expected)
    if expected.dtype.kind == "c":
        assert actual.dtype == expected.dtype
        (actual, expected), kind = map(operator_samples.parts_of, (actual, expected)), expected.real.dtype.name
    try:
        assert_operator_matches(actual, expected, kind)
    except AssertionError:
        if kind not in ("float16", "bfloat16", "float32") or actual.shape != expected.shape:
            raise
        exact = operator_samples.answers_in_float64(entry, getattr(torch, dtype), int(model.stem))[position]
        if entry.name == "matrix_exp" and kind != "float32":  # PyTorch's own is all NaN in 16 bits.
            expected = exact.astype(expected.dtype)
        with np.errstate(invalid="ignore"):
            is_nearer = np.abs(actual - exact) <= np.abs(expected - exact)
        assert_operator_matches(actual, np.where(is_nearer, actual, expected).astype(expected.dtype), kind)


def products_of_vectors(name, results):
    """What the vectors must give, whichever they are: the matrix, and identities."""
    left, values, right = (results[1], results[0], results[1]) if name == "linalg.eigh" else results
    left, right, count = left.astype(float), right.mT if name == "linalg.svd" else right, values.shape[-1]
    return values, left[..., :count] * values[..., None, :] @ right[..., :count].mT, left.mT @ left, right.mT @ right


def assert_vectors_match(name, actual, expected):
    assert [(x.shape, x.dtype) for x in actual] == [(x.shape, x.dtype) for x in expected]
    for ours, theirs in zip(products_of_vectors(name, actual), products_of_vectors(name, expected), strict=True):
        assert_within(ours, theirs, 1e-5 * max(np.abs(theirs).max(initial=0), 1))


def outcome_of_sample(entry, dtype, model, folder):
    """The error of a float32 sum that cancels follows its terms, so `verify` judges it, against `reference`."""
    outcome = outcome_of_run(entry, dtype, model, folder)
    if (
        outcome[0] == "wrong"
        and dtype == "float32"
        and "conv" in entry.name
        and ferrule("verify", model).returncode == 0
    ):
        return outcome_of_run(entry, dtype, model, folder, "--backends", "reference")
    return outcome


def outcome_of_run(entry, dtype, model, folder, *options):
    result = ferrule("run", model, "-o", folder, *options)
    if result.returncode == 1 and entry.name in MISRECORDED and MISRECORDED[entry.name] in result.stderr:
        return "refused", result.stderr
    if result.returncode != 0:
        return "refused" if is_refused_on_import(model, result) else "failed", result.stderr
    answers = np.load(model.with_suffix(".npz"))
    count = len(answers["dtypes"])
    try:
        assert len(result.stdout.splitlines()) >= count  # Python numbers follow the tensors.
        actual = [np.load(folder / f"output_{position}.npy") for position in range(count)]
        expected = [answers[f"arr_{position}"] for position in range(count)]
        if entry.name in UNDEFINED_VECTORS:
            assert_vectors_match(entry.name, actual, expected)
            return "passed", ""
        if answers["is_random"]:
            assert [(x.shape, x.dtype) for x in actual] == [(x.shape, x.dtype) for x in expected]
            return "random", ""
        for position in range(1 if entry.name in UNDEFINED_INDICES and dtype != "float32" else count):
            assert_matches(entry, dtype, model, position, actual[position], answers)
    except AssertionError as error:
        return "wrong", f"{model.name}: {error}"
    return "passed", ""


def outcome_of_entry(entry, dtype, folder):
    """That of its worst sample."""
    models = operator_samples.exported(entry, getattr(torch, dtype), SAMPLES[dtype])
    outcomes = dict(outcome_of_sample(entry, dtype, model, folder / model.stem) for model in models)
    worst = next(
        (kind for kind in ("failed", "wrong", "refused", "random", "passed") if kind in outcomes), "not exportable"
    )
    return worst, outcomes.get(worst, "")


@pytest.fixture(scope="module", params=SAMPLES)
def dtype(request):
    return request.param


@pytest.fixture(scope="module")
def outcomes(dtype, tmp_path_factory):
    found, folder = collections.defaultdict(dict), tmp_path_factory.mktemp("outputs")
    for name, entry in operator_samples.entries(getattr(torch, dtype)).items():
        kind, details = outcome_of_entry(entry, dtype, folder / name)
        found[kind][name] = details
    return found


def test_nothing_fails_or_gives_a_wrong_answer(outcomes):
    assert outcomes["failed"] | outcomes["wrong"] == {}


def test_the_manual_has_the_figures(dtype, outcomes):
    figures = [SAMPLES[dtype], *(len(outcomes[kind]) for kind in ("passed", "random", "refused", "not exportable"))]
    assert f"| {dtype} | {' | '.join(map(str, figures))} |" in (ROOT / "docs/operators.md").read_text()
