"""Drawing the best classes of each model, by name."""

from typing import NamedTuple

import numpy as np

from quantlens.graph import Array
from quantlens.metrics.drawing.given import Given
from quantlens.metrics.drawing.values import Bar, Bars, Drawing, Mark


class Classes(NamedTuple):
    """The best classes, best first. A model that gives only indices has no scores."""

    classes: Array
    scores: Array | None


def draw_classes(wanted: Classes, got: Classes, truth: int | None, given: Given) -> Drawing:
    ours, theirs = (given.class_name(int(each.classes[0])) for each in (wanted, got))
    is_same = wanted.classes[0] == got.classes[0]
    if is_same:
        summary = f"Both models say {ours}."
    else:
        summary = f"The float model says {ours}, and the quantized one says {theirs}."
    if truth is not None:
        summary += f" The true label is {given.class_name(truth)}."
    top = Mark.SAME if is_same else Mark.DIFFERS
    return Drawing(summary, _bars(wanted, top, given), _bars(got, top, given), given.input_panel)


def _bars(best: Classes, top: Mark, given: Given) -> Bars:
    bars = []
    for rank, index in enumerate(best.classes.tolist()):
        name, mark = given.class_name(int(index)), Mark.PLAIN if rank else top
        if best.scores is None:
            bars.append(Bar(name, 0.0 if rank else 1.0, "", mark))
        else:
            score = float(np.clip(np.nan_to_num(best.scores[rank]), 0, 1))
            bars.append(Bar(name, score, f"{score:.1%}", mark))
    return Bars(bars)
