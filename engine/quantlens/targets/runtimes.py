"""Narrowing a kernel to the forms that the oldest release of TensorFlow Lite runs rightly."""

from typing import TYPE_CHECKING

from quantlens.graph import Graph, Operator
from quantlens.graph.weights import magnitudes
from quantlens.ops.releases import Release, first_release, parse_release, release_name
from quantlens.ops.spec import HYBRID, RESTORED, Kernel
from quantlens.ops.table import spec_for
from quantlens.ops.versions import Remedy, late_forms

if TYPE_CHECKING:
    from quantlens.recipe import Settings

_INT4_DEQUANTIZE_VERSION = 6
_PHRASES = {
    "per_channel": "a scale for each channel",
    "int4": "4-bit weights",
    "blockwise": "scales for blocks",
}
# One scale for all channels may cost the faintest of them two bits.
_EVEN_RATIO = 4


def restrict_to_runtime(
    operator: Operator, graph: Graph, name: str, kernel: Kernel, settings: "Settings"
) -> Kernel:
    oldest = None if settings.min_runtime == "auto" else parse_release(settings.min_runtime)
    narrowed = _within_versions(operator, name, kernel, oldest) if oldest else kernel
    for form in late_forms(operator, graph, name):
        excluded = oldest < form.release if oldest else form.remedy is Remedy.AVOID
        if excluded and all(_is_asked(narrowed, each, settings) for each in form.features):
            feature = form.features[0] if form.features else None
            narrowed = _lacking(narrowed, f"{name} {operator.kind}", feature, form.release, oldest)
    if name == HYBRID:
        narrowed = _unless_worse_than_restoring(operator, graph, kernel, narrowed, settings)
    return narrowed


def _within_versions(operator: Operator, name: str, kernel: Kernel, oldest: Release) -> Kernel:
    if name == RESTORED:
        kind, what = "DEQUANTIZE", "DEQUANTIZE"
        versions: dict[str | None, int | None] = {"int4": _INT4_DEQUANTIZE_VERSION}
    else:
        kind, what = operator.kind, f"{name} {operator.kind}"
        versions = {None: kernel.version, "per_channel": kernel.per_channel, "int4": kernel.int4}
    for feature, version in versions.items():
        if version and (release := first_release(kind, version)) > oldest:
            kernel = _lacking(kernel, what, feature, release, oldest)
    return kernel


def _is_asked(kernel: Kernel, feature: str, settings: "Settings") -> bool:
    asked = {
        "per_channel": settings.per_channel,
        "int4": settings.weight_bits == 4,
        "blockwise": settings.block_size,
    }
    return bool(getattr(kernel, feature) and asked[feature])


def _lacking(
    kernel: Kernel, what: str, feature: str | None, release: Release, oldest: Release | None
) -> Kernel:
    form = f"{what} with {_PHRASES[feature]}" if feature else what
    first = release_name(release)
    why = (
        f"{form} needs TensorFlow Lite {first}, and min_runtime is {release_name(oldest)}"
        if oldest
        else f"older releases compute {form} wrongly, so that it needs min_runtime={first}"
    )
    return kernel.without(feature, why) if feature else kernel.refused(why)


def _unless_worse_than_restoring(
    operator: Operator, graph: Graph, whole: Kernel, narrowed: Kernel, settings: "Settings"
) -> Kernel:
    """DEQUANTIZE is slower, but may keep the size or the accuracy that the hybrid kernel loses."""

    def lost(feature: str) -> bool:
        return _is_asked(whole, feature, settings) and not getattr(narrowed, feature)

    if lost("int4") and _restores_int4(settings):
        return narrowed.refused(narrowed.lacks["int4"])
    if lost("per_channel") and _has_uneven_channels(operator, graph):
        return narrowed.refused(narrowed.lacks["per_channel"])
    return narrowed


def _restores_int4(settings: "Settings") -> bool:
    needed = first_release("DEQUANTIZE", _INT4_DEQUANTIZE_VERSION)
    return settings.min_runtime == "auto" or parse_release(settings.min_runtime) >= needed


def _has_uneven_channels(operator: Operator, graph: Graph) -> bool:
    spec = spec_for(operator)
    axis = spec.channel_axis(operator, graph) or 0
    for slot in spec.weight_slots(operator, graph):
        weights = graph.tensors[str(operator.inputs[slot])]
        if weights.is_float and weights.has_values and 0 <= axis < len(weights.shape):
            largest = magnitudes(weights, axis)
            if (largest[largest > 0] * _EVEN_RATIO < largest.max()).any():
                return True
    return False
