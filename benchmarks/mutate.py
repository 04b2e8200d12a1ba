"""Mutate models, recipes and statistics: `python -m benchmarks.mutate FOLDER...`.

Each input must open or be refused with a message. The caps need POSIX.
"""

import faulthandler
import resource
import shutil
import signal
import tempfile
import traceback
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import click

from benchmarks.mutants.campaign import KINDS, Campaign

MODEL_ENDINGS = (".tflite", ".circle", ".bin")
CPU_SECONDS, WAITING_SECONDS, MEMORY_BYTES = 20, 300, 2 * 2**30


@click.command(help=__doc__)
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--count", default=100_000, show_default=True)
@click.option("--first", default=0, help="The number of the first input; use it to repeat a fault.")
@click.option("--kind", "kinds", multiple=True, type=click.Choice(KINDS), default=list(KINDS))
@click.option("--keep", type=click.Path(path_type=Path), help="A folder for the faulty inputs.")
def main(folders: list[Path], count: int, first: int, kinds: list[str], keep: Path | None) -> None:
    models = sorted(
        path for each in folders for path in each.rglob("*") if path.suffix in MODEL_ENDINGS
    )
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    faults: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        campaign = Campaign(models, Path(scratch))
        _set_caps()
        warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, on values such as NaN.
        for number in range(first, first + count):
            mutant = campaign.mutant(number, kinds)
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            faulthandler.dump_traceback_later(WAITING_SECONDS, exit=True)
            try:
                outcomes[mutant.kind][mutant.outcome()] += 1
            except Exception as error:
                outcomes[mutant.kind]["FAULT"] += 1
                faults[place := _place(error)] += 1
                if faults[place] == 1:
                    click.echo(f"Input {number}, {mutant.kind} of {mutant.seed}: {place}")
                    click.echo("".join(traceback.format_exception(error, limit=-4)))
                    if keep:
                        keep.mkdir(parents=True, exist_ok=True)
                        shutil.copy(mutant.path, keep / f"{number}{mutant.path.suffix}")
            signal.setitimer(signal.ITIMER_PROF, 0)
            if (done := number - first + 1) % 1000 == 0:
                click.echo(f"{done:,} inputs, {faults.total():,} faults", err=True)
    faulthandler.cancel_dump_traceback_later()

    for place, times in faults.most_common():
        click.echo(f"{times:7,}  {place}")
    for kind, counts in sorted(outcomes.items()):
        told = ", ".join(f"{times:,} {outcome}" for outcome, times in counts.most_common())
        click.echo(f"{kind}: {counts.total():,} inputs; {told}")
    raise SystemExit(1 if faults else 0)


def _set_caps() -> None:
    def overdue(*_: object) -> None:
        raise AssertionError(f"It took over {CPU_SECONDS} s.")

    signal.signal(signal.SIGPROF, overdue)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))  # Children inherit it.
    faulthandler.enable()


def _place(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    frame = [frames[-1], *(each for each in frames if "quantlens" in each.filename)][-1]
    return f"{type(error).__name__} in {Path(frame.filename).name}:{frame.lineno} {frame.name}"


if __name__ == "__main__":
    main()
