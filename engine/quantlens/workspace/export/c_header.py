"""The header that declares a C array.

It holds nothing that depends on the model, so it cannot disagree with the array. Any other file
of its name is the user's, and is never replaced.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from quantlens._util.files import Writer
from quantlens.workspace.export.c_array import declarations, is_c_source


def header_path(target: Path) -> Path | None:
    """Where the header of an export belongs; None for a model file, or an array in a header."""
    has_header = is_c_source(target) and target.suffix.lower() != ".h"
    return target.with_suffix(".h") if has_header else None


def is_free(header: Path) -> bool:
    """Whether nothing has this name but a header that an export wrote, and nobody has edited."""
    return not header.exists() or _content(header) in (_text(header, True), _text(header, False))


@contextmanager
def placed_header(writer: Writer, header: Path, target: Path) -> Iterator[None]:
    """Write the header of `target`, and take that back if the block fails."""
    earlier, wanted = _content(header), _text(header, is_c=target.suffix == ".c")
    if earlier == wanted:  # Left untouched, so that what includes it is not compiled again.
        yield
        return
    writer.write_text(header, wanted)
    try:
        yield
    except BaseException:
        if earlier:
            writer.write_text(header, earlier)
        else:
            header.resolve().unlink()
        raise


def _text(header: Path, is_c: bool) -> str:
    """The linkage is that of the source's language, which never includes this header."""
    lines = declarations(header)
    if is_c:
        opening, closing = (
            ["#ifdef __cplusplus", each, "#endif"] for each in ('extern "C" {', "}")
        )
        lines = [*opening, "", *lines, "", *closing]
    return "\n".join(["// Written by Quantlens.", "", "#pragma once", "", *lines, ""])


def _content(header: Path) -> str | None:
    try:
        return header.read_text(encoding="ascii") if header.is_file() else None
    except (OSError, UnicodeDecodeError):
        return None
