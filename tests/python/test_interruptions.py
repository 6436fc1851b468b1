"""Signals, forks and the interpreter's exit, in the middle of long work."""

import collections
import contextlib
import logging
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from support.command import BUILD, FILES, OPERATORS

import ferrule

SLOW = FILES.with_name("calls") / "slow.pt2"
LARGE = np.zeros((600, 600), np.float32)
STEP = np.ones(3, np.float32)


@contextlib.contextmanager
def interrupted():
    """Expects Ctrl-C to stop the block. It comes at the third signal that is handled at one instruction of the
    package's, which happens only if handlers run during a call into the extension."""
    seen = collections.Counter()

    def handle(number, frame):
        if frame.f_globals["__name__"] in ("ferrule._model", "ferrule._runners"):
            seen[place := (frame.f_code, frame.f_lasti)] += 1
            if seen[place] == 3:
                raise KeyboardInterrupt

    earlier = signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


@contextlib.contextmanager
def meanwhile(work):
    """Another thread does the work again and again."""
    has_started, must_stop = threading.Event(), threading.Event()

    def repeat():
        while not must_stop.is_set():
            has_started.set()
            work()

    thread = threading.Thread(target=repeat)
    thread.start()
    has_started.wait()
    try:
        yield
    finally:
        must_stop.set()
        thread.join()


def succeeds_in_a_child(work):
    if not (child := os.fork()):
        signal.alarm(120)
        try:
            os._exit(0 if work() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("backend", ["reference", "tosa"])
def test_ctrl_c_stops_a_call_and_leaves_the_model_usable(backend):
    model, calls = ferrule.load(SLOW, backends=backend, strict=True, shapes={"inputs_0": LARGE.shape}), STEP[:1] * 0
    with interrupted():
        model(LARGE, calls)
    assert calls == 0
    assert not model(LARGE[:2, :2], calls).any()
    assert calls == 1


def test_ctrl_c_stops_verify():
    model = ferrule.load(SLOW, shapes={"inputs_0": LARGE.shape})
    with interrupted():
        model.verify((LARGE, STEP[:1] * 0))
    assert model.verify((LARGE[:2, :2], STEP[:1] * 0))


def test_ctrl_c_stops_a_compile():
    with interrupted():
        ferrule.load(SLOW, shapes=[{"inputs_0": [size, size]} for size in range(2, 1000)])


def test_ctrl_c_in_a_log_handler_stops_tuning(caplog):
    def press(record):
        if record.getMessage() == "loading the usual placement":
            signal.raise_signal(signal.SIGINT)
        return True

    caplog.set_level(logging.INFO, "ferrule")
    caplog.handler.addFilter(press)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            ferrule.load(FILES / "network.pt2", tune=True)
    finally:
        signal.signal(signal.SIGINT, earlier)
        caplog.handler.removeFilter(press)
    assert "chose" not in caplog.text


def test_ctrl_c_ends_the_wait_for_another_threads_turn():
    model, has_turn, is_done = ferrule.load(OPERATORS / "state_accumulates.pt2"), threading.Event(), threading.Event()

    def keep_the_turn():
        with model._runners._turn:
            has_turn.set()
            is_done.wait(120)

    threading.Thread(target=keep_the_turn).start()
    has_turn.wait()
    with interrupted():
        model(STEP)
    is_done.set()
    assert model(STEP)[0] == 4


def test_a_child_forked_during_a_call_has_a_whole_state_or_none():
    model = ferrule.load(OPERATORS / "state_accumulates.pt2")

    def go_on():
        try:
            is_sound = len(set(model(STEP))) == 1
        except ferrule.Error as error:
            is_sound = "forked" in str(error)
        model.reset()
        return is_sound and model(STEP).tolist() == [4] * 3

    with meanwhile(lambda: model(STEP)):
        assert all(succeeds_in_a_child(go_on) for _ in range(30))


def test_a_child_forked_during_a_compile_can_compile(caplog):
    caplog.set_level(logging.INFO, "ferrule")
    model, sizes = ferrule.load(SLOW), iter(range(10**9))

    def call_with(size):
        return not model(LARGE[:size, :size], STEP[:1] * 0).any()

    for work in (lambda: call_with(5 + next(sizes) % 40), lambda: ferrule.load(FILES / "network.pt2", tune=True)):
        with meanwhile(work):
            assert all(succeeds_in_a_child(lambda: call_with(50) and ferrule.load(SLOW)) for _ in range(3))


@pytest.mark.parametrize("work", ["model(numpy.ones(8))", "ferrule.load(path)", "ferrule.load(path, tune=True)"])
def test_the_interpreter_may_exit_while_a_daemon_thread_works(work):
    script = f"""
import threading, time, ferrule, numpy
model = ferrule.load(path := {str(FILES / "long.pt2")!r})
def repeat():
    while True:
        {work}
threading.Thread(target=repeat, daemon=True).start()
time.sleep(0.3)
"""
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=120)
