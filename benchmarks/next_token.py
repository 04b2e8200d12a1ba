"""Scores a decoder against its float form in a plain LiteRT loop, with none of the engine.

Each passage is one prefill and then decode steps. Every model is given the text's own tokens and
its own cache.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from tokenizers import Tokenizer

from benchmarks.models.smollm import PREFILL_LENGTH

PASSAGES, STEPS = 16, 64


class TokenScore(NamedTuple):
    same: float  # The share of steps with the float model's next token, in percent.
    divergence: float  # KL from the float model, in nats a token.
    perplexity: float
    float_perplexity: float


def score_tokens(folder: Path, candidate: Path, passages: int = PASSAGES) -> TokenScore:
    """On the evaluation.txt of a folder that `build_smollm` made."""
    tokens, wanted = _reference(folder, passages)
    got = _log_probabilities(candidate, tokens)
    following = tokens[:, PREFILL_LENGTH + 1 :].ravel()
    return TokenScore(
        100 * float(np.mean(wanted.argmax(1) == got.argmax(1))),
        float(np.mean([np.exp(p) @ (p - q) for p, q in zip(wanted, got, strict=True)])),
        *(float(np.exp(-each[np.arange(len(each)), following].mean())) for each in (got, wanted)),
    )


@cache
def _reference(folder: Path, passages: int) -> tuple[np.ndarray, np.ndarray]:
    tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
    ids = np.array(tokenizer.encode((folder / "evaluation.txt").read_text("utf-8")).ids, np.int32)
    length = PREFILL_LENGTH + STEPS + 1
    starts = np.linspace(0, len(ids) - length, passages).astype(int)
    tokens = np.stack([ids[start : start + length] for start in starts])
    return tokens, _log_probabilities(folder / "model.tflite", tokens)


def _log_probabilities(model: Path, passages: np.ndarray) -> np.ndarray:
    interpreter = Interpreter(str(model), num_threads=1)
    prefill = interpreter.get_signature_runner(f"prefill_{PREFILL_LENGTH}")
    decode = interpreter.get_signature_runner("decode")
    empty = {
        name: np.zeros(port["shape"], port["dtype"])
        for name, port in prefill.get_input_details().items()
        if name.startswith("kv_cache")
    }
    rows = []
    for tokens in passages:
        positions = np.arange(len(tokens), dtype=np.int32)
        prompt = slice(PREFILL_LENGTH)
        caches = prefill(tokens=tokens[None, prompt], input_pos=positions[prompt], **empty)
        for at in range(PREFILL_LENGTH, len(tokens) - 1):
            step = slice(at, at + 1)
            caches = decode(tokens=tokens[None, step], input_pos=positions[step], **caches)
            logits = caches.pop("logits").ravel()
            logits -= logits.max()
            rows.append(logits - np.log(np.exp(logits).sum()))
    return np.stack(rows)
