"""What to know before an export, and what the application must do after it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from quantlens import text
from quantlens.graph import Graph
from quantlens.numerics.ranges import LIMITS
from quantlens.plan.decision import FLOAT_KERNEL
from quantlens.report.snapshot import Snapshot


@dataclass(frozen=True)
class Preflight:
    source_bytes: int
    estimated_bytes: int
    float_operators: tuple[str, ...]  # Their labels.
    conversions: int
    warnings: tuple[str, ...]
    obstacle: str | None  # Why there can be no export.

    def lines(self) -> Iterator[str]:
        before, after = text.byte_size(self.source_bytes), text.byte_size(self.estimated_bytes)
        yield f"Size: {before} → about {after}"
        kinds = Counter(label.rpartition(" ")[0] for label in self.float_operators)
        told = text.listing(f"{count:,} × {kind}" for kind, count in kinds.most_common())
        yield f"Operators left in float: {told or 'none'}"
        yield f"Conversions: {self.conversions:,}"


def preflight(snapshot: Snapshot) -> Preflight:
    summary, decisions = snapshot.summary, snapshot.plan.operators
    in_float = (id for id, decision in decisions.items() if decision.kernel == FLOAT_KERNEL)
    return Preflight(
        summary.source_bytes,
        summary.estimated_bytes,
        tuple(snapshot.graph.operators[id].label for id in in_float),
        summary.conversions,
        snapshot.warnings,
        str(snapshot.obstacle) if snapshot.obstacle else None,
    )


@dataclass(frozen=True)
class EdgeFormula:
    """How the application converts at an integer input or output."""

    side: str  # "input" or "output".
    name: str
    type: str
    scale: float
    zero_point: int

    @property
    def formula(self) -> str:
        """Valid as Python with NumPy's `clip` and `round`. The scale's digits give its float32."""
        scale, size = str(np.float32(self.scale)), abs(self.zero_point)
        if self.side == "input":
            shift = f" {'-' if self.zero_point < 0 else '+'} {size}" if size else ""
            lowest, highest = LIMITS[self.type]
            return f"q = clip(round(x / {scale}){shift}, {lowest}, {highest})"
        # A float, since adding an integer to an 8-bit array would overflow it.
        shifted = f"(q {'+' if self.zero_point < 0 else '-'} {size}.0)" if size else "q"
        return f"x = {scale} * {shifted}"

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"formula": self.formula}


def edge_formulas(graph: Graph) -> list[EdgeFormula]:
    return [
        EdgeFormula(
            side, tensor.name, tensor.dtype, params.largest_scale, int(params.zero_point[0])
        )
        for entry in graph.entries
        for side, ids in (("input", entry.inputs), ("output", entry.outputs))
        for tensor in map(graph.tensors.__getitem__, ids)
        if (params := tensor.encoding.params) and params.scale.size == 1 and tensor.dtype in LIMITS
    ]
