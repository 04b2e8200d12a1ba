"""The warnings that a user must hear about a plan."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from weakref import WeakKeyDictionary

from quantlens._util import text
from quantlens.graph import Graph, TensorId
from quantlens.plan import Plan, Status
from quantlens.reasons import precision, ranges
from quantlens.recipe import Recipe, Rule, Selection
from quantlens.search import Tuning
from quantlens.targets.circle import LACKING_MODES
from quantlens.workspace import Exported, Snapshot
from quantlens.workspace.unsupported import (
    UnsupportedOperator,
    file_refusal,
    target_of,
    unsupported,
)

NameOf = Callable[[TensorId], str]

_found: WeakKeyDictionary[Snapshot, tuple[str, ...]] = WeakKeyDictionary()

_MOST_LISTED, _MOST_TOLD = 20, 5
_WORTH_A_WARNING = (
    ranges.HAND_RANGE_IGNORED,
    ranges.FORCED_TO_ONE_SCALE,
    ranges.POWER_OF_TWO_CLAMPED,
    precision.COARSE_FOR_ITS_READERS,
)


def warnings_of(snapshot: Snapshot) -> tuple[str, ...]:
    """The first call for a snapshot costs a pass over the model."""
    if snapshot not in _found:
        planned = _plan_warnings(snapshot.plan, snapshot.selection, snapshot.name_of)
        given = (*snapshot.source.warnings, *snapshot.data_warnings)
        _found[snapshot] = (*given, *planned, *_target_warnings(snapshot))
    return _found[snapshot]


def tuning_warnings(tuning: Tuning) -> tuple[str, ...]:
    return (*warnings_of(tuning.snapshot), *tuning.warnings)


def export_warnings(exported: Exported) -> tuple[str, ...]:
    return (*warnings_of(exported.snapshot), *exported.check.warnings, *exported.file_warnings)


def _hint(rule: Rule, graph: Graph) -> str:
    if rule.block:
        return " `quantlens inspect` lists the model's blocks."
    kinds = {operator.display_kind for operator in graph.operators.values()}
    return (
        text.suggestion(rule.names[0], graph.names)
        if rule.names
        else text.suggestion(str(rule.op), kinds)
    )


def _plan_warnings(plan: Plan, selection: Selection, name_of: NameOf) -> Iterator[str]:
    for number in selection.unmatched:
        rule = selection.recipe.rules[number - 1]
        yield f"Rule {number} ({rule.selector}) matches nothing.{_hint(rule, plan.graph)}"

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
    yield from _circle_warnings(plan, selection.recipe)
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


def _target_warnings(snapshot: Snapshot) -> Iterator[str]:
    target = target_of(snapshot)
    yield from filter(None, [file_refusal(snapshot)])
    yield from target.warnings(target, snapshot.recipe, snapshot.graph)
    found = unsupported(snapshot).all
    refused = [each for each in found if each.is_refused]
    yield from (each.message for each in refused[:_MOST_TOLD])
    if others := refused[_MOST_TOLD:]:
        yield f"Also refused: {_by_kind(others)}."
    if on_cpu := [each for each in found if not each.is_refused]:
        yield f"Left to the CPU: {_by_kind(on_cpu)}. Each one's flag says why."


def _by_kind(found: Sequence[UnsupportedOperator]) -> str:
    kinds = Counter(each.operator.display_kind for each in found)
    return text.listing(f"{count:,} × {kind}" for kind, count in kinds.most_common())


def _circle_warnings(plan: Plan, recipe: Recipe) -> Iterator[str]:
    if plan.graph.format != "circle":
        return
    if recipe.settings.min_runtime != "auto":
        yield "min_runtime is about TensorFlow Lite, so it has no effect on a Circle model."
    unsigned = {
        plan.graph.operators[id].kind
        for id, decision in plan.operators.items()
        if decision.kernel == "uint8" and "uint8" not in recipe.modes
    }
    if unsigned:
        yield f"ONE's runtime has no int8 {text.listing(sorted(unsigned), 'or')}, so uint8 is used."
    for mode in sorted(recipe.modes & LACKING_MODES):
        yield (
            f"ONE's runtime refuses to load what mode={mode} writes. It runs int8, uint8, dynamic "
            "and weight_only."
        )
