"""Replace MediaPipe's Convolution2DTransposeBias, which has only a float kernel of its own."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from quantlens.graph import Graph, Operator, Table
from quantlens.passes.edits import Edit, edit_pass
from quantlens.passes.operands import FREE, SAME, VALID, as_kind, index_constant, of_kind
from quantlens.reasons.cleanup import MADE_BUILTIN

_PADDINGS = {1: SAME, 2: VALID}  # The custom options hold the C API's codes.
_OPTION_BYTES = 12  # Three int32: the padding, and the strides along the width and the height.
_VERSION_WITH_BIAS = 3


def _find(graph: Graph) -> Iterator[Edit]:
    for old in of_kind(graph, "CUSTOM"):
        if old.custom_name == "Convolution2DTransposeBias" and (options := _options(graph, old)):
            output = graph.tensors[old.outputs[0]]
            shape = index_constant(output, "shape", output.shape)
            input, weights, bias = map(str, old.inputs)
            new = as_kind(old, "TRANSPOSE_CONV", (shape.id, weights, input, bias), options)
            yield Edit(
                operators=(old.id,),
                reason=MADE_BUILTIN(operator=old.label, kind=new.kind),
                added=(replace(new, version=_VERSION_WITH_BIAS),),
                tensors=(shape,),
                noted=old.outputs,
            )


def _options(graph: Graph, old: Operator) -> Table | None:
    """Those of the builtin operator, if that gives the stored shape. It needs a fixed one."""
    operands = [graph.tensors[id] for id in (*old.inputs, *old.outputs) if id]
    if [len(each.shape) for each in operands] != [4, 4, 1, 4]:
        return None
    if any(FREE in each.free_shape or not each.is_float for each in operands):
        return None
    if not old.custom_options or old.custom_options.nbytes < _OPTION_BYTES:
        return None
    code, across, down = np.frombuffer(old.custom_options.read()[:_OPTION_BYTES], "<i4").tolist()
    if code not in _PADDINGS or min(across, down) < 1:
        return None
    input, weights, _, output = (each.shape for each in operands)
    for axis, stride in (1, down), (2, across):
        reach = output[axis] if _PADDINGS[code] == SAME else output[axis] - weights[axis] + 1
        if -(-reach // stride) != input[axis]:
            return None
    fields = {"padding": _PADDINGS[code], "strideW": across, "strideH": down}
    return Table("TransposeConvOptions", fields)


REPLACE_CUSTOM_OPERATORS = edit_pass("replace_custom_operators", _find)
