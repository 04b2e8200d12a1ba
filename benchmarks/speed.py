"""Time and memory beside litert-quantizer: `python -m benchmarks.speed`.

It makes its own models in a temporary folder, which takes up to 6 GB. ResNet-50's weights are
downloaded once. Run it on an idle machine.
"""

import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path

import click
import numpy as np
from tabulate import tabulate

import quantlens
from benchmarks import window
from benchmarks.models.chain import build_chain
from benchmarks.models.resnet import SIDE, write_resnet
from benchmarks.models.wide import build_wide
from benchmarks.process import QUANTLENS, Run, run
from benchmarks.tools import PEER, peer_python
from quantlens.runtime.model import XNNPACK, LoadedModel, cores

REPEATS = 3  # Of each whole command; the median counts.
EDITS = 21
RESNET_SAMPLES = 64
PLAIN = "--set", "effort=fast"  # The peer has no search.

Row = tuple[str, str, str, str]  # The work, Quantlens, what it is compared with, and the ratio.


def _seconds(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"


def _cost(done: Run) -> str:
    return f"{_seconds(done.seconds)}, {done.private_bytes / 1e6:,.0f} MB"


def _median(work: Callable[[], Run], repeats: int = REPEATS) -> Run:
    return sorted(work() for _ in range(repeats))[repeats // 2]


def _beside_peer(work: str, own: Run, peer: Run) -> Row:
    return work, _cost(own), f"peer: {_cost(peer)}", f"{peer.seconds / own.seconds:.1f}× faster"


class Bench:
    def __init__(self, folder: Path, peer: Path) -> None:
        self._folder, self._peer_python = folder, peer
        self._output = folder / "output"
        self._chain, self._peer_on_chain = cache(self._make_chain), cache(self._run_peer_on_chain)

    def edits(self) -> Iterator[Row]:
        rules: dict[str, dict[str, object]] = {
            "range": {"range": (-2, 2)},
            "mode": {"mode": "float"},
        }
        recipe = self._folder / "fast.toml"
        recipe.write_text('effort = "fast"')
        for (name, rule), operators in product(rules.items(), (1_000, 10_000)):
            session, times = quantlens.Session(*self._chain(operators), recipe=recipe), []
            session.explain("x")  # Measures and plans.
            for block in np.linspace(0, operators // 4 - 1, EDITS, dtype=int):
                started = time.perf_counter()
                changes = session.add_rule(tensor=f"block_{block}/sum", **rule)
                times.append(time.perf_counter() - started)
                assert changes
            own = statistics.median(times)
            peer = json.loads(self._peer_on_chain(operators).output)["quantizing"]
            work = f"One {name} rule to its diff, {operators:,} operators"
            yield (
                work,
                f"{1000 * own:.1f} ms",
                f"peer: {_seconds(peer)}",
                f"{peer / own:,.0f}× faster",
            )

    def resnet(self) -> Iterator[Row]:
        model, data = self._folder / "resnet.tflite", self._folder / "resnet.npz"
        write_resnet("resnet50", model)
        images = np.random.default_rng(0).normal(size=(RESNET_SAMPLES, 1, SIDE, SIDE, 3))
        np.savez(data, x=images.astype(np.float32))
        own = self._quantlens("quantize", model, "--data", data, *PLAIN)
        peer = _median(lambda: self._peer(model, data, "image"))
        yield _beside_peer(f"`quantize`, ResNet-50, {RESNET_SAMPLES} samples", own, peer)

        once = self._quantlens("calibrate", model, "--data", data)
        np.savez(data, x=np.tile(images.astype(np.float32), (10, 1, 1, 1, 1)))
        tenfold = self._quantlens("calibrate", model, "--data", data, repeats=1)
        sample = (tenfold.seconds - once.seconds) / (9 * RESNET_SAMPLES)
        bare = _inference_seconds(model, images.astype(np.float32))
        yield (
            "One more sample",
            _seconds(sample),
            f"inference: {_seconds(bare)}",
            f"{sample / bare:.2f}×",
        )
        yield _tenfold("`calibrate`, ResNet-50, 640 samples", tenfold, "64 samples", once)

    def operators(self) -> Iterator[Row]:
        def quantized(operators: int, samples: int = 32) -> Run:
            model, data = self._chain(operators, samples)
            return self._quantlens("quantize", model, "--data", data, *PLAIN)

        small, large = quantized(1_000), quantized(10_000)
        work = "`quantize`, 10,000 operators, 32 samples"
        yield _beside_peer(work, large, self._peer_on_chain(10_000))
        yield _tenfold("The same", large, "1,000 operators", small)
        work = "`quantize`, 1,000 operators, 320 samples"
        yield _tenfold(work, quantized(1_000, 320), "32 samples", small)

    def weights(self) -> Iterator[Row]:
        model, dynamic = self._folder / "wide.tflite", ("--set", "mode=dynamic")
        build_wide(model)
        own = self._quantlens("quantize", model, *dynamic, "--no-check")
        peer = _median(lambda: self._peer(model))
        yield _beside_peer("`mode=dynamic --no-check`, 1 GB", own, peer)

        example, opened = (
            statistics.median(window.seconds_to_usable(*arguments) for _ in range(REPEATS))
            for arguments in (["--example"], [str(model), *dynamic])
        )
        work, ratio = "Opening that file, to a usable window", f"{opened / example:.1f}×"
        yield work, _seconds(opened), f"the example: {_seconds(example)}", ratio

        build_wide(model, 3)
        huge = self._quantlens("quantize", model, "--set", "mode=float", "--no-check", repeats=1)
        yield "Reading and writing 3 GB, `mode=float`", _cost(huge), "", ""
        model.unlink()

    def window(self) -> Iterator[Row]:
        stalls, drag_step, _ = window.fluidity(*self._chain(10_000))
        yield "A drag's step to its diff on screen, 10,000 operators", _seconds(drag_step), "", ""
        yield from (
            (f"Longest stall: {name}", _seconds(each[0]), "", "") for name, each in stalls.items()
        )

    def _make_chain(self, operators: int, samples: int = 32) -> tuple[Path, Path]:
        model = self._folder / f"chain_{operators}_{samples}.tflite"
        return model, build_chain(operators, model, samples)

    def _run_peer_on_chain(self, operators: int) -> Run:
        return self._peer(*self._chain(operators), "x")

    def _quantlens(self, *arguments: object, repeats: int = REPEATS) -> Run:
        return _median(lambda: run(QUANTLENS, *arguments, "-o", self._output), repeats)

    def _peer(self, model: Path, *samples: object) -> Run:
        script = Path(__file__).with_name("peer_speed.py")
        return run(self._peer_python, script, model, self._output, *samples)


def _tenfold(work: str, large: Run, smaller: str, small: Run) -> Row:
    time, memory = large.seconds / small.seconds, large.private_bytes / small.private_bytes
    return (
        work,
        _cost(large),
        f"{smaller}: {_cost(small)}",
        f"{time:.1f}× time, {memory:.1f}× memory",
    )


def _inference_seconds(model: Path, samples: np.ndarray) -> float:
    """On XNNPACK, with a thread for each core."""
    loaded = LoadedModel(model, XNNPACK)
    loaded.run([samples[0]])
    started = time.perf_counter()
    for sample in samples:
        loaded.run([sample])
    return (time.perf_counter() - started) / len(samples)


PARTS = ("edits", "resnet", "operators", "weights", "window")


@click.command(help=__doc__)
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS)
@click.option(
    "--peer",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help=f"A Python that has {PEER}. Without it, an environment is made.",
)
def main(parts: Sequence[str], peer: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), peer or peer_python())
        rows = [row for part in parts for row in getattr(bench, part)()]
    headers = [f"Work, on {cores()} cores", "Quantlens", "Beside", "Ratio"]
    click.echo(tabulate(rows, headers, tablefmt="github", disable_numparse=True))


if __name__ == "__main__":
    main()
