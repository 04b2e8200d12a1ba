"""One attempt at a plan, made afresh or revised for other hand ranges.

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
from quantlens.plan.fitting import shift_biases
from quantlens.plan.float_activations import plan_float_operator
from quantlens.plan.frame import Frame
from quantlens.plan.guards import finish_operator
from quantlens.plan.layers import choose_weights, plan_layer
from quantlens.plan.region import Region
from quantlens.plan.scales import Scales
from quantlens.plan.uneven import note_uneven_joins
from quantlens.plan.verdicts import verdict
from quantlens.recipe import Selection


@dataclass(frozen=True)
class Attempt:
    frame: Frame
    scales: Scales
    draft: Draft  # If it has objections, another attempt follows.
    touched: Touched = Touched()  # noqa: RUF009  Immutable. By the last revision.

    @classmethod
    def afresh(cls, draft: Draft) -> Self:
        graph, frame = draft.graph, Frame(draft)
        whole = Region.of(graph, list(graph.operators.values()), graph.tensors)
        choose_weights(draft, draft.integer_operators())
        scales = Scales(draft, frame)
        scales.settle(frame.groups.keys(), whole.operators)
        _decide(draft, frame, scales, whole)
        draft.tensors = {id: verdict(draft, tensor) for id, tensor in graph.tensors.items()}
        return cls(frame, scales, draft)

    def revised(self, selection: Selection, edited: Set[TensorId]) -> "Attempt":
        """`edited` has the tensors whose hand ranges differ in `selection`."""
        frame, graph, draft = self.frame, self.frame.graph, self.draft.copy(selection)
        readers = [reader for id in edited for reader in graph.readers(id)]
        choose_weights(draft, draft.integer_operators(readers))
        scales = self.scales.copy(draft)
        moved = scales.settle(frame.groups_of(edited), readers)

        reached = {*edited, *(id for group in moved for id in group.members)}
        # A lookup's result has its table's scale.
        reached |= {id for each in readers for id in each.outputs if id not in frame.writes}
        operators = {each.id for each in graph.around(*reached)} | self.draft.objections.keys()
        for layer in self._regrouped(frame.in_order(operators), edited, scales):
            operators.add(layer.id)
            draft.mean_inputs.pop(layer.id, None)
        region = Region.of(graph, frame.in_order(operators), reached)
        draft.forget(region, frame.kernels)
        _decide(draft, frame, scales, region)

        reread = (use for use in region.reads if draft.reads.get(use) != self.draft.reads.get(use))
        shown = {*region.tensors, *(use.tensor for use in reread)}
        draft.tensors.update({id: verdict(draft, graph.tensors[id]) for id in shown})
        return Attempt(frame, scales, draft, Touched(shown, operators))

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
            others = self.frame.graph.readers(weights)
            yield from (each for each in others if scales.scale_of(each.use(0)) in input_scales)


def _decide(draft: Draft, frame: Frame, scales: Scales, region: Region) -> None:
    """Steps 5 and 6."""
    integer = draft.integer_operators(region.operators)
    scales.record(region)
    plan_edges(draft, frame.edges, scales, region)
    for operator, dtype in integer:
        plan_layer(draft, operator, dtype)
        finish_operator(draft, operator, dtype)
    note_uneven_joins(draft, integer)
    for operator in region.operators:
        plan_float_operator(draft, operator)
        if draft.operators[operator.id].kernel == HYBRID:
            bound_accumulator(draft, operator)
    shift_biases(draft, region.operators)
    plan_conversions(draft, region)
    frame.small_values.object_to_coarse_steps(draft)
