"""A tensor's explanation as plain text, for the terminal and the clipboard."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from quantlens._util import text
from quantlens.explain.causes import Step, chain, walk
from quantlens.explain.fix import Fix
from quantlens.graph import TensorId
from quantlens.plan import Status

if TYPE_CHECKING:
    from quantlens.explain.advisor import Advisor

_MOST_HEIRS = 6


def explanation(advisor: "Advisor", id: TensorId) -> str:
    heirs = advisor.snapshot.prepared.became.get(id, ())
    parts = ["\n".join(_lines(advisor, each)) for each in (id, *heirs[:_MOST_HEIRS])]
    return "\n\nIt became ".join(parts)


def _lines(advisor: "Advisor", id: TensorId) -> Iterator[str]:
    snapshot, row = advisor.snapshot, advisor.row(id)
    tensor, decision, steps = snapshot.tensors[id], snapshot.decision(id), chain(snapshot, id)
    yield f"{snapshot.name_of(id)} ({id}, {tensor.dtype} {text.shape(tensor.free_shape)})"
    dtype, params = decision.encoding
    stored = f"{dtype}, {params.describe()}" if params else dtype
    yield f"  {decision.status.replace('_', ' ').capitalize()}: {stored}"
    if row.block:
        yield f"  Block: {row.block}"
    flagged = {flag.code for flag in row.flags}
    for step in steps:
        if step.code not in flagged:
            yield f"  Why: {step.message} [{step.code}]"
            yield from _causes(step.causes, "    ")
    for use in row.uses:
        scale = f", scale {text.number(max(use['scale']))}" if use["scale"] else ""
        yield f"  {use['operator']} reads it as {use['type']}{scale}"
    for flag in row.flags:
        yield f"  Flag: {flag.message} [{flag.code}]"
        yield from _fixes(flag.fixes, "    ")
    told_already = {fix.planned for flag in row.flags for fix in flag.fixes}
    yield from _fixes((fix for fix in row.fixes if fix.planned not in told_already), "  ")
    if not row.fixes:
        told = walk(steps) if decision.status is Status.SKIPPED else steps
        remedies = (step.reason.remedy(snapshot.name_of) for step in told)
        yield from (f"  To change it: {each}" for each in dict.fromkeys(remedies) if each)


def _causes(steps: Iterable[Step], indent: str) -> Iterator[str]:
    for step in steps:
        names = text.listing(map(step.snapshot.name_of, step.tensors))
        yield f"{indent}{names}: {step.message} [{step.code}]"
        yield from _causes(step.causes, indent + "  ")


def _fixes(fixes: Iterable[Fix], indent: str) -> Iterator[str]:
    return (f"{indent}Fix: {fix.label} ({fix.effect})" for fix in fixes)
