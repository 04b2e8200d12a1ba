"""Bundles on their own runtimes: `python -m benchmarks.bundles task PHOTOS`, or `litertlm`.

Each bundle is built by its maker's tools, quantized, and run beside its float form.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from tabulate import tabulate

from benchmarks.models.smollm import CACHE_LENGTH, PREFILL_LENGTH, REPOSITORY, build_smollm
from benchmarks.models.store import task_folder
from benchmarks.process import QUANTLENS, run
from benchmarks.tools import environment, torch_python
from quantlens._util import text

_WORKER = Path(__file__).with_name("bundles_worker.py")
_WITH_MODELS = "mediapipe==0.10.14"  # Later wheels have no models in them.
_CALIBRATION_PHOTOS, _CALIBRATION_LINES = 32, 8

Row = tuple[object, ...]


def task_rows(scratch: Path, photos: Path) -> Iterator[Row]:
    python, bundle = (
        environment("mediapipe", "mediapipe==1.5.0"),
        task_folder("bundles") / "pose.task",
    )
    if not bundle.exists():
        download = [python, "-m", "pip", "download", "--quiet", "--no-deps", _WITH_MODELS]
        subprocess.run([*download, "-d", scratch], check=True)
        run(python, _WORKER, "build_task", next(scratch.glob("*.whl")), bundle)
    seen, unseen = scratch / "seen", scratch / "unseen"
    files = sorted(photos.iterdir())
    for folder, part in (seen, files[:_CALIBRATION_PHOTOS]), (unseen, files[len(files) // 2 :]):
        folder.mkdir()
        for photo in part:
            shutil.copy(photo, folder)

    def poses(path: Path) -> list[list[list[float]]]:
        return json.loads(run(python, _WORKER, "find_poses", path, unseen).output)

    wanted = poses(bundle)
    yield "export", "size", "poses", "of them in float too", "median shift, % of the photo"
    yield "float", text.byte_size(bundle.stat().st_size), sum(map(bool, wanted))
    detector = bundle / "pose_detector.tflite"
    for name, job in {
        "both models, mode=dynamic": (bundle, "--set=mode=dynamic"),
        "the detector, by default": (detector, "--data", seen, "--set=data.resize=pad"),
    }.items():
        run(QUANTLENS, "quantize", *job, "-o", export := scratch / "export.task")
        got = poses(export)
        pairs = [(a, b) for a, b in zip(wanted, got, strict=True) if a and b]
        shift = np.median([np.linalg.norm(np.subtract(a, b), axis=-1) for a, b in pairs])
        size = text.byte_size(export.stat().st_size)
        yield name, size, sum(map(bool, got)), len(pairs), f"{100 * shift:.1f}"


def litertlm_rows(scratch: Path) -> Iterator[Row]:
    python = environment("litert-lm", "litert-lm-api==0.20.1", "litert-lm-builder==0.18.1")
    smollm, bundle = build_smollm(), task_folder("bundles") / "smollm2.litertlm"
    if not bundle.exists():
        if not (model := bundle.with_suffix(".tflite")).exists():
            checkpoint = snapshot_download(REPOSITORY, allow_patterns=["*.safetensors"])
            converter = _WORKER.parent / "models" / "smollm_worker.py"
            run(
                torch_python(),
                converter,
                checkpoint,
                model,
                PREFILL_LENGTH,
                CACHE_LENGTH,
                "for-litert-lm",
            )
        run(python, _WORKER, "build_litertlm", model, smollm / "tokenizer.json", bundle)
        model.unlink()

    def row(name: str, path: Path) -> Row:
        texts = json.loads(run(python, _WORKER, "generate", path).output)
        told = "\n".join(f"{prompt} |{rest!r}" for prompt, rest in texts.items())
        return name, text.byte_size(path.stat().st_size), told

    lines, prose = scratch / "lines.txt", (smollm / "calibration.txt").read_text("utf-8")
    lines.write_text("\n".join(prose.splitlines()[:_CALIBRATION_LINES]), "utf-8")
    yield "export", "size", "what it writes"
    yield row("float", bundle)
    for name, options in {
        "mode=dynamic": ["--set=mode=dynamic"],
        "4-bit blocks": ["--set=mode=dynamic", "--set=weight_bits=4", "--set=block_size=32"],
        "default": ["--data", lines],
    }.items():
        run(QUANTLENS, "quantize", bundle, *options, "-o", export := scratch / "export.litertlm")
        yield row(name, export)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        match sys.argv[1:]:
            case ["task", photos]:
                rows = task_rows(Path(folder), Path(photos))
            case ["litertlm"]:
                rows = litertlm_rows(Path(folder))
            case _:
                sys.exit(__doc__)
        print(tabulate(list(rows), headers="firstrow"))


if __name__ == "__main__":
    main()
