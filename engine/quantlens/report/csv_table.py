"""A report as a table for spreadsheets."""

import csv
import io
from collections.abc import Mapping
from typing import Any

from quantlens._util import text

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell


def report_csv(report: Mapping[str, Any]) -> str:
    stream = io.StringIO()
    writer = csv.DictWriter(stream, _COLUMNS)
    writer.writeheader()
    for row in report["tensors"]:
        cells = {name: cell(row) for name, cell in _COLUMNS.items()}
        writer.writerow({k: as_text(v) if isinstance(v, str) else v for k, v in cells.items()})
    return stream.getvalue()


def _widest(row: Mapping[str, Any], key: str) -> Any:
    """Of the channel with the largest scale."""
    scales = [scale or 0.0 for scale in row["scale"] or ()]
    return row[key][scales.index(max(scales))] if scales else None


_COLUMNS: Mapping[str, Any] = {
    "id": lambda row: row["id"],
    "name": lambda row: row["name"],
    "shape": lambda row: text.shape(row["shape"]),
    "status": lambda row: row["status"],
    "type": lambda row: row["type"],
    "scale": lambda row: _widest(row, "scale"),
    "zero_point": lambda row: _widest(row, "zero_point"),
    "scales": lambda row: len(row["scale"] or ()),
    "low": lambda row: row["range"] and row["range"][0],
    "high": lambda row: row["range"] and row["range"][1],
    "reason": lambda row: row["reason"]["code"],
    "message": lambda row: row["reason"]["message"],
    "flags": lambda row: " ".join(flag["code"] for flag in row["flags"]),
    "fixes": lambda row: " | ".join(fix["label"] for fix in row["fixes"]),
}
