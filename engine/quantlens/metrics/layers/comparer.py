"""Running two models side by side, in the child process. Only sums outlive a sample."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, partial

import numpy as np

from quantlens.calibrate.program import Program
from quantlens.calibrate.stepper import Stepper
from quantlens.data import Sample
from quantlens.graph import Array, TensorId
from quantlens.graph.values import decode
from quantlens.metrics.comparison import decibels
from quantlens.metrics.layers.isolate import Isolated
from quantlens.metrics.tally import energies, noise_share
from quantlens.runtime.model import LoadedModel, Streaming

_SURELY_A_FILLER = 1e8

Values = Mapping[TensorId, Sequence[Array]]  # In a loop, a tensor has one for each round.


class _Recorder(Stepper):
    def values(self, sample: Sample) -> Values:
        self._values: dict[TensorId, list[Array]] = defaultdict(list)
        for call in sample.shortened(1).calls:
            self.run(call.entry, call.inputs)
        return self._values

    def _record(self, id: TensorId, value: Array) -> None:
        if id in self._program.wanted:
            params = self._program.wanted[id]
            is_stored = params and value.dtype.kind in "iu"
            self._values[id].append(decode(value, params) if is_stored else value.copy())


class Comparer:
    def __init__(
        self,
        reference: tuple[Program, Streaming],
        other: tuple[Program, Streaming],
        isolated: Sequence[Isolated],
        twins: Mapping[TensorId, TensorId],
        fillers: Mapping[TensorId, float],
        kernels: str,
        is_large: bool,
    ) -> None:
        """`fillers` has the size from which a tensor's values are masks, where that is known."""
        self._reference, self._other = _Recorder(*reference, kernels), _Recorder(*other, kernels)
        self._keeps_state = other[1].state_tensors
        self._isolated, load = isolated, partial(LoadedModel, kernels=kernels)
        self._load = load if is_large and not self._keeps_state else cache(load)
        self._twins, self._fillers = twins, fillers
        self._own: dict[TensorId, Array] = {}
        self._total: dict[TensorId, Array] = {}

    def run(self, sample: Sample, twin_sample: Sample) -> None:
        expected = self._reference.values(sample)
        for id, values in self._other.values(twin_sample).items():
            # Where a branch or a loop went another way, the rounds cannot be matched.
            if len(wanted := expected.get(self._twins[id], ())) == len(values):
                for pair in zip(wanted, values, strict=True):
                    self._add(self._total, id, *pair)
        for part in self._isolated:
            model = self._load(part.path)
            if not self._keeps_state:
                model.reset_state()
            rounds = zip(*(expected.get(id, ()) for id in part.inputs), strict=False)
            for round, inputs in enumerate(rounds):
                for id, value in zip(part.outputs, model.run_in_reals(inputs, None), strict=True):
                    for each in expected.get(self._twins[id], ())[round : round + 1]:
                        self._add(self._own, id, each, value)

    def finish(self) -> list[dict[TensorId, float]]:
        """The signal to error of each tensor: by itself, and built up."""
        return [
            {id: decibels(noise_share(*each)) for id, each in sums.items()}
            for sums in (self._own, self._total)
        ]

    def _add(
        self, sums: dict[TensorId, Array], id: TensorId, expected: Array, actual: Array
    ) -> None:
        if expected.dtype.kind == actual.dtype.kind == "f" and expected.size == actual.size:
            real = np.abs(expected) < self._fillers.get(id, _SURELY_A_FILLER)
            added = energies(expected[real], actual.reshape(real.shape)[real])
            sums[id] = np.add(sums.get(id, 0.0), added)
