"""The order in which to widen operators: the most predicted loss removed for the least cost."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from quantlens.calibrate.sensitivity import Sensitivities
from quantlens.graph import Operator, OperatorId
from quantlens.metrics.attribution import Loss, predicted_losses
from quantlens.ops import HYBRID
from quantlens.recipe import Settings
from quantlens.search.task.hybrid import is_hybrid_layer, suits_hybrid
from quantlens.targets import TARGETS, speed
from quantlens.workspace import Snapshot

Modes = Mapping[OperatorId, str]

MOST_SIZE = 1.15  # Of the plain file's.
_MOST_LOSSES = 1024  # The rest are too small to rank, and only the last rung removes them.
_RUNG = 0.75  # Each rung is predicted to leave at most this share of the last one's loss.
_LEAST_LEFT = 1e-4


class _Move(NamedTuple):
    loss: float
    modes: Modes  # What removes that loss.


def mode_for_activations(settings: Settings) -> str:
    """XNNPACK runs float far faster than 16 bits, and on a device it is the other way round."""
    return "int16x8" if TARGETS[settings.target].is_device or settings.strict else "weight_only"


def mode_for_weights(settings: Settings) -> str | None:
    """The mode that widens a layer's weights. `strict` allows none."""
    if settings.strict:
        return None
    return "float" if TARGETS[settings.target].is_device else "float16"


def ladder(plain: Snapshot, known: Sensitivities, is_size_limited: bool) -> list[Modes]:
    """Ever wider forms of a plan. Operators whose mode the user has set are left as they are."""
    return list(_Ladder(plain, is_size_limited).rungs(known))


class _Ladder:
    def __init__(self, plain: Snapshot, is_size_limited: bool) -> None:
        self._plan, self._graph, settings = plain.plan, plain.graph, plain.recipe.settings
        self._is_device = TARGETS[settings.target].is_device
        self._wide, self._exact = mode_for_activations(settings), mode_for_weights(settings)
        self._free = {
            id: self._graph.operators[id]
            for id, decision in plain.plan.operators.items()
            if decision.is_integer and id not in plain.selection.mode_rules
        }
        layers = self._free.values() if suits_hybrid(plain) else ()
        self._hybrid = {each.id for each in layers if is_hybrid_layer(each, plain)}
        self._times = {id: self._added_time(each) for id, each in self._free.items()}
        self._all_time = sum(self._times.values()) or 1
        self._spare_bytes = (MOST_SIZE - 1) * plain.summary.estimated_bytes
        self._is_size_limited = is_size_limited

    def rungs(self, known: Sensitivities) -> Iterator[Modes]:
        plan, modes = self._plan, dict[OperatorId, str]()
        losses = predicted_losses(self._graph, known, plan.as_written, plan.as_read)[:_MOST_LOSSES]
        moves = [move for move in map(self._move, losses) if move.modes]
        left = whole = last = sum(each.loss for each in losses)
        spare = self._spare_bytes / 2  # Widened operators take room too.
        while moves and left > _LEAST_LEFT * whole:
            best = max(moves, key=lambda each: each.loss / self._cost(each.modes))
            if self._is_size_limited and (spare := spare - self._bytes(best.modes)) < 0:
                spare += self._bytes(best.modes)
                moves.remove(best)
                continue
            modes |= best.modes
            moves = [_Move(loss, self._lacking(own, best.modes)) for loss, own in moves]
            left -= sum(each.loss for each in moves if not each.modes)
            moves = [each for each in moves if each.modes]
            if left <= _RUNG * last:
                last = left
                yield dict(modes)
        yield dict.fromkeys(self._free, self._wide) | modes
        if self._exact and not self._is_size_limited:
            yield dict.fromkeys(self._free, self._exact)

    def _move(self, loss: Loss) -> _Move:
        """A tensor loses nothing once neither its writer nor a reader is int8."""
        if loss.layer:
            can_widen = self._exact and loss.layer.id in self._free
            return _Move(loss.loss, {loss.layer.id: str(self._exact)} if can_widen else {})
        around = (each.id for each in self._graph.around(loss.tensor))
        return _Move(loss.loss, {id: self._wide_mode(id) for id in around if id in self._free})

    def _wide_mode(self, id: OperatorId) -> str:
        return "dynamic" if id in self._hybrid else self._wide

    def _lacking(self, wanted: Modes, given: Modes) -> Modes:
        if given.keys().isdisjoint(wanted):
            return wanted
        return {
            id: mode
            for id, mode in wanted.items()
            if given.get(id) not in (mode, self._exact or mode)
        }

    def _cost(self, modes: Modes) -> float:
        time = sum(map(self._times.__getitem__, modes)) / self._all_time
        return time + self._bytes(modes) / self._spare_bytes + 1e-9

    def _bytes(self, modes: Modes) -> int:
        exact = (self._free[id] for id, mode in modes.items() if mode == self._exact)
        return sum(self._graph.tensors[str(each.inputs[1])].size for each in exact) * (
            3 if self._is_device else 1
        )

    def _added_time(self, operator: Operator) -> float:
        """With the conversion of its result, which it may need."""
        kernel, graph = "int16" if self._wide == "int16x8" else "float32", self._graph
        if self._is_device:
            return speed.time_on_device(operator, graph, kernel)
        wide, narrow = (
            speed.time_on_litert(operator, graph, each, False)
            for each in (HYBRID if operator.id in self._hybrid else kernel, "int8")
        )
        results = sum(graph.tensors[id].size for id in operator.outputs)
        return max(wide - narrow, 0) + speed.conversion_time(results, "int8", kernel)
