"""The command line that repeats an export."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from quantlens.recipe import Recipe
from quantlens.recipe.inline import rule_to_line


def command_line(
    model: Path,
    data: Path | None,
    recipe: Recipe,
    output: Path,
    windows: bool = os.name == "nt",
    stats: Sequence[Path] = (),
    judging: Sequence[str] = (),
) -> str:
    """For a POSIX shell, or for PowerShell on Windows. It holds the whole recipe."""
    words = [*_words(model, data, stats, recipe, output), *judging]
    return " ".join(map(_for_powershell, words)) if windows else shlex.join(words)


def _words(
    model: Path, data: Path | None, stats: Sequence[Path], recipe: Recipe, output: Path
) -> Iterator[str]:
    # Whole paths work from any folder, and cannot be taken for options.
    yield from ("quantlens", "quantize", str(model.absolute()), "-o", str(output.absolute()))
    if data:
        yield from ("--data", str(data.absolute()))
    for path in stats:
        yield from ("--stats", str(path.absolute()))
    for setting in recipe.settings.stated():
        yield from ("--set", f"{setting.key}={setting.kind.text(recipe.settings.get(setting.key))}")
    for rule in recipe.rules:
        yield from ("--rule", rule_to_line(rule))


def _for_powershell(word: str) -> str:
    if word.isascii() and word.replace("-", "").isalpha():
        return word
    # PowerShell ends a string at a typographic single quote too.
    escaped = re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word)
    return f"'{escaped}'"
