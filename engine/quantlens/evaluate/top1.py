"""Whether a classifier got its labels right."""

from collections.abc import Iterable

import numpy as np

from quantlens.graph import Array
from quantlens.runtime.beside import Pair


def top1_hits(labels: Array | None, pairs: Iterable[Pair]) -> Array | None:
    """For each label, whether the source and the candidate got it.

    The first output counts that has one row of class scores for each label.
    """
    if labels is None or labels.dtype.kind not in "biuf":
        return None
    rows = labels.reshape(len(labels), -1)
    for pair in pairs:
        classes, rest = divmod(pair.expected.size, len(rows))
        is_rows = pair.expected.squeeze().ndim <= 1 + (len(rows) > 1)
        if not pair.is_real or classes < 2 or rest or not is_rows:
            continue
        chosen = np.reshape([pair.expected, pair.actual], (2, len(rows), classes)).argmax(axis=2)
        if rows.shape[1] == classes and np.isin(rows, (0, 1)).all():
            return np.asarray(chosen == rows.argmax(axis=1)).T
        if rows.shape[1] == 1 and not (rows % 1).any():
            return np.asarray(chosen == rows[:, 0]).T
    return None
