"""Writing a report in the form that its file's ending asks for."""

import json
from pathlib import Path

from quantlens import text
from quantlens.advice.advisor import Advisor
from quantlens.errors import InputError
from quantlens.export import Exported
from quantlens.files import Writer
from quantlens.report.page import report_page
from quantlens.report.sheet import report_csv

REPORT_ENDINGS = (".json", ".csv", ".html")


def check_ending(path: Path) -> None:
    if path.suffix.lower() not in REPORT_ENDINGS:
        endings = text.listing(REPORT_ENDINGS, "or")
        raise InputError(f"A report's ending chooses its form, so end {path} in {endings}.")


def write_report(
    advisor: Advisor, writer: Writer, path: Path, exported: Exported | None = None
) -> None:
    check_ending(path)
    report = advisor.report() | ({"export": exported.to_json()} if exported else {})
    match path.suffix.lower():
        case ".json":
            content = json.dumps(report, allow_nan=False) + "\n"
        case ".csv":
            content = report_csv(report)
        case _:
            content = report_page(advisor.snapshot, report)
    writer.write_text(path, content)
