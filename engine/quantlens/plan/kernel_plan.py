"""The part of a plan that no hand range changes: the kernels, and which tensors share a scale."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Set

from quantlens.graph import Operator, OperatorId, TensorId, Use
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
        self.positions = {id: position for position, id in enumerate(self.kernels)}
        self.small_values = SmallValues(draft)
        holders = Counter(tensor.data for tensor in self.graph.tensors.values())
        self.shared_constants = {data for data, count in holders.items() if data and count > 1}
        self._groups_of = defaultdict(list)
        for group in self.groups:
            for id in group.members:
                self._groups_of[id].append(group)

    def choices_apart_from(self, stale: Set[OperatorId]) -> Choices:
        """A recurrent operator's choice also depends on the operators around its state."""
        operators = self.graph.operators
        return {
            id: choice
            for id, choice in self._first_choices.items()
            if id not in stale and not spec_for(operators[id]).states
        }

    def compared_with(self, old: "KernelPlan") -> tuple[dict[Group, Group], set[TensorId]]:
        """The old plan's equal of each group that has one, and the tensors grouped otherwise."""
        ends, old_ends = ({**each.reads, **each.writes} for each in (self, old))
        twins, regrouped = {}, set[TensorId]()
        for group, end in {group: end for end, group in ends.items()}.items():
            if end in old_ends and old_ends[end].is_like(group):
                twins[group] = old_ends[end]
        for group in self.groups.keys() - twins.keys():
            regrouped.update(group.members)
        moved = [end for end, group in ends.items() if twins.get(group) is not old_ends.get(end)]
        # Few models have more than a few edges, so theirs are simply decided again.
        moved += [*old_ends.keys() - ends.keys(), *(edge[0] for edge in (*old.edges, *self.edges))]
        return twins, regrouped | {end.tensor if isinstance(end, Use) else end for end in moved}

    def groups_of(self, tensors: Iterable[TensorId]) -> set[Group]:
        return {group for id in tensors for group in self._groups_of.get(id, ())}

    def in_order(self, operators: Iterable[OperatorId]) -> list[Operator]:
        ids = sorted(set(operators), key=self.positions.__getitem__)
        return [self.graph.operators[id] for id in ids]
