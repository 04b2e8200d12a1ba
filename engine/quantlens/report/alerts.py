"""What the user must hear about a plan: warnings, and what stops an export."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from quantlens import text
from quantlens.errors import InputError, JobError, QuantlensError
from quantlens.graph import Graph, TensorId
from quantlens.ops import HYBRID
from quantlens.plan import Plan, Status
from quantlens.plan.decision import FLOAT_KERNEL
from quantlens.reasons import precision, ranges
from quantlens.reasons.operators import NO_RANGE
from quantlens.recipe import INTEGER_MODES, Recipe, Selection
from quantlens.report.runtimes import circle_warnings, runtime_obstacle

NameOf = Callable[[TensorId], str]

_MOST_LISTED = 20
# As opposed to those that follow from constants and fixed outputs, which every model has.
_GIVEN_RANGES = (ranges.MEASURED, ranges.BY_HAND, ranges.DEFAULT, ranges.SATURATED, ranges.DEAD)
_WORTH_A_WARNING = (
    ranges.HAND_RANGE_IGNORED,
    ranges.FORCED_TO_ONE_SCALE,
    ranges.POWER_OF_TWO_CLAMPED,
    precision.COARSE_FOR_ITS_READERS,
)


class NoRanges(InputError):
    """An integer mode has no range at all to work from."""


def find_warnings(plan: Plan, selection: Selection, name_of: NameOf) -> Iterator[str]:
    for number in selection.unmatched:
        rule = selection.recipe.rules[number - 1]
        known = (
            plan.graph.names
            if rule.tensor
            else {op.display_kind for op in plan.graph.operators.values()}
        )
        hint = text.suggestion(rule.tensor or str(rule.op), known)
        yield f"Rule {number} ({rule.selector}) matches nothing.{hint}"

    if defaulted := list(map(name_of, plan.tensors_with(ranges.DEFAULT))):
        yield f"default_range was used for {text.listing(defaulted, most=_MOST_LISTED)}."
    for cause in _WORTH_A_WARNING:
        if noted := plan.tensors_with(cause):
            id, others = noted[0], len(noted) - 1
            reason = next(each for each in plan.tensors[id].reasons if each.cause is cause)
            likewise = f" Likewise for {text.count(others, 'other tensor')}." if others else ""
            message, remedy = reason.message(name_of), reason.remedy(name_of)
            yield f"{name_of(id)}: {message}{likewise} {remedy}".rstrip()

    yield from _float_edges(plan, selection, name_of)
    yield from circle_warnings(plan, selection.recipe)
    quantized = any(decision.status is Status.QUANTIZED for decision in plan.tensors.values())
    if not quantized and selection.recipe.modes != {"float"}:
        yield "Nothing is quantized. Each tensor's reason says why."


def _float_edges(plan: Plan, selection: Selection, name_of: NameOf) -> Iterator[str]:
    settings, on_edge = selection.recipe.settings, set()
    for entry in plan.graph.entries:
        edges = [(id, plan.as_written(id), settings.input_type) for id in entry.inputs]
        edges += [
            (use.tensor, plan.as_read(use), settings.output_type) for use in entry.output_uses()
        ]
        for id, encoding, default in edges:
            on_edge.add(id)
            wanted = selection.edge_types.get(id, default)
            if encoding.dtype == "float32" != wanted:
                yield f"{name_of(id)} stays float32, not {wanted}: it has no usable range."
    if selection.edge_types and on_edge.isdisjoint(selection.edge_types):
        yield "A rule sets edge_type, but selects no input or output of the model."


def find_obstacle(
    plan: Plan, recipe: Recipe, source: Graph, name_of: NameOf
) -> QuantlensError | None:
    name = source.source.path.name if source.source else "The model"
    decisions = plan.operators.values()
    has_ranges = any(
        reason.cause in _GIVEN_RANGES for each in plan.tensors.values() for reason in each.reasons
    ) or any(
        tensor.stored_range or tensor.is_quantized
        for tensor in plan.graph.tensors.values()
        if not tensor.data
    )
    if not has_ranges and any(r.cause is NO_RANGE for each in decisions for r in each.reasons):
        mode = text.listing(sorted(recipe.modes & INTEGER_MODES.keys()))
        return NoRanges(
            f"{name} stores no ranges for its activations, and {mode} needs them. Give samples "
            "with --data or statistics with --stats, or use mode=dynamic, which needs none."
        )
    if recipe.settings.strict and (lines := list(_float_operators(plan, name_of))):
        return JobError("strict is on, and these would stay float:\n" + "\n".join(lines))
    return runtime_obstacle(plan, recipe)


def _float_operators(plan: Plan, name_of: NameOf) -> Iterator[str]:
    by_mode = defaultdict(list)
    for id, decision in plan.operators.items():
        if decision.kernel in (FLOAT_KERNEL, HYBRID):
            yield from (f"  {reason.message(name_of)}" for reason in decision.reasons)
            if not decision.reasons:
                by_mode[decision.mode].append(plan.graph.operators[id].label)
    for mode, labels in by_mode.items():
        yield f"  {text.listing(labels, most=_MOST_LISTED)}: mode={mode} has float activations."
