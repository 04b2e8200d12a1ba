"""Run Quantlens from a clone, after installing it into .venv if that is missing or out of date.

    python3 run.py ARGUMENTS          runs `quantlens ARGUMENTS`
    python3 run.py test [ARGUMENTS]   runs the tests

An old Python must be able to parse this file, so that it can say that it is too old.
"""

import importlib.util
import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(PROGRAMS / "python")
STAMP = VENV / "installed-from"
OLDEST_PYTHON = (3, 11)


def main() -> None:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(
            f"Quantlens needs Python 3.11 or later, and this is {platform.python_version()}. "
            "Install a newer one, and run this file with it, as in: python3.13 run.py --example"
        )
    # The install points at this folder, so a clone that has moved needs a new one.
    wanted = os.fsencode(ROOT) + b"\n" + (ROOT / "pyproject.toml").read_bytes()
    if not STAMP.exists() or STAMP.read_bytes() != wanted:
        install()
        STAMP.write_bytes(wanted)
    arguments = sys.argv[1:]
    if arguments[:1] == ["test"]:
        os.chdir(ROOT)
        become(PYTHON, "-m", "pytest", "--numprocesses=auto", "--maxprocesses=8", *arguments[1:])
    become(str(PROGRAMS / "quantlens"), *arguments)


def install() -> None:
    if importlib.util.find_spec("ensurepip") is None:
        package = f"python3.{sys.version_info.minor}-venv"
        sys.exit(
            "This Python cannot make a virtual environment: it lacks ensurepip. "
            f"On Debian or Ubuntu, add it with:\n  sudo apt-get install {package}"
        )
    print(f"Installing Quantlens into {VENV}. The first time takes a minute.", file=sys.stderr)
    if not STAMP.exists():
        set_up(sys.executable, "-m", "venv", str(VENV))
    pip = (PYTHON, "-m", "pip", "--disable-pip-version-check")
    set_up(*pip, "install", "--quiet", "--editable", ".[test]")


def set_up(*command: str) -> None:
    # Standard output is kept for results, which a script may be reading.
    if subprocess.call(command, cwd=ROOT, stdout=sys.stderr):
        sys.exit("Quantlens could not be installed. Mend the cause above, and run this again.")


def become(*command: str) -> NoReturn:
    if os.name == "nt":  # There, exec gives the prompt back while the program still runs.
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"Quantlens could not start: {error}. If {VENV} is damaged, delete it.")
