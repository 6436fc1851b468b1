"""A model that changes its buffers, and its copies."""

import copy
import pickle

import numpy as np
import pytest
from support.command import FILES, OPERATORS

import ferrule

CALLS = FILES.with_name("calls")
STEP = np.ones(3, np.float32)
COPIERS = [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]


def test_state_lasts_until_a_reset():
    model = ferrule.load(OPERATORS / "state_accumulates.pt2")
    assert [model(STEP)[0], model(STEP)[0]] == [4, 6]
    model.reset()
    assert model(STEP)[0] == 4


@pytest.mark.parametrize("backend", ["cpu", "tosa"])
@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_goes_on_from_the_same_state_on_its_own(copier, backend):
    model = ferrule.load(OPERATORS / "state_accumulates.pt2", backends=backend, strict=True)
    unused = copier(model)
    model(STEP)
    twin = copier(copier(model))
    assert [twin(STEP)[0], twin(STEP)[0], model(STEP)[0], unused(STEP)[0]] == [6, 8, 6, 4]
    twin.reset()
    assert [twin(STEP)[0], model(STEP)[0]] == [4, 8]


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_keeps_the_options(copier):
    options = {"mps.precision": "fp16"}
    model = ferrule.load(FILES / "network.pt2", backends="mps", options=options)
    options["mps.precision"] = "fp32"
    image = np.load(FILES / "network_input.npy")
    in_full = ferrule.load(FILES / "network.pt2", backends="mps", options=options)(image)
    assert copier(model)(image).tolist() == model(image).tolist() != in_full.tolist()

    twin = copier(ferrule.load(FILES / "even.pt2", shapes={"x": [2]}, forbid_new_shapes=True))
    assert twin(np.zeros(2)).tolist() == [1, 1]
    with pytest.raises(ferrule.Error, match="new shapes are forbidden"):
        twin(np.zeros(4))


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_call_that_fails_leaves_a_small_state_as_it_was(backend):
    model, x = ferrule.load(CALLS / "count_twice.pt2", backends=backend), np.ones(2, np.float32)
    assert model(x, [0]).tolist() == [1, 0]
    with pytest.raises(ferrule.Error, match="index"):
        model(x, [7])
    assert model(x, [0]).tolist() == [2, 0]


def test_a_large_state_that_is_half_updated_is_never_used():
    model, x = ferrule.load(CALLS / "count_twice_large.pt2"), np.ones(2, np.float32)
    assert model(x, [0]).tolist() == [1, 0]
    with pytest.raises(ferrule.Error, match="must be float32"):
        model(x[:1], [0])
    assert model(x, [0]).tolist() == [2, 0]
    with pytest.raises(ferrule.Error, match="index"):
        model(x, [-(10**9)])
    for use in (lambda: model(x, [0]), lambda: copy.copy(model)):
        with pytest.raises(ferrule.Error, match="only part of the model's state; reset"):
            use()
    model.reset()
    assert model(x, [0]).tolist() == [1, 0]
