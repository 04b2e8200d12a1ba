"""Subgraphs, and the whole model."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from quantlens.graph.constant import Constant, SourceFile
from quantlens.graph.operator import Operator, OperatorId, Use
from quantlens.graph.tensor import Tensor, TensorId

# The fields of a tensor's quantization details that name other tensors.
DETAIL_REFERENCES = ("scales", "zeroPoints")
UNPACKERS = ("DEQUANTIZE", "DENSIFY")

_LARGE_BYTES = 1 << 28


class Signature(NamedTuple):
    """Names for a subgraph's inputs and outputs, by position: passes keep the positions."""

    key: str
    subgraph: int
    inputs: Mapping[str, int]
    outputs: Mapping[str, int]


class Attachment(NamedTuple):
    """A file in the zip after the model, such as its labels."""

    name: str
    content: bytes
    date_time: tuple[int, int, int, int, int, int]


@dataclass(frozen=True, eq=False)
class Subgraph:
    index: int
    name: str
    tensors: Mapping[TensorId, Tensor]  # In file order.
    operators: tuple[Operator, ...]  # In running order.
    inputs: tuple[TensorId, ...]
    outputs: tuple[TensorId, ...]
    carried: Mapping[str, Any] = field(default_factory=dict)

    @property
    def exit_id(self) -> OperatorId:
        """The pseudo-operator that counts as the reader of this subgraph's outputs."""
        return f"{self.index}#out"

    def output_uses(self) -> Iterator[Use]:
        for position, tensor in enumerate(self.outputs):
            yield Use(self.exit_id, position, tensor)

    def referenced(self) -> set[TensorId]:
        found = {*self.inputs, *self.outputs}
        for operator in self.operators:
            found.update(filter(None, operator.inputs), operator.outputs, operator.intermediates)
        for details in [self.tensors[id].details for id in found]:
            if details:
                found.update(filter(None, map(details.fields.get, DETAIL_REFERENCES)))
        return found

    def rewritten(
        self, operators: Iterable[Operator], tensors: Iterable[Tensor] = (), **changes: Any
    ) -> "Subgraph":
        """A copy with these operators and tensors. Tensors that it no longer uses are dropped."""
        merged = {**self.tensors, **{tensor.id: tensor for tensor in tensors}}
        result = replace(self, operators=tuple(operators), tensors=merged, **changes)
        never_used = self.tensors.keys() - self.referenced()
        kept = result.referenced() | never_used
        return replace(result, tensors={id: merged[id] for id in merged if id in kept})


@dataclass(frozen=True, eq=False)
class Graph:
    subgraphs: tuple[Subgraph, ...]
    signatures: tuple[Signature, ...] = ()
    metadata: tuple[tuple[str, Constant | None], ...] = ()
    unnamed_metadata: tuple[Constant | None, ...] = ()
    attachments: tuple[Attachment, ...] | None = None  # None without a zip; () for an empty one.
    format: str = "tflite"
    carried: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()  # What the file has that the graph could not keep.
    # Only a graph that is exactly its file has a source: `replace` leaves this field behind.
    source: SourceFile | None = field(default=None, init=False)

    @cached_property
    def tensors(self) -> Mapping[TensorId, Tensor]:
        return {id: tensor for sub in self.subgraphs for id, tensor in sub.tensors.items()}

    @cached_property
    def operators(self) -> Mapping[OperatorId, Operator]:
        return {operator.id: operator for sub in self.subgraphs for operator in sub.operators}

    @cached_property
    def writers(self) -> Mapping[TensorId, Operator]:
        return {id: operator for operator in self.operators.values() for id in operator.outputs}

    @cached_property
    def inner_owners(self) -> Mapping[TensorId, Operator]:
        """For each intermediate tensor, the operator that it belongs to."""
        return {id: op for op in self.operators.values() for id in op.intermediates}

    @cached_property
    def _uses(self) -> Mapping[TensorId, list[Use]]:
        found = defaultdict(list)
        for subgraph in self.subgraphs:
            for operator in subgraph.operators:
                for use in operator.uses():
                    found[use.tensor].append(use)
            for use in subgraph.output_uses():
                found[use.tensor].append(use)
        return found

    def operand(self, operator: Operator, slot: int) -> Tensor:
        """The tensor in an input slot that is not omitted."""
        return self.tensors[str(operator.inputs[slot])]

    def uses(self, tensor: TensorId) -> list[Use]:
        """Every reading of a tensor, a subgraph's outputs among them."""
        return self._uses.get(tensor, [])

    def readers(self, tensor: TensorId) -> list[Operator]:
        ids = dict.fromkeys(use.reader for use in self.uses(tensor))
        return [self.operators[id] for id in ids if id in self.operators]

    def owners(self, tensor: TensorId) -> list[Operator]:
        """The operators whose settings apply to a tensor: its writer, or else its readers."""
        return [self.writers[tensor]] if tensor in self.writers else self.readers(tensor)

    def around(self, *tensors: TensorId) -> list[Operator]:
        """The operators that have any of these tensors as an input, output or intermediate."""
        found = (
            operator
            for id in tensors
            for operator in (self.writers.get(id), self.inner_owners.get(id), *self.readers(id))
        )
        return list(dict.fromkeys(filter(None, found)))

    def stored_form(self, id: TensorId) -> Tensor:
        """The constant that DEQUANTIZE and DENSIFY unpack into this tensor, or else itself."""
        tensor = self.tensors[id]
        while (writer := self.writers.get(tensor.id)) and writer.kind in UNPACKERS:
            tensor = self.tensors[str(writer.inputs[0])]
        return tensor if tensor.data else self.tensors[id]

    @cached_property
    def names(self) -> Mapping[str, list[TensorId]]:
        """The tensors of each name, which can repeat. Names in signatures count too."""
        found = defaultdict(list)
        for tensor in self.tensors.values():
            found[tensor.name].append(tensor.id)
        aliases = defaultdict(list)
        for key, index, inputs, outputs in self.signatures:
            subgraph = self.subgraphs[index]
            for positions, edge in (inputs, subgraph.inputs), (outputs, subgraph.outputs):
                for name, position in positions.items():
                    aliases[name].append(edge[position])
                    aliases[f"{key}/{name}"].append(edge[position])
        return {**aliases, **found}

    @cached_property
    def entries(self) -> tuple[Subgraph, ...]:
        """The subgraphs that an application calls, as opposed to loop bodies and branches."""
        indices = sorted({0, *(signature.subgraph for signature in self.signatures)})
        return tuple(self.subgraphs[index] for index in indices)

    @cached_property
    def decompositions(self) -> Mapping[int, Operator]:
        """For each subgraph that spells out a composite, a composite that it stands for."""
        composites = (op for op in self.operators.values() if op.kind == "STABLEHLO_COMPOSITE")
        return {index: operator for operator in composites for index in operator.callees}

    def is_in_composite(self, operator: Operator) -> bool:
        return operator.subgraph in self.decompositions

    @cached_property
    def is_large(self) -> bool:
        """Whether it has too many weights to hold more copies of them than LiteRT does."""
        stored = {each.data for each in self.tensors.values() if each.data}
        return sum(each.nbytes for each in stored) > _LARGE_BYTES

    def with_subgraphs(self, subgraphs: Iterable[Subgraph]) -> "Graph":
        return replace(self, subgraphs=tuple(subgraphs))

    def running_only(self, part: Subgraph) -> "Graph":
        """A model that runs only `part`, together with the subgraphs that it may call."""
        callees = self._only(self._called_by([part]))[1:]
        return replace(self, subgraphs=(part, *callees), signatures=(), metadata=())

    def with_entries(self, indices: Collection[int]) -> "Graph":
        """The model with only these entries. LiteRT packs the weights of each that it loads."""
        kept = {*indices, *self._called_by(self.subgraphs[index] for index in indices)}
        signatures = tuple(each for each in self.signatures if each.subgraph in indices)
        return replace(self, subgraphs=self._only(kept), signatures=signatures, metadata=())

    def _called_by(self, callers: Iterable[Subgraph]) -> set[int]:
        found, pending = set[int](), list(callers)
        while pending:
            new = {index for each in pending.pop().operators for index in each.callees} - found
            found |= new
            pending += [self.subgraphs[index] for index in new]
        return found

    def _only(self, indices: Collection[int]) -> tuple[Subgraph, ...]:
        """Other subgraphs are emptied, so that these keep their numbers."""
        return tuple(
            each if each.index in indices else Subgraph(each.index, "", {}, (), (), ())
            for each in self.subgraphs[: max(indices, default=0) + 1]
        )
