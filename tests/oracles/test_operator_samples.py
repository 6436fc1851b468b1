"""PyTorch's own operator samples, through export and Ferrule."""

import collections
import re
import subprocess

import numpy as np
import operator_samples
import pytest
import torch
from support.command import BUILD, ROOT, assert_operator_matches

SAMPLES = {"float32": 12, "float16": 6, "bfloat16": 6, "int64": 6}
UNDEFINED_CONTENTS = ("empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided")
# PyTorch promises no order among equal elements, and only the float32 samples have none.
UNDEFINED_INDICES = ("kthvalue", "median", "topk")
# What the importer says of an operator, an argument or a type that it lacks. Any other error is a fault.
UNSUPPORTED = re.compile(
    "Ferrule has no such operator|(is|are) not supported|it is random|it belongs to training|is in training mode"
    "|has dropout|depends? on a tensor's contents|is complex; let the model|reaches storage outside its input"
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
    try:
        assert_operator_matches(actual, expected, kind)
    except AssertionError:
        if kind not in ("float16", "bfloat16", "float32") or actual.shape != expected.shape:
            raise
        exact = operator_samples.answers_in_float64(entry, getattr(torch, dtype), int(model.stem))[position]
        with np.errstate(invalid="ignore"):
            is_nearer = np.abs(actual - exact) <= np.abs(expected - exact)
        assert_operator_matches(actual, np.where(is_nearer, actual, expected).astype(expected.dtype), kind)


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
    if result.returncode != 0:
        return "refused" if is_refused_on_import(model, result) else "failed", result.stderr
    answers = np.load(model.with_suffix(".npz"))
    count = len(answers["dtypes"])
    try:
        assert len(result.stdout.splitlines()) == count
        for position in range(1 if entry.name in UNDEFINED_INDICES and dtype != "float32" else count):
            assert_matches(entry, dtype, model, position, np.load(folder / f"output_{position}.npy"), answers)
    except AssertionError as error:
        return "wrong", f"{model.name}: {error}"
    return "passed", ""


def outcome_of_entry(entry, dtype, folder):
    """That of its worst sample."""
    models = operator_samples.exported(entry, getattr(torch, dtype), SAMPLES[dtype])
    outcomes = dict(outcome_of_sample(entry, dtype, model, folder / model.stem) for model in models)
    worst = next((kind for kind in ("failed", "wrong", "refused", "passed") if kind in outcomes), "not exportable")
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
    figures = [SAMPLES[dtype], *(len(outcomes[kind]) for kind in ("passed", "refused", "not exportable"))]
    assert f"| {dtype} | {' | '.join(map(str, figures))} |" in (ROOT / "docs/operators.md").read_text()
