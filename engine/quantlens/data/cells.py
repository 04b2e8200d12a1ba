"""Numbers as spreadsheets write them, in any country."""

import re
from collections.abc import Sequence
from contextlib import suppress

OTHER_MARK = {".": ",", ",": "."}

_FLAGS = {"true": 1.0, "false": 0.0}
_GROUP = {mark: re.compile(rf"[{other}\s'\u2019]") for mark, other in OTHER_MARK.items()}
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}({group.pattern}\d{{3}})+([{mark}]\d*)?")
    for mark, group in _GROUP.items()
}


def number(cell: str, mark: str) -> float | None:
    """`mark` is the decimal point or comma. The other one may stand between thousands."""
    cell = cell.strip().replace("−", "-")
    if _GROUPED[mark].fullmatch(cell):
        cell = _GROUP[mark].sub("", cell)
    try:
        return None if OTHER_MARK[mark] in cell else float(cell.replace(mark, "."))
    except ValueError:
        return _FLAGS.get(cell.lower())


def numbers(cells: Sequence[str], mark: str) -> Sequence[float | None]:
    with suppress(ValueError):  # Plain cells, as nearly all are, go ten times as fast.
        if mark == ".":
            return list(map(float, cells))
        if "." not in "".join(cells):
            return [float(cell.replace(",", ".")) for cell in cells]
    return [number(cell, mark) for cell in cells]


def is_number(cell: str) -> bool:
    return any(number(cell, mark) is not None for mark in OTHER_MARK)


def possible_marks(cell: str) -> list[str]:
    """Of the marks in a cell, those that would make it a number; both for 1,234 and 1.234."""
    if "." not in cell and "," not in cell:
        return []
    return [mark for mark in OTHER_MARK if number(cell, mark) is not None]
