"""What each device runs of the operator table."""

from collections.abc import Mapping

from quantlens.targets.ethos_u import ETHOS_U
from quantlens.targets.micro import MICRO
from quantlens.targets.target import Objection, Target

DEFAULT_TARGET = "litert"
TARGETS: Mapping[str, Target] = {DEFAULT_TARGET: Target(), "tflm": MICRO, "ethos_u": ETHOS_U}

__all__ = ["DEFAULT_TARGET", "TARGETS", "Objection", "Target"]
