"""The judge: the one place where a quantized model is scored against its source."""

from quantlens.metrics.comparison import Comparison, OutputError, Top1
from quantlens.metrics.criteria import Criteria
from quantlens.metrics.judge import Judge
from quantlens.metrics.runner import Runner
from quantlens.metrics.verdict import Verdict

__all__ = ["Comparison", "Criteria", "Judge", "OutputError", "Runner", "Top1", "Verdict"]
