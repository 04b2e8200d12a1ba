"""What a model costs beside another: bytes, arithmetic, memory and time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from quantlens.cost.delegation import Delegation, delegation
from quantlens.cost.estimate import operator_time
from quantlens.cost.memory import Arena, arena
from quantlens.cost.operations import multiply_accumulates
from quantlens.cost.timing import Latency
from quantlens.formats.size import file_size
from quantlens.graph import Graph, Operator
from quantlens.reasons import Reason
from quantlens.targets.micro.memory import tensor_bytes


class Cut(NamedTuple):
    """An operator that XNNPACK leaves to the builtin kernels."""

    operator: Operator
    reason: Reason
    time: float  # Estimated, in the units of `estimated_time`.

    @property
    def message(self) -> str:
        return self.reason.message(str)

    @property
    def remedy(self) -> str:
        return self.reason.remedy(str)

    def to_json(self) -> dict[str, Any]:
        return {
            "operator": self.operator.id,
            "kind": self.operator.display_kind,
            "code": self.reason.cause.code,
            "message": self.message,
            "remedy": self.remedy,
        }


@dataclass(frozen=True)
class ModelCost:
    """What follows from a model alone, without running it. Each part is worked out when read."""

    graph: Graph
    target: str

    @cached_property
    def bytes(self) -> int:
        return self.graph.source.size if self.graph.source else file_size(self.graph)

    @cached_property
    def macs(self) -> int:
        return multiply_accumulates(self.graph)

    @cached_property
    def arena(self) -> Arena | None:
        return arena(self.graph, self.target)

    @property
    def partitions(self) -> int:
        return self._delegation.partitions

    @cached_property
    def cuts(self) -> Sequence[Cut]:
        graph, declined = self.graph, self._delegation.declined
        operators = (graph.operators[id] for id in declined)
        return [
            Cut(each, declined[each.id], operator_time(graph, declined.keys(), each))
            for each in operators
        ]

    @cached_property
    def _delegation(self) -> Delegation:
        return delegation(self.graph)

    def to_json(self, latency_ms: float | None) -> dict[str, Any]:
        return {
            "bytes": self.bytes,
            "latency_ms": latency_ms,
            "macs": self.macs,
            "arena_bytes": self.arena.bytes if self.arena else None,
            "partitions": self.partitions,
            "operators": len(self.graph.operators),
            "cuts": [each.to_json() for each in self.cuts],
            "peak": _peak_json(self.arena) if self.arena else None,
        }


def _peak_json(arena: Arena) -> dict[str, Any]:
    return {
        "operator": arena.peak_operator.id if arena.peak_operator else None,
        "tensors": [
            {"id": each.id, "name": each.name, "bytes": tensor_bytes(each)}
            for each in arena.peak_tensors
        ],
        "scratch_bytes": arena.peak_scratch_bytes,
        "persistent_bytes": arena.persistent_bytes,
    }


@dataclass(frozen=True)
class Profile:
    reference: ModelCost
    other: ModelCost
    latency: Latency | None = None  # None if the two were not timed.
    warnings: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        latency = self.latency
        return {
            "reference": self.reference.to_json(latency.reference_ms if latency else None),
            "other": self.other.to_json(latency.other_ms if latency else None),
            "latency_ratio": latency.ratio if latency else None,
            "latency_spread": list(latency.spread) if latency else None,
        }
