"""From a recipe to a plan, by revising an earlier one where only hand ranges differ."""

import threading
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from quantlens.graph import Graph, OperatorId, TensorId
from quantlens.plan.attempt import Attempt
from quantlens.plan.decision import Plan
from quantlens.plan.draft import Draft
from quantlens.plan.fillers import Fillers
from quantlens.plan.known_ranges import Ranges, known_ranges
from quantlens.plan.layout import same_layout
from quantlens.plan.pixel_inputs import pixel_inputs, pixel_range
from quantlens.plan.range_method import narrowed_ranges
from quantlens.plan.refinements import UNREFINED, Refinements
from quantlens.reasons import Reason
from quantlens.recipe import Selection
from quantlens.stats import Stats


def make_plan(
    graph: Graph, selection: Selection, stats: Stats | None, refinements: Refinements | None = None
) -> Plan:
    return Planner().plan(graph, selection, stats, refinements)


@dataclass(frozen=True)
class _Workings:
    """How a plan came about."""

    attempts: Sequence[Attempt]
    decisive: Set[TensorId]  # A hand range on one of these can change kernels and ties.

    def edited_in(self, draft: Draft) -> Set[TensorId] | None:
        """The tensors whose hand ranges differ, or None if more than such ranges does."""
        own = self.attempts[0].draft
        same = own.graph is draft.graph and own.stats is draft.stats
        same = same and own.refinements is draft.refinements
        if not same or own.selection.apart_from_ranges != draft.selection.apart_from_ranges:
            return None
        edited = {id for id, _ in own.selection.ranges.items() ^ draft.selection.ranges.items()}
        return edited if edited.isdisjoint(self.decisive) else None


class Planner:
    """It can revise any plan of its own that is still held somewhere. Any thread may use it."""

    def __init__(self) -> None:
        self._workings: WeakKeyDictionary[Plan, _Workings] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def plan(
        self,
        graph: Graph,
        selection: Selection,
        stats: Stats | None,
        refinements: Refinements | None = None,
    ) -> Plan:
        empty = Draft(graph, selection, stats, {}, {}, refinements or UNREFINED)
        with self._lock:
            known = dict(self._workings)
        edits = {
            plan: edited
            for plan, workings in known.items()
            if (edited := workings.edited_in(empty)) is not None
        }
        if edits:
            nearest = min(edits, key=lambda plan: len(edits[plan]))
            if not edits[nearest]:
                return nearest
            plan, workings = _revised(nearest, known[nearest], selection, edits[nearest])
        else:
            plan, workings = _afresh(graph, selection, stats, empty.refinements)
        with self._lock:
            self._workings[plan] = workings
        return plan


def _afresh(
    graph: Graph, selection: Selection, stats: Stats | None, refinements: Refinements
) -> tuple[Plan, _Workings]:
    ranges: Ranges = {}
    refused: dict[OperatorId, Reason] = {}
    decisive: set[TensorId] = set()
    if selection.recipe.needs_ranges:
        ranges, decisive = known_ranges(graph, selection, stats)
        refused = Fillers(graph, stats or {}, ranges).saturate()
        decisive.update(reason.caused_by[0] for reason in refused.values())
        ranges |= narrowed_ranges(graph, selection, stats or {}, ranges)
        pixels = pixel_inputs(graph, selection)
        ranges |= {id: pixel_range(graph, id) for id in pixels if id not in selection.ranges}
        decisive.update(pixels)
    first = Attempt.afresh(Draft(graph, selection, stats, ranges, refused, refinements))
    attempts = _until_accepted([first])
    return attempts[-1].draft.plan(), _Workings(attempts, decisive)


def _revised(
    earlier: Plan, workings: _Workings, selection: Selection, edited: Set[TensorId]
) -> tuple[Plan, _Workings]:
    attempts = []
    for attempt in workings.attempts:
        attempts.append(attempt.revised(selection, edited))
        if attempts[-1].draft.objections != attempt.draft.objections:
            break
    last = _until_accepted(attempts)[-1]
    plan = last.draft.plan()
    if last.frame is workings.attempts[-1].frame:
        alike = same_layout(earlier, plan, last.touched, last.frame.shared_constants)
        plan = replace(
            plan,
            origin=earlier.origin or earlier,
            revised=earlier.revised.joined(last.touched),
            layout=earlier.layout if alike else plan.layout,
        )
    return plan, _Workings(attempts, workings.decisive)


def _until_accepted(attempts: list[Attempt]) -> list[Attempt]:
    """Some objections show only once the scales are known; each sends an operator back to float."""
    while (draft := attempts[-1].draft).objections:
        attempts.append(Attempt.afresh(draft.heeding_objections()))
    return attempts
