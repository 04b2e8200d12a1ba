"""What stops a plan from being exported."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from quantlens._util import text
from quantlens._util.errors import InputError, JobError, QuantlensError
from quantlens.graph import Graph, TensorId
from quantlens.ops import HYBRID
from quantlens.ops.releases import parse_release, release_name
from quantlens.ops.versions import needed_release
from quantlens.plan import Plan
from quantlens.plan.decision import FLOAT_KERNEL
from quantlens.reasons import ranges
from quantlens.reasons.operators import NO_RANGE
from quantlens.recipe import INTEGER_MODES, Recipe

NameOf = Callable[[TensorId], str]

_MOST_LISTED = 20
# As opposed to those that follow from constants and fixed outputs, which every model has.
_GIVEN_RANGES = (ranges.MEASURED, ranges.BY_HAND, ranges.DEFAULT, ranges.SATURATED, ranges.DEAD)


class NoRanges(InputError):
    """An integer mode has no range at all to work from."""


def find_obstacle(
    plan: Plan, recipe: Recipe, source: Graph, is_measured: bool, name_of: NameOf
) -> QuantlensError | None:
    name = source.source.path.name if source.source else "The model"
    decisions = plan.operators.values()
    has_ranges = (
        is_measured
        or any(
            reason.cause in _GIVEN_RANGES
            for each in plan.tensors.values()
            for reason in each.reasons
        )
        or any(
            tensor.stored_range or tensor.is_quantized
            for tensor in plan.graph.tensors.values()
            if not tensor.data
        )
    )
    if not has_ranges and any(r.cause is NO_RANGE for each in decisions for r in each.reasons):
        mode = text.listing(sorted(recipe.modes & INTEGER_MODES.keys()))
        return NoRanges(
            f"{name} stores no ranges for its activations, and {mode} needs them. Give samples "
            "with --data or statistics with --stats, or use mode=dynamic, which needs none."
        )
    if recipe.settings.strict and (lines := list(_float_operators(plan, name_of))):
        return JobError("strict is on, and these would stay float:\n" + "\n".join(lines))
    return _runtime_obstacle(plan, recipe)


def _float_operators(plan: Plan, name_of: NameOf) -> Iterator[str]:
    by_mode = defaultdict(list)
    for id, decision in plan.operators.items():
        if decision.kernel in (FLOAT_KERNEL, HYBRID):
            yield from (f"  {reason.message(name_of)}" for reason in decision.reasons)
            if not decision.reasons:
                by_mode[decision.mode].append(plan.graph.operators[id].label)
    for mode, labels in by_mode.items():
        yield f"  {text.listing(labels, most=_MOST_LISTED)}: mode={mode} has float activations."


def _runtime_obstacle(plan: Plan, recipe: Recipe) -> JobError | None:
    graph, asked = plan.graph, recipe.settings.min_runtime
    if asked == "auto" or graph.format == "circle":
        return None
    kept = (operator for operator in graph.operators.values() if operator.id not in plan.dropped)
    late = [
        f"{operator.label} needs {release_name(release)}"
        for operator in kept
        if (release := needed_release(operator, graph)) > parse_release(asked)
    ]
    if not late:
        return None
    return JobError(
        f"The source model itself is too new for min_runtime={asked}: "
        f"{text.listing(late)}. Raise min_runtime, or convert the model again "
        "with that release of TensorFlow."
    )
