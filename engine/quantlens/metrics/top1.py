"""Whether a classifier got its labels right."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from quantlens.data import Sample
from quantlens.graph import Array
from quantlens.metrics.comparison import Top1


def top_classes(sample: Sample, pairs: Iterable[Sequence[Array]]) -> list[Array]:
    """For each label of a sample, the label and the top class of the source and of the candidate.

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
        return list(np.vstack([right, chosen]).T[: len(rows) - sample.padding].astype(int))
    return []


def top1_of(classes: Sequence[Array]) -> Top1 | None:
    if not classes:
        return None
    labels, *chosen = np.array(classes).T
    reference, other = (each == labels for each in chosen)
    uncertainty = 100 * math.sqrt((reference != other).sum()) / len(classes)
    return Top1(float(reference.mean()), float(other.mean()), uncertainty)


def order_fits(classes: Sequence[Array]) -> bool:
    """Whether the float model's commonest answer for each label is that label."""
    labels, answers, _ = np.array(classes).reshape(-1, 3).T
    counts = (
        np.bincount(answers[labels == label], minlength=label + 1) for label in np.unique(labels)
    )
    return all(
        each[label] == each.max() for label, each in zip(np.unique(labels), counts, strict=True)
    )
