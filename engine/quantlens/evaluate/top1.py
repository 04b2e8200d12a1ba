"""Whether a classifier got its labels right."""

from collections.abc import Iterable

import numpy as np

from quantlens.graph import Array


def top1_hits(labels: Array, outputs: Iterable[Array]) -> Array | None:
    """One bool a label, by the first output that has one row of class scores for each."""
    rows = labels.reshape(len(labels), -1)
    if rows.dtype.kind not in "biuf":
        return None
    for output in outputs:
        classes, is_rows = output.size // len(rows), output.squeeze().ndim <= 1 + (len(rows) > 1)
        if output.dtype.kind != "f" or classes < 2 or output.size % len(rows) or not is_rows:
            continue
        chosen = output.reshape(len(rows), classes).argmax(axis=1)
        if rows.shape[1] == classes and np.isin(rows, (0, 1)).all():
            return np.asarray(chosen == rows.argmax(axis=1))
        if rows.shape[1] == 1 and not (rows % 1).any():
            return np.asarray(chosen == rows[:, 0])
    return None
