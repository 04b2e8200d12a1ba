"""The vector-Jacobian product of each kind of operator. A custom operator goes by its name."""

from collections.abc import Mapping

from quantlens.calibrate.gradients.call import Rule
from quantlens.calibrate.gradients.rules.elementwise import ELEMENTWISE
from quantlens.calibrate.gradients.rules.layers import LAYERS
from quantlens.calibrate.gradients.rules.moves import MOVES
from quantlens.calibrate.gradients.rules.pools import POOLS
from quantlens.calibrate.gradients.rules.recurrent import RECURRENT
from quantlens.calibrate.gradients.rules.reductions import REDUCTIONS

RULES: Mapping[str, Rule] = {**LAYERS, **ELEMENTWISE, **MOVES, **REDUCTIONS, **POOLS, **RECURRENT}
