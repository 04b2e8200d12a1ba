"""Explanations as plain text, for the terminal and the clipboard."""

from collections import Counter
from collections.abc import Iterator

from quantlens import text
from quantlens.graph import Encoding, TensorId
from quantlens.plan import Status
from quantlens.report.snapshot import Snapshot

_MOST_CAUSES = 6


def _described(encoding: Encoding) -> str:
    return encoding.dtype + (f", {encoding.params.describe()}" if encoding.params else "")


def explanation(snapshot: Snapshot, id: TensorId) -> str:
    """What happens to a tensor, why, and what would change it; and so for what it became."""
    heirs = snapshot.prepared.became.get(id, ())
    parts = ["\n".join(_lines(snapshot, each)) for each in (id, *heirs[:_MOST_CAUSES])]
    return "\n\nIt became ".join(parts)


def _lines(snapshot: Snapshot, id: TensorId) -> Iterator[str]:
    tensor, decision, name_of = snapshot.tensors[id], snapshot.decision(id), snapshot.name_of
    yield f"{name_of(id)} ({id}, {tensor.dtype} {text.shape(tensor.free_shape)})"
    yield f"  {decision.status.replace('_', ' ').capitalize()}: {_described(decision.encoding)}"
    reasons = list(snapshot.reasons(id))
    for reason in list(reasons):
        yield f"  Why: {reason.message(name_of)} [{reason.cause.code}]"
        causes = [each for each in reason.caused_by if each != id and each in snapshot.tensors]
        for cause in causes[:_MOST_CAUSES] if decision.status is Status.SKIPPED else ():
            if (root := snapshot.decision(cause).reasons[0]) != reason:
                yield f"    {name_of(cause)}: {root.message(name_of)}"
                reasons.append(root)
    row = snapshot.row(id)
    for use in row.uses:
        scale = f", scale {text.number(max(use['scale']))}" if use["scale"] else ""
        yield f"  {use['operator']} reads it as {use['type']}{scale}"
    for remedy in dict.fromkeys(filter(None, (reason.remedy(name_of) for reason in reasons))):
        yield f"  To change it: {remedy}"


def summary_lines(snapshot: Snapshot) -> Iterator[str]:
    summary = snapshot.summary
    yield f"Tensors: {summary.quantized:,} quantized, {summary.skipped:,} skipped"
    skipped = (each for each in snapshot.plan.tensors.values() if each.status is Status.SKIPPED)
    for cause, count in Counter(each.reasons[0].cause for each in skipped).most_common():
        yield f"  {count:,} × {cause.title} [{cause.code}]"
    if snapshot.recipe.needs_ranges:
        yield (
            f"Layers: {summary.integer_layers:,} of {summary.layers:,} integer; "
            f"{text.count(summary.float_operators, 'operator')} left in float"
        )
    if summary.operators != summary.source_operators:
        yield f"Passes: {summary.source_operators:,} operators became {summary.operators:,}"
