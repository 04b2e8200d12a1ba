"""The docs' tables are those that the code gives."""

import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_pages_are_current():
    refreshed = runpy.run_path(str(ROOT / "docs" / "make_tables.py"))["refreshed"]
    pages = {path.name: path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md")}
    stale = [name for name, page in pages.items() if refreshed(page) != page]
    assert not stale, "Run python docs/make_tables.py"
    assert "| `min_elements` | `1024` |" in pages["recipes.md"]
    assert "| `SOFTMAX` | v2 | v1 | v3 | – | fixed: 1/256, -128 |" in pages["operators.md"]


def test_every_reason_code_in_the_source_is_documented():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "engine").rglob("*.py"))
    codes = set(re.findall(r'\bCause\(\s*"(\w+)"', source))
    documented = re.findall(r"^\| `(\w+)`", (ROOT / "docs" / "reasons.md").read_text("utf-8"), re.M)
    assert codes == set(documented)
