"""What a model costs to store and to run."""

from quantlens.cost.operations import multiply_accumulates

__all__ = ["multiply_accumulates"]
