"""How weights, inputs and outputs are stored."""

from dataclasses import dataclass

from quantlens.recipe.kinds import (
    Bounds,
    Choice,
    Count,
    Flag,
)
from quantlens.recipe.settings.declare import (
    EDGE_TYPES,
    WEIGHT_MODES,
    WITH_INTEGER_ACTIVATIONS,
    WITH_SYMMETRIC_WEIGHTS,
    declare,
)


@dataclass(frozen=True)
class TypeSettings:
    per_channel: bool = declare(
        True,
        Flag(),
        "Per-channel weights",
        "Give each output channel of a weight its own scale, where the kernel has that.",
        modes=WITH_SYMMETRIC_WEIGHTS,
        per_operator=True,
    )
    skip_shared_weights: bool = declare(
        False,
        Flag(),
        "Skip shared weights",
        "Leave in float the weights that more than one operator reads.",
        modes=WEIGHT_MODES,
        per_operator=True,
    )
    min_elements: int = declare(
        1024,
        Count(),
        "Min elements",
        "Leave in float the weights with fewer elements than this.",
        modes=WEIGHT_MODES,
        per_operator=True,
    )
    weight_bits: int = declare(
        8,
        Choice((8, 4)),
        "Weight bits",
        "4 applies to CONV_2D, FULLY_CONNECTED and embeddings; other weights stay at 8.",
        modes=WITH_SYMMETRIC_WEIGHTS,
        per_operator=True,
    )
    block_size: int = declare(
        0,
        Count(step=32),
        "Block size",
        "Give each run of this many 4-bit weights in a row its own scale, in FULLY_CONNECTED and "
        "EMBEDDING_LOOKUP. 0 turns it off.",
        modes=("dynamic",),
        per_operator=True,
    )
    input_type: str = declare(
        "float32",
        EDGE_TYPES,
        "Input type",
        "The type of all float inputs. An integer type needs an integer mode.",
        modes=WITH_INTEGER_ACTIVATIONS,
    )
    output_type: str = declare(
        "float32",
        EDGE_TYPES,
        "Output type",
        "The type of all float outputs. An integer type needs an integer mode.",
        modes=WITH_INTEGER_ACTIVATIONS,
    )
    default_range: tuple[float, float] | None = declare(
        None,
        Bounds(),
        "Default range",
        "The range of tensors that have none, as [low, high]. Each use is reported.",
        modes=WITH_INTEGER_ACTIVATIONS,
    )
    strict: bool = declare(
        False,
        Flag(),
        "Strict",
        "Refuse to export, with the reasons, if any float operator would remain.",
    )
