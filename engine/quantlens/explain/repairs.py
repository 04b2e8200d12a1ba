"""Candidate fixes for each kind of flag. Only those that work when planned are offered."""

from collections.abc import Callable, Iterator, Mapping

from quantlens._util import text
from quantlens.explain import hand_tuning
from quantlens.explain.fix import Candidate, Scope, for_kinds, for_model, for_operators
from quantlens.explain.flags import Flag, bulk_of
from quantlens.explain.hand_tuning import with_tensor_values
from quantlens.graph import Operator, TensorId
from quantlens.graph.ranges import Range, union
from quantlens.plan.decision import UNCHANGED
from quantlens.reasons import Cause, findings, precision, ranges, targets
from quantlens.workspace import Snapshot

Repair = Callable[[Snapshot, Flag], Iterator[Candidate]]

_HEADROOM = 1.5  # The ordinary values go on a little past the percentile.


def _around(snapshot: Snapshot, ids: list[TensorId]) -> list[Operator]:
    graph, plan = snapshot.graph, snapshot.plan
    touching = (each.id for each in graph.around(*ids) if plan.operators[each.id].is_integer)
    return [graph.operators[id] for id in plan.in_order(touching)]


def _sharing(snapshot: Snapshot, flag: Flag) -> list[TensorId]:
    """The tensors that have the flagged scale."""
    return [flag.tensor, *hand_tuning.tied_to(snapshot, flag.tensor)]


def ranged(snapshot: Snapshot, id: TensorId, verb: str, range: Range) -> Iterator[Candidate]:
    low, high = (float(f"{bound:.3g}") for bound in range)
    if low < high:
        label = f"{verb} {text.number(low, 3)} … {text.number(high, 3)}"
        yield Candidate(label, Scope.TENSOR, hand_tuning.with_range(snapshot, id, low, high))


def _clip(snapshot: Snapshot, flag: Flag) -> Iterator[Candidate]:
    (low, high), facts = bulk_of(flag), flag.reason.facts
    range = Range(
        max(min(low, low * _HEADROOM), float(facts["low"])),
        min(max(high, high * _HEADROOM), float(facts["high"])),
    )
    return ranged(snapshot, flag.tensor, "Clip it to", range)


def with_measured_range(snapshot: Snapshot, id: TensorId) -> Iterator[Candidate]:
    if hand_tuning.hand_range(snapshot, id):
        recipe = hand_tuning.without_range(snapshot, id)
        yield Candidate("Go back to the measured range", Scope.TENSOR, recipe)


def _reset(snapshot: Snapshot, flag: Flag) -> Iterator[Candidate]:
    return with_measured_range(snapshot, flag.tensor)


def _integer_outputs(snapshot: Snapshot, ids: list[TensorId]) -> list[TensorId]:
    """Those of these tensors that leave the model as integers."""
    uses = (use for entry in snapshot.graph.entries for use in entry.output_uses())
    return [use.tensor for use in uses if use.tensor in ids and snapshot.plan.as_read(use).params]


def _float_output(snapshot: Snapshot, flag: Flag) -> Iterator[Candidate]:
    if outputs := _integer_outputs(snapshot, _sharing(snapshot, flag)):
        label = f"Keep the output {text.listing(map(snapshot.name_of, outputs))} in float32"
        recipe = with_tensor_values(snapshot, outputs, snapshot.recipe, edge_type="float32")
        yield Candidate(label, Scope.TENSOR, recipe)
        values = {"output_type": "float32", "remove_final_dequantize": False}
        yield from for_model(snapshot, "Keep outputs in float32", **values)


def _float_input(snapshot: Snapshot, flag: Flag) -> Iterator[Candidate]:
    recipe = with_tensor_values(snapshot, [flag.tensor], snapshot.recipe, edge_type="float32")
    yield Candidate("Keep this input in float32", Scope.TENSOR, recipe)
    yield from for_model(snapshot, "Turn strict off", strict=False)


def widened(
    snapshot: Snapshot, ids: list[TensorId], action: str, mode: str, dtype: str
) -> Iterator[Candidate]:
    """Sets the mode of the operators around tensors. An 8-bit output would undo the gain, so it
    is widened with them."""
    outputs, operators = _integer_outputs(snapshot, ids), _around(snapshot, ids)
    for label, scope, recipe in for_operators(snapshot, operators, action, mode=mode):
        label += f", with the output as {dtype}" if outputs else ""
        recipe = with_tensor_values(snapshot, outputs, recipe, edge_type=dtype)
        yield Candidate(label, scope, recipe)


def _sixteen_bits(snapshot: Snapshot, flag: Flag) -> Iterator[Candidate]:
    return widened(snapshot, _sharing(snapshot, flag), "Use int16x8", "int16x8", "int16")


def _float_activations(snapshot: Snapshot, flag: Flag) -> Iterator[Candidate]:
    action = "Keep activations in float"
    return widened(snapshot, _sharing(snapshot, flag), action, "dynamic", "float32")


def _like_its_inputs(snapshot: Snapshot, flag: Flag) -> Iterator[Candidate]:
    writer = snapshot.graph.writers.get(flag.tensor)
    operands = writer.inputs if writer else ()
    inputs = [id for id in operands if id and not snapshot.tensors[id].data]
    if known := [range for id in inputs if (range := snapshot.decision(id).range)]:
        yield from ranged(snapshot, flag.tensor, "Give it its input's range,", union(known))


def _per_channel(snapshot: Snapshot, flag: Flag) -> Iterator[Candidate]:
    readers = snapshot.graph.readers(flag.tensor)
    yield from for_operators(snapshot, readers, "Turn per_channel on", per_channel=True)
    yield from for_operators(snapshot, readers, "Use int8", mode="int8", per_channel=True)
    yield from for_model(snapshot, "Turn per_channel on", per_channel=True)


def _float_weights(snapshot: Snapshot, flag: Flag) -> Iterator[Candidate]:
    readers = snapshot.graph.readers(flag.tensor)
    return for_operators(snapshot, readers, "Use float16", mode="float16")


def _suit_the_target(snapshot: Snapshot, flag: Flag) -> Iterator[Candidate]:
    graph, id = snapshot.graph, flag.tensor
    adjacent = flag.operators or graph.around(id)
    decisions = snapshot.plan.operators
    others = [each for each in adjacent if decisions[each.id].kernel not in ("int8", UNCHANGED)]
    yield from for_operators(snapshot, others, "Use int8", mode="int8")
    yield from for_kinds(snapshot, others, "Use int8", mode="int8")
    yield from for_model(snapshot, "Use int8", mode="int8")
    for side in "input", "output":
        if any(id in getattr(entry, f"{side}s") for entry in graph.entries):
            recipe = with_tensor_values(snapshot, [id], snapshot.recipe, edge_type="int8")
            yield Candidate(f"Make this {side} int8", Scope.TENSOR, recipe)
    yield from for_model(snapshot, "Turn fold_constants on", fold_constants=True)
    if id not in snapshot.source.tensors:
        yield from for_model(snapshot, "Turn fuse_lstm off", fuse_lstm=False)


REPAIRS: Mapping[Cause, tuple[Repair, ...]] = {
    findings.OUTLIER: (_clip, _sixteen_bits),
    findings.FEW_LEVELS: (_reset, _float_output, _sixteen_bits, _float_activations),
    findings.FEW_LEVELS_A_CHANNEL: (_per_channel, _float_weights),
    ranges.FORCED_TO_ONE_SCALE: (_float_output, _sixteen_bits, _float_activations),
    precision.COARSE_FOR_ITS_READERS: (_float_input,),
    ranges.DEAD: (_like_its_inputs, _float_activations),
    ranges.POWER_OF_TWO_CLAMPED: (_float_activations,),
    targets.REFUSED: (_suit_the_target,),
    targets.ON_CPU: (_suit_the_target,),
}


def candidates(snapshot: Snapshot, flag: Flag) -> list[Candidate]:
    """The recipes that may clear a flag, with the narrowest scope first."""
    found = (each for repair in REPAIRS[flag.reason.cause] for each in repair(snapshot, flag))
    changing = (each for each in found if each.recipe != snapshot.recipe)
    return sorted(changing, key=lambda candidate: candidate.scope)
