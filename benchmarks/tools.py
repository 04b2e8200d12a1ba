"""The two quantizers, each run as a process of its own."""

import json
import subprocess
import sys
import tempfile
import venv
from collections.abc import Mapping
from pathlib import Path

from benchmarks.models.store import CACHE
from benchmarks.process import QUANTLENS, run
from benchmarks.task import Made, ModelTask

PEER = "litert-quantizer==0.11.0"


def environment(name: str, *requirements: str) -> Path:
    """The Python of an environment in the cache, for packages that cannot share ours."""
    folder = CACHE / name
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not python.exists():
        venv.create(folder, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
    return python


def peer_python() -> Path:
    """The peer pins an older LiteRT."""
    return environment("peer", PEER)


def torch_python() -> Path:
    """PyTorch and its converter, which only make the models."""
    return environment("torch", "torch==2.13.0", "litert-torch==0.10.*", "transformers")


class Tools:
    def __init__(self, scratch: Path, peer: Path) -> None:
        self._scratch, self._peer = scratch, peer

    def quantize(self, task: ModelTask, settings: Mapping[str, object], *options: object) -> Made:
        path = self._new_folder() / "model.tflite"
        done = run(QUANTLENS, "quantize", *_job(task, settings), "-o", path, *options)
        return Made(path, done.seconds, peak_bytes=done.peak_bytes)

    def tune(self, task: ModelTask, *budget: object) -> Made:
        recipe = self._new_folder() / "recipe.toml"
        seconds = run(QUANTLENS, "tune", *_job(task, {}), "-o", recipe, *budget).seconds
        return self.quantize(task, {}, "--recipe", recipe)._replace(seconds=seconds)

    def peer(self, task: ModelTask, bits: int) -> list[Made]:
        """A file for each of its methods for weights."""
        folder, worker = self._new_folder(), Path(__file__).with_name("peer_worker.py")
        model, samples = folder / "float.tflite", folder / "samples.npz"
        task.write_for_peer(model, samples)
        run(self._peer, worker, model, samples, bits, folder)
        seconds = json.loads((folder / "seconds.json").read_text())
        return [Made(folder / f"{how}.tflite", taken, how) for how, taken in seconds.items()]

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))


def _job(task: ModelTask, settings: Mapping[str, object]) -> list[object]:
    values = {**task.settings, **settings}
    return [task.model, "--data", task.calibration, *(f"--set={k}={v}" for k, v in values.items())]
