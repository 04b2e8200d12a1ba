"""Rows for the clipboard."""

import csv
import io
from collections.abc import Iterable, Sequence


def tab_separated(rows: Iterable[Sequence[str]]) -> str:
    stream = io.StringIO()
    csv.writer(stream, "excel-tab", lineterminator="\n").writerows(rows)
    return stream.getvalue()
