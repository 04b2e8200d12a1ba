"""Where weights come from, and where the models built from them are kept."""

from pathlib import Path

from huggingface_hub import hf_hub_download
from platformdirs import user_cache_path
from safetensors.numpy import load_file

from quantlens.graph import Array

CACHE = user_cache_path("quantlens") / "benchmarks"


def published_weights(repository: str) -> dict[str, Array]:
    return load_file(hf_hub_download(repository, "model.safetensors"))


def task_folder(name: str) -> Path:
    """Laid out like a corpus task: model.tflite, calibration.npz and evaluation.npz."""
    folder = CACHE / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
