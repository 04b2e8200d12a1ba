"""How fluid the window is: `python -m benchmarks.window CORPUS [--only NAME] [--pictures FOLDER]`.

It plays the guide's three jobs, and a session on 10,000 operators, and prints the UI thread's
longest stall in each step. Each runs the real program in a process of its own, where
`window_driver` sends it mouse and key events. The text job needs MiniLM in the benchmarks' cache.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from benchmarks.models.chain import build_chain
from benchmarks.models.store import task_folder

_ROOT = Path(__file__).parents[1]
_SESSIONS = ("detector", "micro", "text", "large")
_OPERATORS = 10_000
_LONGEST_STALL = 0.1


class Fluidity(NamedTuple):
    """In seconds."""

    # By step: the longest that the event loop stood still, and the longest that it computed.
    stalls: dict[str, tuple[float, float]]
    drag_step: float | None  # From a step of a drag until its diff is painted: the median.
    notes: list[str]  # What the window said on the way.


def seconds_to_usable(*arguments: str | Path) -> float:
    """From the start of `quantlens ARGUMENTS` until its list of operators has been painted."""
    start = time.perf_counter()
    with _driven("open", "", "", *arguments) as answers:
        json.loads(answers.readline())
        return time.perf_counter() - start


def fluidity(model: Path, data: Path, pictures: Path | None = None) -> Fluidity:
    """With the plain plan, since effort=auto would search again after each drag."""
    return _played("interact", "", pictures or "", model, "--data", data, "--set", "effort=fast")


def _session(name: str, corpus: Path, pictures: Path | None) -> Fluidity:
    if name != "large":
        return _played(name, task_folder("minilm") if name == "text" else corpus, pictures or "")
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "chain.tflite"
        return fluidity(model, build_chain(_OPERATORS, model), pictures)


def _played(*arguments: str | Path) -> Fluidity:
    with _driven(*arguments) as answers:
        answer = answers.readline()
    return Fluidity(**json.loads(answer))


@contextmanager
def _driven(*arguments: str | Path) -> Iterator[IO[bytes]]:
    words = [str(each.absolute()) if isinstance(each, Path) else each for each in arguments]
    command = [sys.executable, "-m", "benchmarks.window_driver", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=_ROOT) as process:
        assert process.stdout
        yield process.stdout
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--only", choices=_SESSIONS, action="append")
    parser.add_argument("--pictures", type=Path, help="Save each step here. It needs a display.")
    options = parser.parse_args()

    longest = 0.0
    for name in options.only or _SESSIONS:
        start = time.perf_counter()
        found = _session(name, options.corpus, options.pictures and options.pictures / name)
        title = f"{name}, in {time.perf_counter() - start:.0f} s"
        print(f"{title:44}{'longest stall':>14}{'own CPU':>11}")
        worst = [max(each) for each in zip(*found.stalls.values(), strict=True)]
        for step, (stall, work) in [*found.stalls.items(), ("the whole session", worst)]:
            print(f"  {step:42}{1000 * stall:11.0f} ms{1000 * work:8.0f} ms")
        print(*(f"  > {note}" for note in found.notes), "", sep="\n", flush=True)
        longest = max(longest, worst[0])
    if longest > _LONGEST_STALL:
        sys.exit(f"The window stalled for over {1000 * _LONGEST_STALL:.0f} ms.")


if __name__ == "__main__":
    main()
