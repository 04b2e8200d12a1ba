"""The examples of docs/extending.md work as written, in a copy of the engine."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")


def blocks(title):
    """The code blocks under a heading."""
    section = PAGE.partition(f"\n## {title}\n")[2].partition("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)


def edit(path, pattern, replacement):
    """Replace the first match, in which the pattern may span lines."""
    text, count = re.subn(pattern, replacement, path.read_text("utf-8"), count=1, flags=re.DOTALL)
    assert count, f"{path.name} no longer has {pattern!r}"
    path.write_text(text, "utf-8")


def append(path, code):
    path.write_text(path.read_text("utf-8") + code, "utf-8")


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    engine = tmp_path_factory.mktemp("extended") / "quantlens"
    shutil.copytree(ROOT / "engine" / "quantlens", engine)

    method, setting, _ = blocks("A method")
    (engine / "methods/headroom.py").write_text(method)
    append(engine / "recipe/settings/accuracy.py", setting)

    target, entry, _ = blocks("A target")
    (engine / "targets/tiny_dsp.py").write_text(target)
    imported = "from quantlens.targets.tiny_dsp import TINY_DSP"
    edit(engine / "targets/__init__.py", r"\nTARGETS.*?\{", rf"\n{imported}\g<0>{entry}")

    task, name, _ = blocks("A task")
    (engine / "metrics/tasks/alarm.py").write_text(task)
    edit(engine / "recipe/settings/task.py", r"\nTASK_NAMES = \(", rf"\g<0>{name}")

    toggle, reason, rewrite, _ = blocks("A pass")
    append(engine / "recipe/settings/passes.py", toggle)
    append(engine / "reasons/passes.py", reason)
    (engine / "passes/square_to_mul.py").write_text(rewrite)
    imported = "from quantlens.passes.square_to_mul import SQUARE_TO_MUL"
    edit(engine / "passes/__init__.py", r"\nPASSES.*?= \(", rf"\n{imported}\g<0>SQUARE_TO_MUL,")
    return engine


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("A method", "With headroom, it covers"),
        ("A target", "the DSP reads one scale for each tensor"),
        ("A task", "the same alarms"),
        ("A pass", "became a MUL"),
    ],
)
def test_the_command_shows_the_addition_at_work(engine, title, expected):
    _, *arguments = shlex.split(blocks(title)[-1])
    command = [sys.executable, "-c", "from quantlens.cli.group import run; run()", *arguments]
    path = os.pathsep.join([str(engine.parent), str(ROOT / "resources")])
    environment = os.environ | {"PYTHONPATH": path, "PYTHONUTF8": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    assert expected in " ".join(result.stdout.split())


def test_the_pages_for_developers_name_files_that_exist():
    examples = {"headroom.py", "tiny_dsp.py", "alarm.py", "square_to_mul.py"}
    folders = "engine", "gui", "tests", "docs", "benchmarks"
    paths = [path.as_posix() for folder in folders for path in (ROOT / folder).rglob("*")]
    for page in "CONTRIBUTING.md", "docs/architecture.md", "docs/extending.md":
        for name in re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / page).read_text("utf-8")):
            ending = "/" + name.rstrip("/")
            found = any(path.endswith(ending) for path in [*paths, "/tests", "/benchmarks"])
            assert found or Path(name).name in examples, f"{page} names {name}"
