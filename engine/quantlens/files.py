"""Replacing a file so that a failure leaves the earlier one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from quantlens.errors import InputError, JobError


def check_writable(target: Path) -> None:
    """Refuse a hopeless target before any slow work is spent on it."""
    if target.is_dir():
        raise InputError(f"{target} is a folder. Give the name of a file to write.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: there is no folder {target.parent}. Create it.")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a draft beside `target`, which takes its place if the block succeeds."""
    check_writable(target)
    real = target.resolve()  # Writing through a link keeps the link.
    draft = real.with_name(f".quantlens-{secrets.token_hex(6)}.part")
    try:
        draft.touch(exist_ok=False)
        try:
            yield draft
            with draft.open("rb+") as stream:
                os.fsync(stream.fileno())
            if real.exists():
                shutil.copymode(real, draft)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise JobError(
            f"Cannot write {target}: {error.strerror}. Any earlier file is unchanged; "
            "choose another place or make room."
        ) from error


def write_text(target: Path, content: str) -> None:
    with replacing(target) as draft:
        draft.write_text(content, encoding="utf-8", newline="")
