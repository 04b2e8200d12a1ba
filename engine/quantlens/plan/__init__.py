"""The plan: what happens to every tensor and why. Making it runs no model."""

from quantlens.plan.decision import Decision, OperatorDecision, Plan, Status, Touched, touched
from quantlens.plan.planner import Planner, make_plan

__all__ = [
    "Decision",
    "OperatorDecision",
    "Plan",
    "Planner",
    "Status",
    "Touched",
    "make_plan",
    "touched",
]
