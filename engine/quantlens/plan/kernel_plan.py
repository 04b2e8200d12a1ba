"""What no hand range changes in a plan: each operator's kernel, and who shares a scale."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from quantlens.graph import Operator, OperatorId, TensorId
from quantlens.plan.carriers import integer_carried
from quantlens.plan.draft import Draft
from quantlens.plan.edges import integer_edges
from quantlens.plan.group import Group
from quantlens.plan.groups import Groups
from quantlens.plan.kernels import choose_kernels
from quantlens.plan.precision.fixed_outputs import keep_ill_fitting_outputs_float
from quantlens.plan.precision.magnified import keep_magnified_in_float
from quantlens.plan.precision.small_values import SmallValues
from quantlens.plan.precision.uneven import keep_uneven_in_float
from quantlens.plan.speed.delegated_forms import centre_matrix_operands
from quantlens.plan.speed.islands import small_islands
from quantlens.plan.speed.slow_kernels import avoid_slow_kernels
from quantlens.plan.states import follow_states


class KernelPlan:
    """Steps 1 and 2. Nothing changes it once it is made, so revised plans share it."""

    def __init__(self, draft: Draft) -> None:
        choose_kernels(draft)
        keep_ill_fitting_outputs_float(draft)
        keep_uneven_in_float(draft)
        keep_magnified_in_float(draft)
        avoid_slow_kernels(draft)
        follow_states(draft)
        self.small_islands = small_islands(draft)
        groups = Groups(draft, integer_carried(draft))
        self.edges = list(integer_edges(draft, groups))
        groups.tie_feedback()  # Again, for the forms that only the edges need.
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

    def groups_of(self, tensors: Iterable[TensorId]) -> set[Group]:
        return {group for id in tensors for group in self._groups_of.get(id, ())}

    def in_order(self, operators: Iterable[OperatorId]) -> list[Operator]:
        ids = sorted(set(operators), key=self.positions.__getitem__)
        return [self.graph.operators[id] for id in ids]
