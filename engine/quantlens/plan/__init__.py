"""The plan: what happens to every tensor and why. Making it runs no model."""

from quantlens.plan.decision import Decision, OperatorDecision, Plan, Status
from quantlens.plan.planner import make_plan

__all__ = ["Decision", "OperatorDecision", "Plan", "Status", "make_plan"]
