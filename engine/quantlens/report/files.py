"""Writing a report in the form that its file's ending asks for."""

import json
from pathlib import Path

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens._util.files import Writer
from quantlens.explain import Advisor
from quantlens.report.csv_table import report_csv
from quantlens.report.export_json import export_json
from quantlens.report.html_page import report_page
from quantlens.workspace import Exported

REPORT_ENDINGS = (".json", ".csv", ".html")


def check_ending(path: Path) -> None:
    if path.suffix.lower() not in REPORT_ENDINGS:
        endings = text.listing(REPORT_ENDINGS, "or")
        raise InputError(f"A report's ending chooses its form, so end {path} in {endings}.")


def write_report(
    advisor: Advisor, writer: Writer, path: Path, exported: Exported | None = None
) -> None:
    check_ending(path)
    report = advisor.report() | ({"export": export_json(exported)} if exported else {})
    match path.suffix.lower():
        case ".json":
            content = json.dumps(report, allow_nan=False) + "\n"
        case ".csv":
            content = report_csv(report)
        case _:
            is_unchecked = exported is not None and exported.check.verdict is None
            gallery = None if is_unchecked else advisor.gallery()
            content = report_page(advisor.snapshot, report, gallery, advisor.what_hurt())
    writer.write_text(path, content)
