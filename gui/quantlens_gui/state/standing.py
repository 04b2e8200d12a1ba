"""How a decision reads at a glance: an icon, a word or two, and a tone."""

from typing import NamedTuple

from quantlens.graph import OperatorId, TensorId
from quantlens.numerics.ranges import LIMITS, Range, representable
from quantlens.plan import Decision, Status
from quantlens.plan.decision import FLOAT_KERNEL, UNCHANGED
from quantlens.reasons import ranges, weights
from quantlens.reasons.operators import MODE_KEEPS_FLOAT
from quantlens.report import Snapshot
from quantlens_gui.state.document import Document
from quantlens_gui.state.view import Stage


class Standing(NamedTuple):
    icon: str
    tone: str  # Of the icon; and of the word, if it is amber or muted.
    word: str
    note: str = ""

    @property
    def word_tone(self) -> str:
        return "text" if self.tone == "accent" or self.icon == "flag" else self.tone


WAITING = Standing("timer-sand", "muted", "waiting")

_NOTES = {
    ranges.BY_HAND: ("pencil", "hand"),
    weights.CLIPPED_BY_HAND: ("pencil", "hand"),
    ranges.TIED: ("link-variant", "tied"),
    ranges.FIXED: ("lock-outline", "fixed"),
}
_FLAG_NOTES = {"stays_on_cpu": "CPU", "refused_by_target": "refused"}


def standing_of(document: Document, key: str, flagged: bool = True) -> Standing:
    """Of a tensor or an operator, allowing for the work that is still to come."""
    view, snapshot = document.view, document.view.snapshot
    of = operator_standing if key in snapshot.graph.operators else _tensor_standing
    standing = of(snapshot, key)
    if view.is_sketch or (standing.tone == "amber" and document.undecided):
        return WAITING
    if standing.tone != "accent" or of is operator_standing:
        return standing
    fitting = view.next_stage is Stage.REFINE and not document.planning.paused
    if fitting and snapshot.tensors[key].data:
        return standing._replace(icon="timer-sand", note="fitting")
    if flagged and (flags := document.review.flags(snapshot, key)):
        note = _FLAG_NOTES.get(flags[0].code, "poor")
        return standing._replace(icon="flag", tone="amber", note=note)
    return standing


def _tensor_standing(snapshot: Snapshot, id: TensorId) -> Standing:
    decision = snapshot.decision(id)
    dtype = decision.encoding.dtype
    match decision.status:
        case Status.SKIPPED:
            return Standing("alert", "amber", "skipped")
        case Status.REMOVED:
            return Standing("close", "muted", "removed")
        case Status.NOT_APPLICABLE:
            return Standing("minus", "muted", dtype)
        case Status.ALREADY_QUANTIZED:
            return Standing("check", "muted", dtype, "as is")
    notes = (_NOTES[reason.cause] for reason in decision.reasons if reason.cause in _NOTES)
    icon, note = next(notes, ("check", ""))
    return Standing(icon, "accent", dtype, note)


def operator_standing(snapshot: Snapshot, id: OperatorId) -> Standing:
    decision = snapshot.plan.operators[id]
    if id in snapshot.plan.dropped:
        return Standing("close", "muted", "removed")
    if decision.kernel == UNCHANGED:
        return Standing("minus", "muted", "as is")
    if decision.kernel != FLOAT_KERNEL:
        return Standing("check", "accent", decision.kernel)
    operator = snapshot.graph.operators[id]
    constants = (use.tensor for use in operator.uses() if use.tensor not in snapshot.graph.writers)
    own = (snapshot.decision(each).status for each in (*constants, *operator.outputs))
    if any(each.cause is not MODE_KEEPS_FLOAT for each in decision.reasons):
        return Standing("alert", "amber", "float32")
    if Status.SKIPPED in own:
        return Standing("alert", "amber", "float32")
    return Standing("minus", "muted", "float32")


def kept_range(decision: Decision) -> Range | None:
    """The reals that survive quantizing, where one scale serves the whole tensor."""
    dtype, params = decision.encoding
    if params is None or dtype not in LIMITS or dtype in ("int32", "int64"):
        return None
    if decision.range is not None:
        return decision.range
    return representable(decision.encoding) if params.scale.size == 1 else None
