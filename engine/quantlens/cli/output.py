"""Results go to standard output; progress, warnings and errors go to standard error."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import click

from quantlens._util.errors import JobError
from quantlens._util.progress import TIMEOUT, Progress

# Names come from the model, and must not be able to drive the terminal.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def _plain(line: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], line)


def say(line: str = "") -> None:
    try:
        click.echo(_plain(line))
    except BrokenPipeError:  # The reader has had enough, as `head` does. click ends quietly.
        raise
    except OSError as error:
        raise JobError(f"Cannot write to standard output: {error.strerror}.") from error


def complain(kind: str, message: str) -> None:
    with suppress(OSError):  # A full log or a closed terminal must not change the outcome.
        click.echo(_plain(f"{kind}: {message}"), err=True)


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        complain("warning", message)


def say_json(value: Any) -> None:
    say(json.dumps(value, allow_nan=False))


def say_table(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    """The last column is not padded, so long names belong there."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        say(indent + "  ".join(cells).rstrip())


timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(min=0),
    default=TIMEOUT,
    metavar="SECONDS",
    help=f"Fail if one run of the model takes longer. {TIMEOUT:g} by default; 0 is no limit.",
    expose_value=False,
    callback=lambda context, _, seconds: context.meta.update(timeout=seconds),
)


def timeout() -> float:
    """What the running command was given for `timeout_option`."""
    return float(click.get_current_context().meta.get("timeout", TIMEOUT))


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """For a command's slow work. It shows a bar if standard error is a terminal."""
    from tqdm import tqdm

    from quantlens.runtime.pool import reusing_processes

    with reusing_processes(), tqdm(disable=None, leave=False, delay=0.3) as bar:

        def show(stage: str, done: int, total: int) -> None:
            if not bar.disable and (bar.desc != stage or done < bar.n):
                bar.set_description_str(stage, refresh=False)
                bar.n, bar.total = 0, total
            bar.update(done - bar.n)

        yield Progress(show, timeout())
