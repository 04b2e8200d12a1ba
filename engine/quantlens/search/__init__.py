"""Choosing a recipe: one search, which a goal steers. effort=best and `tune` are two goals."""

from quantlens.search.budget import Budget, Tuning, parse_size, tune
from quantlens.search.methods_goal import searched_snapshot
from quantlens.search.trials import Point

__all__ = ["Budget", "Point", "Tuning", "parse_size", "searched_snapshot", "tune"]
