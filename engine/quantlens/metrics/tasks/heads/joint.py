"""Heads whose rows hold both a box and its scores, as YOLO's do."""

import numpy as np

from quantlens.graph import Array
from quantlens.metrics.tasks.heads.head import Columns, Head
from quantlens.metrics.tasks.heads.tables import (
    DISTRIBUTION,
    LOW_LOGIT,
    LOW_PROBABILITY,
    Table,
    are_low,
    within_unit,
)


def joint_head(table: Table) -> Head | None:
    """Four numbers of a box, maybe an objectness, the classes, and maybe more, as in YOLO."""
    is_grid = table.level is not None and table.level.per_cell == 1
    counts = [5, 4, 3, 2, 1] if is_grid else [1]
    counts = [each for each in counts if table.channels % each == 0 and table.channels >= 5 * each]
    if not table.output.examples:
        return _joint_by_shape(table) if counts else None
    for count in counts:
        columns, rows = table.columns(count), table.rows(count)
        # Any width divides into several anchors. It is right only if each of them has a box.
        anchors = [rows[at::count] for at in range(count)]
        for reader in (_joint_probabilities, _joint_logits):
            if all(reader(columns, each) for each in anchors):
                return reader(columns, rows)
    if table.channels > DISTRIBUTION:
        columns, rows = table.columns(), table.rows()
        medians = np.median(rows, axis=0)
        are_scores = are_low(rows[:, DISTRIBUTION:]) and not are_low(rows[:, :DISTRIBUTION])
        if are_scores and np.ptp(medians[:DISTRIBUTION]) > 1:
            scores = columns.between(DISTRIBUTION, columns.width)
            are_logits = not within_unit(rows[:, DISTRIBUTION:]).all()
            return Head((columns.between(0, DISTRIBUTION),), (scores,), are_logits=are_logits)
    return None


def _joint_by_shape(table: Table) -> Head | None:
    """With no examples nothing is compared, so only the task's name depends on this."""
    if table.output.kind != "CONCATENATION" or table.cells < 8 * table.channels:
        return None
    return _yolo(table.columns(), table.channels, has_objectness=False, are_logits=False)


def _joint_probabilities(columns: Columns, rows: Array) -> Head | None:
    is_score = within_unit(rows)
    if not is_score[4] or np.median(rows[:, 4]) > LOW_PROBABILITY:
        return None
    # Boxes within 0 and 1 have their centres around the middle, which scores do not.
    if is_score[:4].all() and np.abs(np.median(rows[:, :2], axis=0) - 0.5).max() > 0.25:
        return None
    # Keypoints in shares also lie within 0 and 1, but they follow their box across the image.
    thinned = rows[:: len(rows) // 2000 | 1]
    follows = np.nan_to_num(np.abs(np.corrcoef(thinned.T)[:2])).max(0) > 0.8
    stop = next((at for at in range(5, columns.width) if follows[at] or not is_score[at]), None)
    stop = stop or columns.width
    # Classes that are conditional on an objectness stay high where there is no object.
    has_objectness = stop > 5 and np.median(rows[:, 5:stop].max(-1)) > max(
        0.02, 5 * np.median(rows[:, 4])
    )
    return _yolo(columns, stop, bool(has_objectness), are_logits=False)


def _joint_logits(columns: Columns, rows: Array) -> Head | None:
    medians = np.median(rows, axis=0)
    if medians[4] > 2 * LOW_LOGIT or medians[:4].min() < LOW_LOGIT:
        return None
    if np.abs(medians[:2]).max() > 1:  # A centre lies about its cell.
        return None
    has_objectness = columns.width > 5 and np.median(rows[:, 5:].max(-1)) > medians[4] + 3
    return _yolo(columns, columns.width, bool(has_objectness), are_logits=True)


def _yolo(columns: Columns, stop: int, has_objectness: bool, are_logits: bool) -> Head:
    return Head(
        boxes=(columns.between(0, 4),),
        objectness=(columns.between(4, 5),) if has_objectness else (),
        scores=(columns.between(5 if has_objectness else 4, stop),),
        extras=((columns.between(stop, columns.width),),) if stop < columns.width else (),
        are_logits=are_logits,
    )
