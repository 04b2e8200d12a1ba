"""The stand-in for a missing rule: a random gradient of the size that the operator passes on."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from quantlens.calibrate.gradients.call import Call, finite
from quantlens.calibrate.gradients.program import Alone
from quantlens.graph import Array, OperatorId
from quantlens.runtime.model import LoadedModel

_NUDGE = 1e-2  # Relative to an input's size: about the error of rounding it to 8 bits.


class MeasuredGain:
    """A `Rule` for any operator. It runs the operator alone, with and without a little noise."""

    def __init__(
        self, operators: Mapping[OperatorId, Alone | None], load: Callable[[Path], LoadedModel]
    ) -> None:
        self._operators, self._load = operators, load
        self._models: dict[Alone, LoadedModel] = {}
        self._random = np.random.default_rng(0)

    def __call__(self, call: Call, slot: int) -> Array | None:
        alone, x = self._operators[call.operator.id], call.inputs[slot]
        if alone is None:
            power = sum(map(_power, call.gradients))
        elif slot in alone.slots:
            power = self._measured_power(call, slot, alone)
        else:
            return None  # The tensor is in a later slot too, where both readings are measured.
        return self._noise(x, power)

    def _measured_power(self, call: Call, slot: int, alone: Alone) -> float:
        """The mean square of the input's gradient, if the outputs' gradients are uncorrelated."""
        if alone not in self._models:
            self._models[alone] = self._load(alone.path)
        x = call.inputs[slot]
        nudge = self._noise(x, _NUDGE**2 * (_power(x) or 1))
        before, after = (
            self._models[alone].run_in_reals([inputs[each] for each in alone.slots], None)
            for inputs in (call.inputs, {**call.inputs, slot: np.asarray(x + nudge)})
        )
        moved = sum(
            _power(g) * _power(new - old) * new.size
            for g, old, new in zip(call.gradients, before, after, strict=True)
            if g.any() and old.shape == new.shape
        )
        return moved / (_power(nudge) * x.size)

    def _noise(self, like: Array, power: float) -> Array:
        return np.asarray(self._random.standard_normal(like.shape, np.float32) * power**0.5)


def _power(values: Array) -> float:
    return float(np.square(np.abs(finite(values)), dtype=np.float64).sum()) / max(values.size, 1)
