"""The command line."""

from quantlens.cli.calibrate import calibrate
from quantlens.cli.diff import diff
from quantlens.cli.evaluate import evaluate
from quantlens.cli.explain import explain
from quantlens.cli.group import commands
from quantlens.cli.inspect import inspect
from quantlens.cli.profile import profile
from quantlens.cli.quantize import quantize
from quantlens.cli.ranges import ranges
from quantlens.cli.tune import tune

for _command in inspect, explain, quantize, diff, evaluate, profile, tune, calibrate, ranges:
    commands.add_command(_command)

__all__ = ["commands"]
