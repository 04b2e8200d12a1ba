"""The two quantizers, each run as a process of its own."""

import json
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.models.store import CACHE
from benchmarks.task import Made, ModelTask

PEER = "litert-quantizer==0.11.0"

_QUANTLENS = Path(sysconfig.get_path("scripts"), "quantlens")
_POLL_SECONDS = 0.05


def peer_python() -> Path:
    """The peer pins an older LiteRT, so it gets an environment of its own."""
    folder = CACHE / "peer"
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not python.exists():
        venv.create(folder, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", PEER], check=True)
    return python


class Tools:
    def __init__(self, scratch: Path, peer: Path) -> None:
        self._scratch, self._peer = scratch, peer

    def quantize(self, task: ModelTask, settings: Mapping[str, object], *options: object) -> Made:
        path = self._new_folder() / "model.tflite"
        seconds, peak = _run(_QUANTLENS, "quantize", *_job(task, settings), "-o", path, *options)
        return Made(path, seconds, peak_bytes=peak)

    def tune(self, task: ModelTask, *budget: object) -> Made:
        recipe = self._new_folder() / "recipe.toml"
        seconds, _ = _run(_QUANTLENS, "tune", *_job(task, {}), "-o", recipe, *budget)
        return self.quantize(task, {}, "--recipe", recipe)._replace(seconds=seconds)

    def peer(self, task: ModelTask, bits: int) -> list[Made]:
        """A file for each of its methods for weights."""
        folder, worker = self._new_folder(), Path(__file__).with_name("peer_worker.py")
        model, samples = folder / "float.tflite", folder / "samples.npz"
        task.write_for_peer(model, samples)
        _run(self._peer, worker, model, samples, bits, folder)
        seconds = json.loads((folder / "seconds.json").read_text())
        return [Made(folder / f"{how}.tflite", taken, how) for how, taken in seconds.items()]

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))


def _job(task: ModelTask, settings: Mapping[str, object]) -> list[object]:
    values = {**task.settings, **settings}
    return [task.model, "--data", task.calibration, *(f"--set={k}={v}" for k, v in values.items())]


def _run(*command: object) -> tuple[float, int]:
    """The seconds taken, and the most memory that the process and its children held together."""
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(_POLL_SECONDS)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed:\n{log.read()}")
    return time.perf_counter() - started, peak
