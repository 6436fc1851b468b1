"""PyTorch's own operator samples, through export and Ferrule."""

import collections
import subprocess

import numpy as np
import operator_samples
import pytest
import torch
from support.command import BUILD, ROOT, assert_operator_matches

SAMPLES = 12
UNDEFINED_CONTENTS = ("empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided")


def outcome_of_sample(name, model, folder):
    result = subprocess.run(
        [BUILD / "bin/ferrule", "run", model, "-o", folder], capture_output=True, text=True, timeout=300
    )
    if result.returncode == 1 and result.stderr.count("error: ") == 1:
        return "refused", result.stderr
    if result.returncode != 0:
        return "crashed", result.stderr
    answers = np.load(model.with_suffix(".npz"))
    try:
        assert len(result.stdout.splitlines()) == len(answers["dtypes"])
        for index, dtype in enumerate(answers["dtypes"]):
            actual, expected = np.load(folder / f"output_{index}.npy"), answers[f"arr_{index}"]
            assert_operator_matches(actual, np.zeros_like(expected) if name in UNDEFINED_CONTENTS else expected, dtype)
    except AssertionError as error:
        return "wrong", f"{model.name}: {error}"
    return "passed", ""


def outcome_of_entry(name, models, folder):
    """That of its worst sample."""
    outcomes = dict(outcome_of_sample(name, model, folder) for model in models)
    worst = next((kind for kind in ("crashed", "wrong", "refused", "passed") if kind in outcomes), "not exportable")
    return worst, outcomes.get(worst, "")


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    found, folder = collections.defaultdict(dict), tmp_path_factory.mktemp("outputs")
    for name, entry in operator_samples.entries(torch.float32).items():
        kind, details = outcome_of_entry(name, operator_samples.exported(entry, torch.float32, SAMPLES), folder)
        found[kind][name] = details
    return found


def test_nothing_crashes_or_gives_a_wrong_answer(outcomes):
    assert outcomes["crashed"] | outcomes["wrong"] == {}


def test_enough_entries_pass_and_the_manual_has_the_figures(outcomes):
    passed, refused, others = (len(outcomes[kind]) for kind in ("passed", "refused", "not exportable"))
    assert passed >= 400
    manual = " ".join((ROOT / "docs/operators.md").read_text().split())
    assert f"{passed} of its {passed + refused + others} float32 entries pass and {refused} are refused" in manual
