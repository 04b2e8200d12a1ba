"""Choosing a recipe: one search, which a goal steers. Keeping the task and a budget are two."""

from quantlens.search.budget import Budget, Tuning, parse_size, tune
from quantlens.search.task import searched_snapshot
from quantlens.search.trials import Point

__all__ = ["Budget", "Point", "Tuning", "parse_size", "searched_snapshot", "tune"]
