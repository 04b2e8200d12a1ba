"""Heads that score every anchor, in one output or in outputs by stride."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quantlens.graph import Array
from quantlens.metrics.tasks.evidence import Evidence
from quantlens.metrics.tasks.heads.coding import find_coding
from quantlens.metrics.tasks.heads.grid import Grid, Level, find_levels, level_of_size
from quantlens.metrics.tasks.heads.head import Columns, Field, Head
from quantlens.metrics.tasks.heads.joint import joint_head
from quantlens.metrics.tasks.heads.separate import separate_head
from quantlens.metrics.tasks.heads.tables import LOW_PROBABILITY, Table, find_tables

_FEWEST_ANCHORS = 32


class DenseHead(NamedTuple):
    head: Head
    clue: str | None


def find_dense(evidence: Evidence) -> DenseHead | None:
    tables = {table.output.position: table for table in find_tables(evidence)}
    if (head := _head_of(list(tables.values()))) is None:
        return None
    strides = [(columns, tables[columns.position]) for columns in head.boxes]
    anchors = sum(_anchors(*each) for each in strides)
    levels = _levels(evidence, strides)
    grid = Grid.of(levels) if levels else None
    values, confidence = _examples(evidence, head, anchors)
    coding = find_coding(evidence, values, confidence, grid, bool(head.objectness))
    is_sparse = not confidence.size or np.median(confidence) < LOW_PROBABILITY
    is_placed = grid is not None or coding is not None or len(head.positions) > 1
    clue = None
    if evidence.image and anchors >= _FEWEST_ANCHORS and is_sparse and is_placed:
        clue = f"it gives a box and scores for each of {anchors:,} anchors"
    return DenseHead(replace(head, coding=coding), clue)


def _head_of(tables: Sequence[Table]) -> Head | None:
    """Outputs with the same number of cells belong to one stride."""
    strides: dict[int, list[Table]] = defaultdict(list)
    for table in tables:
        strides[table.cells].append(table)
    heads: list[Head] = []
    model: list[Table] = []
    for _, group in sorted(strides.items(), reverse=True):
        group.sort(key=lambda table: table.channels)
        # A coarse grid has too few anchors to judge by, so it follows the finest where it can.
        if model and [each.channels for each in group] == [each.channels for each in model]:
            heads.append(_moved(heads[0], model, group))
            continue
        head = separate_head(group) or joint_head(group[-1])
        if head and (not heads or _form(head) == _form(heads[0])):
            heads.append(head)
            model = model or group
    return _joined(heads) if heads else None


def _moved(head: Head, old: Sequence[Table], new: Sequence[Table]) -> Head:
    """The same head, on the outputs of another stride."""
    places = {a.output.position: b for a, b in zip(old, new, strict=True)}

    def move(field: Field) -> Field:
        return tuple(
            each._replace(position=places[each.position].output.position) for each in field
        )

    return replace(
        head,
        boxes=move(head.boxes),
        scores=move(head.scores),
        objectness=move(head.objectness),
        background=move(head.background),
        extras=tuple(map(move, head.extras)),
    )


def _form(head: Head) -> object:
    """What the strides of one head have in common."""
    fields = head.boxes, head.scores, head.objectness, head.background, *head.extras
    return head.are_logits, [[each.stop - each.start for each in field] for field in fields]


def _joined(heads: Sequence[Head]) -> Head:
    def join(fields: Sequence[Field]) -> Field:
        return tuple(columns for field in fields for columns in field)

    return replace(
        heads[0],
        boxes=join([head.boxes for head in heads]),
        scores=join([head.scores for head in heads]),
        objectness=join([head.objectness for head in heads]),
        background=join([head.background for head in heads]),
        extras=tuple(map(join, zip(*(head.extras for head in heads), strict=True))),
    )


def _anchors(columns: Columns, table: Table) -> int:
    return table.cells * table.channels // columns.width


def _levels(evidence: Evidence, strides: Sequence[tuple[Columns, Table]]) -> list[Level] | None:
    if len(strides) == 1 and strides[0][1].level is None:
        columns, table = strides[0]
        return find_levels(
            evidence, table.output.tensor.id, _anchors(columns, table), columns.width
        )
    levels = []
    for columns, table in strides:
        anchors = _anchors(columns, table)
        if (level := table.level or level_of_size(evidence, anchors)) is None:
            return None
        levels.append(level._replace(per_cell=anchors // (level.rows * level.columns)))
    return levels


def _examples(evidence: Evidence, head: Head, anchors: int) -> tuple[Array, Array]:
    """The regressions and confidences of the examples that have this many anchors."""
    every = [outputs for _, outputs in evidence.examples]
    alike = [each for each in every if head.gather(head.boxes, each).shape[1] == anchors]
    if not alike:
        return np.empty((0, anchors, 4)), np.empty((0, anchors))
    values = np.concatenate([head.gather(head.boxes, each) for each in alike])
    confidence = np.concatenate([head.confidence(each) for each in alike])
    return np.nan_to_num(values), np.nan_to_num(confidence)
