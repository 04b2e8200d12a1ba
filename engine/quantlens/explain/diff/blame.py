"""The cause of a change, in a few words."""

from quantlens.graph import TensorId
from quantlens.plan import Status
from quantlens.reasons import Reason, ranges, weights
from quantlens.recipe import SETTINGS, Setting
from quantlens.workspace import Snapshot

_THROUGH_AN_OPERATOR = {
    ranges.TIED: "Tied by {operator}",
    weights.BIAS: "Scales of {operator}",
    weights.ALL_OR_NONE: "All or none in {operator}",
}


def cause_of(id: TensorId, before: Snapshot, after: Snapshot, follows: bool) -> str:
    new, old = (side.decision(id).reasons if id in side.tensors else () for side in (after, before))
    for reasons, suffix in (new, ""), (old, " gone"):
        rule = next((each.facts["rule"] for each in reasons if _is_by_hand(each)), None)
        if rule and not follows:
            return f"Rule {rule}{suffix}"
    for reason in (*new[:1], *old[:1]) if follows else ():
        if reason.cause in _THROUGH_AN_OPERATOR:
            return _THROUGH_AN_OPERATOR[reason.cause].format(**reason.facts)
    if new and after.decision(id).status is Status.SKIPPED:
        return new[0].cause.title
    edit = _edit_behind(id, before, after, {each.cause.setting for each in (*new, *old)})
    return edit or (new or old)[0].cause.title


def _is_by_hand(reason: Reason) -> bool:
    return reason.cause in (ranges.BY_HAND, weights.CLIPPED_BY_HAND)


def _edit_behind(id: TensorId, before: Snapshot, after: Snapshot, named: set[str | None]) -> str:
    """The setting that differs for the tensor's operator; of several, one that its reasons name."""
    owner = next(iter(after.graph.owners(id)), None)
    old, new = (
        side.selection.settings(owner) if owner else side.recipe.settings
        for side in (before, after)
    )
    if old.mode != new.mode:
        return _worded(SETTINGS["mode"], new.mode)
    differing = sorted(new.differences(old), key=lambda each: each.key not in named)
    return _worded(differing[0], new.get(differing[0].key)) if differing else ""


def _worded(setting: Setting, value: object) -> str:
    if isinstance(value, bool):
        return f"{setting.label} {'on' if value else 'off'}"
    return f"{setting.label} {setting.kind.text(value)}"
