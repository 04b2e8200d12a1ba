"""A model loaded on LiteRT. Only ever used in the child process."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from quantlens.graph import Array, Encoding, Graph, Params, Signature
from quantlens.graph.values import decode, encode
from quantlens.recipe import Settings
from quantlens.recipe.feedback import feedback_pairs

XNNPACK, BUILTIN = "XNNPACK", "builtin"

_MOST_THREADS = 8


def cores() -> int:
    """How many cores this process may use, which in a container may not be all of them."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@dataclass(frozen=True)
class Streaming:
    """What carries over from one sample to the next."""

    state_tensors: bool
    resource_variables: bool
    feedback: Mapping[int, Mapping[int, int]]  # For each entry, an input's position to an output's.

    @classmethod
    def of(cls, graph: Graph, settings: Settings) -> Self:
        pairs = feedback_pairs(graph, settings)
        feedback = {
            entry.index: {
                position: entry.outputs.index(pairs[id])
                for position, id in enumerate(entry.inputs)
                if id in pairs
            }
            for entry in graph.entries
        }
        has_variables = any(operator.kind == "VAR_HANDLE" for operator in graph.operators.values())
        stream = settings.data_stream
        return cls(stream is True, stream is not False or not has_variables, feedback)

    def fed_back(
        self, entry: int, inputs: Sequence[Array], previous: Sequence[Array] | None
    ) -> list[Array]:
        fed = list(inputs)
        if previous:
            for position, source in self.feedback[entry].items():
                value, first = previous[source], inputs[position]
                grown = value.size != first.size  # As a cache does, along a free dimension.
                fed[position] = value if grown else value.reshape(first.shape)
        return fed


class LoadedModel:
    def __init__(
        self, path: Path, kernels: str, threads: int | None = None, keep_all_tensors: bool = False
    ) -> None:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        # LiteRT cannot open other names on Windows, nor anywhere one that is not UTF-8.
        by_name = str(path).isascii()
        self.interpreter = Interpreter(
            model_path=str(path) if by_name else None,
            model_content=None if by_name else path.read_bytes(),
            num_threads=min(threads or cores(), _MOST_THREADS),
            experimental_op_resolver_type=OpResolverType.AUTO
            if kernels == XNNPACK
            else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            experimental_preserve_all_tensors=keep_all_tensors,
        )
        self._inputs = self.interpreter.get_input_details()
        self._outputs = self.interpreter.get_output_details()
        self._shapes: list[tuple[int, ...]] | None = None

    def reset_state(self) -> None:
        if self._shapes is not None:
            self.interpreter.reset_all_variables()

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Run the first subgraph. Reals are quantized for integer inputs; outputs are as stored."""
        self.set_inputs(inputs)
        return self.invoke()

    def set_inputs(self, inputs: Sequence[Array]) -> None:
        shapes = [value.shape for value in inputs]
        if shapes != self._shapes:
            loaded = self._shapes or [tuple(port["shape"]) for port in self._inputs]
            for port, shape, old in zip(self._inputs, shapes, loaded, strict=True):
                if shape != old:
                    self.interpreter.resize_tensor_input(port["index"], np.array(shape, np.int32))
            self.interpreter.allocate_tensors()
            self._shapes = shapes
        for port, value in zip(self._inputs, inputs, strict=True):
            self.interpreter.set_tensor(port["index"], _stored(value, port))

    def invoke(self) -> list[Array]:
        self.interpreter.invoke()
        return [self._copy(port) for port in self._outputs]

    def _copy(self, port: Mapping[str, Any]) -> Array:
        if port["dtype"] is np.bytes_:  # Touching a view of strings crashes.
            return np.asarray(self.interpreter.get_tensor(port["index"]))
        return self.view(port["index"]).copy()

    def view(self, index: int) -> Array:
        """A tensor in the runtime's own memory. `run` raises while any view is alive."""
        try:
            return np.asarray(self.interpreter.tensor(index)())
        except ValueError:  # LiteRT has no view of a tensor of no elements.
            port = next(
                each for each in self.interpreter.get_tensor_details() if each["index"] == index
            )
            if 0 not in port["shape"]:
                raise
            return np.zeros(port["shape"], port["dtype"])

    def run_in_reals(self, inputs: Sequence[Array], signature: Signature | None) -> list[Array]:
        if signature is None:
            return [_real(*each) for each in zip(self.run(inputs), self._outputs, strict=True)]
        runner = self.interpreter.get_signature_runner(signature.key)
        ports, results = runner.get_input_details(), runner.get_output_details()
        named = runner(
            **{name: _stored(inputs[at], ports[name]) for name, at in signature.inputs.items()}
        )
        by_position = {
            at: _real(named[name], results[name]) for name, at in signature.outputs.items()
        }
        return [by_position.get(at, np.zeros(0)) for at in range(max(by_position, default=-1) + 1)]


def _params(port: Mapping[str, Any]) -> Params | None:
    scale, zero_point = port["quantization"]
    is_integer = np.issubdtype(port["dtype"], np.integer)
    return Params.of(scale, zero_point) if scale and is_integer else None


def _stored(value: Array, port: Mapping[str, Any]) -> Array:
    params = _params(port)
    if params and value.dtype.kind == "f":
        return encode(value, Encoding(np.dtype(port["dtype"]).name, params))
    return value


def _real(value: Array, port: Mapping[str, Any]) -> Array:
    params = _params(port)
    return decode(value, params) if params else value
