"""What is done so that shared weights are stored once, and composites stay whole."""

from quantlens.reasons.reason import Cause

WEIGHTS_MERGED = Cause(
    "weights_merged",
    "Stored once",
    "It has the values of {causes}, so share_weights stores the two once.",
    "Turn share_weights off to store each on its own.",
    "share_weights",
)
GATHER_AS_LOOKUP = Cause(
    "gather_as_lookup",
    "Made a lookup",
    "{operator} reads the weights of a layer, so gather_to_lookup made it an EMBEDDING_LOOKUP, "
    "which takes that layer's scales.",
    "Turn gather_to_lookup off to keep it as it was.",
    "gather_to_lookup",
)
HYBRID_TO_SHARE = Cause(
    "hybrid_to_share",
    "Hybrid, to share its weights",
    "{operator} keeps float activations with integer weights, so that it reads the same bytes as "
    "{other}.",
    "Turn share_weights off to give each its own weights.",
    "share_weights",
)
WIDENED_TO_SHARE = Cause(
    "widened_to_share",
    "Scale widened, to share it",
    "The scale of {channels} of its channels was widened, as another layer that reads the same "
    "bytes needs.",
)
COMPOSITE = Cause(
    "composite",
    "Composite",
    "{operator} is a composite, which delegates know by its name and run as one float operator, "
    "so it is kept whole.",
    "Convert the model without composites to quantize the operators inside it.",
)
