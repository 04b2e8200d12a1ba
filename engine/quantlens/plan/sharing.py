"""One stored form for the weights that several layers share, so that the file has them once.

A rule's settings already hold for all of those layers. What is left is their kernels.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from quantlens.graph import Encoding, Operator
from quantlens.ops import HYBRID, Kernel, spec_for
from quantlens.ops.sharing import Reader
from quantlens.plan.decision import FLOAT_KERNEL, Status
from quantlens.plan.draft import Draft
from quantlens.plan.float_activations import weights_kernel
from quantlens.plan.groups import Groups
from quantlens.plan.layers import plan_biases
from quantlens.plan.speed.gains import may_use_float
from quantlens.reasons.sharing import HYBRID_TO_SHARE, WIDENED_TO_SHARE
from quantlens.recipe import INTEGER_MODES

_FORMS = {
    "per_channel": "takes only one scale",
    "int4": "takes no 4-bit weights",
    "blockwise": "takes no blocks",
}


def share_kernels(draft: Draft) -> None:
    """Choose kernels that can read the same bytes, and keep each to the forms that all take."""
    for readers in _groups(draft, draft.selection.sharing):
        _make_hybrid(draft, readers)
        kernels = {each.layer: found for each in readers if (found := _kernel(draft, each.layer))}
        lacks = {
            form: f"{layer.label}, which shares these weights, {words}"
            for form, words in _FORMS.items()
            for layer, kernel in kernels.items()
            if not getattr(kernel, form)
        }
        if len({spec_for(layer).channel_axis(layer, draft.graph) for layer in kernels}) > 1:
            lacks["per_channel"] = "the layers that share these weights have other axes of channels"
        for layer in kernels if lacks else ():
            draft.amend(layer, lacks=tuple(lacks.items()))


def centre_tied_tables(draft: Draft, groups: Groups) -> None:
    """An integer lookup's table is made symmetric, as the weights of the output layer are."""
    readers = draft.selection.sharing.values()
    tied = {each.use for group in readers for each in group if not all(r.is_lookup for r in group)}
    reads = groups.reads if tied else {}
    for group in (reads[use] for use in tied if use in reads):
        group.zero_centred |= group.dtype == "int8" and not group.pin


def share_scales(draft: Draft, operators: Sequence[Operator]) -> None:
    """Where one layer's bias or sums have widened some scales, the other layers take them too."""
    for readers in _groups(draft, (operator.id for operator in operators)):
        found = {
            each: (decision, decision.encoding.params)
            for each in readers
            if (decision := draft.reads.get(each.use))
            and decision.status is Status.QUANTIZED
            and decision.encoding.params
            and not (each.is_lookup and each.layer.outputs[0] in draft.written)
        }
        forms = {
            (decision.encoding.dtype, params.scale.shape, params.axis, params.zero_point.any())
            for decision, params in found.values()
        }
        if len(forms) != 1 or forms.pop()[-1]:
            continue
        widest = reduce(np.maximum, (params.scale for _, params in found.values()))
        for reader, (decision, params) in found.items():
            if channels := int((params.scale < widest).sum()):
                encoding = Encoding(decision.encoding.dtype, replace(params, scale=widest))
                reasons = (*decision.reasons, WIDENED_TO_SHARE(channels=channels))
                draft.reads[reader.use] = decision._replace(encoding=encoding, reasons=reasons)
                if (own := draft.operators[reader.layer.id]).is_integer:
                    plan_biases(draft, reader.layer, own.kernel)


def _groups(draft: Draft, layers: Iterable[str]) -> Iterator[Sequence[Reader]]:
    """The readers of each of these layers' weights, once."""
    sharing = draft.selection.sharing
    return (sharing[id] for id in layers if id in sharing and sharing[id][0].layer.id == id)


def _make_hybrid(draft: Draft, readers: Sequence[Reader]) -> None:
    """A layer that stayed float reads the others' integers, and a lookup takes their scales."""
    quantized = [each.layer for each in readers if _kernel(draft, each.layer)]
    if not quantized or any(draft.operators[each.layer.id].mode == "uint8" for each in readers):
        return
    # An integer lookup has one scale, which ties may move. A hybrid one has a scale for each row.
    needs_float = not all(draft.operators[each.layer.id].is_integer for each in readers)
    for reader in readers:
        layer, decision = reader.layer, draft.operators[reader.layer.id]
        if decision.is_integer:
            is_wanted = reader.is_lookup and (needs_float or may_use_float(draft))
        else:
            is_wanted = decision.kernel == FLOAT_KERNEL and decision.mode in INTEGER_MODES
        if is_wanted and (hybrid := draft.find_kernel(layer, HYBRID)) and not hybrid.obstacle:
            others = (*quantized, *(each.layer for each in readers))
            other = next(each for each in others if each is not layer)
            reason = HYBRID_TO_SHARE(operator=layer.label, other=other.label)
            draft.amend(layer, kernel=HYBRID, reasons=(*decision.reasons, reason))


def _kernel(draft: Draft, layer: Operator) -> Kernel | None:
    """The kernel whose forms a layer's weights take. None if they do not become integers."""
    decision = draft.operators[layer.id]
    return (
        draft.kernel(layer, decision.kernel)
        if decision.is_integer
        else weights_kernel(draft, layer)
    )
