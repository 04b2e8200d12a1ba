"""The `quantlens` command itself: choosing a subcommand, and turning failures into messages."""

import io
import os
import signal
import sys
import threading
from _thread import interrupt_main
from collections.abc import Callable
from typing import Any

import click

from quantlens._util import text
from quantlens._util.errors import InputError, QuantlensError
from quantlens._util.progress import collect_garbage_rarely
from quantlens.cli.output import complain

# Registered by the package that has Qt, and run when the first argument names no other command.
WINDOW = "window"

EXIT_FAILED, EXIT_WRONG_INPUT = 1, 2
STOPPED = "Stopped. No file is half written."

_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # No system has all four.
_SECONDS_TO_REPEAT = 0.5


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        first = args[0] if args else ""
        if WINDOW in self.commands and first not in (*self.commands, "-h", "--help", "--version"):
            is_word = first.isalpha() and not os.path.lexists(first)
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


class _Stopped(BaseException):
    """Unwinds a command, so that its drafts and its child process are cleaned up."""


def on_stop_signals(stop: Callable[[], object]) -> None:
    """Ctrl-C, SIGTERM, or a closed terminal; but not what `nohup` said to ignore."""
    for number in signal.Signals:
        if number.name in _STOP_SIGNALS and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: stop())


def run() -> None:
    stopped = False

    def stop() -> None:
        nonlocal stopped
        stopped = True
        if not isinstance(sys.exception(), _Stopped):  # A second Ctrl-C spares the cleaning up.
            # Native code and finalizers can swallow an exception, so the signal comes again.
            again = threading.Timer(_SECONDS_TO_REPEAT, interrupt_main, [signal.SIGTERM])
            again.daemon = True
            again.start()
            raise _Stopped

    try:
        on_stop_signals(stop)
        _set_up_streams()
        collect_garbage_rarely()
        # On Windows, click would expand the `*` of a rule and the `%` of a tensor's name.
        commands(windows_expand_args=False)
    except BaseException as error:
        on_stop_signals(lambda: None)
        if stopped:  # An interrupted import may have raised an error of its own instead.
            complain("error", STOPPED)
        elif isinstance(error, MemoryError):
            complain("error", "Out of memory. Close other programs, or use fewer samples.")
        elif isinstance(error, OSError):
            complain("error", f"{error}.")
        else:
            raise
        sys.exit(EXIT_FAILED)
    finally:
        _flush_streams()


def _set_up_streams() -> None:
    sys.stderr = sys.stderr or io.StringIO()  # It is None if it was closed, or under pythonw.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows takes one code page only.
        sys.stdout.reconfigure(errors="backslashreplace")


def _flush_streams() -> None:
    """Redirect a stream that is full, or Python would fail on it at exit and change the status."""
    for stream in filter(None, [sys.stdout, sys.stderr]):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
