"""What the runtime's kernels take: one row for each kind of operator."""

from quantlens.ops.spec import HYBRID, Kernel, OpSpec, Role
from quantlens.ops.table import OPERATORS, spec_for

__all__ = ["HYBRID", "OPERATORS", "Kernel", "OpSpec", "Role", "spec_for"]
