"""The forms in which an integer kernel of TFLite Micro or CMSIS-NN fails, mostly without a word.

Each fault is a clause. The rewrites mend most of these forms before the planner sees them.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from quantlens.graph import Graph, Operator, TensorId
from quantlens.ops import lstm
from quantlens.targets.micro import windows
from quantlens.targets.micro.operators import SEQUENCE_LSTM
from quantlens.targets.target import operand, tensors_of

if TYPE_CHECKING:
    from quantlens.recipe import Settings

ONE_SCALE = "TFLite Micro takes no more in this form"
NO_SUCH_FORM = "TFLite Micro has no such form"
LOSES_LSTM_STATE = "CMSIS-NN's integer LSTM starts from zeros on every call, and stores no state"
MOST_AXES = 4

_LONGEST_AXIS = 2**16 - 1
# From so many equal values on, the sum of their exponentials is more than the kernel can hold.
_TOO_LONG_A_ROW = {
    ("SOFTMAX", "int8"): 2**9,
    ("SOFTMAX", "int16"): 2**16,
    ("LOG_SOFTMAX", "int8"): 2**12,
}

Fault = Callable[[Operator, Graph, str], Iterator[str]]


def _convolution(operator: Operator, graph: Graph, dtype: str) -> Iterator[str]:
    sizes = [size for each in tensors_of(operator, graph) for size in each.shape]
    if max(math.prod(operand(operator, 1, graph).shape[1:]), *sizes, 0) > _LONGEST_AXIS:
        yield f"CMSIS-NN's convolutions take no axis or filter of over {_LONGEST_AXIS:,} values"
    if dtype == "int16" and windows.groups_of(operator, graph) > 1:
        yield "CMSIS-NN's int16 convolution ignores groups"
    if dtype == "int8" and windows.misreads_row_end(operator, graph):
        yield "CMSIS-NN's Helium kernel misreads the end of a single row at this stride"
    if dtype == "int8" and windows.misplaces_rows(operator, graph):
        yield "CMSIS-NN's int8 kernel misplaces rows at this padding"
    if dtype == "int8" and windows.overruns_its_rows(operator, graph):
        yield "CMSIS-NN's int8 kernel overruns its buffer at these strides and sizes"


def _softmax(operator: Operator, graph: Graph, dtype: str) -> Iterator[str]:
    least = _TOO_LONG_A_ROW.get((operator.kind, dtype))
    length = math.prod(operand(operator, 0, graph).shape[-1:])
    if dtype == "int16" and length == 1:
        yield "CMSIS-NN's int16 kernel turns the softmax of a single value into -1"
    if least and length >= least:
        yield f"TFLite Micro's {dtype} kernel fails when {least:,} or more values are nearly equal"


def _move(operator: Operator, graph: Graph, dtype: str) -> Iterator[str]:
    if dtype == "int8" and len(operand(operator, 0, graph).shape) > MOST_AXES:
        yield f"CMSIS-NN's int8 kernel takes at most {MOST_AXES} axes"


def _lstm(operator: Operator, graph: Graph, dtype: str) -> Iterator[str]:
    for state in _states(operator):
        writer = graph.writers.get(state)
        is_given = writer and not _writes_zeros(writer, graph)
        if is_given or len(graph.uses(state)) > 1:
            yield f"the model sets or reads its state, but {LOSES_LSTM_STATE}"


def _states(operator: Operator) -> list[TensorId]:
    return list(filter(None, map(operator.input, (lstm.OUTPUT_STATE, lstm.CELL_STATE))))


def _writes_zeros(writer: Operator, graph: Graph) -> bool:
    if writer.kind != "BROADCAST_TO" or not (source := operand(writer, 0, graph)).has_values:
        return False
    return bool((source.values() == (source.params.zero_point if source.params else 0)).all())


_FAULTS: Mapping[str, Fault] = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"), _convolution),
    **dict.fromkeys(("LOG_SOFTMAX", "SOFTMAX"), _softmax),
    **dict.fromkeys(("PAD", "PADV2", "TRANSPOSE"), _move),
    SEQUENCE_LSTM: _lstm,
}


def integer_fault(operator: Operator, graph: Graph, dtype: str) -> str | None:
    fault = _FAULTS.get(operator.kind)
    return next(fault(operator, graph, dtype), None) if fault else None


def int4_fault(operator: Operator, graph: Graph, dtype: str) -> str | None:
    if dtype != "int8" or operator.kind not in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
        return NO_SUCH_FORM
    if windows.groups_of(operator, graph) > 1:
        return "CMSIS-NN's 4-bit convolution ignores groups"
    width = windows.single_row(operator, graph)
    if operator.kind == "CONV_2D" and width and width.taps > width.size:
        return "CMSIS-NN's 4-bit Helium kernel takes no filter that is wider than a single row"
    return None


def per_channel_fault(operator: Operator, dtype: str, is_int4: bool) -> str | None:
    if operator.kind == "FULLY_CONNECTED" and (is_int4 or dtype == "int16"):
        return ONE_SCALE
    return None


def runs_as_convolution(operator: Operator, graph: Graph) -> bool:
    """With a single weight scale, CMSIS-NN's int8 kernel then fails an assertion of its own."""
    if operator.kind != "FULLY_CONNECTED" or len(graph.tensors[operator.outputs[0]].shape) < 3:
        return False
    return any(depth % 4 == 0 for depth in operand(operator, 1, graph).shape[-1:])


def has_unset_state(operator: Operator, graph: Graph) -> bool:
    return not all(state in graph.writers for state in _states(operator))


def keeps_state(operator: Operator, graph: Graph, settings: "Settings") -> bool:
    """Whether an LSTM is meant to go on where its last call ended.

    The file does not say. A sequence of a single step has no other use for its state.
    """
    if not has_unset_state(operator, graph):
        return False
    if settings.data_stream != "auto":
        return bool(settings.data_stream)
    shape = operand(operator, 0, graph).shape
    return len(shape) < 3 or shape[0 if operator.option("timeMajor") else 1] == 1
