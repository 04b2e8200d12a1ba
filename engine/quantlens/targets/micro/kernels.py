"""LiteRT's kernels, narrowed to the forms that TFLite Micro computes rightly."""

from dataclasses import replace
from typing import TYPE_CHECKING

from quantlens.graph import Graph, Operator
from quantlens.ops.spec import HYBRID, RESTORED, Kernel
from quantlens.ops.table import spec_for
from quantlens.targets.micro import faults
from quantlens.targets.micro.operators import KERNELS, SEQUENCE_LSTM
from quantlens.targets.target import is_computed

if TYPE_CHECKING:
    from quantlens.recipe import Settings


def restrict(
    operator: Operator, graph: Graph, name: str, kernel: Kernel, settings: "Settings"
) -> Kernel:
    if name in (HYBRID, RESTORED):
        return _beside_floats(operator, name, kernel)
    if name not in KERNELS.get(operator.kind, ()):
        return kernel.refused(f"TFLite Micro has no {name} kernel for it")
    if operator.kind == "BATCH_MATMUL" and name == "int16" and not is_computed(operator, 1, graph):
        return kernel.refused("TFLite Micro's int16 kernel for it takes no 8-bit weights")
    if fault := faults.integer_fault(operator, graph, name):
        return kernel.refused(fault)
    if operator.kind == SEQUENCE_LSTM and faults.keeps_state(operator, graph, settings):
        return kernel.refused(f"its state lasts from call to call, but {faults.LOSES_LSTM_STATE}")
    if fault := faults.int4_fault(operator, graph, name):
        kernel = kernel.without("int4", fault)
    is_int4 = settings.weight_bits == 4 and kernel.int4 is not None
    if fault := faults.per_channel_fault(operator, name, is_int4):
        return kernel.without("per_channel", fault)
    if faults.runs_as_convolution(operator, graph):
        return replace(kernel, repeats_scale=lambda *_: True)
    return kernel


def _beside_floats(operator: Operator, name: str, kernel: Kernel) -> Kernel:
    if name == HYBRID and not spec_for(operator).table:
        return kernel.refused("TFLite Micro has no hybrid kernels")
    if operator.kind == SEQUENCE_LSTM:
        return kernel.refused(
            "CMSIS-NN's LSTM takes no weights that are unpacked as the model runs"
        )
    kernel = kernel.without("per_channel", faults.ONE_SCALE).without("int4", faults.NO_SUCH_FORM)
    return kernel.without("blockwise", "the target has no blocks")
