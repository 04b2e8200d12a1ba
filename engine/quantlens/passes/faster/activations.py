"""Activations as arithmetic. XNNPACK leaves them, in 8 bits, to slow builtin kernels."""

from quantlens.graph import Graph, Operator
from quantlens.passes.faster.form import Form
from quantlens.passes.fuse_activations import FUSED_CODES
from quantlens.passes.operands import float_constant, keeps_stored_range


def clamp(graph: Graph, old: Operator) -> Form | None:
    form, x = Form(graph, old), graph.tensors[str(old.inputs[0])]
    form.arithmetic("MUL", x, form.number("one", 1), form.output, FUSED_CODES[old.kind])
    return form


def hard_swish(graph: Graph, old: Operator) -> Form | None:
    """x * relu6(x + 3) / 6"""
    form, x = Form(graph, old), graph.tensors[str(old.inputs[0])]
    three, sixth = form.number("three", 3), form.number("sixth", 1 / 6)
    shifted = form.arithmetic("ADD", x, three, form.up_to("shifted", 6), FUSED_CODES["RELU6"])
    gate = form.arithmetic("MUL", shifted, sixth, form.up_to("gate", 1))
    form.arithmetic("MUL", x, gate, form.output)
    return form


def prelu(graph: Graph, old: Operator) -> Form | None:
    """relu(x) + alpha * (x - relu(x))"""
    form, x = Form(graph, old), graph.tensors[str(old.inputs[0])]
    y, alpha = form.output, float_constant(graph, old.input(1))
    if not alpha or x.shape != y.shape or not keeps_stored_range(graph, y.id, x.id):
        return None
    one = form.number("one", 1)
    positive = form.arithmetic("MUL", x, one, form.within("positive", y), FUSED_CODES["RELU"])
    negative = form.arithmetic("SUB", x, positive, form.within("negative", x))
    sloped = form.arithmetic("MUL", negative, alpha, form.within("sloped", y))
    form.arithmetic("ADD", positive, sloped, y)
    return form
