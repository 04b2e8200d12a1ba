"""`inspect` starts quickly because it leaves most of the product unloaded."""

import subprocess
import sys

from support.models import classifier

_SCRIPT = """
import atexit, sys
from quantlens_gui.launch import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""
_NEEDED = {"cli", "errors", "formats", "graph", "task", "text"}
_HEAVY = {"ai_edge_litert.interpreter", "circle_schema", "jinja2", "PIL", "PySide6", "tqdm"}


def test_inspect_loads_only_the_reader(tmp_path):
    path, _ = classifier(tmp_path / "model.tflite")
    command = [sys.executable, "-c", _SCRIPT, "inspect", path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "CONV_2D" in done.stdout
    modules = set(done.stderr.split())
    assert {name.split(".")[1] for name in modules if name.startswith("quantlens.")} <= _NEEDED
    assert not modules & _HEAVY
