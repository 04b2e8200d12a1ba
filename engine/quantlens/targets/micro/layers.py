"""Stand-ins for the layers that TFLite Micro or CMSIS-NN refuses or computes wrongly."""

import math
from dataclasses import replace

from quantlens.graph import Graph, Operator, Table
from quantlens.ops.spec import present
from quantlens.targets.micro import windows
from quantlens.targets.micro.faults import MOST_AXES, runs_as_convolution
from quantlens.targets.micro.operators import LSTM_INPUTS, SEQUENCE_LSTM
from quantlens.targets.stand_in import EVERY_TYPE, INTEGERS, StandIn
from quantlens.targets.target import has_scales, operand

# By fused activation: RELU, RELU_N1_TO_1 and RELU6.
_CLAMPS = {1: {"MAXIMUM": 0}, 2: {"MAXIMUM": -1, "MINIMUM": 1}, 3: {"MAXIMUM": 0, "MINIMUM": 6}}


def with_every_lstm_slot(old: Operator, graph: Graph) -> StandIn | None:
    if old.kind != SEQUENCE_LSTM or len(old.inputs) >= LSTM_INPUTS:
        return None
    why = f"TFLite Micro's LSTM takes {LSTM_INPUTS} inputs"
    new = StandIn(old, graph, "slots", "got its four last slots", why, EVERY_TYPE)
    new.operators.append(replace(old, inputs=tuple(map(old.input, range(LSTM_INPUTS)))))
    return new


def with_true_multiplier(old: Operator, graph: Graph) -> StandIn | None:
    if old.kind != "DEPTHWISE_CONV_2D" or not windows.axes_of(old, graph):
        return None
    multiplier = operand(old, 1, graph).shape[3] // max(operand(old, 0, graph).shape[3], 1)
    if multiplier == old.option("depthMultiplier"):
        return None
    what, why = "got the depth multiplier that its shapes give", "TFLite Micro reads the stored one"
    new = StandIn(old, graph, "multiplier", what, why, EVERY_TYPE)
    new.again({}, new.output, Table("DepthwiseConv2DOptions", {"depthMultiplier": multiplier}))
    return new


def clamped_apart(old: Operator, graph: Graph) -> StandIn | None:
    """The layer keeps its activation and its scale, so the result is the same to the bit."""
    activation = old.option("fusedActivationFunction") if old.kind == "TRANSPOSE_CONV" else 0
    if activation not in _CLAMPS:
        return None
    what, why = "has its activation applied after it", "TFLite Micro's integer kernels ignore it"
    new = StandIn(old, graph, "unclamped", what, why, INTEGERS)
    output, clamps = new.output, _CLAMPS[activation]
    result = new.again({}, new.like(output, output.shape))
    results = [*(new.like(output, output.shape) for _ in range(len(clamps) - 1)), output]
    for (kind, bound), into in zip(clamps.items(), results, strict=True):
        result = new.add(kind, [result, new.number(bound, output)], into)
    return new


def cropped_apart(old: Operator, graph: Graph) -> StandIn | None:
    if not windows.misplaces_rows(old, graph) or windows.overruns_its_rows(old, graph):
        return None
    what, why = "has its padding cut off by SLICE", "CMSIS-NN's int8 kernel misplaces padded rows"
    new = StandIn(old, graph, "uncropped", what, why, {"int8"})
    output, axes = new.output, windows.axes_of(old, graph) or ()
    shape = (output.shape[0], *(each.uncropped for each in axes), output.shape[3])
    options = Table("TransposeConvOptions", {"padding": windows.VALID})
    whole = new.again({0: new.indices(shape)}, new.like(output, shape), options)
    start = new.indices([0, *(each.before for each in axes), 0])
    new.add("SLICE", [whole, start, new.indices([-1, *output.shape[1:]])], output)
    return new


def split_by_group(old: Operator, graph: Graph) -> StandIn | None:
    if (groups := windows.groups_of(old, graph)) < 2:
        return None
    constants = {slot: operand(old, slot, graph) for slot in present(old, (1, 2))}
    if not all(each.is_float and each.has_values for each in constants.values()):
        return None
    what, why = "became a convolution for each group", "CMSIS-NN's int16 kernel ignores groups"
    new = StandIn(old, graph, "group", what, why, {"int16"})
    input, output = operand(old, 0, graph), new.output
    depth, filters = input.shape[3] // groups, output.shape[3] // groups
    results = []
    for group in range(groups):
        start, size = new.indices([0, 0, 0, group * depth]), new.indices([-1, -1, -1, depth])
        part = new.add("SLICE", [input, start, size], new.like(input, (*input.shape[:3], depth)))
        rows = slice(group * filters, (group + 1) * filters)
        operands = {0: part} | {slot: new.part(each, rows) for slot, each in constants.items()}
        results.append(new.again(operands, new.like(output, (*output.shape[:3], filters))))
    new.add("CONCATENATION", results, output, Table("ConcatenationOptions", {"axis": 3}))
    return new


def fitted_to_its_windows(old: Operator, graph: Graph) -> StandIn | None:
    width = windows.single_row(old, graph)
    if width is None or old.options is None or not windows.misreads_row_end(old, graph):
        return None
    what = "has its input padded or cut to where its last window ends"
    why = "CMSIS-NN's Helium kernel misreads the end of a single row at this stride"
    new = StandIn(old, graph, "fitted", what, why, {"int8"})
    input = operand(old, 0, graph)
    fitted = new.like(input, (*input.shape[:2], width.size + width.overhang, input.shape[3]))
    if width.overhang < 0:
        size = new.indices([-1, *fitted.shape[1:]])
        new.add("SLICE", [input, new.indices([0] * 4), size], fitted)
    else:
        amounts = [[0, 0], [0, 0], [width.before, width.overhang - width.before], [0, 0]]
        new.add("PAD", [input, new.indices(amounts)], fitted)
    new.again({0: fitted}, new.output, Table(old.options.name, {"padding": windows.VALID}))
    return new


def on_rows(old: Operator, graph: Graph) -> StandIn | None:
    shape = graph.tensors[old.outputs[0]].shape
    if old.kind != "FULLY_CONNECTED" or not shape:
        return None
    weights = operand(old, 1, graph)
    can_have_scales = has_scales(weights) or (weights.is_float and weights.data and shape[-1] > 1)
    if not 2 <= len(shape) <= MOST_AXES:
        needed_in = EVERY_TYPE
    elif runs_as_convolution(old, graph) and not can_have_scales:
        needed_in = frozenset({"int8"})
    else:
        return None
    why = "CMSIS-NN's kernel fails an assertion on a result of this shape"
    new = StandIn(old, graph, "rows", "has its result reshaped after it", why, needed_in)
    rows = new.like(new.output, (math.prod(shape[:-1]), shape[-1]))
    options = Table("FullyConnectedOptions", {"keepNumDims": False})
    new.finish_by_reshaping(new.again({}, rows, options))
    return new
