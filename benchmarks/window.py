"""How fluid the window is: `python -m benchmarks.window MODEL --data D [--json]`.

Each figure comes from the real program, started offscreen in a process of its own, where
`window_driver` sends it mouse and key events.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

_ROOT = Path(__file__).parents[1]


class Fluidity(NamedTuple):
    """In seconds."""

    stalls: dict[str, float]  # The longest that the event loop stood still, by interaction.
    drag_step: float  # From a step of a drag until its diff is painted: the median.


def seconds_to_usable(*arguments: str | Path) -> float:
    """From the start of `quantlens ARGUMENTS` until its list of operators has been painted."""
    start = time.perf_counter()
    with _driven("open", arguments) as answers:
        json.loads(answers.readline())
        return time.perf_counter() - start


def fluidity(model: Path, data: Path) -> Fluidity:
    with _driven("interact", (model, "--data", data)) as answers:
        return Fluidity(**json.loads(answers.readline()))


@contextmanager
def _driven(script: str, arguments: tuple[str | Path, ...]) -> Iterator[IO[bytes]]:
    words = [str(each.absolute()) if isinstance(each, Path) else each for each in arguments]
    command = [sys.executable, "-m", "benchmarks.window_driver", script, *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=_ROOT) as process:
        assert process.stdout
        yield process.stdout
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--data", type=Path, help="Without it, only opening is measured.")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    seconds = {
        "usable, the example": seconds_to_usable("--example"),
        "usable": seconds_to_usable(options.model),
        "usable, in dynamic mode": seconds_to_usable(options.model, "--set", "mode=dynamic"),
    }
    if options.data:
        stalls, drag_step = fluidity(options.model, options.data)
        seconds |= {f"longest stall, {name}": stall for name, stall in stalls.items()}
        seconds["a drag step to its diff"] = drag_step
    if options.json:
        print(json.dumps(seconds, indent=2))
    else:
        print(*(f"{name:48}{1000 * each:8.0f} ms" for name, each in seconds.items()), sep="\n")


if __name__ == "__main__":
    main()
