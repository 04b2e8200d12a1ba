"""From a plan to the graph that it describes."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from quantlens._util.progress import Progress
from quantlens.graph import FLOAT, Encoding, Graph, Operator, Subgraph, Tensor, TensorId, Use
from quantlens.graph.ranges import retyped
from quantlens.ops import HYBRID, spec_for
from quantlens.ops.option_versions import version_for_options
from quantlens.plan import Decision, Plan, Status
from quantlens.plan.apply.constants import ConstantEncoder
from quantlens.plan.apply.detours import with_detours
from quantlens.plan.apply.in_place import with_safe_chains
from quantlens.plan.apply.metadata import updated_metadata
from quantlens.plan.apply.versions import with_guarding_versions
from quantlens.plan.decision import Fitted
from quantlens.plan.edges import converts_directly

_DEQUANTIZE_VERSIONS = {"uint8": 1, "int8": 2, "int16": 3, "float16": 3, "int4": 6}
_PER_CHANNEL_DEQUANTIZE_VERSION = 5


def apply_plan(plan: Plan, source: Graph, progress: Progress, min_runtime: str) -> Graph:
    """`source` is the model before any pass."""
    encoder = ConstantEncoder()
    rewriters = (_Rewriter(plan, source, each, encoder) for each in plan.graph.subgraphs)
    result = plan.graph.with_subgraphs(each.result(progress) for each in rewriters)
    progress.raise_if_cancelled()
    if plan.written:
        result = with_detours(with_safe_chains(result), min_runtime)
    if result.format == "tflite":
        result = with_guarding_versions(result, source)
    return updated_metadata(result, source)


class _Rewriter:
    def __init__(
        self, plan: Plan, source: Graph, subgraph: Subgraph, encoder: ConstantEncoder
    ) -> None:
        self._source = source
        self._plan, self._subgraph, self._encoder = plan, subgraph, encoder
        self._operators: list[Operator] = []
        self._tensors = dict(subgraph.tensors)
        self._forms: dict[tuple[TensorId, Encoding], TensorId] = {}
        self._constants: dict[tuple[TensorId, Encoding, Fitted | None, bool], TensorId] = {}

    def result(self, progress: Progress) -> Subgraph:
        for id in filter(self._plan.written.__contains__, self._subgraph.tensors):
            progress.raise_if_cancelled()
            self._tensors[id] = _activation(self._tensors[id], self._plan.as_written(id))
        for operator in self._subgraph.operators:
            progress.raise_if_cancelled()
            if operator.id not in self._plan.dropped:
                self._operators.append(self._rewritten(operator))
        outputs = tuple(self._output(use) for use in self._subgraph.output_uses())
        return self._subgraph.rewritten(self._operators, self._tensors.values(), outputs=outputs)

    def _rewritten(self, operator: Operator) -> Operator:
        decision = self._plan.operators[operator.id]
        inputs = list(operator.inputs)
        for use in operator.uses():
            inputs[use.slot] = self._provide(use)
        if decision.added_bias:
            slot = spec_for(operator).biases[0]
            inputs += [None] * (slot + 1 - len(inputs))
            inputs[slot] = self._new_bias(operator, decision.added_bias)
        inner = [
            id for id in operator.intermediates if decision.is_integer or id in self._source.tensors
        ]
        version = decision.version
        if decision.is_integer or decision.kernel == HYBRID:
            version = max(version, version_for_options(operator, self._plan.graph))
        operator = replace(
            operator, inputs=tuple(inputs), intermediates=tuple(inner), version=version
        )
        return operator.with_options(decision.options) if decision.options else operator

    def _output(self, use: Use) -> TensorId:
        """The tensor that leaves the subgraph keeps the output's name."""
        id, decision = self._provide(use), self._plan.reads.get(use)
        final_dequantize = decision is not None and decision.status is Status.REMOVED
        inputs = self._subgraph.inputs
        if id != use.tensor and not final_dequantize and id not in inputs:
            inner, name = self._tensors[use.tensor], self._subgraph.tensors[use.tensor].name
            self._tensors[id] = replace(self._tensors[id], name=name)
            if use.tensor not in inputs:
                self._tensors[use.tensor] = replace(inner, name=f"{name}_{inner.dtype}")
        return id

    def _provide(self, use: Use) -> TensorId:
        """The tensor in the encoding that this use reads, made here if this is its first."""
        tensor, wanted = self._subgraph.tensors[use.tensor], self._plan.as_read(use)
        if tensor.data and not tensor.is_variable and self._changes(use):
            stored = self._constant(tensor, use)
            return self._converted(stored, FLOAT) if self._plan.reads[use].restored else stored
        writer = self._plan.graph.writers.get(tensor.id)
        if writer and writer.kind in ("DEQUANTIZE", "QUANTIZE"):
            source = str(writer.inputs[0])
            have = self._tensors[source].encoding
            shortcut = writer.kind == "DEQUANTIZE" and (
                have == wanted or converts_directly(have, wanted)
            )
            if shortcut or writer.id in self._plan.dropped:
                return self._converted(self._provide(next(writer.uses())), wanted)
        return self._converted(tensor.id, wanted)

    def _changes(self, use: Use) -> bool:
        stored = self._subgraph.tensors[use.tensor].encoding
        return self._plan.as_read(use) != stored or self._plan.fitted(use) is not None

    def _constant(self, tensor: Tensor, use: Use) -> TensorId:
        decision, reader = self._plan.reads[use], self._plan.graph.operators.get(use.reader)
        # XNNPACK may rewrite a layer's one scale as one for each channel, which an integer lookup
        # of the same tensor then refuses. So that gets a tensor of its own, on the same buffer.
        is_lookup = reader is not None and reader.kind == "EMBEDDING_LOOKUP"
        is_apart = is_lookup and self._plan.operators[use.reader].is_integer
        key = tensor.id, decision.encoding, decision.fitted, is_apart
        if key not in self._constants:
            original_stays = not all(map(self._changes, self._plan.graph.uses(tensor.id)))
            in_place = self._tensors[tensor.id] is tensor and not original_stays
            source = tensor if in_place else self._sibling(tensor, decision.encoding.dtype)
            self._add(self._encoder.encoded(source, decision))
            self._constants[key] = source.id
        return self._constants[key]

    def _converted(self, id: TensorId, wanted: Encoding) -> TensorId:
        tensor = self._tensors[id]
        have = tensor.encoding
        if have == wanted:
            return id
        if (id, wanted) not in self._forms:
            source = id
            if wanted != FLOAT and have != FLOAT and not converts_directly(have, wanted):
                unsigned = have if have.dtype == "uint8" else wanted
                source = self._converted(id, retyped(unsigned, "int8"))
            made = _activation(self._sibling(tensor, wanted.dtype), wanted)
            self._add([made])
            self._operators.append(self._conversion(self._tensors[source], made))
            self._forms[id, wanted] = made.id
        return self._forms[id, wanted]

    def _conversion(self, source: Tensor, result: Tensor) -> Operator:
        kind, version = "QUANTIZE", 2 if "int16" in (source.dtype, result.dtype) else 1
        if result.is_float:
            kind, version = "DEQUANTIZE", _DEQUANTIZE_VERSIONS[source.dtype]
            if source.params and source.params.scale.size > 1:
                version = max(version, _PER_CHANNEL_DEQUANTIZE_VERSION)
        id = f"{self._subgraph.index}#{len(self._operators)}/{kind.lower()}"
        return Operator(id, kind, (source.id,), (result.id,), version=version)

    def _new_bias(self, operator: Operator, decision: Decision) -> TensorId:
        spec, graph = spec_for(operator), self._plan.graph
        weights = graph.stored_form(str(operator.inputs[spec.weights[0]]))
        zeros = np.zeros(weights.shape[spec.channel_axis(operator, graph) or 0], np.float32)
        id, name = f"{operator.outputs[0]}/bias", f"{graph.tensors[operator.outputs[0]].name}_bias"
        self._add(self._encoder.encoded(Tensor.constant(id, name, zeros), decision))
        return id

    def _sibling(self, tensor: Tensor, dtype: str) -> Tensor:
        id = f"{tensor.id}/{len(self._tensors)}"
        return replace(tensor, id=id, name=f"{tensor.name}_{dtype}", is_variable=False)

    def _add(self, tensors: Iterable[Tensor]) -> None:
        self._tensors.update({tensor.id: tensor for tensor in tensors})


def _activation(tensor: Tensor, encoding: Encoding) -> Tensor:
    dtype, params = encoding
    return replace(tensor, dtype=dtype, params=params, data=None, stored_range=None, details=None)
