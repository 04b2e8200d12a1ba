"""One iteration at a plan: made afresh, or revised for other hand ranges or other settings.

All run the same steps. A revision runs the later ones only on the few operators that the edit
reaches, and keeps the other decisions.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Self

from quantlens.graph import Operator, OperatorId, TensorId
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
from quantlens.plan.sharing import share_scales
from quantlens.plan.tensor_decisions import tensor_decision
from quantlens.plan.worklist import Worklist
from quantlens.reasons import Reason
from quantlens.recipe import Selection


@dataclass(frozen=True)
class Iteration:
    kernel_plan: KernelPlan
    scales: Scales
    draft: Draft
    touched: Touched = Touched()  # noqa: RUF009  Immutable. By the last revision.

    @property
    def objections(self) -> Mapping[OperatorId, Reason]:
        """The operators that another iteration must keep in float.

        Most objections show only once the scales are known. Small islands come last, since the
        others make new islands, and give better reasons.
        """
        return self.draft.objections or self.kernel_plan.small_islands.objections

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

    def with_other_ranges(self, selection: Selection, edited: Set[TensorId]) -> "Iteration":
        """`edited` has the tensors whose hand ranges differ in `selection`."""
        draft = self.draft.copy(selection)
        return self._revised(self.kernel_plan, self.scales.copy(draft), draft, edited)

    def with_other_kernels(self, empty: Draft, edited: Touched) -> "Iteration":
        """For a draft in which these operators have other settings, or others are refused."""
        old, graph = self.draft, empty.graph
        stale = {*edited.operators, *_differing(old.refused, empty.refused)}
        empty.kernels.update((k, v) for k, v in old.kernels.copy().items() if k[0] not in stale)
        if not (reranged := _differing(old.ranges, empty.ranges)):
            empty.findings = old.findings
        kernel_plan = KernelPlan(empty, self.kernel_plan.choices_apart_from(stale))
        twins, regrouped = kernel_plan.compared_with(self.kernel_plan)
        changed = kernel_plan.in_order(
            {*edited.operators, *_differing(self.kernel_plan.kernels, kernel_plan.kernels)}
        )
        operands = {
            graph.tensors[id]
            for each in changed
            for id in (*each.inputs, *each.outputs, *each.intermediates)
            if id
        }
        tensors = {*edited.tensors, *regrouped, *(each.id for each in operands if each.is_float)}
        tensors |= reranged | _differing(old.carried_in_float, empty.carried_in_float)
        tensors |= _differing(old.too_coarse, empty.too_coarse)

        draft = empty.continuing(old)
        for operator in changed:
            draft.operators[operator.id] = kernel_plan.kernels[operator.id]
            draft.weights.pop(operator.id, None)
        scales = self.scales.regrouped(draft, kernel_plan, twins)
        stored = {form.id for each in operands for form in (each, graph.stored_form(each.id))}
        return self._revised(kernel_plan, scales, draft, tensors, changed, stored)

    def _revised(
        self,
        kernel_plan: KernelPlan,
        scales: Scales,
        draft: Draft,
        edited: Set[TensorId],
        changed: Sequence[Operator] = (),
        also_shown: Set[TensorId] = frozenset(),
    ) -> "Iteration":
        """Decide again around the `edited` tensors and the `changed` operators."""
        graph = kernel_plan.graph
        readers = [*changed, *(reader for id in edited for reader in graph.readers(id))]
        choose_weights(draft, draft.integer_operators(readers))
        moved = scales.settle(kernel_plan.groups_of(edited), graph.around(*edited))

        reached = {*edited, *(id for group in moved for id in group.members)}
        # A lookup's result has its table's scale.
        reached |= {id for each in readers for id in each.outputs if id not in kernel_plan.writes}
        operators = {each.id for each in (*changed, *graph.around(*reached))}
        operators |= self.draft.objections.keys()
        for layer in self._sharing_corrections(kernel_plan.in_order(operators), edited, scales):
            operators.add(layer.id)
            draft.mean_inputs.pop(layer.id, None)
        sharing = draft.selection.sharing
        operators |= {each.layer.id for id in operators for each in sharing.get(id, ())}
        worklist = Worklist.of(graph, kernel_plan.in_order(operators), reached)
        draft.forget(worklist, kernel_plan.kernels)
        _decide(draft, kernel_plan, scales, worklist)

        reread = (
            use for use in worklist.reads if draft.reads.get(use) != self.draft.reads.get(use)
        )
        shown = {*worklist.tensors, *also_shown, *(use.tensor for use in reread)}
        draft.tensors.update({id: tensor_decision(draft, graph.tensors[id]) for id in shown})
        return Iteration(kernel_plan, scales, draft, Touched(shown, operators))

    def _sharing_corrections(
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


def _differing(before: Mapping[str, object], after: Mapping[str, object]) -> set[str]:
    """The keys that only one has, and those whose values differ."""
    if before == after:
        return set()
    changed = {id for id, old in before.items() if (new := after.get(id)) is not old and new != old}
    return changed | (after.keys() - before.keys())


def _decide(draft: Draft, kernel_plan: KernelPlan, scales: Scales, worklist: Worklist) -> None:
    """Steps 5 and 6: weights and biases, then the edges and the model's own conversions."""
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
    share_scales(draft, worklist.operators)
    apply_fitted_biases(draft, worklist.operators)
    for method in draft.methods:
        method.adjust_layers(draft, worklist.operators)
    plan_conversions(draft, worklist)
    kernel_plan.small_values.object_to_coarse_steps(draft)
