"""A report as a table for spreadsheets."""

import csv
import io
from collections.abc import Mapping
from typing import Any

from quantlens._util import text

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_COLUMNS = "id name shape status type scale zero_point scales low high reason message flags fixes"


def as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell


def report_csv(report: Mapping[str, Any]) -> str:
    stream = io.StringIO()
    writer = csv.DictWriter(stream, _COLUMNS.split(), extrasaction="ignore")
    writer.writeheader()
    for row in report["tensors"]:
        cells = {**row, **_flattened(row)}
        writer.writerow({k: as_text(v) if isinstance(v, str) else v for k, v in cells.items()})
    return stream.getvalue()


def _flattened(row: Mapping[str, Any]) -> dict[str, Any]:
    """One cell for each nested value. Of several channels, that with the largest scale is shown."""
    scales = [scale or 0.0 for scale in row["scale"] or ()]
    widest = scales.index(max(scales)) if scales else 0
    low, high = row["range"] or (None, None)
    return {
        "shape": text.shape(row["shape"]),
        "scale": row["scale"][widest] if scales else None,
        "zero_point": row["zero_point"][widest] if scales else None,
        "scales": len(scales),
        "low": low,
        "high": high,
        "reason": row["reason"]["code"],
        "message": row["reason"]["message"],
        "flags": " ".join(flag["code"] for flag in row["flags"]),
        "fixes": " | ".join(fix["label"] for fix in row["fixes"]),
    }
