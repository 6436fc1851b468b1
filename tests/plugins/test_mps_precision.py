"""What stays in float32 when the MPS backend computes in half precision."""

import numpy as np
import pytest
from support.command import OPERATORS, assert_operator_matches, outputs_of

IN_HALF = ("--backends", "mps", "--strict", "--option", "mps.precision=fp16")


@pytest.mark.parametrize(
    "name", ["range_norms.pt2", "range_norms.core.pt2", "range_spreads.pt2", "range_deviations.pt2"]
)
def test_norms_and_sums_do_not_overflow(name, tmp_path):
    answers = np.load(OPERATORS / f"{name.split('.')[0]}.npz")
    outputs = outputs_of(OPERATORS / name, tmp_path, *IN_HALF)
    assert len(outputs) == len(answers["dtypes"])
    for index, output in enumerate(outputs):
        assert_operator_matches(output, answers[f"arr_{index}"], "float16", f"output {index}")
