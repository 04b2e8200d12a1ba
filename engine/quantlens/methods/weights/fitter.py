"""Fitting each layer's integer weights to the inputs that it really gets."""

from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

from quantlens.graph import Graph, Operator, TensorId
from quantlens.methods.base import Method, Needs, Trial
from quantlens.methods.layerwise import Visit
from quantlens.methods.weights.problem import LayerProblem
from quantlens.methods.weights.solve import Layer, fit_layer
from quantlens.ops.linear import as_linear, can_shift_bias
from quantlens.plan import Plan, Status
from quantlens.plan.refinements import Refinements
from quantlens.recipe import Selection

_MOST_INPUTS = 6144  # A covariance grows with the square of a patch's length.
_MOST_INPUTS_IN_BLOCKS = 12288  # The widest layers of a language model gain too much to leave.


class _Fitter:
    """Solves one problem for each layer, in which all the weight methods that are on have a say."""

    def applies_to(self, plan: Plan, selection: Selection, operator: Operator) -> bool:
        weights = operator.use(1)
        decision = plan.reads.get(weights)
        if not decision or decision.status is not Status.QUANTIZED or not decision.encoding.params:
            return False
        if weights.tensor in selection.ranges or not _can_fit_once(plan, selection, operator):
            return False
        linear = as_linear(operator, plan.graph)
        most = _MOST_INPUTS_IN_BLOCKS if decision.encoding.params.block_size else _MOST_INPUTS
        return linear is not None and linear.inputs <= most

    def visit(self, visit: Visit) -> Refinements:
        plan, operator, graph = visit.plan, visit.operator, visit.plan.graph
        linear, planned = as_linear(operator, graph), plan.as_read(operator.use(1))
        assert linear is not None and planned.params is not None
        shortcut = _shortcut_of(graph, operator)
        is_table = any(each.is_lookup for each in visit.selection.sharing.get(operator.id, ()))
        # With blocks, the rounding cancels the mean error too, so a new bias would only take room.
        wants_bias = bool(operator.input(2) or not planned.params.block_size)
        layer = Layer(
            linear,
            graph.operand(operator, 1).values(),
            planned,
            wants_bias and can_shift_bias(operator, graph) and visit.settings.correct_bias,
            (str(operator.inputs[0]), plan.as_read(operator.use(0))),
            operator.outputs[0],
            shortcut if shortcut in visit.live else None,
        )
        methods = (each for each in visit.methods if isinstance(each, WeightMethod))
        acting = [each for each in methods if not (is_table and each.moves_weights)]
        fit = visit.in_child(fit_layer, acting, layer)
        return Refinements(layers={operator.id: fit} if fit else {})


class WeightMethod(Method):
    """All of them prepare a layer's problem before any of them rounds."""

    needs = Needs.SAMPLES
    visitor = _Fitter()
    trials: ClassVar[Sequence[Trial]] = ()
    moves_weights = False  # If so, it leaves alone the weights that are also an embedding table.

    def prepare(self, problem: LayerProblem) -> None:
        """Move the float weights, or choose how they are rounded."""

    def round(self, problem: LayerProblem) -> None:
        """Choose the integers, or say what their rounding gained."""


def _can_fit_once(plan: Plan, selection: Selection, layer: Operator) -> bool:
    """Whether one fit serves all that read its weights. More would store them more than once."""
    readers = selection.sharing.get(layer.id)
    if not readers:
        return len(plan.graph.uses(str(layer.inputs[1]))) == 1
    places = Counter(each.layer.subgraph for each in readers if not each.is_lookup)
    forms = {(plan.as_read(each.use), each.layer.kind) for each in readers if not each.is_lookup}
    lookups = (each for each in readers if each.is_lookup)
    lookups_follow = all(
        plan.as_read(each.use) == plan.as_read(layer.use(1))
        and each.layer.kind == "EMBEDDING_LOOKUP"
        and not plan.operators[each.layer.id].is_integer
        for each in lookups
    )
    return set(places.values()) == {1} and len(forms) == 1 and lookups_follow


def _shortcut_of(graph: Graph, layer: Operator) -> TensorId | None:
    """What this layer's output is added to, where it ends a residual block."""
    output = graph.tensors[layer.outputs[0]]
    uses = graph.uses(output.id)
    reader = graph.operators.get(uses[0].reader) if len(uses) == 1 else None
    if not reader or layer.option("fusedActivationFunction"):
        return None
    if reader.kind == "RESHAPE":
        return _shortcut_of(graph, reader)
    if reader.kind != "ADD":
        return None
    other = graph.operand(reader, 1 - uses[0].slot)
    return other.id if other.size == output.size == graph.tensors[reader.outputs[0]].size else None
