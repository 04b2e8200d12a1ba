"""What each device runs of the operator table."""

from collections.abc import Mapping

from quantlens.ops.targets.ethos_u import ETHOS_U
from quantlens.ops.targets.micro import MICRO
from quantlens.ops.targets.target import Objection, Target

TARGETS: Mapping[str, Target] = {"litert": Target(), "tflm": MICRO, "ethos_u": ETHOS_U}

__all__ = ["TARGETS", "Objection", "Target"]
