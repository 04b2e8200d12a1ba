"""One iteration at a plan, made afresh or revised for other hand ranges.

Both run the same steps. A revision runs them on the few operators that the edit reaches, and keeps
the other decisions, so its cost follows the edit rather than the model.
"""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass
from typing import Self

from quantlens.graph import Operator, TensorId
from quantlens.ops import HYBRID
from quantlens.plan.accumulator import bound_accumulator
from quantlens.plan.decision import Touched
from quantlens.plan.draft import Draft
from quantlens.plan.edges import plan_conversions, plan_edges
from quantlens.plan.fitting import apply_fitted_biases
from quantlens.plan.float_activations import plan_float_operator
from quantlens.plan.guards import finish_operator
from quantlens.plan.kernel_plan import KernelPlan
from quantlens.plan.layers import choose_weights, plan_layer
from quantlens.plan.precision.uneven import note_uneven_joins
from quantlens.plan.scales import Scales
from quantlens.plan.tensor_decisions import tensor_decision
from quantlens.plan.worklist import Worklist
from quantlens.recipe import Selection


@dataclass(frozen=True)
class Iteration:
    kernel_plan: KernelPlan
    scales: Scales
    draft: Draft  # If it has objections, another iteration follows.
    touched: Touched = Touched()  # noqa: RUF009  Immutable. By the last revision.

    @classmethod
    def afresh(cls, draft: Draft) -> Self:
        graph, kernel_plan = draft.graph, KernelPlan(draft)
        whole = Worklist.of(graph, list(graph.operators.values()), graph.tensors)
        choose_weights(draft, draft.integer_operators())
        scales = Scales(draft, kernel_plan)
        scales.settle(kernel_plan.groups.keys(), whole.operators)
        _decide(draft, kernel_plan, scales, whole)
        draft.tensors = {id: tensor_decision(draft, tensor) for id, tensor in graph.tensors.items()}
        return cls(kernel_plan, scales, draft)

    def revised(self, selection: Selection, edited: Set[TensorId]) -> "Iteration":
        """`edited` has the tensors whose hand ranges differ in `selection`."""
        kernel_plan, graph, draft = (
            self.kernel_plan,
            self.kernel_plan.graph,
            self.draft.copy(selection),
        )
        readers = [reader for id in edited for reader in graph.readers(id)]
        choose_weights(draft, draft.integer_operators(readers))
        scales = self.scales.copy(draft)
        moved = scales.settle(kernel_plan.groups_of(edited), readers)

        reached = {*edited, *(id for group in moved for id in group.members)}
        # A lookup's result has its table's scale.
        reached |= {id for each in readers for id in each.outputs if id not in kernel_plan.writes}
        operators = {each.id for each in graph.around(*reached)} | self.draft.objections.keys()
        for layer in self._regrouped(kernel_plan.in_order(operators), edited, scales):
            operators.add(layer.id)
            draft.mean_inputs.pop(layer.id, None)
        worklist = Worklist.of(graph, kernel_plan.in_order(operators), reached)
        draft.forget(worklist, kernel_plan.kernels)
        _decide(draft, kernel_plan, scales, worklist)

        reread = (
            use for use in worklist.reads if draft.reads.get(use) != self.draft.reads.get(use)
        )
        shown = {*worklist.tensors, *(use.tensor for use in reread)}
        draft.tensors.update({id: tensor_decision(draft, graph.tensors[id]) for id in shown})
        return Iteration(kernel_plan, scales, draft, Touched(shown, operators))

    def _regrouped(
        self, operators: list[Operator], edited: Set[TensorId], scales: Scales
    ) -> Iterator[Operator]:
        """Layers with the same weights and input scale share one correction of their bias, so one
        that changes either affects those that it leaves and those that it joins."""
        moves: dict[TensorId, set[float | None]] = defaultdict(set)
        for layer in (each for each in operators if each.id in self.draft.mean_inputs):
            before, after = (each.scale_of(layer.use(0)) for each in (self.scales, scales))
            if before != after or layer.inputs[1] in edited:
                moves[str(layer.inputs[1])] |= {before, after}
        for weights, input_scales in moves.items():
            others = self.kernel_plan.graph.readers(weights)
            yield from (each for each in others if scales.scale_of(each.use(0)) in input_scales)


def _decide(draft: Draft, kernel_plan: KernelPlan, scales: Scales, worklist: Worklist) -> None:
    """Steps 5 and 6."""
    integer = draft.integer_operators(worklist.operators)
    scales.record(worklist)
    plan_edges(draft, kernel_plan.edges, scales, worklist)
    for operator, dtype in integer:
        plan_layer(draft, operator, dtype)
        finish_operator(draft, operator, dtype)
    note_uneven_joins(draft, integer)
    for operator in worklist.operators:
        plan_float_operator(draft, operator)
        if draft.operators[operator.id].kernel == HYBRID:
            bound_accumulator(draft, operator)
    apply_fitted_biases(draft, worklist.operators)
    for method in draft.methods:
        method.adjust_layers(draft, worklist.operators)
    plan_conversions(draft, worklist)
    kernel_plan.small_values.object_to_coarse_steps(draft)
