"""Steps that follow one another over the same weights. A single cell is a chain of one."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, product

from quantlens.graph import Graph, Operator, OperatorId, Subgraph, TensorId
from quantlens.passes.base import Match
from quantlens.passes.lstm.cuts import REACH, reshaped_from, shapes_of, unreshaped
from quantlens.passes.lstm.layer import Fusion, Layer, Series, series_of
from quantlens.passes.lstm.order import has_effects
from quantlens.passes.lstm.readings import Reading, as_step_of, readings
from quantlens.passes.lstm.steps import Step, batch_of
from quantlens.reasons import passes as why

Chain = Sequence[Reading]


def find_unrolled(graph: Graph, subgraph: Subgraph, steps: Sequence[Step]) -> Iterator[Match]:
    chains = []
    for chain in _chains(graph, steps):
        operators = _operators(graph, chain)
        if exposed := _read_from_outside(graph, chain, operators):
            reason = why.LSTM_READ_INSIDE(exposed)
            yield Match(operators=tuple(operators), reason=reason, near_miss=True)
        else:
            chains.append(chain)
    depths = _depths(graph, subgraph, chains)
    # By depth, so that a layer is built before those that read it.
    runs = [
        (depth, list(run))
        for chain in chains
        for depth, run in groupby(chain, lambda reading: depths[reading.step.h])
    ]
    for _, run in sorted(runs, key=lambda pair: pair[0]):
        operators = _operators(graph, run)
        if input := _input(graph, run):
            yield Fusion(
                operators=tuple(operators),
                reason=why.LSTM_FUSED(operators=len(operators)),
                subgraph=subgraph.index,
                layers=(_layer(graph, run, input),),
            )
        else:
            yield Match(operators=tuple(operators), reason=why.LSTM_SKIPS_FRAMES(), near_miss=True)


def _chains(graph: Graph, steps: Sequence[Step]) -> Iterator[Chain]:
    # Each link is the readings that are still possible: a second step settles the first.
    chains: list[list[Sequence[Reading]]] = []
    open_ends: dict[TensorId, list[Sequence[Reading]]] = {}
    for step in steps:
        options = readings(graph, step)
        end = unreshaped(graph, step.previous_c or step.c)
        if end in open_ends and (pair := _linked(graph, open_ends[end][-1], options)):
            chain = open_ends.pop(end)
            chain[-1:] = [[each] for each in pair]
        else:
            chain = [options]
            chains.append(chain)
        open_ends[step.c] = chain
    for chain in chains:
        if chain[-1] and chain[-1][0].is_complete:
            yield [options[0] for options in chain]


def _linked(
    graph: Graph, before: Sequence[Reading], after: Sequence[Reading]
) -> tuple[Reading, Reading] | None:
    for second, option in product(after, before):
        batches = {batch_of(graph.tensors[each.step.h]) for each in (option, second)}
        follows = len(batches) == 1 and second.follows(graph, option.step.h, option.step.c)
        if follows and (first := as_step_of(option, second.cell)):
            return first, second
    return None


def _operators(graph: Graph, chain: Chain) -> dict[OperatorId, Operator]:
    found = {operator.id: operator for reading in chain for operator in reading.step.operators}
    for reading in chain[1:]:
        for id in shapes_of(graph, str(reading.step.previous_c)):
            found[graph.writers[id].id] = graph.writers[id]
    # A first step may still slice out the forget gate that it has no use for.
    for id in chain[0].step.gates["input"].tensors:
        for reader in graph.readers(id):
            if not has_effects(graph, reader) and not any(map(graph.uses, reader.outputs)):
                found[reader.id] = reader
    for joiner in (each for reading in chain for each in reading.joiners):
        # Two layers that start from one input and a zero state can share theirs.
        if all(use.reader in found for use in graph.uses(joiner.outputs[0])):
            found[joiner.id] = joiner
    return found


def _read_from_outside(
    graph: Graph, chain: Chain, operators: Mapping[OperatorId, Operator]
) -> list[TensorId]:
    given = {chain[-1].step.c, *(reading.step.h for reading in chain)}
    return [
        id
        for operator in operators.values()
        for id in operator.outputs
        if id not in given and any(use.reader not in operators for use in graph.uses(id))
    ]


def _depths(graph: Graph, subgraph: Subgraph, chains: Sequence[Chain]) -> dict[TensorId, int]:
    """How many layers lie before each tensor.

    A step joins the one before it only at the same depth, which its input is beneath. So no
    layer can wait for its own output, as a decoder that reads what it wrote would.
    """
    updates = {
        graph.writers[reading.step.c].id: (reading, position > 0)
        for chain in chains
        for position, reading in enumerate(chain)
    }
    depths: dict[TensorId, int] = {}
    effects = 0
    for operator in subgraph.operators:
        depth = max((depths.get(id, 0) for id in operator.inputs if id), default=0)
        if operator.id in updates:
            reading, linked = updates[operator.id]
            if not linked or any(depths.get(id, 0) == depth for id in reading.x):
                depth += 1
        elif has_effects(graph, operator):
            depth = effects = max(depth, effects)
        depths.update(dict.fromkeys(operator.outputs, depth))
    return depths


def _input(graph: Graph, chain: Chain) -> Sequence[tuple[TensorId, ...]] | Series | None:
    frames = [reading.frame for reading in chain]
    if not any(frames):
        return [reading.x for reading in chain]
    return series_of(frames, graph.tensors)


def _layer(graph: Graph, chain: Chain, input: Sequence[tuple[TensorId, ...]] | Series) -> Layer:
    first, last = chain[0], chain[-1].step
    hidden = tuple(reading.step.h for reading in chain)
    return Layer(
        anchor=graph.writers[last.h],
        stem=last.h,
        cell=first.cell,
        steps=len(chain),
        input=input,
        initial_h=first.previous_h,
        initial_c=first.step.previous_c,
        earlier_h=hidden[:-1],
        final_h=(last.h,),
        final_c=(last.c,),
        all_h=tuple(_stacks(graph, hidden)) if len(chain) > 1 else (),
        held_h=hidden,
        held_c=tuple(reading.step.c for reading in chain),
    )


def _stacks(graph: Graph, hidden: tuple[TensorId, ...]) -> Iterator[Series]:
    """The tensors that gather every step's h."""
    shapes = [hidden[0]]
    for id in shapes:
        for reader in graph.readers(id):
            if not reader.outputs or len(shapes) == REACH:
                continue
            if reshaped_from(graph, reader.outputs[0]) == id:
                shapes.append(reader.outputs[0])
            elif reader.kind in ("PACK", "CONCATENATION") and (
                series := _stack(graph, reader, hidden)
            ):
                yield series


def _stack(graph: Graph, joiner: Operator, hidden: tuple[TensorId, ...]) -> Series | None:
    shape, axis = graph.tensors[joiner.outputs[0]].shape, joiner.option("axis") % 3
    if len(shape) != 3 or axis == 2 or joiner.option("fusedActivationFunction"):
        return None
    if not shape[axis] == len(joiner.inputs) == len(hidden):
        return None
    parts = tuple(unreshaped(graph, str(id)) for id in joiner.inputs)
    in_order = parts in (hidden, hidden[::-1])
    return Series(joiner.outputs[0], axis, parts != hidden) if in_order else None
