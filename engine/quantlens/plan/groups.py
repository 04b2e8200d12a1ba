"""Step 2: join the tensors that must share a scale."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from quantlens.graph import Operator, Params, TensorId, Use
from quantlens.numerics.ranges import Range, retyped, union
from quantlens.ops import spec_for
from quantlens.ops.control_flow import Carried
from quantlens.plan.draft import Draft
from quantlens.plan.kernels import ranged_slots
from quantlens.reasons import Reason
from quantlens.reasons.ranges import FIXED
from quantlens.recipe.feedback import feedback_pairs

# A tensor with other readers keeps its own scale rather than lose this factor in a join.
_WORTH_A_COPY = 4


class Pin(NamedTuple):
    """Parameters that no range can change."""

    params: Params
    tensor: TensorId
    reason: Reason


@dataclass(eq=False)
class Group:
    dtype: str
    # Each member, and the operator that ties it to the others.
    members: dict[TensorId, Operator | None] = field(default_factory=dict)
    pin: Pin | None = None
    zero_centred: bool = False
    has_joined: bool = False  # It holds the values of more than one writer.
    merged_into: "Group | None" = None

    @property
    def root(self) -> "Group":
        group = self
        while group.merged_into:
            group = group.merged_into
        return group


class Groups:
    def __init__(self, draft: Draft, carried: Sequence[tuple[Carried, str]]) -> None:
        self._draft = draft
        self._forms: dict[tuple[TensorId, str], Group] = {}
        self._reads: dict[Use, Group] = {}
        self._writes: dict[TensorId, Group] = {}

        # Pins spread through plain ties first, so that a join can see which inputs are fixed.
        joins = [each for each in draft.integer_operators() if not self._connect(*each)]
        self._tie_feedback()
        for operator, dtype in joins:
            self._join(operator, self._uses(operator), self._outputs(operator), dtype)
        for (operators, reads, writes), dtype in carried:
            self._writes |= {id: self.form(id, dtype) for id in writes}
            self._join(operators[0], reads, writes, dtype, may_pin=False)
        for operator, _ in draft.integer_operators():
            self._centre(operator)

    @property
    def reads(self) -> dict[Use, Group]:
        return {use: group.root for use, group in self._reads.items()}

    @property
    def writes(self) -> dict[TensorId, Group]:
        return {id: group.root for id, group in self._writes.items()}

    def all(self) -> list[Group]:
        groups = (*self._forms.values(), *self._reads.values())
        return list(dict.fromkeys(group.root for group in groups))

    def find(self, tensor: TensorId, dtype: str) -> Group | None:
        group = self._forms.get((tensor, dtype))
        return group.root if group else None

    def form(self, tensor: TensorId, dtype: str) -> Group:
        """The group of a tensor in one integer type. Each use of a constant has its own."""
        if group := self.find(tensor, dtype):
            return group
        group = Group(dtype, {tensor: None})
        own = self._draft.ranges.get(tensor)
        if (
            own
            and own.exact
            and (own.exact.dtype == dtype or "int16" not in (own.exact.dtype, dtype))
        ):
            params = retyped(own.exact, dtype).params
            assert params is not None
            group.pin = Pin(params, tensor, own.reasons[0])
        if not self._is_constant(tensor):
            self._forms[tensor, dtype] = group
        return group

    def _is_constant(self, id: TensorId) -> bool:
        tensor = self._draft.graph.tensors[id]
        return tensor.data is not None and not tensor.is_variable

    def _uses(self, operator: Operator) -> list[Use]:
        slots = ranged_slots(self._draft, operator, spec_for(operator))
        return [Use(operator.id, slot, str(operator.inputs[slot])) for slot in slots]

    def _outputs(self, operator: Operator) -> list[TensorId]:
        return [id for id in operator.outputs if self._draft.graph.tensors[id].is_float]

    def _connect(self, operator: Operator, dtype: str) -> bool:
        """Give an operator's operands their groups. False if it joins several, which waits."""
        spec, uses, outputs = spec_for(operator), self._uses(operator), self._outputs(operator)
        kernel = spec.kernels[dtype]
        for id in outputs:
            group = self._writes[id] = self.form(id, dtype)
            if spec.same_scale:
                group.pin = None  # It follows its input, whatever the model converts it to next.
            if kernel.output:
                scale, zero_point = kernel.output.largest_scale, int(kernel.output.zero_point[0])
                fixed = FIXED(
                    operator=operator.label, dtype=dtype, scale=scale, zero_point=zero_point
                )
                group.pin = Pin(kernel.output, id, fixed)
        for use in uses:
            narrow = (
                dtype == "int16" and use.slot in spec.weights and not spec.any_operand_as_weights
            )
            slot_type = "int8" if narrow else kernel.slot_types.get(use.slot, dtype)
            self._reads[use] = self.form(use.tensor, slot_type)
        if not spec.same_scale:
            return True
        if len(uses) != 1 or spec.zero_centred:
            return False
        for id in outputs:
            self._merge(self._reads[uses[0]], self._writes[id])
            self._reads[uses[0]].root.members[id] = operator
        members = self._reads[uses[0]].root.members
        members[uses[0].tensor] = members[uses[0].tensor] or operator
        return True

    def _join(
        self,
        operator: Operator,
        uses: Sequence[Use],
        outputs: Sequence[TensorId],
        dtype: str,
        may_pin: bool = True,
    ) -> None:
        joined = Group(dtype)
        for id in outputs:
            joined = self._merge(joined, self.form(id, dtype))
        inputs = [self.form(use.tensor, dtype) for use in uses]
        pins = {group.pin and group.pin.params for group in inputs}
        inherits = may_pin and not joined.has_joined and not spec_for(operator).zero_centred
        joined.pin = inputs[0].pin if inherits and len(pins) == 1 else None
        whole = self._range([use.tensor for use in uses])
        for use, group in zip(uses, inputs, strict=True):
            apart = group.root.pin is not None or self._deserves_own_scale(use, whole)
            if joined.pin or not apart:
                joined = self._merge(joined, group)
            joined.members[use.tensor] = joined.members.get(use.tensor) or operator
            self._reads[use] = joined
        joined.members.update(dict.fromkeys(outputs, operator))
        joined.has_joined = True

    def _range(self, tensors: Sequence[TensorId]) -> Range:
        ranges = self._draft.ranges
        return union([Range(0, 0), *(ranges[id].range for id in tensors if id in ranges)])

    def _deserves_own_scale(self, use: Use, whole: Range) -> bool:
        shared = len(self._draft.graph.readers(use.tensor)) > 1
        span = self._range([use.tensor]).span
        return (
            shared and not self._is_constant(use.tensor) and 0 < span * _WORTH_A_COPY < whole.span
        )

    def _tie_feedback(self) -> None:
        """A state that leaves the model and comes back has one scale at both ends."""
        for input, output in feedback_pairs(self._draft.graph, self._draft.settings).items():
            written = self._writes.get(output)
            read = written and self.find(input, written.dtype)
            if written and read and not read.pin:
                self._merge(written, read).has_joined = True

    def _centre(self, operator: Operator) -> None:
        spec = spec_for(operator)
        for use in self._uses(operator):
            group = self._reads[use].root
            is_weights = use.slot in spec.weights and not spec.any_operand_as_weights
            if spec.zero_centred or (is_weights and group.dtype != "uint8"):
                if group.pin and group.pin.params.zero_point.any():
                    group = self._reads[use] = Group(group.dtype, {use.tensor: operator})
                group.zero_centred = True

    @staticmethod
    def _merge(first: Group, second: Group) -> Group:
        large, small = first.root, second.root
        if large is not small:
            pin = large.pin or small.pin
            if len(large.members) < len(small.members):
                large, small = small, large
            for id, tie in small.members.items():
                large.members[id] = large.members.get(id) or tie
            large.pin, large.has_joined = pin, large.has_joined or small.has_joined
            small.merged_into = large
        return large
