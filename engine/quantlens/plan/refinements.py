"""What the slow accuracy methods found. It is an input of the plan, which so stays true."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from quantlens.graph import Array, ComputedConstant, Constant, Encoding, OperatorId, TensorId
from quantlens.graph.encoding import stored_size
from quantlens.graph.ranges import Range
from quantlens.graph.values import decode
from quantlens.ops.sharing import Sharing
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

    @cached_property
    def values(self) -> Constant:
        """The real weights that the integers stand for: one buffer for all that share the fit."""
        size = stored_size("float32", self.stored.size)
        return ComputedConstant(size, lambda: [decode(self.stored, self.encoding.params)])


@dataclass(frozen=True, eq=False)
class Refinements:
    layers: Mapping[OperatorId, LayerFit] = field(default_factory=dict)
    logit_ranges: Mapping[TensorId, tuple[Range, Reason]] = field(default_factory=dict)

    def joined(self, other: "Refinements") -> "Refinements":
        return Refinements(
            {**self.layers, **other.layers}, {**self.logit_ranges, **other.logit_ranges}
        )

    def shared(self, sharing: Sharing) -> "Refinements":
        """Layers that share their weights all take the first fit that any of them has."""
        layers = dict(self.layers)
        for id, fit in reversed(list(self.layers.items())):
            layers |= {reader.layer.id: fit for reader in sharing.get(id, ())}
        return replace(self, layers=layers)


UNREFINED = Refinements()
