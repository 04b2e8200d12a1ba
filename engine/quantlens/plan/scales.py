"""Steps 3 and 4: a range for each group, then scales raised to the kernels' floors."""

import copy
import heapq
import math
from collections.abc import Iterable, Mapping, Set
from functools import cache
from typing import NamedTuple, Self

from quantlens._util.errors import InputError
from quantlens.blocks import find_caches
from quantlens.graph import Encoding, Operator, Params, TensorId, Use
from quantlens.graph.ranges import SMALLEST_SCALE, Range, range_params, representable, union
from quantlens.plan.decision import Decision, Status
from quantlens.plan.draft import Draft
from quantlens.plan.group import Group
from quantlens.plan.kernel_plan import KernelPlan
from quantlens.plan.worklist import Worklist
from quantlens.reasons import Reason
from quantlens.reasons import ranges as why

# A loop can raise its own scales without end; real models settle in two or three rounds.
_MOST_ROUNDS = 16
_UNIT_SCALE = 1 / 255
# These say more than a tie does, so they come first.
_SURPRISES = (why.OWN_RANGE_KEPT, why.DEFAULT, why.SATURATED)


class _Choice(NamedTuple):
    range: Range
    params: Params
    leader: TensorId  # The member that the others follow.
    reason: Reason | None = None  # The leader's, where it is not its own range.
    notes: tuple[Reason, ...] = ()


def _power_of_two(
    range: Range, exponents: tuple[int, int], leader: TensorId, reason: Reason | None
) -> _Choice:
    needed = math.ceil(math.log2(range.magnitude or SMALLEST_SCALE)) - 15
    exponent = min(max(needed, exponents[0]), exponents[1])
    params = Params.of(2.0**exponent, 0)
    covered = representable(Encoding("int16", params))
    cause = why.POWER_OF_TWO if needed <= exponent else why.POWER_OF_TWO_CLAMPED
    note = cause(exponent=exponent, covered=-covered.low, needed=range.magnitude)
    return _Choice(range if needed <= exponent else covered, params, leader, reason, (note,))


class Scales:
    def __init__(self, draft: Draft, kernel_plan: KernelPlan) -> None:
        self._draft, self._kernel_plan = draft, kernel_plan
        self._reads, self._writes = kernel_plan.reads, kernel_plan.writes
        self._choices: dict[Group, _Choice] = {}
        self._adjusted: set[Group] = set()  # Their scales follow from other groups'.

    def copy(self, draft: Draft) -> Self:
        other = copy.copy(self)
        other._draft, other._choices = draft, self._choices.copy()
        return other

    def regrouped(
        self, draft: Draft, kernel_plan: KernelPlan, twins: Mapping[Group, Group]
    ) -> "Scales":
        """For another plan of kernels. Its groups that have no twin here are yet to be settled."""
        other = Scales(draft, kernel_plan)
        other._choices = {new: self._choices[old] for new, old in twins.items()}
        other._adjusted = {new for new, old in twins.items() if old in self._adjusted}
        return other

    def settle(self, groups: Set[Group], operators: Iterable[Operator]) -> set[Group]:
        """Choose for these groups, and apply the floors around them and of these operators.

        Returns those groups, and any others that end up otherwise than they were.
        """
        earlier = {group: self._choices[group] for group in self._adjusted}
        stale = sorted({*groups, *earlier}, key=self._kernel_plan.groups.__getitem__)
        members = (id for group in stale if group in self._choices for id in group.members)
        operators = [*operators, *self._kernel_plan.graph.around(*members)]
        self._adjusted = set()
        self._choices.update({group: self._choose(group) for group in stale})
        for group in stale:
            if self._choices[group].params.largest_scale <= SMALLEST_SCALE:
                self._revive(group)
        self._raise_to_floors(operators)
        adjusted = {*earlier, *self._adjusted}
        return {*groups, *(each for each in adjusted if self._choices[each] != earlier.get(each))}

    def scale_of(self, use: Use) -> float | None:
        group = self._reads.get(use)
        return self._choices[group].params.largest_scale if group else None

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

    def _revive(self, group: Group) -> None:
        """A tensor of zeros borrows a neighbour's scale: a tiny one would break the multipliers."""
        graph, choice = self._draft.graph, self._choices[group]
        around = graph.around(choice.leader)
        scales = (self.scale_of(use) or 0.0 for operator in around for use in operator.uses())
        scale = next((scale for scale in scales if scale > SMALLEST_SCALE), _UNIT_SCALE)
        reason = choice.reason if graph.tensors[choice.leader].data else why.DEAD(scale=scale)
        self._adjust(group, scale, choice._replace(reason=reason))

    def _adjust(self, group: Group, least_scale: float, choice: _Choice) -> None:
        params = range_params(choice.range, group.dtype, group.zero_centred, least_scale)
        self._choices[group] = choice._replace(params=params)
        self._adjusted.add(group)

    def _raise_to_floors(self, operators: Iterable[Operator]) -> None:
        """Raise scales in running order, and go round again for those that a raise affects."""
        kernel_plan = self._kernel_plan
        waiting = sorted({(0, kernel_plan.positions[each.id], each.id) for each in operators})
        queued = set(waiting)
        while waiting and waiting[0][0] < _MOST_ROUNDS:
            round, position, id = heapq.heappop(waiting)
            raised = self._apply_floor(kernel_plan.graph.operators[id])
            for other in kernel_plan.graph.around(*raised.members) if raised else ():
                at = kernel_plan.positions[other.id]
                if (visit := (round + (at <= position), at, other.id)) not in queued:
                    queued.add(visit)
                    heapq.heappush(waiting, visit)

    def _apply_floor(self, operator: Operator) -> Group | None:
        """Raise a scale to the least that an operator takes. Returns the group, if it moved."""
        decision = self._kernel_plan.kernels[operator.id]
        kernel = self._draft.kernel(operator, decision.kernel) if decision.is_integer else None
        if not kernel or not (kernel.floor or kernel.least_input_scale):
            return None
        inputs = [group for use in operator.uses() if (group := self._reads.get(use))]
        if not kernel.floor:
            return self._raise(inputs[0], kernel.least_input_scale, operator)
        weights = [*self._draft.weights.get(operator.id, {}).values()][-1:]
        params = [self._choices[group].params for group in inputs]
        params += filter(None, (each.encoding.params for each in weights))
        floor = kernel.floor([each.largest_scale for each in params])
        return self._raise(self._writes[operator.outputs[0]], floor, operator)

    def _raise(self, group: Group, floor: float, operator: Operator) -> Group | None:
        choice = self._choices[group]
        before = choice.params.largest_scale
        if group.pin or group.exponents or before >= floor:
            return None
        before = float(choice.notes[0].facts["before"]) if choice.notes else before
        note = why.RAISED(before=before, after=floor, operator=operator.label)
        # A hair above, so that rounding to float32 cannot land just below the floor.
        self._adjust(group, floor * 1.000001, choice._replace(notes=(note,)))
        return group

    def decision(self, tensor: TensorId, group: Group) -> Decision:
        choice, own = self._choices[group], self._draft.ranges.get(tensor)
        reasons = list(own.reasons if own else ())
        if tensor != choice.leader:
            tie = group.members[tensor] or group.members[choice.leader]
            low, high = choice.range
            is_cache = tensor in find_caches(self._draft.graph)
            label = "A cache" if is_cache else tie.label if tie else "data.feedback"
            tied = why.TIED([choice.leader], operator=label, low=low, high=high)
            reasons.insert(0, tied)
        elif choice.reason:
            reasons = [choice.reason, *(r for r in reasons if r.cause is why.MEASURED)]
        if group.pin:  # No range changes its parameters, so none may be suggested.
            reasons = [each._replace(has_remedy=each is choice.reason) for each in reasons]
        if group.pin and tensor in self._draft.selection.ranges:
            rule = self._draft.selection.ranges[tensor][1]
            reasons.append(why.HAND_RANGE_IGNORED(rule=rule, why="its parameters are fixed"))
        reasons.sort(key=lambda reason: reason.cause not in _SURPRISES)
        reasons += [group.note] if group.note else []
        return Decision(
            Status.QUANTIZED, self.encoding(group), (*reasons, *choice.notes), choice.range
        )

    def record(self, worklist: Worklist) -> None:
        draft, decide = self._draft, cache(self.decision)
        for id in worklist.tensors:
            if group := self._writes.get(id):
                draft.written[id] = decide(id, group)
        for use in worklist.reads:
            if group := self._reads.get(use):
                draft.reads[use] = self._as_read(use, decide(use.tensor, group))

    def _as_read(self, use: Use, decision: Decision) -> Decision:
        written, reader = self._writes.get(use.tensor), self._draft.graph.operators.get(use.reader)
        if written and reader and self.encoding(written) != decision.encoding:
            copied = why.REQUANTIZED(operator=reader.label)
            return decision._replace(reasons=(copied, *decision.reasons))
        return decision
