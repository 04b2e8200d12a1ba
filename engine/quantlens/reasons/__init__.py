"""Why each decision was made: a stable code and facts, from which the sentence is rendered."""

from quantlens.reasons.reason import Cause, Reason

__all__ = ["Cause", "Reason"]
