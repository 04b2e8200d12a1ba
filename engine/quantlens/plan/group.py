"""Tensors that share one scale and zero point."""

from dataclasses import dataclass, field
from typing import NamedTuple

from quantlens.graph import Operator, Params, TensorId
from quantlens.graph.ranges import Range, union
from quantlens.reasons import Reason

# Past this ratio of two ranges at one scale, the narrow one is left with under 16 levels.
WORST_RATIO = {"int8": 16, "uint8": 16, "int16": 16 * 256}


class Pin(NamedTuple):
    """Parameters that no range can change."""

    params: Params
    tensor: TensorId
    reason: Reason


@dataclass(eq=False)
class Group:
    """A node of a union-find. Only a root's fields are true."""

    dtype: str
    # Each member, and the operator that ties it to the others.
    members: dict[TensorId, Operator | None] = field(default_factory=dict)
    range: Range = Range(0.0, 0.0)  # noqa: RUF009  Immutable. Of the members, before any rule.
    pin: Pin | None = None
    zero_centred: bool = False
    note: Reason | None = None  # Why it is zero-centred, where its kernels do not need that.
    exponents: tuple[int, int] | None = None  # Its scale is a power of two between these.
    is_computed_with: bool = False  # An operator does more with it than move it.
    has_joined: bool = False  # It holds the values of more than one writer.
    _parent: "Group | None" = None

    @property
    def root(self) -> "Group":
        group = self
        while group._parent:
            group = group._parent
        return group

    def is_like(self, other: "Group") -> bool:
        """Whether two roots get the same parameters, for the same reasons."""
        return vars(self) == vars(other) and list(self.members) == list(other.members)

    def merged(self, other: "Group", tie: Operator | None = None) -> "Group":
        """Make the two one, and return its root. `tie` explains members that were on their own."""
        large, small = self.root, other.root
        if large is small:
            return large
        pin = large.pin or small.pin
        if len(large.members) < len(small.members):
            large, small = small, large
        if len(large.members) == 1:
            large.members = {id: own or tie for id, own in large.members.items()}
        for id, own in small.members.items():
            large.members[id] = large.members.get(id) or own or tie
        large.pin, large.range = pin, union([large.range, small.range])
        large.exponents = large.exponents or small.exponents
        large.zero_centred |= small.zero_centred
        large.is_computed_with |= small.is_computed_with
        large.has_joined |= small.has_joined
        small._parent = large
        return large
