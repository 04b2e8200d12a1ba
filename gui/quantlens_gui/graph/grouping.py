"""Which operators of the export are drawn together, as one block."""

from collections import defaultdict
from collections.abc import Iterator, Set

from quantlens.blocks import Block, find_blocks
from quantlens.graph import Operator, OperatorId, Subgraph
from quantlens.workspace import Snapshot


def grouped(
    snapshot: Snapshot, subgraph: Subgraph, opened: Set[str]
) -> Iterator[tuple[Block | None, list[Operator]]]:
    """Each closed block with its operators, where its last one runs; and the others alone."""
    blocks = find_blocks(snapshot.graph)
    closed: dict[OperatorId, Block] = {
        id: block
        for level in (blocks.innermost, blocks.outermost)
        for id, block in level.items()
        if block.name not in opened
    }
    for operator in reversed(subgraph.operators):
        if operator.id not in snapshot.plan.operators and (
            block := _around_conversion(snapshot, operator, closed)
        ):
            closed[operator.id] = block
    members = defaultdict(list)
    for operator in subgraph.operators:
        members[closed.get(operator.id)].append(operator)
    for operator in subgraph.operators:
        if (block := closed.get(operator.id)) is None:
            yield None, [operator]
        elif operator is members[block][-1]:
            yield block, members[block]


def _around_conversion(
    snapshot: Snapshot, conversion: Operator, closed: dict[OperatorId, Block]
) -> Block | None:
    """The block that an inserted conversion lies inside of. One at its border stays in view."""
    result = snapshot.result
    writer = result.writers.get(str(conversion.inputs[0]))
    ends = {closed.get(use.reader) for use in result.uses(conversion.outputs[0])}
    if not result.operand(conversion, 0).data:
        ends.add(closed.get(writer.id) if writer else None)
    return ends.pop() if len(ends) == 1 else None
