"""A plan in the making. Each step of the planner reads it and fills in its part."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from quantlens.calibrate import Stats
from quantlens.calibrate.sensitivity import Sensitivities
from quantlens.graph import Array, Encoding, Graph, Operator, OperatorId, Tensor, TensorId, Use
from quantlens.graph.ranges import Range
from quantlens.ops import HYBRID, Kernel, spec_for
from quantlens.ops.limits import row_sum_fault
from quantlens.plan.decision import INTEGER_KERNELS, Decision, OperatorDecision, Plan
from quantlens.plan.refinements import Refinements
from quantlens.plan.worklist import Worklist
from quantlens.reasons import Reason
from quantlens.recipe import Selection, Settings
from quantlens.targets.available import available_kernel

T = TypeVar("T")


class TensorRange(NamedTuple):
    """A tensor's own range, before any tie."""

    range: Range
    reasons: tuple[Reason, ...]
    exact: Encoding | None = None  # Where the model's own quantization settles the parameters.


class PlanMethod(Protocol):
    """The steps in which an accuracy method takes part in planning. See `methods.base`."""

    def choose_ranges(self, draft: "Draft") -> Mapping[TensorId, TensorRange]: ...

    def adjust_layers(self, draft: "Draft", operators: Sequence[Operator]) -> None: ...


@dataclass
class Draft:
    graph: Graph
    selection: Selection
    stats: Stats | None  # None without data.
    ranges: Mapping[TensorId, TensorRange]
    refused: Mapping[OperatorId, Reason]  # Kept in float by what an earlier iteration found.
    refinements: Refinements
    methods: Sequence[PlanMethod]
    sensitivities: Sensitivities | None  # Where a method that is on needs them.

    # What `find_kernel` has found so far, by operator and name.
    kernels: dict[tuple[OperatorId, str], Kernel | None] = field(default_factory=dict)
    findings: dict[Callable[["Draft"], Any], Any] = field(default_factory=dict)  # See `found`.
    operators: dict[OperatorId, OperatorDecision] = field(default_factory=dict)
    # The weights of each integer layer, before a large bias widens their scales.
    weights: dict[OperatorId, dict[Use, Decision]] = field(default_factory=dict)
    # What each layer's bias is corrected for: the mean input of all the layers that are alike.
    mean_inputs: dict[OperatorId, Array] = field(default_factory=dict)
    reads: dict[Use, Decision] = field(default_factory=dict)
    # Activations as their writers or the application make them, where that is an integer.
    written: dict[TensorId, Decision] = field(default_factory=dict)
    tensors: dict[TensorId, Decision] = field(default_factory=dict)  # What their rows show.
    carried_in_float: dict[TensorId, Reason] = field(default_factory=dict)
    too_coarse: dict[TensorId, Reason] = field(default_factory=dict)  # These stay integer.
    dropped: dict[OperatorId, Reason] = field(default_factory=dict)
    objections: dict[OperatorId, Reason] = field(default_factory=dict)  # For the next iteration.

    @property
    def settings(self) -> Settings:
        return self.selection.recipe.settings

    def operand(self, operator: Operator, slot: int) -> Tensor:
        return self.graph.tensors[str(operator.inputs[slot])]

    def find_kernel(self, operator: Operator, name: str) -> Kernel | None:
        """A kernel as the target and the oldest runtime have it; None if LiteRT has none."""
        if (key := (operator.id, name)) not in self.kernels:
            kernel = available_kernel(operator, self.graph, name, self.selection.settings(operator))
            why = (
                name == HYBRID
                and kernel
                and row_sum_fault(operator, self.graph, spec_for(operator))
            )
            self.kernels[key] = kernel.refused(why) if kernel and why else kernel
        return self.kernels[key]

    def kernel(self, operator: Operator, name: str) -> Kernel:
        """Like `find_kernel`, for a kernel that is known to exist."""
        kernel = self.find_kernel(operator, name)
        assert kernel is not None
        return kernel

    def found(self, search: Callable[["Draft"], T]) -> T:
        """The result of a search that reads only the graph, the statistics and the ranges.

        Drafts with the same ranges share it, so that an edit need not search the model again.
        """
        if search not in self.findings:
            self.findings[search] = search(self)
        return cast(T, self.findings[search])

    def integer_operators(
        self, among: Iterable[Operator] | None = None
    ) -> list[tuple[Operator, str]]:
        """Each integer operator with its activations' type. By default, the whole graph's."""
        operators = self.graph.operators.values() if among is None else among
        decisions = self.operators
        return [(op, k) for op in operators if (k := decisions[op.id].kernel) in INTEGER_KERNELS]

    def amend(self, operator: Operator, version: int = 1, **changes: object) -> None:
        decision = self.operators[operator.id]
        if changes or version > decision.version:
            version = max(version, decision.version)
            self.operators[operator.id] = decision._replace(version=version, **changes)  # type: ignore[arg-type]

    def plan(self) -> Plan:
        dropped = frozenset(self.dropped)
        return Plan(self.graph, self.operators, self.tensors, self.reads, self.written, dropped)

    def heeding(self, objections: Mapping[OperatorId, Reason]) -> "Draft":
        """An empty draft for the next iteration."""
        refused = {**self.refused, **objections}
        given = self.graph, self.selection, self.stats, self.ranges
        known = self.kernels, self.findings
        return Draft(*given, refused, self.refinements, self.methods, self.sensitivities, *known)

    def copy(self, selection: Selection) -> "Draft":
        """A copy to revise, so that the plan that was made from this draft stays as it is."""
        return replace(
            self,
            selection=selection,
            operators=self.operators.copy(),
            weights=self.weights.copy(),
            mean_inputs=self.mean_inputs.copy(),
            reads=self.reads.copy(),
            written=self.written.copy(),
            tensors=self.tensors.copy(),
            dropped=self.dropped.copy(),
            objections={},
        )

    def continuing(self, earlier: "Draft") -> "Draft":
        """One with this draft's inputs and findings, and an earlier one's decisions to revise."""
        return replace(
            earlier.copy(self.selection),
            ranges=self.ranges,
            refused=self.refused,
            kernels=self.kernels,
            findings=self.findings,
            carried_in_float=self.carried_in_float,
            too_coarse=self.too_coarse,
        )

    def forget(self, worklist: Worklist, kernels: Mapping[OperatorId, OperatorDecision]) -> None:
        for operator in worklist.operators:
            self.operators[operator.id] = kernels[operator.id]
            self.dropped.pop(operator.id, None)
        for use in worklist.reads:
            self.reads.pop(use, None)
        for id in worklist.tensors:
            self.written.pop(id, None)
