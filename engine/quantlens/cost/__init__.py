"""What a model costs to store and to run."""

from quantlens.cost.estimate import estimated_time
from quantlens.cost.memory import Arena, arena
from quantlens.cost.operations import multiply_accumulates
from quantlens.cost.profile import Cut, ModelCost, Profile
from quantlens.cost.timing import Latency, latency

__all__ = [
    "Arena",
    "Cut",
    "Latency",
    "ModelCost",
    "Profile",
    "arena",
    "estimated_time",
    "latency",
    "multiply_accumulates",
]
