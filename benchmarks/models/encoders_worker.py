"""Converts an encoder with litert-torch, and prepares its samples. Needs that environment.

Arguments: the encoder's name, its repository, the corpus, and the folder to write. Calibration and
evaluation share no sentence, photo or recording.
"""

import sys
import wave
from collections.abc import Callable
from pathlib import Path

import litert_torch
import numpy as np
import torch
from PIL import Image, ImageOps
from scipy.signal import resample_poly
from transformers import AutoFeatureExtractor, AutoModel, AutoTokenizer

PARTS = ("calibration", "evaluation")
TOKENS, SIDE = 64, 224
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Samples = dict[str, np.ndarray]  # By input.


class Sentences(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        tokens = self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        mask = attention_mask.unsqueeze(-1).float()
        return torch.nn.functional.normalize((tokens * mask).sum(1) / mask.sum(1))


class Photos(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model
        # The positions are resized once, since the converter would do it in every run.
        embeddings = model.embeddings
        tokens = torch.zeros(
            1, 1 + (SIDE // model.config.patch_size) ** 2, model.config.hidden_size
        )
        positions = embeddings.interpolate_pos_encoding(tokens, SIDE, SIDE)
        embeddings.position_embeddings = torch.nn.Parameter(positions.detach())
        embeddings.interpolate_pos_encoding = lambda *_: embeddings.position_embeddings

    def forward(self, pixel_values: torch.Tensor) -> torch.Tensor:
        return self.model(pixel_values).pooler_output


class Speech(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.encoder = model.encoder

    def forward(self, input_features: torch.Tensor) -> torch.Tensor:
        return self.encoder(input_features).last_hidden_state


def sentences(repository: str, corpus: Path, part: str) -> Samples:
    lines = Path(__file__).with_name(f"{part}_sentences.txt").read_text("utf-8").splitlines()
    tokenizer = AutoTokenizer.from_pretrained(repository)
    encoded = tokenizer(lines, padding="max_length", truncation=True, max_length=TOKENS)
    return {name: np.array(encoded[name], np.int32) for name in ("input_ids", "attention_mask")}


def photos(repository: str, corpus: Path, part: str) -> Samples:
    paths = _half(corpus / "photos" / "images", part)
    pixels = np.array(
        [ImageOps.fit(Image.open(each).convert("RGB"), (SIDE, SIDE)) for each in paths]
    )
    scaled = (pixels / 255 - IMAGENET_MEAN) / IMAGENET_STD
    return {"pixel_values": scaled.transpose(0, 3, 1, 2).astype(np.float32, order="C")}


def speech(repository: str, corpus: Path, part: str) -> Samples:
    extractor = AutoFeatureExtractor.from_pretrained(repository)
    rate, sounds = extractor.sampling_rate, []
    for path in _half(corpus / "speech", part):
        with wave.open(str(path)) as file:
            values = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
            sounds.append(resample_poly(values, rate, file.getframerate()))
    features = extractor(sounds, sampling_rate=rate, return_tensors="np").input_features
    return {"input_features": features.astype(np.float32)}


def _half(folder: Path, part: str) -> list[Path]:
    return sorted(folder.iterdir())[PARTS.index(part) :: 2]


ENCODERS: dict[str, tuple[type[torch.nn.Module], Callable[[str, Path, str], Samples]]] = {
    "minilm": (Sentences, sentences),
    "dinov2": (Photos, photos),
    "whisper": (Speech, speech),
}


def main(name: str, repository: str, corpus: str, folder: str) -> None:
    wrapper, read = ENCODERS[name]
    for part in PARTS:
        samples = read(repository, Path(corpus), part)
        np.savez(Path(folder, f"{part}.npz"), **samples)
    example = {key: torch.from_numpy(values[:1]) for key, values in samples.items()}
    model = wrapper(AutoModel.from_pretrained(repository)).eval()
    litert_torch.convert(model, sample_kwargs=example).export(str(Path(folder, "model.tflite")))


if __name__ == "__main__":
    main(*sys.argv[1:])
