"""Which runner a call gets. A runner has the working memory and the state, and serves one call at a time."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Protocol

from ._native import Error, Program, Runner

State = list[bytes] | None
"""The contents of a model's buffers, or None for their exported values."""

Call = Callable[[Runner, list[Any]], list[Any]]


class RunnerPool:
    """For a model without state: as many runners as there have been calls at once."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._idle: list[Runner] = []

    def run(self, call: Call, inputs: list[Any]) -> list[Any]:
        try:
            runner = self._idle.pop()
        except IndexError:
            runner = Runner(self._program)
        try:
            return call(runner, inputs)
        finally:
            self._idle.append(runner)

    def reset(self) -> None:
        pass

    def state(self) -> State:
        return None


class SharedRunner:
    """For a model with state: one runner, at which threads take turns."""

    def __init__(self, program: Program, state: State) -> None:
        self._program = program
        self._runner: Runner | None = None
        # A signal handler that uses the model during a call gets past this lock, and the runner refuses it in words.
        self._turn = threading.RLock()
        if state is not None:
            self._runner = Runner(program)
            self._runner.set_state(state)
        forgets_threads_on_fork(self)

    def run(self, call: Call, inputs: list[Any]) -> list[Any]:
        with self._turn:
            self._runner = self._runner or Runner(self._program)
            return call(self._runner, inputs)

    def reset(self) -> None:
        with self._turn:
            try:
                if self._runner:
                    self._runner.reset()
            except Error:
                self._runner = None  # It is in a call, which never ends if the process was forked during it.

    def state(self) -> State:
        with self._turn:
            return self._runner.state() if self._runner else None

    def forget_other_threads(self) -> None:
        self._turn = threading.RLock()


class _Locked(Protocol):
    def forget_other_threads(self) -> None: ...


_locked: weakref.WeakSet[_Locked] = weakref.WeakSet()
forgets_threads_on_fork = _locked.add


def _after_fork() -> None:
    for holder in _locked:
        holder.forget_other_threads()


os.register_at_fork(after_in_child=_after_fork)


def runners_for(program: Program, state: State) -> RunnerPool | SharedRunner:
    return SharedRunner(program, state) if program.has_state() else RunnerPool(program)
