"""Random operators, by their distributions. The seeds are fixed, so no run fails by chance."""

import math
import statistics

import numpy as np
import pytest
from support.command import FLOWS, outputs_of

import ferrule

MODEL = FLOWS / "draws.pt2"
COUNT = 20000
INPUTS = (np.zeros(COUNT, np.float32), np.array([1, 0, 2, 5], np.float32))
STANDARD, SHIFTED = statistics.NormalDist().cdf, statistics.NormalDist(1, 2).cdf


def by_weights(*weights, first=0):
    return lambda x: sum(weights[: int(x) - first + 1]) / sum(weights)


# The share of each output that is at most x.
DISTRIBUTIONS = [
    *[lambda x: x] * 2,
    lambda x: (x + 2) / 5,
    *[STANDARD] * 2,
    *[SHIFTED] * 6,
    lambda x: STANDARD(math.log(x) / 0.5),
    lambda x: 1 - math.exp(-2 * x),
    lambda x: 0.5 + math.atan((x - 1) / 2) / math.pi,
    lambda x: 1 - 0.7**x,
    *[by_weights(7, 3)] * 4,
    *[by_weights(*[1] * 7), by_weights(*[1] * 7, first=-2)] * 2,
    *[by_weights(1, 0, 2, 5)] * 2,
    lambda x: (x + 1) / COUNT,
]


@pytest.fixture(name="model")
def seeded_model():
    model = ferrule.load(MODEL, strict=True)
    model.seed(1)
    return model


def test_each_operator_follows_its_distribution(model):
    for index, (drawn, share_below) in enumerate(zip(model(*INPUTS), DISTRIBUTIONS, strict=True)):
        values, counts = np.unique(drawn, return_counts=True)
        distance = np.abs(counts.cumsum() / COUNT - [share_below(float(value)) for value in values]).max()
        # Kolmogorov's bound, which a true sample passes 9,999 times in 10,000.
        assert distance < 2.23 / math.sqrt(COUNT), index


def test_no_draw_tells_of_another_or_of_its_neighbour(model):
    draws = [*model(*INPUTS), *model(*INPUTS)]
    halves = [drawn > np.median(drawn) for drawn in draws]
    halves = [half for half in halves if half.any()]
    correlations = np.corrcoef([*halves, *(np.roll(half, 1) for half in halves)])
    assert np.abs(correlations - np.eye(len(correlations))).max() < 5 / math.sqrt(COUNT)


def test_a_permutation_has_each_number_and_a_class_without_weight_is_never_drawn(model):
    *_, with_replacement, without, permutation = model(*INPUTS)
    assert sorted(permutation) == list(range(COUNT))
    assert set(with_replacement) == set(without) == {0, 2, 3}


def test_a_seed_gives_the_same_numbers_after_a_reset_on_any_backend_and_from_the_command(model, tmp_path):
    first = model(*INPUTS)[0]
    model.reset()
    np.testing.assert_array_equal(model(*INPUTS)[0], first)
    for options in (("--backends", "reference"), ("--threads", 1)):
        np.testing.assert_array_equal(outputs_of(MODEL, tmp_path, "--seed", 1, *options)[0], first)
    model.seed(2)
    assert (model(*INPUTS)[0] != first).mean() > 0.99


def test_models_without_a_seed_differ():
    assert (ferrule.load(MODEL)(*INPUTS)[0] != ferrule.load(MODEL)(*INPUTS)[0]).mean() > 0.99


def test_a_bad_probability_is_an_error(model):
    with pytest.raises(ferrule.Error, match="not negative"):
        model(INPUTS[0], -INPUTS[1])
