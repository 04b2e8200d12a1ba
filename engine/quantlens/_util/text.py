"""How figures and lists are written, in the window and on the command line alike."""

import difflib
import math
from collections.abc import Iterable, Sequence


def number(value: float, digits: int = 4) -> str:
    """Significant digits, with an exponent only for very small or very large values."""
    if value == 0 or not math.isfinite(value):
        return f"{value + 0.0:g}".replace("-", "−")
    rounded = float(f"{value:.{digits}g}")
    if 1e-3 <= abs(rounded) < 1e6:
        decimals = max(0, digits - 1 - math.floor(math.log10(abs(rounded))))
        return f"{value:.{decimals}f}".replace("-", "−")
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    return f"{mantissa}e{int(exponent)}".replace("-", "−")


def byte_size(count: float) -> str:
    """A size such as "1.25 MB", in powers of 1,000."""
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(count) >= size * 0.9995:
            return f"{number(count / size, 3)} {unit}"
    return f"{count:.0f} B".replace("-", "−")


def size_change(count: float) -> str:
    return ("+" if count > 0 else "") + byte_size(count)


def decibels(value: float) -> str:
    return "exact" if value == math.inf else f"{value:.1f} dB".replace("-", "−")


def finite(value: float) -> float | None:
    """JSON has no infinity, so it is written as null."""
    return value if math.isfinite(value) else None


def shape(dimensions: Sequence[int]) -> str:
    return "×".join("?" if size < 0 else str(size) for size in dimensions) or "scalar"


def count(amount: int, noun: str, plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def listing(items: Iterable[str], conjunction: str = "and", most: int = 6) -> str:
    names = list(items)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known names; or nothing."""
    names = {name.lower(): name for name in known}
    near = difflib.get_close_matches(wrong.lower(), names, n=3)
    near = near or [name for name in names if wrong.lower() in name][:3]
    return f" Did you mean {listing((repr(names[name]) for name in near), 'or')}?" if near else ""
