"""Heads that end in a list of boxes, since the model suppresses duplicates itself."""

from typing import NamedTuple

import numpy as np

from quantlens.data.labels import post_process_class_count
from quantlens.graph import Array, Operator, TensorId
from quantlens.metrics.tasks.evidence import Evidence, Output
from quantlens.metrics.tasks.heads.coding import Coding, Form
from quantlens.metrics.tasks.heads.head import Columns, Field, Head

POST_PROCESS = "TFLite_Detection_PostProcess"
_SUPPRESSORS = ("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")


class ListHead(NamedTuple):
    head: Head
    clue: str
    class_count: int | None = None
    # The tensors before the operator that has no gradient, and how they are read.
    before: tuple[tuple[TensorId | None, ...], Head] | None = None


def find_list(evidence: Evidence) -> ListHead | None:
    return _post_processed(evidence) or _listed(evidence)


def _whole(position: int, width: int) -> Field:
    return (Columns(position, width, 0, width),)


def _post_processed(evidence: Evidence) -> ListHead | None:
    outputs = [each for each in evidence.outputs if each.kind == POST_PROCESS]
    if len(outputs) != 4 or (operator := outputs[0].source) is None:
        return None
    # The operator gives boxes, classes, scores and their count; a model lists them in any order.
    slots = {_slot(evidence, each, operator): each.position for each in outputs}
    if len(slots) != 4:
        return None
    head = Head(
        boxes=_whole(slots[0], 4),
        classes=_whole(slots[1], 1),
        scores=_whole(slots[2], 1),
        count=slots[3],
        coding=Coding(Form.CORNERS, np.ones(2), is_y_first=True),
    )
    boxes, scores = (evidence.graph.tensors[str(id)] for id in operator.inputs[:2])
    box_width, width = (boxes.shape or (4,))[-1], (scores.shape or (1,))[-1]
    classes = min(post_process_class_count(operator) or width, width)
    before = Head(
        boxes=(Columns(0, box_width, 0, 4),), scores=(Columns(1, width, width - classes, width),)
    )
    return ListHead(head, f"it ends in {POST_PROCESS}", classes, (operator.inputs[:2], before))


def _slot(evidence: Evidence, output: Output, operator: Operator) -> int:
    id = output.tensor.id
    while id not in operator.outputs:
        id = str(evidence.graph.writers[id].inputs[0])
    return operator.outputs.index(id)


def _listed(evidence: Evidence) -> ListHead | None:
    """Rows of corners, a score and a class, in one output or in several."""
    image = evidence.image
    if image is None or not evidence.examples:
        return None
    fields = _in_one_output(evidence) or _in_several_outputs(evidence)
    if fields is None:
        return None
    boxes, scores, classes, is_y_first = fields
    examples = [outputs for _, outputs in evidence.examples]
    values = np.concatenate([boxes[0].of(each, 1)[0] for each in examples])
    if values.size and np.mean(values[:, 2:] >= values[:, :2]) < 0.9:
        return None
    in_pixels = np.abs(values).max(initial=0) > 4
    unit = 1 / np.array([image.width, image.height]) if in_pixels else np.ones(2)
    coding = Coding(Form.CORNERS, unit, is_y_first=is_y_first)
    counts = [each.position for each in evidence.outputs if len(each.shape) < 2 and not each.sides]
    counts = [at for at in counts if at not in (scores[0].position, classes[0].position)]
    head = Head(boxes, scores, coding=coding, classes=classes, count=next(iter(counts), None))
    clue = "it lists boxes, each with a score and a class"
    suppressors = [each for each in evidence.subgraph.operators if each.kind in _SUPPRESSORS]
    if len(suppressors) != 1:
        return ListHead(head, clue)
    before = Head(_whole(0, 4), _whole(1, 1), coding=coding)
    return ListHead(head, clue, before=(suppressors[0].inputs[:2], before))


def _are_classes(values: Array) -> bool:
    return bool(values.size and (values == np.round(values)).all())


def _are_scores(values: Array) -> bool:
    return bool(values.size and values.min() >= 0 and values.max() <= 1) and not _are_classes(
        values
    )


def _in_one_output(evidence: Evidence) -> tuple[Field, Field, Field, bool] | None:
    for output in evidence.outputs:
        if len(output.shape) not in (2, 3) or (width := output.shape[-1]) not in (6, 7):
            continue
        rows, first = output.rows(width), width - 6  # A seventh column is the image's number.
        table = Columns(output.position, width, first, first + 4)
        for score, label in (first + 4, first + 5), (first + 5, first + 4):
            # One class of a dense head can be certain everywhere, which is 1 and no class number.
            if _are_scores(rows[:, score]) and _are_classes(rows[:, label]):
                if (rows[:, label] == 1).all() and output.shape[-2] > 1000:
                    continue
                columns = table.between(score, score + 1), table.between(label, label + 1)
                return (table,), (columns[0],), (columns[1],), False
    return None


def _in_several_outputs(evidence: Evidence) -> tuple[Field, Field, Field, bool] | None:
    for boxes in evidence.outputs:
        if len(boxes.shape) not in (2, 3) or boxes.shape[-1] != 4:
            continue
        shapes = boxes.shape[:-1], (*boxes.shape[:-1], 1)
        columns = [each for each in evidence.outputs if each.shape in shapes]
        scores = [each.position for each in columns if _are_scores(each.values)]
        classes = [each.position for each in columns if _are_classes(each.values)]
        if scores and classes:
            # TensorFlow's lists have y first, in shares. Those from PyTorch have x, in pixels.
            is_y_first = bool(np.abs(boxes.values).max(initial=0) <= 4)
            return (
                _whole(boxes.position, 4),
                _whole(scores[0], 1),
                _whole(classes[0], 1),
                is_y_first,
            )
    return None
