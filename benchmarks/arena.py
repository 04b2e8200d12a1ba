"""The arena beside a build of Micro's: `PYTHONPATH=tests python -m benchmarks.arena RUNNER`.

RUNNER is called as `RUNNER MODEL`. It loads the model with CMSIS-NN's kernels and room for 64
resource variables, and prints `arena_used_bytes()`.
"""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from quantlens.cost import arena
from quantlens.formats import write_model
from quantlens.workspace import Workspace
from support.models import Net
from support.operators import BUILDERS, SHAPE, build
from support.quantizing import recipe_of
from support.shared import CASES, CORPUS

_MODES = ("int8", "int16x8", "float")
_MOST = 1.05


def sources(folder: Path) -> Iterator[tuple[str, str, Path]]:
    for kind in BUILDERS:
        net = Net()
        yield "operators", kind, net.save(folder / "source", *build(net, kind, net.input(SHAPE)))
    yield from (("cases", each.stem, each) for each in sorted(CASES.glob("*.tflite")))
    for each in sorted(CORPUS.glob("tasks/*/model.tflite")):
        yield "tasks", each.parent.name, each


@click.command(help=__doc__)
@click.argument("runner", type=click.Path(exists=True, dir_okay=False, resolve_path=True))
def main(runner: str) -> None:
    ratios: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        export = Path(folder, "export.tflite")
        for part, name, source in sources(Path(folder)):
            workspace = Workspace(source)
            for mode in _MODES:  # The layout depends on no range, so any will do.
                recipe = recipe_of(target="tflm", mode=mode, default_range=[-8, 8], effort="fast")
                result = workspace.snapshot(recipe).result
                write_model(result, export)
                loaded = subprocess.run([runner, export], capture_output=True, check=False)
                if loaded.returncode or not (found := arena(result, "tflm")):
                    continue
                used = int(loaded.stdout)
                ratios.setdefault(part, []).append(found.bytes / used)
                if not used <= found.bytes <= _MOST * used or (part, mode) == ("tasks", "int8"):
                    click.echo(f"{name} in {mode}: {found.bytes:,}, and the runner uses {used:,}")
    for part, found_ratios in ratios.items():
        within = [each for each in found_ratios if 1 <= each <= _MOST]
        click.echo(
            f"{part}: {len(found_ratios)} exports; {sum(each < 1 for each in found_ratios)} under, "
            f"{len(within)} within 5% (at most {max(within) - 1:.1%})"
        )


if __name__ == "__main__":
    main()
