"""Transformers beside litert-quantizer: `python -m benchmarks.transformers CORPUS`.

Each file is made from calibration samples, and compared with float on other samples. The files and
their scores are kept in the cache, so a second run makes only what is missing.
"""

import json
import pickle
import subprocess
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import click
import numpy as np
from tabulate import tabulate

from benchmarks.models.encoders import ENCODERS, build_encoder
from benchmarks.models.smollm import build_smollm
from benchmarks.next_token import score_tokens
from benchmarks.process import QUANTLENS, run
from benchmarks.task import Made, ModelTask
from benchmarks.tools import PEER, peer_python
from quantlens._util.progress import Progress
from quantlens.cost import latency
from quantlens.data import Sample, bind, load_data
from quantlens.data.sample import with_carried
from quantlens.formats import read_model
from quantlens.recipe import Settings
from quantlens.runtime.model import XNNPACK, LoadedModel

DECODER = "smollm2"
RECIPES = {
    "int8": {"effort": "fast"},
    "default": {},
    "4-bit": {"mode": "dynamic", "weight_bits": 4, "block_size": 32},
}
PEER_BITS = {"default": 8, "4-bit": 4}
PEER_METHODS = (
    "MIN_MAX_UNIFORM_QUANT",
    "OCTAV",
    "DECOMPOSED_HADAMARD_ROTATION",
    "GPTQ",
    "OSCAR",
)
SAME_SIZE = 1.05  # A file of the peer's that is larger than ours by more is no match.
PEER_PASSAGES = 16

Result = dict[str, Any]


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--model", "models", type=click.Choice([*ENCODERS, DECODER]), multiple=True)
@click.option("--recipe", "recipes", type=click.Choice(list(RECIPES)), multiple=True)
@click.option("--peer-method", "methods", type=click.Choice(PEER_METHODS), multiple=True)
@click.option("--again", is_flag=True, help="Make Quantlens's files again.")
def main(
    corpus: Path, models: Sequence[str], recipes: Sequence[str], methods: Sequence[str], again: bool
) -> None:
    rows = []
    for name in models or (*ENCODERS, DECODER):
        model = Transformer(build_smollm() if name == DECODER else build_encoder(name, corpus))
        for recipe in recipes or RECIPES:
            ours = model.ours(recipe, again)
            bits = PEER_BITS.get(recipe)
            tried = methods or PEER_METHODS[: None if bits == 4 else 2]
            peers = [model.peer(bits, each) for each in tried] if bits else []
            rows.append({"model": name, "recipe": recipe, **_cells(ours, peers)})
    click.echo(tabulate(rows, headers="keys", tablefmt="github", disable_numparse=True))


def _cells(ours: Result, peers: Sequence[Result]) -> dict[str, str]:
    """The peer's best is chosen on the evaluation samples themselves, which flatters it."""
    alike = [each for each in peers if each and each["size"] <= SAME_SIZE * ours["size"]]
    best = min(alike or filter(None, peers), key=lambda each: each["loss"], default=None)
    return {
        "Quantlens": ours["score"],
        "size": f"{ours['size']:.3f}",
        "latency": f"{ours['latency']:.2f}",
        "seconds": f"{ours['seconds']:.0f}",
        "peak GB": f"{ours['peak_bytes'] / 1e9:.1f}",
        PEER: f"{best['score']} ({best['method']})" if best else "",
        "its size": f"{best['size']:.3f}" if best else "",
    }


class Transformer:
    def __init__(self, folder: Path) -> None:
        self._folder, self._task = folder, ModelTask(folder)
        self._is_decoder = folder.name == DECODER
        self._data = folder / "calibration.txt" if self._is_decoder else self._task.calibration
        self._settings = (
            {"data.tokenizer": str(folder / "tokenizer.json")} if self._is_decoder else {}
        )
        (folder / "exports").mkdir(exist_ok=True)

    def ours(self, recipe: str, again: bool) -> Result:
        def make(path: Path) -> Result:
            settings = (f"--set={k}={v}" for k, v in {**self._settings, **RECIPES[recipe]}.items())
            done = run(
                QUANTLENS, "quantize", self._task.model, "--data", self._data, *settings, "-o", path
            )
            path.with_suffix(".txt").write_text(done.output, "utf-8")
            files = read_model(self._task.model), read_model(path)
            ratio = latency(*files, islice(self._samples(), 1), Progress(), other_file=path).ratio
            return {"seconds": done.seconds, "peak_bytes": done.peak_bytes, "latency": ratio}

        return self._kept(f"quantlens-{recipe}", make, again)

    def peer(self, bits: int, method: str) -> Result:
        """Empty if the peer refuses that method for this model."""

        def make(path: Path) -> Result:
            worker = Path(__file__).with_name("peer_hybrid_worker.py")
            calls = self._calls() if method in ("GPTQ", "OSCAR") else ""
            command = peer_python(), worker, self._task.model, calls, str(bits), method, path
            with path.with_suffix(".txt").open("w") as log:
                failed = subprocess.run(command, stdout=log, stderr=log, check=False).returncode
            return {} if failed else {"method": method}

        return self._kept(f"peer-{bits}-{method}", make, again=False)

    def _kept(self, name: str, make: Callable[[Path], Result], again: bool) -> Result:
        path, record = (self._folder / "exports" / f"{name}.{each}" for each in ("tflite", "json"))
        if again or not record.exists():
            result = make(path)
            record.write_text(json.dumps(result and result | self._score(path)), "utf-8")
        return dict(json.loads(record.read_text("utf-8")))

    def _score(self, path: Path) -> Result:
        size = path.stat().st_size / self._task.model.stat().st_size
        if self._is_decoder:
            found = score_tokens(self._folder, path)
            score = f"{found.same:.1f}%, KL {found.divergence:.3f}"
            return {"size": size, "score": score, "loss": found.divergence}
        cosine = float(self._task.cosines(Made(path, 0)).mean())
        return {"size": size, "score": f"{cosine:.3f}", "loss": 1 - cosine}

    def _samples(self) -> Sequence[Sample]:
        settings = Settings().changed(self._settings)
        return bind(load_data(self._data), read_model(self._task.model), settings)

    def _calls(self) -> Path:
        """The calibration samples for the peer. A decoder's calls have their real caches."""
        path = self._folder / "exports" / "calls.pickle"
        if not path.exists():
            path.write_bytes(pickle.dumps(list(self._named_calls())))
        return path

    def _named_calls(self) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
        signatures = {each.subgraph: each for each in read_model(self._task.model).signatures}
        model, outputs = LoadedModel(self._task.model, XNNPACK), []
        for sample in islice(self._samples(), PEER_PASSAGES if self._is_decoder else None):
            for call in sample.shortened().calls:
                signature, inputs = signatures[call.entry], with_carried(call.inputs, outputs)
                yield signature.key, {name: inputs[at] for name, at in signature.inputs.items()}
                if sample.passage:
                    outputs = model.run_in_reals(inputs, signature)


if __name__ == "__main__":
    main()
