"""Remove the TRANSPOSEs that a conversion from channels-first leaves around each layer.

The operators between them are made to work on the layers' order of axes. Each TRANSPOSE proposes
the region on either side of it, and a region is permuted if less data is moved afterwards.
"""

from collections.abc import Iterator

from quantlens.graph import Graph, TensorId
from quantlens.passes.edits import Edit, edit_pass
from quantlens.passes.layout.operators import can_permute
from quantlens.passes.layout.permutations import Order, inverse, is_identity
from quantlens.passes.layout.region import Relayout, grow, transposition
from quantlens.passes.operands import of_kind


def _seeds(graph: Graph) -> Iterator[tuple[TensorId, Order]]:
    """Each tensor beside a TRANSPOSE, with the order that would make this one needless."""
    for operator in of_kind(graph, "TRANSPOSE"):
        if (order := transposition(graph, operator)) and not is_identity(order):
            yield operator.outputs[0], inverse(order)
            yield str(operator.inputs[0]), order


def _find(graph: Graph) -> Iterator[Edit]:
    tried: set[tuple[TensorId, Order]] = set()
    worthwhile = []
    for seed in _seeds(graph):
        if seed not in tried and can_permute(graph, *seed):
            region = grow(graph, *seed)
            tried.update(region.orders.items())
            if (relayout := Relayout(graph, region)).is_worthwhile:
                worthwhile.append(relayout)
    for relayout in sorted(worthwhile, key=lambda each: -each.gain):
        yield relayout.edit()


CANCEL_TRANSPOSES = edit_pass("cancel_transposes", _find)
