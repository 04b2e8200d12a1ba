"""The judge: the one place where a quantized model is scored against its source."""

from quantlens.metrics.comparison import Comparison, OutputError, Top1
from quantlens.metrics.judge import Judge
from quantlens.metrics.runner import Runner

__all__ = ["Comparison", "Judge", "OutputError", "Runner", "Top1"]
