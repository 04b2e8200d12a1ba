"""SmolLM2-135M as litert-torch converts it, and prose to calibrate and to evaluate it on."""

import re
import shutil
import subprocess
from pathlib import Path
from pydoc_data.topics import topics

from huggingface_hub import snapshot_download

from benchmarks.models.store import task_folder
from benchmarks.tools import torch_python

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
PREFILL_LENGTH, CACHE_LENGTH = 128, 256

_NOT_PROSE = re.compile(r"^\s|[|=*-]{3}|>>>|::=", re.MULTILINE)
_SHORTEST_PARAGRAPH = 200


def build_smollm() -> Path:
    """A folder with model.tflite, tokenizer.json, calibration.txt and evaluation.txt."""
    folder, here = task_folder("smollm2"), Path(__file__).parent
    model = folder / "model.tflite"
    if not (model.exists() and (folder / "tokenizer.json").exists()):
        files = ["*.safetensors", "tokenizer.json"]
        checkpoint = Path(snapshot_download(REPOSITORY, allow_patterns=files))
        shutil.copyfile(checkpoint / "tokenizer.json", folder / "tokenizer.json")
        arguments = map(str, (checkpoint, model, PREFILL_LENGTH, CACHE_LENGTH))
        subprocess.run([torch_python(), here / "smollm_worker.py", *arguments], check=True)
    everyday = (here / "paragraphs.txt").read_text("utf-8").splitlines()
    manual = _manual_paragraphs()
    half = len(manual) // 2
    parts = {
        "calibration": [*everyday[::2], *manual[:half]],
        "evaluation": [*everyday[1::2], *manual[half::4]],
    }
    for part, lines in parts.items():
        (folder / f"{part}.txt").write_text("\n".join(lines) + "\n", "utf-8")
    return folder


def _manual_paragraphs() -> list[str]:
    """The prose of the language reference that comes with Python, each paragraph once."""
    paragraphs = (each for name in sorted(topics) for each in topics[name].split("\n\n"))
    prose = (" ".join(each.split()) for each in paragraphs if not _NOT_PROSE.search(each))
    return list(dict.fromkeys(each for each in prose if len(each) >= _SHORTEST_PARAGRAPH))
