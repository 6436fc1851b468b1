"""The callable that `load` and `compile` return."""

import json
import threading
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from . import _native
from ._options import Options, checked, native_options, not_stored
from ._plugins import StrPath, find_plugins
from ._reports import Explanation, TensorInfo, Verification, tensors_of
from ._signature import Signature


class Model:
    """A placed and lowered model. Threads may call it at once; with state, they take turns."""

    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]

    def __init__(self, source: Path | bytes | memoryview, options: Options, title: str = "model") -> None:
        """Use `ferrule.load` or `ferrule.compile`."""
        options = checked(options)
        registry = find_plugins(options["plugin_dirs"])
        if isinstance(source, Path):
            self._program = _native.compile_file(registry, source, native_options(options))
        else:
            self._program = _native.compile_bytes(registry, source, native_options(options))
        self._options = not_stored(options)
        self._title = title
        self._signature = Signature(self._program.signature())
        self._idle_runners: list[_native.Runner] = []
        # State lives in a runner, so such a model must never get a second one.
        self._turn = threading.Lock() if self._program.has_state() else nullcontext()
        self.inputs = tensors_of(self._program.inputs())
        self.outputs = tensors_of(self._program.outputs())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes the module's arguments, and returns its result with a NumPy array for each tensor."""
        inputs = self._signature.flatten(args, kwargs)
        with self._turn:
            try:
                runner = self._idle_runners.pop()
            except IndexError:
                runner = _native.Runner(self._program)
            try:
                outputs = self._program.run(runner, inputs)
            finally:
                self._idle_runners.append(runner)
        return self._signature.result_of(inputs, outputs)

    def reset(self) -> None:
        """Sets the buffers that the model changes back to their exported values."""
        with self._turn:
            for runner in self._idle_runners.copy():
                runner.reset()

    def save(self, path: StrPath) -> None:
        """Writes a .frl file. A failure leaves an earlier file whole."""
        self._program.save(path)

    def explain(self) -> Explanation:
        """Where each node went, and why not elsewhere."""
        text, report, page = self._program.explain(self._title)
        explanation = Explanation(text)
        vars(explanation).update(json.loads(report), html=page)
        return explanation

    def verify(
        self,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        *,
        min_snr: float | None = None,
        reproducer: StrPath | None = None,
    ) -> Verification:
        """Finds the first node that departs from the reference backend. The inputs go as to `torch.export.export`."""
        if not isinstance(args, tuple | list):
            raise TypeError("verify takes a tuple of the model's arguments, as in verify((image,))")
        text, report = self._program.verify(self._signature.flatten(args, kwargs or {}), min_snr, reproducer)
        return Verification(text, **json.loads(report))

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._program.serialize(), self._options, self._title)

    def __repr__(self) -> str:
        inputs = ", ".join(f"{tensor.name!r}: {tensor.dtype}{list(tensor.shape)}" for tensor in self.inputs)
        return f"<ferrule.Model {self._title!r} of {inputs or 'no inputs'}>"
