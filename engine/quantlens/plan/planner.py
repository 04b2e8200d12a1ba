"""From a recipe to a plan, by revising an earlier one where only a few rules differ."""

import threading
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from quantlens.calibrate import Stats
from quantlens.calibrate.sensitivity import Sensitivities
from quantlens.graph import Graph, OperatorId, TensorId
from quantlens.plan.decision import Plan, Touched
from quantlens.plan.draft import Draft, PlanMethod
from quantlens.plan.fillers import Fillers
from quantlens.plan.iteration import Iteration
from quantlens.plan.known_ranges import Ranges, known_ranges
from quantlens.plan.layout import same_layout
from quantlens.plan.pixel_inputs import pixel_inputs, pixel_range
from quantlens.plan.refinements import UNREFINED, Refinements
from quantlens.reasons import Reason
from quantlens.recipe import Selection

_MOST_EDITED = 0.5  # Of the operators.


def make_plan(graph: Graph, selection: Selection, stats: Stats | None) -> Plan:
    """A plan that uses none of the accuracy methods."""
    return Planner(()).plan(graph, selection, stats)


class _OwnRanges(NamedTuple):
    """What the graph and its statistics give, before any accuracy method."""

    ranges: Ranges
    refused: Mapping[OperatorId, Reason]  # The operators that masks keep in float.
    decisive: Set[TensorId]  # A hand range on one of these can change the two above.


@dataclass(frozen=True)
class _Derivation:
    """How a plan came about."""

    own: _OwnRanges
    iterations: Sequence[Iteration]

    def edited_in(self, draft: Draft) -> Touched | None:
        """The tensors whose hand ranges differ, and the operators whose settings do.

        None if anything else differs, or so much that revising would save nothing.
        """
        earlier = self.iterations[0].draft
        inputs = ("graph", "stats", "refinements", "sensitivities")
        if any(getattr(earlier, name) is not getattr(draft, name) for name in inputs):
            return None
        operators = _edited_operators(draft.graph, earlier.selection, draft.selection)
        if operators is None or len(operators) > _MOST_EDITED * len(draft.graph.operators):
            return None
        tensors = {
            id for id, _ in earlier.selection.ranges.items() ^ draft.selection.ranges.items()
        }
        islands = (each.kernel_plan.small_islands.tensors for each in self.iterations)
        is_local = all(map(tensors.isdisjoint, (self.own.decisive, *islands)))
        return Touched(tensors, operators) if is_local else None


def _edited_operators(graph: Graph, old: Selection, new: Selection) -> set[OperatorId] | None:
    """None if the two differ in something that holds for the whole model."""
    if old.apart_from_ranges == new.apart_from_ranges:
        return set()
    whole = [
        (each.recipe.settings, each.recipe.needs_ranges, each.edge_types) for each in (old, new)
    ]
    if whole[0] != whole[1]:
        return None
    edited = {id for id, _ in old.mode_rules.items() ^ new.mode_rules.items()}
    ruled = (graph.operators[id] for id in {*old.ruled, *new.ruled} if id in graph.operators)
    return edited | {each.id for each in ruled if old.settings(each) != new.settings(each)}


class Planner:
    """Makes plans, by revising one of its earlier ones where it can. Any thread may use it.

    It remembers a plan only for as long as something else holds that plan.
    """

    def __init__(self, methods: Sequence[PlanMethod]) -> None:
        self._methods = methods
        self._derivations: WeakKeyDictionary[Plan, _Derivation] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def plan(
        self,
        graph: Graph,
        selection: Selection,
        stats: Stats | None,
        refinements: Refinements | None = None,
        sensitivities: Sensitivities | None = None,
    ) -> Plan:
        empty = Draft(
            graph, selection, stats, {}, {}, refinements or UNREFINED, self._methods, sensitivities
        )
        with self._lock:
            known = dict(self._derivations)
        edits = {
            plan: edited
            for plan, derivation in known.items()
            if (edited := derivation.edited_in(empty)) is not None
        }
        if edits:
            nearest = min(edits, key=lambda plan: tuple(map(len, edits[plan]))[::-1])
            if not any(edits[nearest]):
                return nearest
            plan, derivation = _revised(nearest, known[nearest], empty, edits[nearest])
        else:
            plan, derivation = _afresh(empty)
        with self._lock:
            self._derivations[plan] = derivation
        return plan


def _afresh(empty: Draft) -> tuple[Plan, _Derivation]:
    own = _own_ranges(empty)
    iterations = _until_accepted([Iteration.afresh(_with_ranges(empty, own))])
    return iterations[-1].draft.plan(), _Derivation(own, iterations)


def _own_ranges(empty: Draft) -> _OwnRanges:
    graph, selection, stats = empty.graph, empty.selection, empty.stats
    if not selection.recipe.needs_ranges:
        return _OwnRanges({}, {}, frozenset())
    ranges, decisive = known_ranges(graph, selection, stats)
    refused = Fillers(graph, stats or {}, ranges).saturate()
    decisive.update(reason.caused_by[0] for reason in refused.values())
    decisive.update(pixel_inputs(graph, selection))
    return _OwnRanges(ranges, refused, decisive)


def _with_ranges(empty: Draft, own: _OwnRanges) -> Draft:
    graph, selection, ranges = empty.graph, empty.selection, dict(own.ranges)
    if selection.recipe.needs_ranges:
        for method in empty.methods:
            ranges |= method.choose_ranges(replace(empty, ranges=ranges))
        pixels = pixel_inputs(graph, selection)
        ranges |= {id: pixel_range(graph, id) for id in pixels if id not in selection.ranges}
    return replace(empty, ranges=ranges, refused=own.refused, findings={})


def _revised(
    earlier: Plan, derivation: _Derivation, empty: Draft, edited: Touched
) -> tuple[Plan, _Derivation]:
    bases = derivation.iterations
    if edited.operators:
        iterations = [bases[0].with_other_kernels(_with_ranges(empty, derivation.own), edited)]
        while len(iterations) < len(bases) and (objections := iterations[-1].objections):
            draft = iterations[-1].draft.heeding(objections)
            iterations.append(bases[len(iterations)].with_other_kernels(draft, edited))
    else:
        iterations = []
        for base in bases:
            iterations.append(base.with_other_ranges(empty.selection, edited.tensors))
            if iterations[-1].objections != base.objections:
                break
    follows_last = len(iterations) == len(bases) and not iterations[-1].objections
    last = _until_accepted(iterations)[-1]
    plan = last.draft.plan()
    if follows_last:
        shared = last.kernel_plan.shared_constants
        alike = not edited.operators and same_layout(earlier, plan, last.touched, shared)
        plan = replace(
            plan,
            origin=earlier.origin or earlier,
            revised=earlier.revised.joined(last.touched),
            layout=earlier.layout if alike else plan.layout,
        )
    return plan, _Derivation(derivation.own, iterations)


def _until_accepted(iterations: list[Iteration]) -> list[Iteration]:
    while objections := iterations[-1].objections:
        iterations.append(Iteration.afresh(iterations[-1].draft.heeding(objections)))
    return iterations
