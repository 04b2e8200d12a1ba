"""A model loaded on TFLite Micro. Only ever used in the child process."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from quantlens.graph import Array, Encoding
from quantlens.graph.values import decode, encode
from quantlens.runtime.model import Streaming

_STDERR = 2


class MicroModel:
    def __init__(
        self,
        path: Path,
        arena: int,
        inputs: Sequence[Encoding],
        outputs: Sequence[Encoding],
        streaming: Streaming,
    ) -> None:
        from tflite_micro import runtime

        self._inputs, self._outputs, self._streaming = inputs, outputs, streaming
        self._previous: list[Array] | None = None
        with _printed():
            self._interpreter = runtime.Interpreter.from_bytes(path.read_bytes(), arena_size=arena)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Reals in and out, wherever the model's are quantized."""
        streaming = self._streaming
        if not streaming.state_tensors or not streaming.resource_variables:
            self._interpreter.reset()
        fed = streaming.fed_back(0, inputs, self._previous)
        for at, (value, encoding) in enumerate(zip(fed, self._inputs, strict=True)):
            is_real = encoding.params and value.dtype.kind == "f"
            self._interpreter.set_input(encode(value, encoding) if is_real else value, at)
        with _printed():
            self._interpreter.invoke()
        stored = ((self._interpreter.get_output(at), each) for at, each in enumerate(self._outputs))
        self._previous = [decode(v, each.params) if each.params else v for v, each in stored]
        return self._previous


@contextmanager
def _printed() -> Iterator[IO[bytes]]:
    """Micro tells why it failed only on standard error."""
    with tempfile.TemporaryFile() as log:
        usual = os.dup(_STDERR)
        os.dup2(log.fileno(), _STDERR)
        try:
            yield log
        except RuntimeError as error:
            raise RuntimeError(_text(log) or error) from error
        finally:
            os.dup2(usual, _STDERR)
            os.close(usual)


def _text(log: IO[bytes]) -> str:
    log.seek(0)
    return log.read().decode(errors="replace")
