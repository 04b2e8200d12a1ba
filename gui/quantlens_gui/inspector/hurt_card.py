"""The card for a tensor that hurts the task: why it does, and the fixes that have been tried."""

from collections.abc import Iterator

from quantlens._util import text
from quantlens_gui.inspector.card import CardContent
from quantlens_gui.state.document import Document
from quantlens_gui.widgets import markup

CAUSES = {
    "rounding": "Its integer steps are too coarse for the values that matter.",
    "clipping": "Its range cuts off values that matter.",
    "weights": "Rounding these weights costs the task.",
    "shared range": "It widens a range that other tensors must share, so their steps are coarse.",
}


def hurt_cards(document: Document, id: str) -> Iterator[CardContent]:
    """There is one only while the list of what hurts is shown, since each fix costs a run."""
    hurts = document.hurts
    hurt = next((each for each in hurts.ranked if each.id == id), None)
    if hurt is None or hurts.is_stale or not hurts.is_wanted:
        return
    fixes, closing = hurts.fixes(hurt), ""
    if hurts.fixes_job.is_running and not hurts.has_all_fixes(hurt):
        closing = "Running the model with each fix…"
    elif not hurts.has_all_fixes(hurt):
        closing = "Trying fixes was stopped. Open Repair again to go on."
    elif not fixes:
        closing = "No single fix applies here. The search may still help."
    elif document.view.snapshot.choice.has_additions:
        closing = "The search runs again after a fix, so the result may differ from this."
    if hurts.has_all_fixes(hurt):  # Until then, no button moves from under the pointer.
        fixes.sort(key=lambda each: -(each.agreement or 0))
    words = markup.toned(CAUSES.get(hurt.cause, ""), "muted", pixels=12)
    if (sensitivity := hurts.sensitivity(id)) and sensitivity.weights.any():
        low, high = (text.number(each, 2) for each in sensitivity.central(0.9))
        words += markup.toned(
            f" 90% of what matters is from {low} to {high}.", "matters", pixels=12
        )
    yield CardContent(
        *("wrench", "accent", f"It causes {hurt.share:.0%} of the loss"),
        words,
        fixes,
        markup.toned(closing, "muted", pixels=12) if closing else "",
    )
