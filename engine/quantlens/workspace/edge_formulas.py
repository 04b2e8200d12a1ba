"""What the application must do at the integer inputs and outputs of an export."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from quantlens.graph import Graph
from quantlens.graph.ranges import LIMITS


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
