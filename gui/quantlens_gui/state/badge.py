"""The badge that sums up a decision: an icon, a word or two, and a colour."""

from collections import Counter
from typing import NamedTuple

from quantlens.blocks import Block
from quantlens.graph import OperatorId, TensorId
from quantlens.graph.ranges import LIMITS, Range, representable
from quantlens.plan import Decision, Status
from quantlens.plan.decision import FLOAT_KERNEL, UNCHANGED
from quantlens.reasons import ranges, weights
from quantlens.reasons.operators import MODE_KEEPS_FLOAT
from quantlens.workspace import Snapshot
from quantlens_gui.state.document import Document
from quantlens_gui.state.view import Stage


class Badge(NamedTuple):
    icon: str
    tone: str  # Of the icon; and of the word, if it is amber or muted.
    word: str
    note: str = ""

    @property
    def word_tone(self) -> str:
        return "text" if self.tone == "accent" or self.icon == "flag" else self.tone


WAITING = Badge("timer-sand", "muted", "waiting")

_NOTES = {
    ranges.BY_HAND: ("pencil", "hand"),
    weights.CLIPPED_BY_HAND: ("pencil", "hand"),
    ranges.TIED: ("link-variant", "tied"),
    ranges.FIXED: ("lock-outline", "fixed"),
}
_FLAG_NOTES = {"stays_on_cpu": "CPU", "refused_by_target": "refused"}


def badge_of(document: Document, key: str, flagged: bool = True) -> Badge:
    """The badge of a tensor, an operator or a block. It says so if planning has not decided yet."""
    view, snapshot = document.view, document.view.snapshot
    if block := view.outline.blocks.get(key):
        badge = block_badge(snapshot, block)
    elif key in snapshot.graph.operators:
        badge = operator_badge(snapshot, key)
    else:
        badge = _tensor_badge(snapshot, key)
    if view.is_placeholder or (badge.tone == "amber" and document.is_plan_pending):
        return WAITING
    if badge.tone != "accent" or key not in snapshot.tensors:
        return badge
    fitting = view.next_stage is Stage.REFINE and not document.planning.paused
    if fitting and snapshot.tensors[key].data:
        return badge._replace(icon="timer-sand", note="fitting")
    if flagged and (flags := document.review.flags(snapshot, key)):
        note = _FLAG_NOTES.get(flags[0].code, "poor")
        return badge._replace(icon="flag", tone="amber", note=note)
    return badge


def _tensor_badge(snapshot: Snapshot, id: TensorId) -> Badge:
    decision = snapshot.decision(id)
    dtype = decision.encoding.dtype
    match decision.status:
        case Status.SKIPPED:
            return Badge("alert", "amber", "skipped")
        case Status.REMOVED:
            return Badge("close", "muted", "removed")
        case Status.NOT_APPLICABLE:
            return Badge("minus", "muted", dtype)
        case Status.ALREADY_QUANTIZED:
            return Badge("check", "muted", dtype, "as is")
    notes = (_NOTES[reason.cause] for reason in decision.reasons if reason.cause in _NOTES)
    icon, note = next(notes, ("check", ""))
    return Badge(icon, "accent", dtype, note)


def operator_badge(snapshot: Snapshot, id: OperatorId) -> Badge:
    decision = snapshot.plan.operators[id]
    if id in snapshot.plan.dropped:
        return Badge("close", "muted", "removed")
    if decision.kernel == UNCHANGED:
        return Badge("minus", "muted", "as is")
    if decision.kernel != FLOAT_KERNEL:
        return Badge("check", "accent", decision.kernel)
    operator = snapshot.graph.operators[id]
    constants = (use.tensor for use in operator.uses() if use.tensor not in snapshot.graph.writers)
    own = (snapshot.decision(each).status for each in (*constants, *operator.outputs))
    has_obstacle = any(each.cause is not MODE_KEEPS_FLOAT for each in decision.reasons)
    if has_obstacle or Status.SKIPPED in own:
        return Badge("alert", "amber", "float32")
    return Badge("minus", "muted", "float32")


def block_badge(snapshot: Snapshot, block: Block) -> Badge:
    """That of its layers, or else of its commonest operators; amber if any of them is."""
    badges = {id: operator_badge(snapshot, id) for id in block.operators}
    working = [each for each in badges.values() if each.word not in ("as is", "removed")]
    leading = [badges[id] for id in block.layers] or working or list(badges.values())
    badge = Counter(leading).most_common(1)[0][0]
    if any(each.tone == "amber" for each in working):
        badge = badge._replace(icon="alert", tone="amber")
    return badge._replace(note="mixed" if len({each.word for each in working}) > 1 else "")


def kept_range(decision: Decision) -> Range | None:
    """The range that is not clipped, or None unless the whole tensor has one scale."""
    dtype, params = decision.encoding
    if params is None or dtype not in LIMITS or dtype in ("int32", "int64"):
        return None
    if decision.range is not None:
        return decision.range
    return representable(decision.encoding) if params.scale.size == 1 else None
