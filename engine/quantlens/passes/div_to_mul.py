"""Rewrite a DIV by a constant as a MUL by its reciprocal, which can be quantized."""

from collections.abc import Iterator

import numpy as np

from quantlens.graph import Graph, Table, Tensor
from quantlens.passes.edits import Edit, edit_pass
from quantlens.passes.operands import (
    ACTIVATION,
    as_kind,
    derived_constant,
    float_constant,
    is_plain,
    of_kind,
)
from quantlens.reasons.cleanup import DIV_AS_MUL

_SMALLEST = np.finfo(np.float32).smallest_normal


def _find(graph: Graph) -> Iterator[Edit]:
    for div in of_kind(graph, "DIV"):
        divisor = float_constant(graph, div.input(1))
        if divisor and is_plain(graph, div.inputs[0]) and _has_reciprocal(divisor):
            factor = _reciprocal(divisor)
            options = Table("MulOptions", {ACTIVATION: div.option(ACTIVATION)})
            yield Edit(
                operators=(div.id,),
                reason=DIV_AS_MUL(operator=div.label),
                added=(as_kind(div, "MUL", (str(div.inputs[0]), factor.id), options),),
                tensors=(factor,),
                merged={divisor.id: factor.id},
                noted=div.outputs,
            )


def _has_reciprocal(divisor: Tensor) -> bool:
    """One that is neither infinite nor so small that it loses digits."""
    magnitudes = (np.abs(slab) for _, slab in divisor.slabs())
    return all(((each >= _SMALLEST) & (each <= 1 / _SMALLEST)).all() for each in magnitudes)


def _reciprocal(divisor: Tensor) -> Tensor:
    return derived_constant(divisor, "reciprocal", divisor.shape, lambda: 1 / divisor.values())


DIV_TO_MUL = edit_pass("div_to_mul", _find)
