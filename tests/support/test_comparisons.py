"""A large value elsewhere in a tensor does not hide an error from the comparisons."""

import numpy as np
import pytest
from support.command import assert_model_matches, assert_operator_matches

WITH_OUTLIER = np.array([[1.0, -2.0, 0.5, 0.0], [3.0, 6e4, -1.0, 2.0], [0.0, 1.5, 1.0, -1.0]], np.float32)


def moved(array, at, by):
    result = array.copy()
    result[at] += by
    return result


@pytest.mark.parametrize(("dtype", "allowed"), [("float32", 1e-4), ("float16", 2e-3), ("bfloat16", 2e-2)])
def test_an_operator_is_judged_by_each_elements_own_size(dtype, allowed):
    assert_operator_matches(WITH_OUTLIER * np.float32(1 + allowed / 2), WITH_OUTLIER, dtype)
    for at, by in [((0, 0), 2 * allowed), ((0, 3), 1e-4), ((1, 1), np.inf), ((2, 2), np.nan)]:
        with pytest.raises(AssertionError, match="1 of 12 elements are off"):
            assert_operator_matches(moved(WITH_OUTLIER, at, by), WITH_OUTLIER, dtype)


def test_a_model_is_judged_by_the_typical_size_around_each_element():
    assert_model_matches(moved(WITH_OUTLIER, (0, 3), 1e-4), WITH_OUTLIER)
    with pytest.raises(AssertionError, match=r"\[1, 2\] is"):
        assert_model_matches(moved(WITH_OUTLIER, (1, 2), 1e-2), WITH_OUTLIER)


def test_a_column_in_other_units_has_its_own_tolerance():
    boxes = np.array([[300.0, 0.01, 0.02], [0.001, 0.03, 0.01], [200.0, 0.02, 0.04]], np.float32)
    assert_model_matches(moved(boxes, (1, 0), 1e-3), boxes)
    with pytest.raises(AssertionError):
        assert_model_matches(moved(boxes, (1, 1), 1e-3), boxes)
