"""What XNNPACK does not run, and what is decided for the sake of speed."""

from quantlens.reasons.reason import Cause

NOT_ON_XNNPACK = Cause(
    "not_on_xnnpack",
    "Left to the builtin kernels",
    "XNNPACK leaves {operator} to the builtin kernels: {why}.",
    "{fix}",
)
