"""Why a pass rewrote a tensor, or left it alone."""

from quantlens.reasons.reason import Cause

FOLDED = Cause(
    "folded",
    "Folded",
    "{operator} turned this constant into plain values on every load, so fold_constants did it "
    "once.",
    "Turn fold_constants off to keep it as it is stored.",
    "fold_constants",
)
