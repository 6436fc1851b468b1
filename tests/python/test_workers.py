"""One model in several threads and processes."""

import multiprocessing
import operator
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.command import FILES, OPERATORS

import ferrule

IMAGES = list(np.random.default_rng(0).normal(size=(16, 1, 3, 8, 8)).astype(np.float32))


@pytest.fixture(scope="module")
def network():
    return ferrule.load(FILES / "network.pt2", backends=["xnnpack"], threads=2)


def test_threads_share_a_model(network):
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_array_equal(list(pool.map(network, IMAGES * 20)), list(map(network, IMAGES)) * 20)


def test_threads_take_turns_with_state():
    model, step = ferrule.load(OPERATORS / "state_accumulates.pt2"), np.ones(3, np.float32)
    with ThreadPoolExecutor(8) as pool:
        assert sorted(result[0] for result in pool.map(model, [step] * 200)) == list(range(4, 404, 2))


def test_another_thread_runs_during_a_call():
    model, x = ferrule.load(FILES / "long.pt2"), np.ones(8, np.float32)
    model(x)
    may_go, has_run = threading.Event(), []
    other = threading.Thread(target=lambda: has_run.append(may_go.wait()))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now this thread keeps the GIL unless it gives it up.
    try:
        may_go.set()
        assert any(model(x) is not None and has_run for _ in range(20_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_pickle_keeps_the_placement_and_needs_no_file(network):
    copy = pickle.loads(pickle.dumps(network))
    assert copy.explain() == network.explain()
    np.testing.assert_array_equal(copy(IMAGES[0]), network(IMAGES[0]))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_worker_processes_take_a_model(network, method):
    expected = list(map(network, IMAGES))
    with multiprocessing.get_context(method).Pool(2) as pool:
        results = pool.starmap_async(operator.call, [(network, image) for image in IMAGES]).get(120)
        with pytest.raises(ferrule.Error, match="must be float32"):
            pool.apply(network, (IMAGES[0][0],))
    np.testing.assert_array_equal(results, expected)
