"""A model loaded on TFLite Micro. Only ever used in the child process."""

import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from quantlens.graph import Array, Encoding
from quantlens.numerics.values import decode, encode
from quantlens.runtime.model import Streaming

_STDERR = 2
_ARENA_STEP = 256


class MicroModel:
    def __init__(
        self,
        path: Path,
        ample_arena: int,
        inputs: Sequence[Encoding],
        outputs: Sequence[Encoding],
        streaming: Streaming,
    ) -> None:
        self._content = path.read_bytes()
        self._ample_arena, self._streaming = ample_arena, streaming
        self._inputs, self._outputs = inputs, outputs
        self._previous: list[Array] | None = None
        _printed_by(lambda: self._load(ample_arena))

    def _load(self, arena: int) -> None:
        from tflite_micro import runtime

        self._interpreter: Any = runtime.Interpreter.from_bytes(self._content, arena_size=arena)

    def arena_bytes(self) -> int:
        """The interpreter's own count, which leaves out what kernels borrow while they prepare."""
        told = _printed_by(self._interpreter.print_allocations)
        arena = int(re.findall(r"allocation total (\d+)", told)[0])
        arena += _ARENA_STEP - arena % _ARENA_STEP
        while arena < self._ample_arena:
            try:
                _printed_by(lambda: self._load(arena))  # noqa: B023  Called at once.
            except RuntimeError:
                arena += _ARENA_STEP * (1 + arena // 2**16)
            else:
                break
        return arena

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Reals in and out, wherever the model's are quantized."""
        streaming = self._streaming
        if not streaming.state_tensors or not streaming.resource_variables:
            self._interpreter.reset()
        fed = streaming.fed_back(0, inputs, self._previous)
        for at, (value, encoding) in enumerate(zip(fed, self._inputs, strict=True)):
            is_real = encoding.params and value.dtype.kind == "f"
            self._interpreter.set_input(encode(value, encoding) if is_real else value, at)
        _printed_by(self._interpreter.invoke)
        stored = ((self._interpreter.get_output(at), each) for at, each in enumerate(self._outputs))
        self._previous = [decode(v, each.params) if each.params else v for v, each in stored]
        return self._previous


def _printed_by(action: Callable[[], object]) -> str:
    """Micro tells its figures, and why it failed, only on standard error."""
    with tempfile.TemporaryFile() as log:
        usual = os.dup(_STDERR)
        os.dup2(log.fileno(), _STDERR)
        failure = None
        try:
            action()
        except RuntimeError as error:
            failure = error
        finally:
            os.dup2(usual, _STDERR)
            os.close(usual)
        log.seek(0)
        printed = log.read().decode(errors="replace")
    if failure:
        raise RuntimeError(printed or failure)
    return printed
