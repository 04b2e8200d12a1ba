"""The accuracy methods that have to run the model: slow, and done in the child process."""

from quantlens.refine.walk import needs_refining, refine, refining_obstacle

__all__ = ["needs_refining", "refine", "refining_obstacle"]
