"""One operator as a model of its own, with its constants exact or as the plan stores them."""

from dataclasses import replace

import numpy as np

from quantlens.graph import Array, Graph, Operator, Subgraph, Tensor, TensorId, Use
from quantlens.graph.sparse import dense_values
from quantlens.graph.values import decode, encode
from quantlens.methods.layerwise.activations import Step
from quantlens.plan import Plan
from quantlens.plan.refinements import LayerFit
from quantlens.runtime import Scratch


def make_step(
    plan: Plan, operator: Operator, fit: LayerFit | None, live: set[TensorId], scratch: Scratch
) -> Step:
    graph = plan.graph
    inputs = {use.tensor: plan.as_read(use) for use in operator.uses() if use.tensor in live}
    # A state is changed in place, so it is a result too.
    states = [id for id in filter(None, operator.inputs) if graph.tensors[id].is_variable]
    outputs = {id: plan.as_written(id) for id in (*operator.outputs, *states)}

    def model(operator: Operator, constants: dict[TensorId, Array]) -> Graph:
        ids = filter(None, (*operator.inputs, *operator.outputs, *operator.intermediates))
        tensors = {
            id: Tensor.constant(id, id, constants[id]) if id in constants else graph.tensors[id]
            for id in ids
        }
        alone = Subgraph(0, "", tensors, (operator,), tuple(inputs), tuple(outputs))
        return graph.running_only(alone)

    uses = [
        use
        for use in operator.uses()
        if graph.tensors[use.tensor].is_float and graph.stored_form(use.tensor).data
    ]
    exact = {use.tensor: _reals(graph.stored_form(use.tensor)) for use in uses}
    noisy = {use.tensor: _as_planned(plan, use, exact[use.tensor]) for use in uses}
    fitted = operator
    if fit:
        noisy[str(operator.inputs[1])] = decode(fit.stored, fit.encoding.params)
        if fit.bias_shift is not None:
            bias = operator.input(2) or f"{operator.id}/bias"
            noisy[bias] = (exact.get(bias, 0) + fit.bias_shift).astype(np.float32)
            fitted = replace(operator, inputs=(*operator.inputs[:2], bias))
    return Step(
        scratch.runnable(model(operator, exact)),
        scratch.runnable(model(fitted, noisy)),
        inputs,
        outputs,
    )


def _reals(stored: Tensor) -> Array:
    return decode(dense_values(stored), stored.encoding.params)


def _as_planned(plan: Plan, use: Use, values: Array) -> Array:
    if fitted := plan.fitted(use):
        values = fitted.data.read().view(np.float32).reshape(values.shape)
    encoding = plan.as_read(use)
    return decode(encode(values, encoding), encoding.params)
