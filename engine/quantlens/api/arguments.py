"""Checking what a script passes."""

import os
from collections.abc import Iterable
from pathlib import Path

from quantlens._util.errors import InputError
from quantlens.data import DataSource

PathLike = str | os.PathLike[str]


def as_path(value: object, name: str) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be a file's path, not {kind_of(value)}.")
    return Path(value)


def as_source(value: object, name: str) -> Path:
    """Absolute, since it is read when it is needed, and a notebook may have changed folder."""
    return as_path(value, name).absolute()


def as_samples(data: DataSource | None) -> DataSource | None:
    return Path(data).absolute() if isinstance(data, str | os.PathLike) else data


def as_statistics(stats: object) -> list[Path]:
    if stats is None:
        return []
    paths = stats if isinstance(stats, Iterable) and not isinstance(stats, str) else [stats]
    return [as_source(each, "stats") for each in paths]


def kind_of(value: object) -> str:
    return f"a value of type {type(value).__name__}"
