"""The float and the quantized model, run side by side one operator at a time, in the child.

The quantized one is the float graph with every value rounded as the plan says, which is what the
integer kernels compute to within a step, and lets a layer's weights change as the walk reaches it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from quantlens.calibrate.gradients import TapeProgram
from quantlens.calibrate.sensitivity.gather import Differentiator, Objective
from quantlens.data.sample import Call, with_carried
from quantlens.graph import Array, Encoding, Signature, TensorId
from quantlens.graph.ranges import LIMITS
from quantlens.runtime.model import LoadedModel, Streaming


@dataclass(frozen=True)
class Step:
    """One operator, as a model for the float and the quantized side."""

    exact: Path
    noisy: Path
    inputs: Mapping[TensorId, Encoding]  # As the plan has each read, and each output written.
    outputs: Mapping[TensorId, Encoding]


def _rounded(values: Array, encoding: Encoding) -> Array:
    if encoding.params is None or values.dtype.kind != "f":
        return values
    scale, zero_point = encoding.params.largest_scale, int(encoding.params.zero_point[0])
    lowest, highest = LIMITS[encoding.dtype]
    return np.asarray(
        np.clip(np.rint(values / scale), lowest - zero_point, highest - zero_point) * scale
    )


class Activations:
    def __init__(self, kernels: str, entry: int) -> None:
        self._kernels, self._entry = kernels, entry
        # For each tensor that is still to be read, its value in each sample.
        self.exact: dict[TensorId, list[Array]] = {}
        self._noisy: dict[TensorId, list[Array]] = {}
        # For each layer's output, the squared gradient at each position of each sample.
        self.importance: dict[TensorId, dict[int, Array]] = {}
        self._differentiator: Differentiator | None = None
        self._count = 0
        self._watched: LoadedModel | None = None
        self._last: list[Array] = []

    def weigh_rows(self, program: TapeProgram, objective: Objective, ids: Set[TensorId]) -> None:
        self._differentiator = Differentiator(
            program,
            {self._entry: objective},
            Streaming(False, False, {self._entry: {}}),
            self._kernels,
        )
        self.importance = {id: {} for id in ids}

    def _note_gradient(self, id: TensorId, values: Array, gradient: Array) -> None:
        if id in self.importance and gradient.ndim:
            rows = gradient.reshape(-1, gradient.shape[-1])
            self.importance[id][self._count] = np.einsum("rc,rc->r", rows, rows)

    def add_sample(self, inputs: Mapping[TensorId, Array]) -> None:
        if self._differentiator:
            self._differentiator.forward(self._count, self._entry, list(inputs.values()))
            self._differentiator.backward(self._note_gradient)
        self._count += 1
        for id, value in inputs.items():
            self.exact.setdefault(id, []).append(value)
            self._noisy.setdefault(id, []).append(value)

    def end_samples(self) -> None:
        """Let go of the gradients' program, which holds all the weights."""
        self._differentiator = None

    def watch(self, path: Path, signatures: Mapping[int, Signature]) -> None:
        """Load a whole model for `add_call`."""
        self._watched, self._signatures = LoadedModel(path, self._kernels), signatures

    def add_call(self, call: Call, ids: Sequence[TensorId]) -> None:
        """Hold the last outputs of this call as those tensors, in both models alike."""
        assert self._watched is not None
        inputs = with_carried(call.inputs, self._last)
        self._last = self._watched.run_in_reals(inputs, self._signatures.get(call.entry))
        for id, value in zip(ids, self._last[len(self._last) - len(ids) :], strict=True):
            self.exact.setdefault(id, []).append(value)
            self._noisy[id] = self.exact[id]

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self, *arguments)

    def as_read(self, id: TensorId, encoding: Encoding) -> list[Array]:
        """What a reader of the quantized model gets."""
        return [_rounded(value, encoding) for value in self._noisy[id]]

    def errors(self, id: TensorId) -> list[Array]:
        return list(map(np.subtract, self.exact[id], self._noisy[id]))

    def advance(self, step: Step, samples: int, finished: Sequence[TensorId]) -> None:
        for path, values in (step.exact, self.exact), (step.noisy, self._noisy):
            model, rounds = LoadedModel(path, self._kernels), values is self._noisy
            results = []
            for sample in range(samples):
                model.reset_state()
                inputs = [values[id][sample] for id in step.inputs]
                outputs = model.run(
                    _all_rounded(inputs, step.inputs.values()) if rounds else inputs
                )
                results.append(_all_rounded(outputs, step.outputs.values()) if rounds else outputs)
            values.update(zip(step.outputs, map(list, zip(*results, strict=True)), strict=True))
            for id in finished:
                del values[id]


def _all_rounded(values: Sequence[Array], encodings: Iterable[Encoding]) -> list[Array]:
    return [_rounded(*each) for each in zip(values, encodings, strict=True)]
