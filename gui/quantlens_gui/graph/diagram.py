"""One subgraph of the export, as nodes and edges with places. Made off the UI thread."""

from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quantlens._util import text
from quantlens._util.progress import Progress
from quantlens.blocks import Block
from quantlens.graph import Array, Operator
from quantlens.plan.decision import FLOAT_KERNEL, UNCHANGED
from quantlens.workspace import Snapshot
from quantlens_gui.graph.grouping import grouped
from quantlens_gui.graph.layout import Edge, Layout, lay_out
from quantlens_gui.state.badge import block_badge, operator_badge
from quantlens_gui.state.outline import abbreviate, outline_of

COLUMN, LAYER = 216, 72  # In pixels, at full size.

# More readers than this, or one this far on, are labelled stubs: as edges they would bury the
# picture, and the layout would take minutes.
_MAX_READERS, _LONGEST_EDGE = 8, 400


class Node(NamedTuple):
    key: str  # What a click selects.
    title: str
    detail: str
    kind: str  # An operator's kernel, "conversion" or "edge".
    tensors: tuple[str, ...]  # Its own, so that it is marked when one of them is selected.
    callees: tuple[int, ...] = ()
    block: Block | None = None  # Where the node stands for a whole block.
    operators: tuple[str, ...] = ()  # Those of the export that it stands for.


_Part = tuple[Node, Sequence[str | None], Sequence[str]]  # With what it reads and writes.


@dataclass(frozen=True)
class Diagram:
    subgraph: int
    nodes: list[Node]
    edges: dict[Edge, bool]  # Whether what flows there is float in an integer model.
    stubs: dict[int, list[str]]  # The names of what a node reads without an edge.
    node_of: dict[str, int]  # The node that is marked when a tensor or an operator is selected.
    layout: Layout
    centres: Array
    spans: Array  # The top and bottom of each edge.


def make_diagram(
    snapshot: Snapshot, index: int, opened: Set[str], earlier: Diagram | None, progress: Progress
) -> Diagram:
    """Each block is one node, unless its name is among the `opened`."""
    subgraph = snapshot.result.subgraphs[index]

    def port(id: str, title: str) -> Node:
        tensor, key = subgraph.tensors[id], _planned(snapshot, id)
        detail = f"{tensor.dtype} {text.shape(tensor.free_shape)}"
        name = outline_of(snapshot.graph).short(tensor.name)
        return Node(key, f"{title} {name}", detail, "edge", (key,) if title == "input" else ())

    parts: list[_Part] = [(port(id, "input"), (), (id,)) for id in subgraph.inputs]
    for block, operators in grouped(snapshot, subgraph, opened):
        progress.raise_if_cancelled()
        nodes = [_node(snapshot, operator) for operator in operators]
        inputs = [id for operator in operators for id in operator.inputs]
        outputs = [id for operator in operators for id in operator.outputs]
        parts.append((_block_node(snapshot, block, nodes) if block else nodes[0], inputs, outputs))
    parts += [(port(id, "output"), (id,), ()) for id in subgraph.outputs]
    writers = {id: at for at, (_, _, outputs) in enumerate(parts) for id in outputs}
    readers: dict[str, dict[int, None]] = defaultdict(dict)
    for at, (_, reads, _) in enumerate(parts):
        for id in reads:
            if id in writers and writers[id] != at:
                readers[id][at] = None
    integer_mode = snapshot.recipe.needs_ranges
    edges, stubs = {}, defaultdict(list)
    for id, ends in readers.items():
        for rank, end in enumerate(ends):
            if rank and (len(ends) > _MAX_READERS or end - writers[id] > _LONGEST_EDGE):
                stubs[end].append(subgraph.tensors[id].name)
            else:
                edges[writers[id], end] = integer_mode and "float" in subgraph.tensors[id].dtype

    if earlier and len(earlier.nodes) == len(parts) and earlier.edges.keys() == edges.keys():
        layout = earlier.layout
    else:
        layout = lay_out(len(parts), list(edges), progress)
    centres = np.array(layout.places).reshape(-1, 2) * (COLUMN, LAYER)
    spans = np.sort(centres[np.array(list(edges), int).reshape(-1, 2), 1])
    nodes = [node for node, _, _ in parts]
    backwards = [*enumerate(nodes)][::-1]  # So that the first one wins.
    node_of = {node.key: at for at, node in backwards}
    node_of |= {id: at for at, node in backwards for id in node.tensors}
    return Diagram(index, nodes, edges, dict(stubs), node_of, layout, centres, spans)


def _node(snapshot: Snapshot, operator: Operator) -> Node:
    result = snapshot.result
    types = [result.tensors[id].dtype for id in (*operator.inputs[:1], *operator.outputs[:1]) if id]
    if operator.id not in snapshot.plan.operators:
        key = _planned(snapshot, str(operator.inputs[0]))
        return Node(
            key,
            operator.kind,
            "inserted · " + " → ".join(types),
            "conversion",
            (),
            operators=(operator.id,),
        )
    constants = (use.tensor for use in operator.uses() if use.tensor not in snapshot.graph.writers)
    own = (*operator.outputs, *operator.intermediates, *constants)
    kernel = snapshot.plan.operators[operator.id].kernel
    if operator.kind in ("QUANTIZE", "DEQUANTIZE"):
        kernel, detail = "conversion", " → ".join(types)
    else:
        shapes = (text.shape(result.tensors[id].free_shape) for id in operator.outputs[:1])
        detail = " ".join([kernel if kernel == "hybrid" else "".join(types[-1:]), *shapes])
        if kernel == UNCHANGED and any(result.tensors[id].is_quantized for id in operator.outputs):
            kernel = "int8"
    if kernel == FLOAT_KERNEL and not snapshot.recipe.needs_ranges:
        kernel = kernel if operator_badge(snapshot, operator.id).tone == "amber" else UNCHANGED
    title = abbreviate(operator.label)
    return Node(operator.id, title, detail, kernel, own, operator.callees, operators=(operator.id,))


def _block_node(snapshot: Snapshot, block: Block, members: Sequence[Node]) -> Node:
    """It takes its colour from its layers, or else from most of its operators."""
    working = [each for each in members if each.kind != "conversion"] or members
    leading = [each for each in working if each.key in block.layers] or working
    kind = Counter(each.kind for each in leading).most_common(1)[0][0]
    badge = block_badge(snapshot, block)
    shape = text.shape(snapshot.tensors[block.output].free_shape)
    detail = " ".join(filter(None, [badge.word, badge.note, shape]))
    own = (block.output, *block.operators, *(id for each in members for id in each.tensors))
    operators = tuple(id for each in members for id in each.operators)
    return Node(block.output, block.name, detail, kind, own, block=block, operators=operators)


def _planned(snapshot: Snapshot, id: str) -> str:
    """The tensor that a converted copy stands for."""
    while id not in snapshot.tensors and "/" in id:
        id = id.rpartition("/")[0]
    return id
