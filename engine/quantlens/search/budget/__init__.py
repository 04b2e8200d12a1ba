"""The goal of `tune`: a type for each layer that best meets a budget of size or of error."""

from quantlens.search.budget.goal import tune
from quantlens.search.budget.limits import Budget, parse_size
from quantlens.search.budget.result import Tuning

__all__ = ["Budget", "Tuning", "parse_size", "tune"]
