"""An operator, its options, and the places where tensors are read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from quantlens.graph.constant import Constant
from quantlens.graph.tensor import TensorId

# "subgraph#index" in the source file; a new operator adds "/label" to the id that it came from.
OperatorId = str

_CALLEE_FIELDS = {
    "WHILE": ["condSubgraphIndex", "bodySubgraphIndex"],
    "IF": ["thenSubgraphIndex", "elseSubgraphIndex"],
    "CALL": ["subgraph"],
    "CALL_ONCE": ["initSubgraphIndex"],
    "STABLEHLO_CASE": ["branchSubgraphIndices"],
    "STABLEHLO_COMPOSITE": ["decompositionSubgraphIndex"],
    "STABLEHLO_CUSTOM_CALL": ["calledComputations"],
    "STABLEHLO_REDUCE": ["bodySubgraphIndex"],
    "STABLEHLO_REDUCE_WINDOW": ["bodySubgraphIndex"],
    "STABLEHLO_SCATTER": ["updateComputationSubgraphIndex"],
    "STABLEHLO_SORT": ["comparatorSubgraphIndex"],
    "STABLEHLO_WHILE": ["condSubgraphIndex", "bodySubgraphIndex"],
}


class Table(NamedTuple):
    """A table of the TFLite schema, such as Conv2DOptions, by its generated field names."""

    name: str
    fields: Mapping[str, Any]


class Use(NamedTuple):
    """One reading of a tensor: an operator's input, or a subgraph's output."""

    reader: OperatorId  # Or `Subgraph.exit_id`.
    slot: int
    tensor: TensorId


@dataclass(frozen=True, eq=False)
class Operator:
    id: OperatorId
    kind: str
    inputs: tuple[TensorId | None, ...]  # None is an omitted optional input.
    outputs: tuple[TensorId, ...]
    options: Table | None = None
    intermediates: tuple[TensorId, ...] = ()
    version: int = 1
    custom_name: str | None = None
    custom_options: Constant | None = None
    carried: Mapping[str, Any] = field(default_factory=dict)  # Schema fields we only pass on.

    @property
    def display_kind(self) -> str:
        return self.custom_name or self.composite_name or self.kind

    @property
    def composite_name(self) -> str | None:
        """The name by which a delegate knows a composite, such as "odml.rms_norm"."""
        if self.kind != "STABLEHLO_COMPOSITE":
            return None
        name = self.option("name", "")
        return name.decode(errors="replace") if isinstance(name, bytes) else str(name)

    @property
    def subgraph(self) -> int:
        """The index of the subgraph that it is in."""
        return int(self.id.partition("#")[0])

    @property
    def position(self) -> str:
        """ "#3" in the main subgraph, "#2:3" in subgraph 2."""
        subgraph, index = self.id.partition("/")[0].split("#")
        return f"#{index}" if subgraph == "0" else f"#{subgraph}:{index}"

    @property
    def label(self) -> str:
        return f"{self.display_kind} {self.position}"

    @property
    def callees(self) -> tuple[int, ...]:
        """The subgraphs that it runs, in the order of its options' fields."""
        if self.kind not in _CALLEE_FIELDS:
            return ()
        return tuple(
            int(index) for name in self.callee_fields for index in np.ravel(self.option(name, ()))
        )

    @property
    def callee_fields(self) -> list[str]:
        return _CALLEE_FIELDS.get(self.kind, [])

    def input(self, slot: int) -> TensorId | None:
        return self.inputs[slot] if slot < len(self.inputs) else None

    def use(self, slot: int) -> Use:
        """The use in an input slot. For an omitted input it names no tensor."""
        return Use(self.id, slot, self.input(slot) or "")

    def uses(self) -> Iterator[Use]:
        for slot, tensor in enumerate(self.inputs):
            if tensor is not None:
                yield Use(self.id, slot, tensor)

    def option(self, name: str, default: Any = 0) -> Any:
        value = self.options.fields.get(name) if self.options else None
        return default if value is None else value

    def with_options(self, options: Table) -> "Operator":
        """Set some fields, and keep the others."""
        fields = self.options.fields if self.options else {}
        return replace(self, options=Table(options.name, {**fields, **options.fields}))
