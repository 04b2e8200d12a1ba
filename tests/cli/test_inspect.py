"""What `inspect` loads, and what it shows of saved statistics."""

import json
import subprocess
import sys

from click.testing import CliRunner

from quantlens._util.progress import Progress
from quantlens.cli import commands
from quantlens.recipe import Recipe
from quantlens.workspace import Workspace
from support.models import classifier

_SCRIPT = """
import atexit, sys
from quantlens_gui.launch import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""
_NEEDED = {"_util", "blocks", "cli", "formats", "graph"}
_HEAVY = {"ai_edge_litert.interpreter", "circle_schema", "jinja2", "PIL", "PySide6", "tqdm"}


def test_inspect_loads_only_the_reader(tmp_path):
    path, _ = classifier(tmp_path / "model.tflite")
    command = [sys.executable, "-c", _SCRIPT, "inspect", path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "CONV_2D" in done.stdout
    modules = set(done.stderr.split())
    assert {name.split(".")[1] for name in modules if name.startswith("quantlens.")} <= _NEEDED
    assert not modules & _HEAVY


def test_inspect_shows_measured_ranges(tmp_path):
    path, data = classifier(tmp_path / "model.tflite")
    data["image"] = data["image"].clip(-1.5, 2)
    Workspace(path, data).save_statistics(Recipe(), tmp_path / "stats", Progress())
    command = ["inspect", str(path), "--stats", str(tmp_path / "stats")]
    assert "measured −1.500 to 2.000" in CliRunner().invoke(commands, command).stdout
    shown = json.loads(CliRunner().invoke(commands, [*command, "--json"]).stdout)
    image, weights, *_ = shown["tensors"]
    assert (image["measured_range"], weights["measured_range"]) == ([-1.5, 2], None)
