"""Drawing what a detector finds."""

import numpy as np

from quantlens.data.annotations import Boxes
from quantlens.graph import Array
from quantlens.metrics.drawing.given import Given
from quantlens.metrics.drawing.values import Bar, Bars, Box, Drawing, Key, Mark, Panel, Picture
from quantlens.metrics.tasks.heads.head import Detections
from quantlens.metrics.tasks.heads.matching import IOU_THRESHOLDS

_MOST_BOXES, _MOST_ANCHORS = 60, 6


def draw_detections(seen: Detections, found: Detections, fits: Array, given: Given) -> Drawing:
    """`fits` has the IoU of each found box with each of the float model's."""
    pairs = _pairs(fits)
    is_kept, is_known = np.asarray(pairs.any(0)), np.asarray(pairs.any(1))
    legend = [Key("found by both", Mark.SAME), Key("found by only one", Mark.DIFFERS)]
    others: dict[str, Panel] = {}
    if seen.corners is None:
        others = given.input_panel
    elif isinstance(label := given.label, Boxes):
        names = [given.class_name(each) for each in label.classes.tolist()]
        truth = _boxes(label.corners, names, [Mark.LABEL] * len(names))
        others = {"True labels": Picture(given.photo, truth)}
    summary = _summary(len(is_kept), int(is_kept.sum()), int((~is_known).sum()))
    if is_kept.any() and is_kept.all() and (least := fits[pairs].min()) < IOU_THRESHOLDS[-1]:
        summary += f" The least overlap is {least:.0%}."
    panels = _panel(seen, is_kept, given), _panel(found, is_known, given)
    return Drawing(summary, *panels, others, legend)


def _pairs(fits: Array) -> Array:
    """Each found box, best first, takes the free box that it fits best. A duplicate gets none."""
    pairs = np.zeros(fits.shape, bool)
    for at, row in enumerate(fits):
        offers = row * ~pairs.any(0)
        if offers.max(initial=0) >= IOU_THRESHOLDS[0]:
            pairs[at, offers.argmax()] = True
    return pairs


def _panel(found: Detections, is_shared: Array, given: Given) -> Panel:
    marks = [Mark.SAME if each else Mark.DIFFERS for each in is_shared]
    names = [given.class_name(each) for each in found.classes.tolist()]
    scores = found.scores.tolist()
    if found.corners is None:
        rows = zip(names, found.anchors[:_MOST_ANCHORS], scores, marks, strict=False)
        return Bars(
            [
                Bar(f"{name} at anchor {anchor}", score, f"{score:.2f}", mark)
                for name, anchor, score, mark in rows
            ]
        )
    captions = [f"{name} {score:.0%}" for name, score in zip(names, scores, strict=True)]
    return Picture(given.photo, _boxes(found.corners, captions, marks))


def _boxes(corners: Array, captions: list[str], marks: list[Mark]) -> list[Box]:
    """The best comes last, so that it lies on top."""
    inside = np.clip(np.nan_to_num(corners[:_MOST_BOXES]), 0, 1).tolist()
    rows = zip(inside, captions, marks, strict=False)
    return [Box._make((*sides, caption, mark)) for sides, caption, mark in rows][::-1]


def _summary(wanted: int, kept: int, invented: int) -> str:
    if not wanted:
        if not invented:
            return "Neither model finds anything."
        return f"The float model finds nothing, and the quantized one finds {invented:,}."
    finds = f"finds {f'{kept:,}' if kept else 'none'} of the float model's {wanted:,} boxes"
    if wanted == 1:
        finds = f"{'finds' if kept else 'misses'} the float model's box"
    more = f", and adds {invented:,} of its own" if invented else ""
    return f"The quantized model {finds}{more}."
