"""Searching for the recipe that best meets a budget of size or of error."""

from quantlens.tune.budget import Budget, parse_size
from quantlens.tune.result import Point, Sensitivity, Tuning
from quantlens.tune.run import tune

__all__ = ["Budget", "Point", "Sensitivity", "Tuning", "parse_size", "tune"]
