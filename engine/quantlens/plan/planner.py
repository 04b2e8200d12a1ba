"""From a recipe to a plan, by revising an earlier one where only hand ranges differ."""

import threading
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from quantlens.calibrate import Stats
from quantlens.calibrate.sensitivity import Sensitivities
from quantlens.graph import Graph, OperatorId, TensorId
from quantlens.plan.decision import Plan
from quantlens.plan.draft import Draft, PlanMethod
from quantlens.plan.fillers import Fillers
from quantlens.plan.iteration import Iteration
from quantlens.plan.known_ranges import Ranges, known_ranges
from quantlens.plan.layout import same_layout
from quantlens.plan.pixel_inputs import pixel_inputs, pixel_range
from quantlens.plan.refinements import UNREFINED, Refinements
from quantlens.reasons import Reason
from quantlens.recipe import Selection


def make_plan(graph: Graph, selection: Selection, stats: Stats | None) -> Plan:
    """With no accuracy method."""
    return Planner(()).plan(graph, selection, stats)


@dataclass(frozen=True)
class _Derivation:
    """How a plan came about."""

    iterations: Sequence[Iteration]
    decisive: Set[TensorId]  # A hand range on one of these can change what an iteration is given.

    def edited_in(self, draft: Draft) -> Set[TensorId] | None:
        """The tensors whose hand ranges differ, or None if more than such ranges does."""
        own = self.iterations[0].draft
        same = own.graph is draft.graph and own.stats is draft.stats
        same = same and own.refinements is draft.refinements
        same = same and own.sensitivities is draft.sensitivities
        if not same or own.selection.apart_from_ranges != draft.selection.apart_from_ranges:
            return None
        edited = {id for id, _ in own.selection.ranges.items() ^ draft.selection.ranges.items()}
        decisive = (self.decisive, *(i.kernel_plan.small_islands.tensors for i in self.iterations))
        return edited if all(map(edited.isdisjoint, decisive)) else None


class Planner:
    """It can revise any plan of its own that is still held somewhere. Any thread may use it."""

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
            nearest = min(edits, key=lambda plan: len(edits[plan]))
            if not edits[nearest]:
                return nearest
            plan, derivation = _revised(nearest, known[nearest], selection, edits[nearest])
        else:
            plan, derivation = _afresh(empty)
        with self._lock:
            self._derivations[plan] = derivation
        return plan


def _afresh(empty: Draft) -> tuple[Plan, _Derivation]:
    graph, selection, stats = empty.graph, empty.selection, empty.stats
    ranges: Ranges = {}
    refused: dict[OperatorId, Reason] = {}
    decisive: set[TensorId] = set()
    if selection.recipe.needs_ranges:
        ranges, decisive = known_ranges(graph, selection, stats)
        refused = Fillers(graph, stats or {}, ranges).saturate()
        decisive.update(reason.caused_by[0] for reason in refused.values())
        for method in empty.methods:
            ranges |= method.choose_ranges(replace(empty, ranges=ranges))
        pixels = pixel_inputs(graph, selection)
        ranges |= {id: pixel_range(graph, id) for id in pixels if id not in selection.ranges}
        decisive.update(pixels)
    first = Iteration.afresh(replace(empty, ranges=ranges, refused=refused))
    iterations = _until_accepted([first])
    return iterations[-1].draft.plan(), _Derivation(iterations, decisive)


def _revised(
    earlier: Plan, derivation: _Derivation, selection: Selection, edited: Set[TensorId]
) -> tuple[Plan, _Derivation]:
    iterations = []
    for iteration in derivation.iterations:
        iterations.append(iteration.revised(selection, edited))
        if iterations[-1].draft.objections != iteration.draft.objections:
            break
    last = _until_accepted(iterations)[-1]
    plan = last.draft.plan()
    if last.kernel_plan is derivation.iterations[-1].kernel_plan:
        alike = same_layout(earlier, plan, last.touched, last.kernel_plan.shared_constants)
        plan = replace(
            plan,
            origin=earlier.origin or earlier,
            revised=earlier.revised.joined(last.touched),
            layout=earlier.layout if alike else plan.layout,
        )
    return plan, _Derivation(iterations, derivation.decisive)


def _until_accepted(iterations: list[Iteration]) -> list[Iteration]:
    """Some objections show only once the scales are known; each sends an operator back to float.

    Small islands come last, since the other objections make new ones and give better reasons.
    """
    while True:
        last = iterations[-1]
        objections = last.draft.objections or last.kernel_plan.small_islands.objections
        if not objections:
            return iterations
        iterations.append(Iteration.afresh(last.draft.heeding(objections)))
