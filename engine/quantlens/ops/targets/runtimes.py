"""The forms that older releases of TensorFlow Lite lack or compute wrongly."""

from quantlens.graph import Graph, Operator
from quantlens.ops.spec import Kernel
from quantlens.recipe import Settings


def restrict_to_runtime(
    operator: Operator, graph: Graph, name: str, kernel: Kernel, settings: Settings
) -> Kernel:
    return kernel
