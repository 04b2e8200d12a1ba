"""What the target device does not run, or runs on its CPU."""

from quantlens.reasons.reason import Cause

NOT_ON_TARGET = Cause(
    "no_kernel_on_target",
    "No kernel on the runtime",
    "{operator} stays float because {why}.",
    "A rule can give it another mode, where the runtime has a kernel for that.",
    "target",
)
WEIGHTS_FOR_TARGET = Cause(
    "weights_for_target",
    "Limited by the runtime",
    "It {what}.",
    setting="target",
)
REWRITTEN_FOR_TARGET = Cause(
    "rewritten_for_target",
    "Rewritten for the target",
    "{operator} {what}, since {why}.",
    setting="target",
)
BATCH_FIXED = Cause(
    "batch_fixed",
    "Batch fixed at 1",
    "The target cannot resize a model, so the sizes that {operator} worked out on every run are "
    "stored for a batch of 1.",
    setting="target",
)
REFUSED = Cause(
    "refused_by_target",
    "Refused by the target",
    "{tool} will not take {operator}: {why}. {fix}",
)
ON_CPU = Cause("stays_on_cpu", "Stays on the CPU", "{operator} stays on the CPU: {why}. {fix}")
