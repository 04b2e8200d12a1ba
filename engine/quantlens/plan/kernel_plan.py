"""The part of a plan that no hand range changes: the kernels, and which tensors share a scale."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Set
from typing import Any

from quantlens.graph import Constant, Graph, Operator, OperatorId, TensorId, Use
from quantlens.graph.memo import per_graph
from quantlens.ops import spec_for
from quantlens.plan.carriers import integer_carried
from quantlens.plan.draft import Draft
from quantlens.plan.edges import integer_edges
from quantlens.plan.group import Group
from quantlens.plan.groups import Groups
from quantlens.plan.kernels import Choices, choose_kernels
from quantlens.plan.precision.fixed_outputs import keep_ill_fitting_outputs_float
from quantlens.plan.precision.magnified import keep_magnified_in_float
from quantlens.plan.precision.small_values import SmallValues
from quantlens.plan.precision.uneven import keep_uneven_in_float
from quantlens.plan.sharing import centre_tied_tables, share_kernels
from quantlens.plan.speed.delegated_forms import centre_matrix_operands
from quantlens.plan.speed.islands import small_islands
from quantlens.plan.speed.slow_kernels import avoid_slow_kernels
from quantlens.plan.states import follow_states


class KernelPlan:
    """Steps 1 and 2. Plans that differ only in hand ranges share one, so it never changes."""

    def __init__(self, draft: Draft, known: Choices | None = None) -> None:
        """`known` has the operators whose first choice of a kernel still holds."""
        choose_kernels(draft, known or {})
        self._first_choices = dict(draft.operators)
        keep_ill_fitting_outputs_float(draft)
        keep_uneven_in_float(draft)
        keep_magnified_in_float(draft)
        avoid_slow_kernels(draft)
        follow_states(draft)
        share_kernels(draft)
        self.small_islands = small_islands(draft)
        groups = Groups(draft, integer_carried(draft))
        self.edges = list(integer_edges(draft, groups))
        groups.tie_states()  # Again, for the forms that only the edges need.
        centre_tied_tables(draft, groups)
        centre_matrix_operands(draft, groups)

        self.graph = draft.graph
        self.kernels = dict(draft.operators)
        self.reads, self.writes = groups.reads, groups.writes
        self.groups = {group: position for position, group in enumerate(groups.all())}
        self.positions = _positions(self.graph)
        self.small_values = draft.found(SmallValues)
        self.shared_constants = _shared_constants(self.graph)
        self._groups_of = defaultdict(list)
        for group in self.groups:
            for id in group.members:
                self._groups_of[id].append(group)

    def choices_apart_from(self, stale: Set[OperatorId]) -> Choices:
        """A recurrent operator's choice also depends on the operators around its state."""
        choices = self._first_choices.copy()
        for id in (*stale, *_recurrent(self.graph)):
            choices.pop(id, None)
        return choices

    def compared_with(self, old: "KernelPlan") -> tuple[dict[Group, Group], set[TensorId]]:
        """The old plan's equal of each group that has one, and the tensors grouped otherwise."""
        twins: dict[Group, Group] = {}
        moved: list[TensorId | Use] = [
            edge[0] for edge in (*old.edges, *self.edges)
        ]  # They are few.
        sides: list[tuple[Mapping[Any, Group], Mapping[Any, Group]]]
        sides = [(self.writes, old.writes), (self.reads, old.reads)]
        for ends, old_ends in sides:
            for end, group in ends.items():
                twin = old_ends.get(end)
                if twin and group not in twins and twin.is_like(group):
                    twins[group] = twin
                elif not twin or twins.get(group) is not twin:
                    moved.append(end)
            moved += old_ends.keys() - ends.keys()
        regrouped = {id for group in self.groups if group not in twins for id in group.members}
        return twins, regrouped | {end.tensor if isinstance(end, Use) else end for end in moved}

    def groups_of(self, tensors: Iterable[TensorId]) -> set[Group]:
        return {group for id in tensors for group in self._groups_of.get(id, ())}

    def in_order(self, operators: Iterable[OperatorId]) -> list[Operator]:
        ids = sorted(set(operators), key=self.positions.__getitem__)
        return [self.graph.operators[id] for id in ids]


@per_graph
def _positions(graph: Graph) -> Mapping[OperatorId, int]:
    return {id: position for position, id in enumerate(graph.operators)}


@per_graph
def _shared_constants(graph: Graph) -> Set[Constant]:
    holders = Counter(tensor.data for tensor in graph.tensors.values())
    return {data for data, count in holders.items() if data and count > 1}


@per_graph
def _recurrent(graph: Graph) -> list[OperatorId]:
    return [id for id, operator in graph.operators.items() if spec_for(operator).states]
