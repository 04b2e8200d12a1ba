"""The inputs of layers that only a later signature runs, such as the last ones of a decoder.

A decode step reads all the weights for one token, and hands on a whole cache. So these layers are
not walked to: their inputs are taken from runs of the whole float model.
"""

from collections.abc import Sequence
from dataclasses import replace

from quantlens._util.progress import Progress
from quantlens.data import Samples, spread
from quantlens.graph import Graph, Operator, TensorId
from quantlens.runtime import Child, Scratch

_MOST_CALLS, _MOST_BYTES = 1024, 1 << 29


def hold_inputs(
    child: Child,
    graph: Graph,
    layers: Sequence[Operator],
    samples: Samples,
    scratch: Scratch,
    progress: Progress,
) -> set[TensorId]:
    """Make the child hold the layers' inputs. The result has those that a sample reached."""
    wanted: dict[int, list[TensorId]] = {}
    for id, subgraph in {str(each.inputs[0]): each.subgraph for each in layers}.items():
        wanted.setdefault(subgraph, []).append(id)
    watching = _with_outputs(graph, wanted)
    signatures = {each.subgraph: each for each in watching.signatures if each.subgraph}
    child.call("watch", scratch.runnable(watching), signatures)
    a_sample = max(sum(call.entry in wanted for call in samples[0].calls), 1)
    a_call = sum(4 * graph.tensors[id].size for ids in wanted.values() for id in ids)
    calls = min(_MOST_CALLS, _MOST_BYTES // (a_call + 1))
    count, reached = min(max(calls // a_sample, 4), len(samples)), set[TensorId]()
    for done, sample in enumerate(spread(samples, count)):
        progress.report("Running the last layers", done, count)
        if any(call.entry in wanted for call in sample.calls):
            for call in sample.calls:
                child.call("add_call", call, wanted.get(call.entry, ()))
                reached.update(wanted.get(call.entry, ()))
    return reached


def _with_outputs(graph: Graph, added: dict[int, list[TensorId]]) -> Graph:
    subgraphs = tuple(
        replace(each, outputs=(*each.outputs, *added.get(each.index, ())))
        for each in graph.subgraphs
    )
    signatures = []
    for signature in graph.signatures:
        first = len(graph.subgraphs[signature.subgraph].outputs)
        named = {id: at for at, id in enumerate(added.get(signature.subgraph, ()), start=first)}
        signatures.append(signature._replace(outputs={**signature.outputs, **named}))
    return replace(graph, subgraphs=subgraphs, signatures=tuple(signatures))
