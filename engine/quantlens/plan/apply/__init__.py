"""Carrying out a plan. Nothing is decided here."""

from quantlens.plan.apply.rewrite import apply_plan

__all__ = ["apply_plan"]
