"""Steps 3 and 4: a range for each group, then scales raised to the kernels' floors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from quantlens.errors import InputError
from quantlens.graph import Encoding, Operator, Params, TensorId, Use
from quantlens.numerics.ranges import SMALLEST_SCALE, Range, range_params, representable, union
from quantlens.ops import spec_for
from quantlens.plan.decision import Decision, Status
from quantlens.plan.draft import Draft
from quantlens.plan.group import Group
from quantlens.plan.groups import Groups
from quantlens.reasons import Reason
from quantlens.reasons import ranges as why

# A loop can raise its own scales without end; real models settle in two or three rounds.
_MOST_ROUNDS = 16
_UNIT_SCALE = 1 / 255
# These say more than a tie does, so they come first.
_SURPRISES = (why.OWN_RANGE_KEPT, why.DEFAULT, why.SATURATED)


@dataclass
class _Choice:
    range: Range
    params: Params
    leader: TensorId  # The member that the others follow.
    reason: Reason | None = None  # The leader's, where it is not its own range.
    notes: list[Reason] = field(default_factory=list)


def _power_of_two(
    range: Range, exponents: tuple[int, int], leader: TensorId, reason: Reason | None
) -> _Choice:
    needed = math.ceil(math.log2(range.magnitude or SMALLEST_SCALE)) - 15
    exponent = min(max(needed, exponents[0]), exponents[1])
    params = Params.of(2.0**exponent, 0)
    covered = representable(Encoding("int16", params))
    cause = why.POWER_OF_TWO if needed <= exponent else why.POWER_OF_TWO_CLAMPED
    note = cause(exponent=exponent, covered=-covered.low, needed=range.magnitude)
    return _Choice(range if needed <= exponent else covered, params, leader, reason, [note])


class Scales:
    def __init__(self, draft: Draft, groups: Groups) -> None:
        self._draft = draft
        self._reads, self._writes = groups.reads, groups.writes
        self._choices = {group: self._choose(group) for group in groups.all()}
        for group, choice in self._choices.items():
            if choice.params.largest_scale <= SMALLEST_SCALE:
                self._revive(group, choice)

    def encoding(self, group: Group) -> Encoding:
        return Encoding(group.dtype, self._choices[group].params)

    def _choose(self, group: Group) -> _Choice:
        ruled = self._draft.selection.ranges
        by_hand = max(
            (id for id in group.members if id in ruled), key=lambda id: ruled[id][1], default=None
        )
        if group.pin:
            params, tensor, fixed = group.pin
            return _Choice(representable(Encoding(group.dtype, params)), params, tensor, fixed)
        known = {id: own.range for id in group.members if (own := self._draft.ranges.get(id))}
        range, reason = union(known.values() or [group.range]), None
        leader = max(known, key=lambda id: known[id].span, default=next(iter(group.members)))
        for id in self._draft.refinements.logit_ranges.keys() & known.keys():
            leader, (range, reason) = id, self._draft.refinements.logit_ranges[id]
        if by_hand:
            (low, high), rule = ruled[by_hand]
            range = Range(range.low if low is None else low, range.high if high is None else high)
            if range.low >= range.high and (low, high) != (None, None):
                name = self._draft.graph.tensors[by_hand].name
                raise InputError(
                    f"Rule {rule} leaves {name!r} with an empty range, {range.low:g} to "
                    f"{range.high:g}. Give both bounds."
                )
            leader, reason = by_hand, why.BY_HAND(rule=rule, low=range.low, high=range.high)
        if group.exponents:
            return _power_of_two(range, group.exponents, leader, reason)
        return _Choice(range, range_params(range, group.dtype, group.zero_centred), leader, reason)

    def _revive(self, group: Group, choice: _Choice) -> None:
        """A tensor of zeros borrows a neighbour's scale: a tiny one would break the multipliers."""
        graph = self._draft.graph
        around = [graph.writers.get(choice.leader), *graph.readers(choice.leader)]
        neighbours = (self._reads.get(use) for op in filter(None, around) for use in op.uses())
        scales = (self._choices[each].params.largest_scale for each in neighbours if each)
        scale = next((scale for scale in scales if scale > SMALLEST_SCALE), _UNIT_SCALE)
        choice.params = range_params(choice.range, group.dtype, group.zero_centred, scale)
        if not graph.tensors[choice.leader].data:
            choice.reason = why.DEAD(scale=scale)

    def raise_to_floors(self, weight_scales: Mapping[str, float]) -> None:
        """`weight_scales` has the largest for each operator with stored weights."""
        for _ in range(_MOST_ROUNDS):
            raised = [
                self._apply_floors(operator, dtype, weight_scales.get(operator.id))
                for operator, dtype in self._draft.integer_operators()
            ]
            if not any(raised):
                return

    def _apply_floors(self, operator: Operator, dtype: str, weight_scale: float | None) -> bool:
        kernel = spec_for(operator).kernels[dtype]
        if not kernel.floor and not kernel.least_input_scale:
            return False
        inputs = [self._reads[use] for use in operator.uses() if use in self._reads]
        if not kernel.floor:
            return self._raise(inputs[0], kernel.least_input_scale, operator)
        scales = [self._choices[group].params.largest_scale for group in inputs]
        floor = kernel.floor([*scales, weight_scale] if weight_scale else scales)
        return self._raise(self._writes[operator.outputs[0]], floor, operator)

    def _raise(self, group: Group, floor: float, operator: Operator) -> bool:
        choice = self._choices[group]
        before = choice.params.largest_scale
        if group.pin or group.exponents or before >= floor:
            return False
        # A hair above, so that rounding to float32 cannot land just below the floor.
        choice.params = range_params(
            choice.range, group.dtype, group.zero_centred, floor * 1.000001
        )
        before = float(choice.notes[0].facts["before"]) if choice.notes else before
        choice.notes = [why.RAISED(before=before, after=floor, operator=operator.label)]
        return True

    def decision(self, tensor: TensorId, group: Group) -> Decision:
        choice, own = self._choices[group], self._draft.ranges.get(tensor)
        reasons = list(own.reasons if own else ())
        if tensor != choice.leader:
            tie = group.members[tensor] or group.members[choice.leader]
            low, high = choice.range
            label = tie.label if tie else "data.feedback"
            tied = why.TIED([choice.leader], operator=label, low=low, high=high)
            reasons.insert(0, tied)
        elif choice.reason:
            reasons = [choice.reason, *(r for r in reasons if r.cause is why.MEASURED)]
        if group.pin and tensor in self._draft.selection.ranges:
            rule = self._draft.selection.ranges[tensor][1]
            reasons.append(why.HAND_RANGE_IGNORED(rule=rule, why="its parameters are fixed"))
        reasons.sort(key=lambda reason: reason.cause not in _SURPRISES)
        return Decision(
            Status.QUANTIZED, self.encoding(group), (*reasons, *choice.notes), choice.range
        )

    def record(self) -> None:
        draft = self._draft
        decisions: dict[tuple[TensorId, Group], Decision] = {}
        for id, group in self._writes.items():
            draft.written[id] = decisions[id, group] = self.decision(id, group)
        for use, group in self._reads.items():
            if (use.tensor, group) not in decisions:
                decisions[use.tensor, group] = self._read_decision(use, group)
            draft.reads[use] = decisions[use.tensor, group]

    def _read_decision(self, use: Use, group: Group) -> Decision:
        decision = self.decision(use.tensor, group)
        written, reader = self._writes.get(use.tensor), self._draft.graph.operators.get(use.reader)
        if written and reader and self.encoding(written) != decision.encoding:
            copied = why.REQUANTIZED(operator=reader.label)
            return decision._replace(reasons=(copied, *decision.reasons))
        return decision
