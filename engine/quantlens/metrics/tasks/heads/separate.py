"""Heads with boxes and scores in outputs of their own, as SSD's and BlazeFace's are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quantlens.metrics.tasks.heads.head import Columns, Field, Head
from quantlens.metrics.tasks.heads.tables import (
    DISTRIBUTION,
    LOW_LOGIT,
    LOW_PROBABILITY,
    Table,
    are_low,
)


def separate_head(tables: Sequence[Table]) -> Head | None:
    pairs = [(boxes, scores) for boxes in tables for scores in tables if boxes is not scores]
    # A box of four numbers is likelier than one with keypoints, and classes than an objectness.
    pairs.sort(key=lambda pair: (pair[0].channels != 4, -pair[1].channels))
    for boxes, scores in pairs:
        for count in _anchor_counts(boxes, scores):
            head = _scored(boxes.columns(count), scores, count)
            if head is None:
                continue
            for table in tables:
                if table is boxes or table is scores or table.channels % count:
                    continue
                field = (table.columns(count),)
                if table.channels == count and not head.objectness and _is_like(table, head):
                    head = replace(head, objectness=field)
                else:
                    head = replace(head, extras=(*head.extras, field))
            return head
    return None


def _is_like(table: Table, head: Head) -> bool:
    """Whether its values are of the kind of the head's scores."""
    return table.output.is_probability != head.are_logits


def _anchor_counts(boxes: Table, scores: Table) -> list[int]:
    """How many anchors a cell may have, for these to be its boxes and its scores."""
    counts = []
    for width in (DISTRIBUTION, 4):
        count, rest = divmod(boxes.channels, width)
        is_grid = len(boxes.output.shape) == 4
        if count and not rest and scores.channels % count == 0 and (count == 1 or is_grid):
            counts.append(count)
    count = scores.channels if len(boxes.output.shape) == 4 else 1
    has_keypoints = boxes.channels % (2 * count) == 0 and 4 < boxes.channels / count < DISTRIBUTION
    if has_keypoints and scores.channels <= 2 * count:
        counts.append(count)
    return counts


def _scored(boxes: Columns, scores: Table, count: int) -> Head | None:
    columns, rows = scores.columns(count), scores.rows(count)
    extras: tuple[Field, ...] = ()
    if boxes.width not in (4, DISTRIBUTION):
        boxes, extras = boxes.between(0, 4), ((boxes.between(4, boxes.width),),)
    are_logits = not scores.output.is_probability
    head = Head((boxes,), (columns,), extras=extras, are_logits=are_logits)
    if not len(rows):
        return head
    if columns.width > 1 and np.mean(rows.argmax(-1) == 0) > 0.8 and not are_low(rows[:, :1]):
        # Under a softmax the first class is the background, which wins at most anchors.
        background = (columns.between(0, 1),) if are_logits else ()
        return replace(head, scores=(columns.between(1, columns.width),), background=background)
    # Classes that are conditional on an objectness need not be low.
    is_low = np.median(rows) < (LOW_LOGIT if are_logits else LOW_PROBABILITY)
    return head if is_low else None
