"""Replace operators that LiteRT runs slowly in 8 bits with equal ones that XNNPACK runs fast."""

from collections.abc import Callable, Iterator, Mapping

from quantlens.graph import Graph, Operator
from quantlens.ops import spec_for
from quantlens.passes.edits import Edit, edit_pass
from quantlens.passes.faster import activations, images
from quantlens.passes.faster.form import Form
from quantlens.passes.fuse_activations import FUSED_CODES
from quantlens.passes.operands import is_plain, of_kind, private_writer
from quantlens.recipe import SETTINGS, Selection
from quantlens.targets import TARGETS

_LEAST_ELEMENTS = 4096  # A smaller result takes some microseconds in either form.

_FORMS: Mapping[str, Callable[[Graph, Operator], Form | None]] = {
    **dict.fromkeys(FUSED_CODES, activations.clamp),
    "HARD_SWISH": activations.hard_swish,
    "PRELU": activations.prelu,
    "PAD": images.padding,
    "TRANSPOSE_CONV": images.upsampling,
}


def _find(graph: Graph) -> Iterator[Edit]:
    for old in of_kind(graph, *_FORMS) if graph.format == "tflite" else ():
        input = old.inputs[spec_for(old).activation_slots(old)[0]]
        is_large = graph.tensors[old.outputs[0]].size >= _LEAST_ELEMENTS
        if is_large and is_plain(graph, input) and (form := _FORMS[old.kind](graph, old)):
            yield form.edit()


def _is_needed(graph: Graph, edit: Edit, selection: Selection) -> bool:
    settings, old = selection.recipe.settings, graph.operators[edit.operators[0]]
    if settings.mode not in SETTINGS["rewrite_for_speed"].modes:
        return False
    if TARGETS[settings.target].is_device:
        return False
    if settings.equalize_channels and _may_be_equalized(graph, old):
        return False
    # The new operators would not get the settings or the ranges that rules give the old one.
    has_hand_range = not selection.ranges.keys().isdisjoint(edit.bounded_by.values())
    return selection.settings(old) == settings and not has_hand_range


def _may_be_equalized(graph: Graph, old: Operator) -> bool:
    """Equalizing reaches through these operators, but not through their faster forms."""
    ends = str(old.inputs[0]), old.outputs[0]
    commutes = old.kind in ("RELU", "RELU6", "PRELU", "PAD")
    return commutes and all(private_writer(graph, id) for id in ends)


REWRITE_FOR_SPEED = edit_pass("rewrite_for_speed", _find, _is_needed)
