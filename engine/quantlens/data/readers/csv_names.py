"""What the words in a CSV file say about a column or a row."""

import re
import unicodedata

_LABELS = {"label", "labels", "class", "target"}
_IDENTIFIER = re.compile(
    r"unnamed( \d+)+|level 0|(\w+ )*(id|idx|index|time|timestamp|date|datetime)"
    r"|(time|timestamp|t|ts|elapsed|epoch|unix)( ?(s|sec|seconds|ms|us|ns|stamp|utc|elapsed))?"
    r"|(row|line|sample|frame|record|seq|sequence|serial)( ?(no|nr|num|number|id))?"
    r"|no|nr|step|tick|ticks|counter|millis|micros|ms|seconds|seconds elapsed|subject|uuid"
)
_TOTAL = re.compile(r"(\w+ )?(sub)?totals?( \w+)?")
_STATISTIC = re.compile(
    r"(column |overall )?(sum|summe|gesamt|all|average|avg|mean|median|mode|min|minimum|max|maximum"
    r"|range|std|sd|std ?dev|stdev( ?[ps])?|standard deviation|var|variance|count|n|q[13]"
    r"|summary|statistics)"
)


def normalized(name: str) -> str:
    """The form in which two column names are compared."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def is_label_name(name: str) -> bool:
    return normalized(name) in _LABELS


def is_identifier_name(name: str) -> bool:
    """Whether a column of this name usually says which row it is, as an index or a time does."""
    return bool(_IDENTIFIER.fullmatch(_words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def is_total_name(cell: str) -> bool:
    return bool(_TOTAL.fullmatch(_words(cell)))


def is_summary_name(cell: str) -> bool:
    """Whether a cell could be the caption of a row of totals, averages or the like."""
    is_quartile = cell.strip() in ("25%", "50%", "75%")  # As DataFrame.describe has them.
    return is_quartile or is_total_name(cell) or bool(_STATISTIC.fullmatch(_words(cell)))


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", normalized(name)))
