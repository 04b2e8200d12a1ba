"""A block, and all the blocks of a graph."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from quantlens.graph import OperatorId, TensorId

# Each kind as a rule names it, and as a sentence does.
BLOCK_KINDS = {
    "layer_norm": "layer norm",
    "rms_norm": "RMS norm",
    "attention": "attention",
    "rotary_embedding": "rotary embedding",
    "gated_mlp": "gated MLP",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Block:
    """Operators of one subgraph that together do one job."""

    kind: str
    operators: tuple[OperatorId, ...]  # In running order. Attention includes its nested blocks'.
    input: TensorId  # What it transforms. For attention, what the queries are made from.
    output: TensorId  # Of a norm whose gain was folded into some readers, what those read.
    is_composite: bool = False  # One operator does its work, or all but that of its layers.
    layers: tuple[OperatorId, ...] = ()  # Its projections, in running order.
    gain: TensorId | None = None  # The constant that a norm multiplies by, unless it was folded.
    offset: TensorId | None = None  # The constant that a norm adds, unless it was folded.
    number: int = 0  # Counts the blocks of its kind in its subgraph, from 1.
    scope: str = ""  # Its signature or subgraph, if more than one has blocks.

    @property
    def name(self) -> str:
        """Such as "attention/3" or "decode/attention/3", by which a rule selects it."""
        return f"{self.scope}/{self.kind}/{self.number}".removeprefix("/")

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.kind,
            "composite": self.is_composite,
            "operators": list(self.operators),
            "input": self.input,
            "output": self.output,
        }


@dataclass(frozen=True, eq=False)
class Blocks:
    """The blocks of a graph, by subgraph and then in running order."""

    all: tuple[Block, ...] = ()

    def __iter__(self) -> Iterator[Block]:
        return iter(self.all)

    def __len__(self) -> int:
        return len(self.all)

    def selected_by(self, selector: str) -> Sequence[Block]:
        """The blocks of a kind or a name. Without a scope, it selects in every signature."""
        return self._by_selector.get(selector, ())

    @cached_property
    def innermost(self) -> Mapping[OperatorId, Block]:
        """The smallest block that each operator is in."""
        return {id: block for block in reversed(self._by_size) for id in block.operators}

    @cached_property
    def outermost(self) -> Mapping[OperatorId, Block]:
        """The largest block that each operator is in."""
        return {id: block for block in self._by_size for id in block.operators}

    @cached_property
    def counts(self) -> Mapping[str, Mapping[str, int]]:
        """For each scope, how many blocks it has of each kind."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for block in self.all:
            counts[block.scope][block.kind] += 1
        return {
            scope: {kind: found[kind] for kind in BLOCK_KINDS if kind in found}
            for scope, found in counts.items()
        }

    @cached_property
    def _by_size(self) -> list[Block]:
        return sorted(self.all, key=lambda block: len(block.operators))

    @cached_property
    def _by_selector(self) -> Mapping[str, list[Block]]:
        found = defaultdict(list)
        for block in self.all:
            numbered = f"{block.kind}/{block.number}"
            for selector in {block.kind, numbered, f"{block.scope}/{block.kind}", block.name}:
                found[selector].append(block)
        return found
