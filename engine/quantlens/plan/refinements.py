"""What the slow accuracy methods found. It is an input of the plan, which so stays true."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from quantlens.graph import Array, Encoding, OperatorId, TensorId
from quantlens.graph.ranges import Range
from quantlens.reasons import Reason


@dataclass(frozen=True, eq=False)
class LayerFit:
    encoding: Encoding
    stored: Array  # The integer weights.
    bias_shift: Array | None
    reasons: tuple[Reason, ...]

    @cached_property
    def checksum(self) -> int:
        return zlib.crc32(self.stored.tobytes())


@dataclass(frozen=True, eq=False)
class Refinements:
    layers: Mapping[OperatorId, LayerFit] = field(default_factory=dict)
    logit_ranges: Mapping[TensorId, tuple[Range, Reason]] = field(default_factory=dict)

    def joined(self, other: "Refinements") -> "Refinements":
        return Refinements(
            {**self.layers, **other.layers}, {**self.logit_ranges, **other.logit_ranges}
        )


UNREFINED = Refinements()
