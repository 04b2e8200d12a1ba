"""Everything that follows from one model, its statistics and one recipe."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from quantlens._util import text
from quantlens._util.errors import InputError, QuantlensError
from quantlens._util.progress import Progress
from quantlens.calibrate import Stats, TensorStats, constant_stats
from quantlens.graph import Graph, Tensor, TensorId
from quantlens.passes import Prepared
from quantlens.plan import Decision, Plan, Status, make_plan
from quantlens.plan.apply import apply_plan
from quantlens.plan.summary import Summary, summarize
from quantlens.reasons import Reason
from quantlens.recipe import SETTINGS, Recipe, Selection
from quantlens.workspace.choice import Choice
from quantlens.workspace.obstacles import find_obstacle


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Frozen, so any thread may read it. Its cached properties cost a pass over the model."""

    prepared: Prepared
    selection: Selection
    plan: Plan
    stats: Stats | None
    samples: int  # How many the statistics come from.
    pending: bool  # There is data, but some tensors have not been measured on it yet.
    data_warnings: tuple[str, ...] = ()
    choice: Choice = field(default_factory=Choice)
    is_refined: bool = True  # False while a slow method has yet to run.
    is_searched: bool = True  # False while another recipe's choice stands in.
    _result: list[Graph] = field(default_factory=list, init=False)

    @property
    def recipe(self) -> Recipe:
        return self.selection.recipe

    @property
    def is_final(self) -> bool:
        return self.is_refined and self.is_searched

    @property
    def source(self) -> Graph:
        return self.prepared.source

    @property
    def graph(self) -> Graph:
        """After the passes, before quantizing."""
        return self.plan.graph

    @property
    def result(self) -> Graph:
        """What an export writes."""
        return self.applied(Progress())

    def applied(self, progress: Progress) -> Graph:
        """`result`, for work that must stay quick to cancel."""
        if not self._result:
            min_runtime = self.recipe.settings.min_runtime
            self._result.append(apply_plan(self.plan, self.source, progress, min_runtime))
        return self._result[0]

    @cached_property
    def tensors(self) -> Mapping[TensorId, Tensor]:
        """Those of the source, then those that passes made."""
        if self.graph is self.source:
            return self.graph.tensors
        return {**self.source.tensors, **self.graph.tensors}

    @cached_property
    def summary(self) -> Summary:
        return self.plan.layout.memo(
            Summary, lambda: summarize(self.plan, self.source, self.result)
        )

    @cached_property
    def obstacle(self) -> QuantlensError | None:
        """Why this cannot be exported, if it cannot."""
        return find_obstacle(self.plan, self.recipe, self.source, bool(self.stats), self.name_of)

    def warm_up(self) -> None:
        """Compute the cached properties now, so that a UI thread never has to."""
        _ = self.summary, self.obstacle, self.tensors

    def name_of(self, id: TensorId) -> str:
        return (self.tensors[id].name if id in self.tensors else "") or id

    def decision(self, id: TensorId) -> Decision:
        if id in self.plan.tensors:
            return self.plan.tensors[id]
        return Decision(Status.REMOVED, self.tensors[id].encoding, (self.prepared.removed[id],))

    def reasons(self, id: TensorId) -> tuple[Reason, ...]:
        """The decision's; then what a pass did to it, or why it left its operator alone."""
        left_alone = self.prepared.left_alone
        passed_over = [left_alone[op.id] for op in self.graph.owners(id) if op.id in left_alone]
        changed = filter(None, [self.prepared.changed.get(id)])
        return (*self.decision(id).reasons, *changed, *passed_over[:1])

    def values_of(self, id: TensorId) -> TensorStats | None:
        """Reads a constant from the file the first time, so keep it off a UI thread."""
        return (self.stats or {}).get(id) or constant_stats(
            self.graph.stored_form(id) if id in self.graph.tensors else self.tensors[id]
        )

    def find(self, name: str) -> TensorId:
        """The one tensor with this name or id."""
        ids = self.source.names.get(name) or self.graph.names.get(name, [])
        ids = list(dict.fromkeys(ids)) or [name] * (name in self.tensors)
        if len(ids) > 1:
            raise InputError(
                f"{len(ids)} tensors are named {name!r}. Give one's id: {text.listing(ids, 'or')}."
            )
        if not ids:
            hint = text.suggestion(name, {*self.source.names, *self.graph.names})
            raise InputError(
                f"No tensor is named {name!r}.{hint or ' `quantlens inspect` lists them.'}"
            )
        return ids[0]

    @cached_property
    def reported(self) -> tuple[TensorId, ...]:
        return tuple(filter(self.has_row, self.tensors))

    def has_row(self, id: TensorId) -> bool:
        """An operator's inner values get one only where they have a scale."""
        is_inner = id in self.graph.inner_owners and id not in self.source.tensors
        return not is_inner or self.decision(id).status is Status.QUANTIZED

    @property
    def left_alone(self) -> list[Reason]:
        """Why a pass that is on passed something over, once for each place."""
        return list({id(reason): reason for reason in self.prepared.left_alone.values()}.values())


def as_it_is(graph: Graph) -> Snapshot:
    """A model with nothing done to it, to compare with."""
    prepared = Prepared(graph, graph)
    switched_off = {key: False for key, each in SETTINGS.items() if each.group == "passes"}
    selection = prepared.selection(Recipe().with_settings({"mode": "float", **switched_off}))
    return Snapshot(prepared, selection, make_plan(graph, selection, None), None, 0, False)
