"""Gradients with respect to a graph's activations: LiteRT runs forwards, and NumPy backwards."""

from quantlens.calibrate.gradients.program import TapeProgram, compile_tape
from quantlens.calibrate.gradients.rules import RULES
from quantlens.calibrate.gradients.tape import Seeds, Tape
from quantlens.calibrate.gradients.trace import Visit

__all__ = ["RULES", "Seeds", "Tape", "TapeProgram", "Visit", "compile_tape"]
