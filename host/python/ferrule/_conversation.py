"""The tokens that `Model.generate` has read and written."""

import operator
import threading
from collections.abc import Iterable, Iterator
from typing import Any, SupportsIndex

from ._native import Error, Generator, Program
from ._runners import forgets_threads_on_fork

LARGEST = 2**63 - 1


def ids_of(given: Any, name: str) -> list[int]:
    """From a list, or from an array or a tensor, which may be a batch of one as tokenizers give it."""
    items = given.tolist() if hasattr(given, "tolist") else given
    try:
        if isinstance(items, str | bytes):
            raise TypeError
        items = list(items)
        ids = [operator.index(item) for item in (items[0] if len(items) == 1 and isinstance(items[0], list) else items)]
    except TypeError:
        raise TypeError(f"{name} must be one list of token ids, as tokenizer.encode(text) gives") from None
    for number in ids:
        if abs(number) > LARGEST:
            raise Error(f"the token id {number} is out of range")
    return ids


def _count(number: SupportsIndex) -> int:
    return max(min(operator.index(number), LARGEST), -LARGEST)


class Conversation:
    """Threads take turns at it. Its cache is made when it is first needed."""

    def __init__(self, program: Program, tokens: Iterable[int] = ()) -> None:
        self._program = program
        self._generator: Generator | None = None
        self._unread = list(tokens)  # of the model that this one is a copy of
        self._answer = object()
        self._turn = threading.RLock()
        forgets_threads_on_fork(self)

    def generate(
        self,
        prompt_ids: Any,
        max_new_tokens: int,
        temperature: float,
        top_k: int | None,
        top_p: float | None,
        seed: int | None,
        stop_ids: Any,
    ) -> Iterator[int]:
        prompt = ids_of(prompt_ids, "prompt_ids")
        stops = ids_of([stop_ids] if isinstance(stop_ids, int) else stop_ids, "stop_ids")
        sampling = (
            float(temperature),
            None if top_k is None else _count(top_k),
            None if top_p is None else float(top_p),
            None if seed is None else operator.index(seed) % 2**64,
        )
        with self._turn:
            self._generator = self._generator or Generator(self._program)
            if self._unread:
                self._generator.start(self._unread, 0, 0.0, None, None, None, [])
                self._unread = []
            self._generator.start(prompt, _count(max_new_tokens), *sampling, stops)
            self._answer = object()
            return self._stream(self._generator, self._answer)

    def _stream(self, generator: Generator, answer: object) -> Iterator[int]:
        while True:
            with self._turn:
                if answer is not self._answer:
                    raise Error("this answer has been ended by a later call of generate or reset")
                token = generator.next()
            if token is None:
                return
            yield token

    def tokens(self) -> list[int]:
        with self._turn:
            return self._unread or (self._generator.tokens() if self._generator else [])

    def reset(self) -> None:
        with self._turn:
            self._unread, self._answer = [], object()
            try:
                if self._generator:
                    self._generator.reset()
            except Error:
                self._generator = None  # It is in a call, which never ends if the process was forked during it.

    def forget_other_threads(self) -> None:
        self._turn = threading.RLock()
