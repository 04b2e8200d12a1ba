"""Three published transformer encoders, as litert-torch converts them."""

import shutil
import subprocess
from pathlib import Path

from huggingface_hub import hf_hub_download

from benchmarks.models.store import task_folder
from benchmarks.tools import torch_python

ENCODERS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "dinov2": "facebook/dinov2-small",
    "whisper": "openai/whisper-tiny",
}


def build_encoder(name: str, corpus: Path) -> Path:
    """Its folder. A model that is there already is not converted again."""
    folder, here = task_folder(name), Path(__file__).parent
    if not (folder / "model.tflite").exists():
        worker = here / "encoders_worker.py"
        subprocess.run([torch_python(), worker, name, ENCODERS[name], corpus, folder], check=True)
    if name == "minilm" and not (folder / "tokenizer.json").exists():
        shutil.copyfile(
            hf_hub_download(ENCODERS[name], "tokenizer.json"), folder / "tokenizer.json"
        )
        for part in ("calibration", "evaluation"):
            shutil.copyfile(here / f"{part}_sentences.txt", folder / f"{part}.txt")
    return folder
