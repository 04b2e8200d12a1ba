"""The kernel that an operator may use, given the target, the format and the oldest runtime."""

from typing import TYPE_CHECKING

from quantlens.graph import Graph, Operator
from quantlens.ops.spec import HYBRID, RESTORED, Kernel, OpSpec
from quantlens.ops.table import spec_for
from quantlens.targets import TARGETS
from quantlens.targets.circle import has_only_uint8, restrict_to_one
from quantlens.targets.runtimes import restrict_to_runtime

if TYPE_CHECKING:
    from quantlens.recipe import Settings


def available_mode(operator: Operator, graph: Graph, settings: "Settings") -> str:
    """The mode that stands in for the one that the operator's settings ask for."""
    mode = TARGETS[settings.target].mode(operator.kind, settings.mode)
    unsigned = mode == "int8" and graph.format == "circle" and has_only_uint8(operator)
    return "uint8" if unsigned else mode


def available_kernel(
    operator: Operator, graph: Graph, name: str, settings: "Settings"
) -> Kernel | None:
    """None if the operator table has no kernel of that name. `settings` are the operator's own."""
    spec = spec_for(operator)
    kernel = _restoring_kernel(spec) if name == RESTORED else spec.kernels.get(name)
    if kernel is None:
        return None
    kernel = TARGETS[settings.target].restrict(operator, graph, name, kernel, settings)
    if name == HYBRID and kernel.fault and (cause := kernel.fault(operator, graph)):
        kernel = kernel.refused(cause)
    if graph.format == "circle":
        return restrict_to_one(operator, graph, name, kernel)
    return restrict_to_runtime(operator, graph, name, kernel, settings)


def _restoring_kernel(spec: OpSpec) -> Kernel:
    """What DEQUANTIZE takes, with 4 bits kept to the weights that bear them."""
    bears_int4 = spec.table or any(kernel.int4 for kernel in spec.kernels.values())
    return Kernel(per_channel=1, int4=1 if bears_int4 else None)
