"""The mode, and what the export has to run on."""

from dataclasses import dataclass

from quantlens.recipe.kinds import (
    Choice,
    Release,
)
from quantlens.recipe.settings.declare import MODES, declare
from quantlens.targets import DEFAULT_TARGET, TARGETS


@dataclass(frozen=True)
class RuntimeSettings:
    mode: str = declare(
        "int8",
        Choice(MODES),
        "Mode",
        "int8, uint8 and int16x8 quantize weights and activations, and need ranges. dynamic uses "
        "the hybrid kernels; weight_only stores integers behind DEQUANTIZE; float16 halves the "
        "constants; float runs the passes alone.",
        group="mode",
        per_operator=True,
    )
    target: str = declare(
        DEFAULT_TARGET,
        Choice(tuple(TARGETS)),
        "Target",
        "Limits the plan to what the device runs: LiteRT, TFLite Micro, or an Ethos-U beside "
        "TFLite Micro. For an NPU, the input and output types default to the mode's integers.",
    )
    min_runtime: str = declare(
        "auto",
        Release(),
        "Oldest runtime",
        "Limits the plan to what this release of TensorFlow Lite runs rightly, such as 2.14. With "
        "auto, a runtime that is too old for an export refuses to load it.",
    )
