"""A model as source code, for firmware that has no files."""

import re
from collections.abc import Iterable
from pathlib import Path

from quantlens._util.progress import Progress

C_ENDINGS = (".c", ".cc", ".cpp", ".h")

_ROW_BYTES, _ROWS_AT_ONCE = 16, 4096


def is_c_source(path: Path) -> bool:
    return path.suffix.lower() in C_ENDINGS


def array_name(path: Path) -> str:
    """The prefix keeps it from being a keyword, or starting with a digit."""
    return "_".join(["g", *(re.findall("[A-Za-z0-9]+", path.stem) or ["model"])])


def declarations(path: Path) -> list[str]:
    name = array_name(path)
    return [f"extern const unsigned char {name}[];", f"extern const unsigned int {name}_len;"]


def write_c_array(
    model: Path, draft: Path, target: Path, notes: Iterable[str], progress: Progress
) -> None:
    """`target` gives the array's name and form. Each of the `notes` must be safe as a comment."""
    name, size = array_name(target), model.stat().st_size
    if target.suffix.lower() == ".h":
        storage, opening = "static const", ["#pragma once"]
    else:  # In C++ a constant is private to its file, unless it is declared so.
        storage, opening = "const", declarations(target)
    head = [
        *(f"// {note}".rstrip() for note in ("Written by Quantlens.", *notes)),
        *("", *opening, ""),
        *("#ifndef __cplusplus", "#include <stdalign.h>", "#endif", ""),
        f"alignas(16) {storage} unsigned char {name}[] = {{\n",
    ]
    with model.open("rb") as source, draft.open("w", encoding="ascii", newline="\n") as stream:
        stream.write("\n".join(head))
        while piece := source.read(_ROW_BYTES * _ROWS_AT_ONCE):
            progress.report("Writing the array", source.tell(), size)
            rows = (piece[at : at + _ROW_BYTES] for at in range(0, len(piece), _ROW_BYTES))
            stream.writelines(f"  0x{row.hex(' ').replace(' ', ', 0x')},\n" for row in rows)
        stream.write(f"}};\n{storage} unsigned int {name}_len = {size};\n")
