"""The callable that `load` and `compile` return."""

import json
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from . import _native
from ._arrays import as_complex
from ._conversation import Conversation
from ._devices import Device, DeviceTensor
from ._options import Options, checked, native_options, not_stored
from ._plugins import StrPath, find_plugins
from ._reports import Explanation, ShapeCacheInfo, TensorInfo, Verification, tensors_of
from ._runners import State, runners_for
from ._signature import Signature

if TYPE_CHECKING:
    from ._torch_module import TorchModule


class Model:
    """A placed and lowered model. Threads may call it at once; with state, they take turns."""

    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    devices: tuple[Device, ...]
    """Of those of its backends that have their own memory."""

    def __init__(
        self,
        source: Path | bytes | memoryview,
        options: Options,
        title: str = "model",
        forward_order: tuple[str, ...] = (),
        state: State = None,
        tokens: Sequence[int] = (),
    ) -> None:
        """Use `ferrule.load` or `ferrule.compile`."""
        options = checked(options)
        registry = find_plugins(options["plugin_dirs"])
        if isinstance(source, Path):
            self._program = _native.compile_file(registry, source, native_options(options))
        else:
            self._program = _native.compile_bytes(registry, source, native_options(options))
        self._options = not_stored(options)
        self._title = title
        self._forward_order = forward_order
        self.inputs = tensors_of(self._program.inputs())
        self.outputs = tensors_of(self._program.outputs())
        self._complex_outputs = [place for place, output in enumerate(self.outputs) if output.is_complex]
        self.devices = tuple(map(Device, self._program.devices()))
        self._signature = Signature(self._program.signature(), self.inputs, forward_order)
        self._runners = runners_for(self._program, state)
        self._conversation = Conversation(self._program, tokens)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes the module's arguments, and returns its result with a NumPy array for each tensor."""
        inputs = self._signature.flatten(args, kwargs, self.devices)
        results = self._runners.run(self._program.run, inputs)
        for place in self._complex_outputs:
            results[place] = as_complex(results[place])
        return self._signature.result_of(inputs, results)

    def module(self, config: Any = None) -> "TorchModule":
        """A `torch.nn.Module` that calls this model, and returns PyTorch tensors in the original's result classes.

        `config` becomes its attribute of that name, which the pipelines of Transformers need.
        """
        from ._torch_module import TorchModule

        return TorchModule(self, config)

    def call_to(self, device: Device, /, *args: Any, **kwargs: Any) -> Any:
        """The same, but each tensor of the result is a `DeviceTensor` on that device."""
        if not isinstance(device, Device):
            raise TypeError("call_to takes one of model.devices first, and then the module's arguments")
        inputs = self._signature.flatten(args, kwargs, self.devices)
        results = self._runners.run(lambda runner, given: self._program.run_to(runner, given, device._device), inputs)
        return self._signature.result_of(inputs, list(map(DeviceTensor, results)))

    def generate(
        self,
        prompt_ids: Iterable[int],
        max_new_tokens: int = 256,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop_ids: Iterable[int] = (),
    ) -> Iterator[int]:
        """Adds the prompt to the conversation, and yields the tokens that follow, up to and with one of `stop_ids`.

        A temperature of 0 takes the likeliest token each time. The conversation has a cache of its own, apart from the
        state of the model's plain calls.
        """
        return self._conversation.generate(prompt_ids, max_new_tokens, temperature, top_k, top_p, seed, stop_ids)

    def reset(self) -> None:
        """Sets the buffers that the model changes back to their exported values, and forgets the conversation."""
        self._runners.reset()
        self._conversation.reset()

    def seed(self, number: int) -> None:
        """Starts the model's random numbers anew. `reset` goes back to this seed."""

        def start(runner: _native.Runner, _: list[Any]) -> list[Any]:
            runner.seed(operator.index(number) % 2**64)
            return []

        self._runners.run(start, [])

    def save(self, path: StrPath) -> None:
        """Writes a .frl file or, if the path ends in .pte, a program for ExecuTorch.

        The file has the exported state. A failure leaves an earlier file whole.
        """
        self._program.save(path)

    def shape_cache(self) -> ShapeCacheInfo:
        """How the calls have fared with their input shapes. A copy of the model shares the cache, and its counts."""
        return ShapeCacheInfo(*self._program.shape_cache())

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
        text, report = self._program.verify(
            self._signature.flatten(args, kwargs or {}, self.devices), min_snr, reproducer
        )
        return Verification(text, **json.loads(report))

    def __copy__(self) -> Self:
        """Shares the weights, which never change, and goes on from this model's state with a state of its own."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _runners=runners_for(self._program, self._runners.state()))
        twin._conversation = Conversation(self._program, self._conversation.tokens())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        state = self._runners.state(), self._conversation.tokens()
        return Model, (self._program.serialize(), self._options, self._title, self._forward_order, *state)

    def __repr__(self) -> str:
        inputs = ", ".join(f"{tensor.name!r}: {tensor.dtype}{list(tensor.shape)}" for tensor in self.inputs)
        return f"<ferrule.Model {self._title!r} of {inputs or 'no inputs'}>"
