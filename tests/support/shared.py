"""The corpus of real models, which lies beside the project and may be absent."""

from pathlib import Path

import numpy as np
import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
CASES, CORPUS = SHARED / "cases", SHARED / "corpus"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared corpus is absent")

_PIXEL_TASKS = ("vww_mobilenet", "mnist_lstm", "mnist_conv_fc")


def task_data(task, part):
    """A task's samples as its model takes them, and their labels."""
    arrays = np.load(CORPUS / "tasks" / task / f"{part}.npz")
    scale = np.float32(255 if task in _PIXEL_TASKS else 1)
    return {"x": arrays["x"].astype(np.float32) / scale}, arrays["y"]
