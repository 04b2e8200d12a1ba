"""Whether a classifier got its labels right."""

from collections.abc import Iterable, Sequence

import numpy as np

from quantlens.data import Sample
from quantlens.graph import Array


def top1_hits(sample: Sample, pairs: Iterable[Sequence[Array]]) -> list[Array]:
    """For each label of a sample, whether the source and the candidate got it.

    `pairs` has each output of both. The first counts that has one row of scores for each label.
    """
    if sample.labels is None or sample.labels.dtype.kind not in "biuf":
        return []
    rows = sample.labels.reshape(len(sample.labels), -1)
    for pair in pairs:
        classes, rest = divmod(pair[0].size, len(rows))
        is_rows = pair[0].squeeze().ndim <= (2 if len(rows) > 1 else 1)
        if pair[0].dtype.kind != "f" or classes < 2 or rest or not is_rows:
            continue
        if rows.shape[1] == classes and np.isin(rows, (0, 1)).all():
            right = rows.argmax(axis=1)
        elif rows.shape[1] == 1 and not (rows % 1).any():
            right = rows[:, 0]
        else:
            continue
        chosen = np.reshape(pair, (2, len(rows), classes)).argmax(axis=2)
        return list((chosen == right).T[: len(rows) - sample.padding])
    return []
