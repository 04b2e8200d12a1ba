"""Candidate fixes for each cause of a skip. Only those that work when planned are offered."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from quantlens._util import text
from quantlens.explain import hand_tuning
from quantlens.explain.causes import Step
from quantlens.explain.fix import Candidate, Scope, for_kinds, for_model, for_operators
from quantlens.graph import Operator
from quantlens.ops import HYBRID, spec_for
from quantlens.reasons import Cause, precision, speed
from quantlens.reasons import operators as why
from quantlens.reasons import weights as why_weights
from quantlens.reasons.targets import NOT_ON_TARGET
from quantlens.recipe import INTEGER_MODES, edits
from quantlens.workspace import Snapshot

# Takes all of a tensor's obstacles that have the entry's cause.
Remedy = Callable[[Snapshot, Sequence[Step]], Iterator[Candidate]]


def _operators(steps: Sequence[Step]) -> list[Operator]:
    return list(dict.fromkeys(operator for step in steps for operator in step.operators))


def _readers(snapshot: Snapshot, steps: Sequence[Step]) -> list[Operator]:
    """Weights stay in the file as floats while any one of their readers skips them."""
    return [op for step in steps for id in step.tensors for op in snapshot.graph.readers(id)]


def _setting(
    snapshot: Snapshot, operators: Sequence[Operator], action: str, **values: Any
) -> Iterator[Candidate]:
    yield from for_operators(snapshot, operators, action, **values)
    yield from for_model(snapshot, action, **values)


def _mode(
    snapshot: Snapshot, operators: Sequence[Operator], mode: str, verb: str = "Use"
) -> Iterator[Candidate]:
    yield from for_operators(snapshot, operators, f"{verb} {mode}", mode=mode)
    yield from for_kinds(snapshot, operators, f"{verb} {mode}", mode=mode)


def _lower_min_elements(snapshot: Snapshot, steps: Sequence[Step]) -> Iterator[Candidate]:
    least = min(int(step.reason.facts["elements"]) for step in steps)
    action = f"Lower min_elements to {least}"
    return _setting(snapshot, _readers(snapshot, steps), action, min_elements=least)


def _allow_shared(snapshot: Snapshot, steps: Sequence[Step]) -> Iterator[Candidate]:
    action = "Turn skip_shared_weights off"
    return _setting(snapshot, _readers(snapshot, steps), action, skip_shared_weights=False)


def _judge_alone(snapshot: Snapshot, steps: Sequence[Step]) -> Iterator[Candidate]:
    return _mode(snapshot, _operators(steps), "weight_only")


def _turn_on(key: str) -> Remedy:
    return lambda snapshot, _: for_model(snapshot, f"Turn {key} on", **{key: True})


def _weights_alone(snapshot: Snapshot, steps: Sequence[Step]) -> Iterator[Candidate]:
    layers = [op for op in _operators(steps) if spec_for(op).weight_slots(op, snapshot.graph)]
    hybrid = all(HYBRID in spec_for(operator).kernels for operator in layers)
    return _mode(snapshot, layers, "dynamic" if hybrid else "weight_only")


def _no_activations(snapshot: Snapshot, steps: Sequence[Step]) -> Iterator[Candidate]:
    if any(snapshot.tensors[id].data for step in steps for id in step.tensors):
        yield from for_model(snapshot, "Use dynamic", mode="dynamic")


def _other_integers(snapshot: Snapshot, steps: Sequence[Step]) -> Iterator[Candidate]:
    operators = _operators(steps)
    in_use = {snapshot.plan.operators[operator.id].mode for operator in operators}
    for mode in "int8", "int16x8":
        able = [op for op in operators if INTEGER_MODES[mode] in spec_for(op).kernels]
        if mode not in in_use:
            yield from _mode(snapshot, able, mode)


def _overrule(snapshot: Snapshot, steps: Sequence[Step]) -> Iterator[Candidate]:
    """The planner kept these in float for accuracy, and a rule for the operator overrides that."""
    operators = _operators(steps)
    for mode in sorted({snapshot.plan.operators[operator.id].mode for operator in operators}):
        yield from _mode(snapshot, operators, mode, "Accept the loss of")


def _slower(snapshot: Snapshot, steps: Sequence[Step]) -> Iterator[Candidate]:
    """The planner kept these in float for speed, and a rule for the operator overrides that."""
    operators = _operators(steps)
    for mode in sorted({snapshot.plan.operators[operator.id].mode for operator in operators}):
        yield from _mode(snapshot, operators, mode, "Accept the slower")


def _eight_bits(snapshot: Snapshot, steps: Sequence[Step]) -> Iterator[Candidate]:
    narrow = [op for op in _operators(steps) if snapshot.selection.settings(op).weight_bits != 8]
    if narrow:
        yield from _setting(snapshot, narrow, "Use 8-bit weights", weight_bits=8)


def _saturate(snapshot: Snapshot, steps: Sequence[Step]) -> Iterator[Candidate]:
    id = steps[0].reason.caused_by[0]
    stats = snapshot.values_of(id)
    if stats and not stats.nans and stats.finite_range.low < stats.finite_range.high:
        low, high = stats.finite_range
        label = f"Limit {snapshot.name_of(id)} to {text.number(low)} … {text.number(high)}"
        yield Candidate(label, Scope.TENSOR, hand_tuning.with_range(snapshot, id, low, high))


def _switch_rule_off(snapshot: Snapshot, steps: Sequence[Step]) -> Iterator[Candidate]:
    numbers = (snapshot.selection.mode_rules.get(operator.id) for operator in _operators(steps))
    for number in dict.fromkeys(filter(None, numbers)):
        recipe = edits.with_enabled(snapshot.recipe, number, False)
        yield Candidate(f"Switch rule {number} off", Scope.OPERATOR, recipe)


REMEDIES: Mapping[Cause, tuple[Remedy, ...]] = {
    why_weights.TOO_FEW_ELEMENTS: (_lower_min_elements,),
    why_weights.SHARED: (_allow_shared,),
    why_weights.ALL_OR_NONE: (_judge_alone,),
    why_weights.NOT_FLOAT_UNFOLDED: (_turn_on("fold_constants"),),
    why.NOT_FOLDED: (_turn_on("fold_constants"),),
    why.MODE_KEEPS_FLOAT: (_switch_rule_off,),
    why.OTHER_KERNEL: (_other_integers, _weights_alone),
    NOT_ON_TARGET: (_other_integers, _weights_alone),
    why.HYBRID_INSTEAD: (_eight_bits, _other_integers),
    why.NO_RANGE: (_weights_alone, _turn_on("propagate_ranges"), _no_activations),
    why.NOT_FINITE: (_saturate, _weights_alone),
    why.MASK_READ: (_weights_alone,),
    why.COMPUTED_OPERAND: (_weights_alone,),
    why.CARRIED_IN_FLOAT: (_weights_alone,),
    why.SUM_OVERFLOWS: (_other_integers,),
    why.COMPARISON_SCALE: (_other_integers,),
    **dict.fromkeys(
        (speed.FLOAT_IS_FASTER, speed.SMALL_ISLAND, speed.HYBRID_IS_FASTER), (_slower,)
    ),
    **dict.fromkeys(
        (
            precision.RANGES_DIFFER,
            precision.NARROW_PART,
            precision.MOVES_UNEVEN,
            precision.MIXES_RANGES,
            precision.ERROR_MAGNIFIED,
            precision.STEEP_NEAR_ZERO,
            precision.FEEDS_STEEP,
            precision.FIXED_STEP_TOO_COARSE,
            precision.MORE_CLASSES_THAN_STEPS,
            precision.CLOSE_LOGITS,
            precision.FIXED_RANGE_CLIPS,
            precision.MOVES_FINE_VALUES,
        ),
        (_other_integers, _overrule),
    ),
}


def candidates(snapshot: Snapshot, obstacles: Sequence[Step]) -> list[Candidate]:
    """The recipes that may clear these obstacles, with the narrowest scope first."""
    found = [
        candidate
        for cause in dict.fromkeys(step.reason.cause for step in obstacles)
        for remedy in REMEDIES.get(cause, ())
        for candidate in remedy(snapshot, [s for s in obstacles if s.reason.cause is cause])
        if candidate.recipe != snapshot.recipe
    ]
    return sorted(dict.fromkeys(found), key=lambda candidate: candidate.scope)
