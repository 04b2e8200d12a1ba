"""What the steps that plan for speed share: when they act, and the times that they compare."""

from quantlens.graph import Operator, Tensor
from quantlens.ops import HYBRID, spec_for
from quantlens.plan.draft import Draft
from quantlens.targets import TARGETS, speed, xnnpack

NOTICEABLE = 20e3  # In nanoseconds. No kernel is given up for a smaller gain.


def is_for_xnnpack(draft: Draft) -> bool:
    return not TARGETS[draft.settings.target].is_device


def may_use_float(draft: Draft) -> bool:
    """Not under `strict`, min_agreement=0 or integers at both ends, which ask for all integers."""
    settings = draft.settings
    has_float_edge = "float32" in (settings.input_type, settings.output_type)
    is_all_integer = settings.strict or settings.min_agreement == 0 or not has_float_edge
    return is_for_xnnpack(draft) and not is_all_integer


def time_of(draft: Draft, operator: Operator, kernel: str) -> float:
    """On this kernel, if XNNPACK takes every form of it that it has a kernel for."""
    dtype = "float32" if kernel == HYBRID else kernel
    is_declined = dtype not in xnnpack.TYPES.get(operator.display_kind, ())
    return speed.time_on_litert(operator, draft.graph, kernel, is_declined)


def float_activations(draft: Draft, operator: Operator) -> list[Tensor]:
    """Those that it reads or writes, and that the model holds in float."""
    inputs = (operator.inputs[slot] for slot in spec_for(operator).activation_slots(operator))
    tensors = (draft.graph.tensors[str(id)] for id in dict.fromkeys((*inputs, *operator.outputs)))
    return [each for each in tensors if each.is_float and not each.data]
