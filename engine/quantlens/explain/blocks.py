"""What a plan does with each block."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from quantlens._util import text
from quantlens.blocks import Block, find_blocks
from quantlens.plan.decision import UNCHANGED
from quantlens.workspace import Snapshot


def kernel_counts(snapshot: Snapshot, block: Block) -> dict[str, int]:
    """How many of its operators run on each kernel, the commonest first."""
    kernels = (snapshot.plan.operators[id].kernel for id in block.operators)
    return dict(Counter(each for each in kernels if each != UNCHANGED).most_common())


def block_json(snapshot: Snapshot, block: Block) -> dict[str, Any]:
    return block.to_json() | {"kernels": kernel_counts(snapshot, block)}


def blocks_json(snapshot: Snapshot) -> list[dict[str, Any]]:
    return [block_json(snapshot, block) for block in find_blocks(snapshot.graph)]


def blocks_named(snapshot: Snapshot, name: str) -> Sequence[Block]:
    """The blocks that a name selects, as in a rule. A tensor of that name comes first."""
    if name in snapshot.source.names or name in snapshot.graph.names:
        return ()
    return find_blocks(snapshot.graph).selected_by(name)


def block_explanation(snapshot: Snapshot, block: Block) -> str:
    return "\n".join(_lines(snapshot, block))


def _lines(snapshot: Snapshot, block: Block) -> Iterator[str]:
    counts = (f"{count} {kernel}" for kernel, count in kernel_counts(snapshot, block).items())
    yield f"{block.name} ({block.input} -> {block.output}): {text.listing(counts) or 'as it is'}"
    for id in block.operators:
        operator, decision = snapshot.graph.operators[id], snapshot.plan.operators[id]
        yield f"  {operator.label} -> {' '.join(operator.outputs)}: {decision.kernel}"
        for reason in decision.reasons:
            yield f"    Why: {reason.message(snapshot.name_of)} [{reason.cause.code}]"
