"""The operator versions that follow from options and ranks, whatever the types.

A converter has set these already. Models that other tools wrote often say version 1 throughout.
"""

from collections.abc import Iterator

from quantlens.graph import Graph, Operator

# The version that an option needs when it is set.
_BY_OPTION = {
    "FULLY_CONNECTED": {"keepNumDims": 5},
    "GATHER": {"batchDims": 5},
    "RESIZE_BILINEAR": {"halfPixelCenters": 3},
    "RESIZE_NEAREST_NEIGHBOR": {"halfPixelCenters": 3, "alignCorners": 3},
    "STRIDED_SLICE": {"ellipsisMask": 6, "newAxisMask": 6, "offset": 8},
    "TRANSPOSE_CONV": {"fusedActivationFunction": 4},
}
# The version that an input of at least this rank needs.
_BY_RANK = {
    "MAXIMUM": {5: 3},
    "MINIMUM": {5: 3},
    "PAD": {5: 4},
    "PADV2": {5: 4},
    "SELECT": {5: 3},
    "SLICE": {5: 5},
    "STRIDED_SLICE": {5: 4},
    "SUB": {5: 3},
    "TRANSPOSE": {5: 4, 6: 6},
}


def version_for_options(operator: Operator, graph: Graph) -> int:
    return max(_versions(operator, graph), default=1)


def _versions(operator: Operator, graph: Graph) -> Iterator[int]:
    for option, version in _BY_OPTION.get(operator.kind, {}).items():
        if operator.option(option):
            yield version
    shapes = [graph.tensors[id].shape for id in operator.inputs if id]
    for rank, version in _BY_RANK.get(operator.kind, {}).items():
        if max(map(len, shapes)) >= rank:
            yield version
    match operator.kind:
        case "CONV_2D" if shapes[0][-1:] != shapes[1][-1:]:  # Grouped.
            yield 6
        case "FULLY_CONNECTED" if len(operator.inputs) == 2:
            yield 6
        case "TRANSPOSE_CONV" if operator.input(3):
            yield 3
        case "SPACE_TO_BATCH_ND" | "BATCH_TO_SPACE_ND" if len(shapes[0]) != 4:
            yield 3
