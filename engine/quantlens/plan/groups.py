"""Step 2: join the tensors that must share a scale."""

from collections.abc import Sequence
from functools import reduce

from quantlens.blocks import find_caches
from quantlens.graph import Operator, Params, TensorId, Use
from quantlens.graph.ranges import Range, retyped, union
from quantlens.ops import spec_for
from quantlens.ops.control_flow import Carried
from quantlens.plan.decision import INTEGER_KERNELS
from quantlens.plan.draft import Draft
from quantlens.plan.group import WORST_RATIO, Group, Pin
from quantlens.plan.kernels import ranged_uses
from quantlens.reasons.ranges import FIXED
from quantlens.recipe.feedback import feedback_pairs
from quantlens.targets import TARGETS

# A rescaled copy is made for a join rather than cost anything else this factor of its levels.
_WORTH_A_COPY = 4
_WORTH_A_COPY_WHEN_STARVED = 1.25  # Where one of the parts is down to a few levels already.


class Groups:
    def __init__(self, draft: Draft, carried: Sequence[tuple[Carried, str]]) -> None:
        self._draft, self._uses = draft, ranged_uses(draft.graph)
        self._tied_by_target = TARGETS[draft.settings.target].same_scale
        self._forms: dict[tuple[TensorId, str], Group] = {}
        self._reads: dict[Use, Group] = {}
        self._writes: dict[TensorId, Group] = {}

        # Pins spread through plain ties first, so that a join can see which inputs are fixed.
        integer = draft.integer_operators()
        joins = [each for each in integer if not self._connect(*each)]
        self.tie_states()
        for operator, dtype in joins:
            self._join(operator, self._uses[operator.id], self._outputs(operator), dtype)
        for (operators, reads, writes), dtype in carried:
            self._writes |= {id: self.form(id, dtype) for id in writes}
            self._join(operators[0], reads, writes, dtype)
        for operator, _ in integer:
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

    def form(self, id: TensorId, dtype: str) -> Group:
        """The group of a tensor in one integer type. Each use of a constant has its own."""
        if group := self.find(id, dtype):
            return group
        group, own = self._alone(id, dtype), self._draft.ranges.get(id)
        if own and own.exact and (own.exact.dtype == "int16") == (dtype == "int16"):
            params = retyped(own.exact, dtype).params
            group.pin = Pin(params, id, own.reasons[0]) if params else None
        tensor = self._draft.graph.tensors[id]
        if not tensor.data or tensor.is_variable:
            self._forms[id, dtype] = group
        return group

    def read_alone(self, use: Use, dtype: str) -> Group:
        self._reads[use] = self._alone(use.tensor, dtype)
        return self._reads[use]

    def tie_states(self) -> None:
        """A state that leaves the model and comes back has one scale at all of its ends."""
        self._tie_feedback()
        caches = {ends[0]: ends for ends in find_caches(self._draft.graph).values()}
        for ends in caches.values():
            for dtype in INTEGER_KERNELS:
                if any(self.find(id, dtype) for id in ends):
                    cache = reduce(Group.merged, (self.form(id, dtype) for id in ends))
                    cache.has_joined = cache.is_computed_with = True

    def _tie_feedback(self) -> None:
        for input, output in feedback_pairs(self._draft.graph, self._draft.settings).items():
            for dtype in INTEGER_KERNELS:
                if (leaving := self.find(output, dtype)) is None:
                    continue
                entering = self.form(input, dtype)
                if not entering.pin and not (leaving.pin and entering.has_joined):
                    state = leaving.merged(entering)
                    state.has_joined = state.is_computed_with = True

    def _alone(self, id: TensorId, dtype: str) -> Group:
        own = self._draft.ranges.get(id)
        return Group(dtype, {id: None}, own.range if own else Range(0.0, 0.0))

    def _outputs(self, operator: Operator) -> list[TensorId]:
        return [id for id in operator.outputs if self._draft.graph.tensors[id].is_float]

    def _write(self, operator: Operator, id: TensorId, dtype: str, fixed: Params | None) -> Group:
        group = self._writes[id] = self.form(id, dtype)
        if fixed:
            scale, zero_point = fixed.largest_scale, int(fixed.zero_point[0])
            kernel = self._draft.operators[operator.id].kernel
            reason = FIXED(
                operator=operator.label, dtype=kernel, scale=scale, zero_point=zero_point
            )
            group.pin = Pin(fixed, id, reason)
        return group

    def _connect(self, operator: Operator, dtype: str) -> bool:
        """Give an operator's operands their groups. False for a join, which is left for later."""
        spec, uses = spec_for(operator), self._uses[operator.id]
        kernel = self._draft.kernel(operator, dtype)
        outputs = [
            self._write(operator, id, dtype, kernel.output) for id in self._outputs(operator)
        ]
        if spec.same_scale or operator.kind in self._tied_by_target:
            for group in outputs:
                group.pin = None  # It follows its input, whatever the model converts it to next.
            sets_state = any(self._draft.graph.tensors[id].is_variable for id in operator.outputs)
            if len(uses) != 1 or spec.zero_centred or sets_state:
                return False
            self._reads[uses[0]] = self.form(uses[0].tensor, dtype)
            for group in outputs:
                self._reads[uses[0]].merged(group, operator)
            return True

        for use in uses:
            narrow = dtype == "int16" and self._is_weights(operator, use)
            group = self.form(
                use.tensor, "int8" if narrow else kernel.slot_types.get(use.slot, dtype)
            )
            self._reads[use], group.is_computed_with = group, True
            if use.slot in spec.states:
                self._writes[use.tensor], group.exponents = (
                    group,
                    kernel.powers_of_two.get(use.slot),
                )
            if use.slot == spec.output_state:
                outputs[0].merged(group, operator)
        for id, inner in zip(operator.intermediates, spec.inner(operator), strict=False):
            group = self._write(operator, id, inner.dtype, inner.fixed)
            if inner.is_output:
                outputs[0].merged(group, operator)
            else:
                group.zero_centred = True
        return True

    def _join(
        self, operator: Operator, uses: Sequence[Use], outputs: Sequence[TensorId], dtype: str
    ) -> None:
        """Inputs that cannot or should not share the result's scale are read through a copy."""
        joined = Group(dtype)
        for id in outputs:
            joined = joined.merged(self.form(id, dtype), operator)
        inputs = [self.form(use.tensor, dtype) for use in uses]
        copies = [self._alone(use.tensor, dtype) for use in uses]
        spec = spec_for(operator)
        is_plain = spec.same_scale and not spec.zero_centred and not joined.has_joined
        same_pin = len({group.pin and group.pin.params for group in inputs}) == 1
        joined.pin = inputs[0].pin if is_plain and same_pin and not joined.exponents else None
        needed = union(group.range for group in (joined, *copies)).span
        narrowest = min((copy.range.span for copy in copies if copy.range.span), default=needed)
        is_starved = needed > WORST_RATIO[dtype] * narrowest
        tolerated = _WORTH_A_COPY_WHEN_STARVED if is_starved else _WORTH_A_COPY
        for use, group, copy in zip(uses, inputs, copies, strict=True):
            group = group.root
            would_lose = group.is_computed_with and 0 < group.range.span * _WORTH_A_COPY < needed
            would_widen = group.range.span > tolerated * needed > 0
            apart = not joined.pin and (group.pin or would_lose or would_widen)
            is_state = self._draft.graph.tensors[use.tensor].is_variable
            joined = self._reads[use] = joined.merged(
                copy if apart and not is_state else group, operator
            )
        joined.has_joined = True

    @staticmethod
    def _is_weights(operator: Operator, use: Use) -> bool:
        spec = spec_for(operator)
        return use.slot in spec.weights and not spec.any_operand_as_weights

    def _centre(self, operator: Operator) -> None:
        spec = spec_for(operator)
        for use in self._uses[operator.id]:
            if not spec.zero_centred and use.slot not in spec.weights:
                continue
            group = self._reads[use].root
            if spec.zero_centred or (self._is_weights(operator, use) and group.dtype != "uint8"):
                if group.pin and group.pin.params.zero_point.any():
                    group = self._reads[use] = self._alone(use.tensor, group.dtype)
                group.zero_centred = True
