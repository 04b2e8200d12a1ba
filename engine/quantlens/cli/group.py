"""The `quantlens` command itself: choosing a subcommand, and turning failures into messages."""

import signal
import sys
from pathlib import Path
from typing import Any

import click

from quantlens import text
from quantlens.cli.output import complain
from quantlens.errors import InputError, QuantlensError

# Registered by the package that has Qt, and run when the first argument names no other command.
WINDOW = "window"

EXIT_FAILED, EXIT_WRONG_INPUT = 1, 2


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        first = args[0] if args else ""
        if WINDOW in self.commands and first not in (*self.commands, "-h", "--help", "--version"):
            is_word = first.isalpha() and not Path(first).exists()
            if is_word and (hint := text.suggestion(first, self.commands)):
                raise click.UsageError(f"There is no command or file {first!r}.{hint}", ctx)
            args = [WINDOW, *args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except QuantlensError as error:
            complain("error", str(error))
            ctx.exit(EXIT_WRONG_INPUT if isinstance(error, InputError) else EXIT_FAILED)


@click.group("quantlens", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="quantlens")
def commands() -> None:
    """Inspect and quantize .tflite and .circle models, with a reason for every decision.

    `quantlens [MODEL]` opens the window, and `quantlens --example` opens it on a bundled model.
    """


def run() -> None:
    # Unwind on a kill too, so that drafts and the child process are cleaned up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(EXIT_FAILED))
    for stream in sys.stdout, sys.stderr:
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    commands()
