"""What an integer operator needs once its scales are known: a version, or a return to float."""

import math

from quantlens.graph import Operator
from quantlens.ops import spec_for
from quantlens.ops.spec import Operand
from quantlens.plan.draft import Draft


def finish_operator(draft: Draft, operator: Operator, dtype: str) -> None:
    guard, kernel = spec_for(operator).guard, draft.kernel(operator, dtype)
    draft.amend(operator, kernel.version)
    if kernel.options:
        draft.amend(operator, options=kernel.options)
    if guard and (objection := guard(operator, _operands(draft, operator))):
        draft.objections[operator.id] = objection
    if kernel.upscaling_version:
        product = math.prod(each.params.largest_scale for each in _operands(draft, operator))
        output = draft.written[operator.outputs[0]].encoding.params
        if output and product >= output.largest_scale:
            draft.amend(operator, kernel.upscaling_version)


def _operands(draft: Draft, operator: Operator) -> list[Operand]:
    return [
        Operand(draft.reads[use].encoding.dtype, params)
        for use in operator.uses()
        if use in draft.reads and (params := draft.reads[use].encoding.params)
    ]
