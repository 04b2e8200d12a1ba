"""Putting fused layers into a graph, and taking out what they replace."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from quantlens.graph import Graph, Operator, Subgraph, TensorId
from quantlens.passes.base import Rewritten
from quantlens.passes.lstm.build import LayerBuilder
from quantlens.passes.lstm.layer import Fusion
from quantlens.passes.lstm.order import in_running_order, still_needed
from quantlens.passes.lstm.sketch import Sketch
from quantlens.passes.lstm.subgraphs import without_uncalled

Heirs = dict[TensorId, Sequence[TensorId]]


def rewrite(graph: Graph, fusions: Sequence[Fusion]) -> Rewritten:
    by_subgraph = defaultdict(list)
    for fusion in fusions:
        by_subgraph[fusion.subgraph].append(fusion)
    subgraphs, taken = list(graph.subgraphs), Counter([*graph.tensors, *graph.operators])
    heirs: Heirs = {}
    for index, own in by_subgraph.items():
        sketch = Sketch(graph, subgraphs[index], taken)
        builder = LayerBuilder(sketch)
        for fusion in own:
            for layer in fusion.layers:
                builder.build(layer)
            heirs.update(_heirs(graph, fusion, builder))
        heirs.update(builder.parameters.became)
        subgraphs[index] = _spliced(sketch, own)
    fused = without_uncalled(graph.with_subgraphs(subgraphs), graph)
    return Rewritten(fused, _became(graph, fused, heirs))


def _spliced(sketch: Sketch, fusions: Sequence[Fusion]) -> Subgraph:
    graph, subgraph = sketch.graph, sketch.subgraph
    layers = [layer for fusion in fusions for layer in fusion.layers]
    rewritten = {id for layer in layers for id in (*layer.results, *layer.earlier_h)}
    operators: list[Operator] = []
    for operator in subgraph.operators:
        operators += sketch.operators.get(operator.id, ())
        if rewritten.isdisjoint(operator.outputs):
            operators.append(operator)
    replaced = {id for fusion in fusions for id in fusion.operators}
    ordered = list(in_running_order(graph, operators))
    needed = still_needed(graph, ordered, subgraph.outputs, replaced)
    used = replace(subgraph, operators=tuple(needed), tensors=sketch.tensors).referenced()
    return subgraph.rewritten(needed, (each for each in sketch.added.values() if each.id in used))


def _heirs(
    graph: Graph, fusion: Fusion, builder: LayerBuilder
) -> Iterator[tuple[TensorId, Sequence[TensorId]]]:
    """A later pair for a tensor is the more exact one."""
    outputs = [builder.built[layer].output.tensor for layer in fusion.layers]
    for operator in map(graph.operators.__getitem__, fusion.operators):
        inside = [id for index in operator.callees for id in graph.subgraphs[index].tensors]
        yield from ((id, outputs) for id in (*operator.outputs, *inside))
    for layer in fusion.layers:
        built = builder.built[layer]
        if isinstance(layer.input, list):
            yield from ((id, [built.input]) for parts in layer.input for id in parts)
        yield from ((id, [built.c]) for id in (*layer.held_c, *layer.final_c))
        starts = (layer.initial_h, built.h), (layer.initial_c, built.c)
        given = [(id, state) for id, state in starts if isinstance(id, str)]
        yield from ((id, [state for each, state in given if each == id]) for id, _ in given)


def _became(graph: Graph, fused: Graph, heirs: Heirs) -> Mapping[TensorId, tuple[TensorId, ...]]:
    """What only fed a removed operator goes where that operator's results went."""
    for operator in reversed(list(graph.operators.values())):
        if operator.id not in fused.operators:
            results = ([id] if id in fused.tensors else heirs.get(id) for id in operator.outputs)
            successors = next(filter(None, results), ())
            for id in filter(None, (*operator.inputs, *operator.outputs)):
                heirs.setdefault(id, successors)
    return {
        id: tuple(heir for heir in dict.fromkeys(ids) if heir in fused.tensors)
        for id, ids in heirs.items()
        if id not in fused.tensors
    }
