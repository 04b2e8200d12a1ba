"""Drawing an embedding by what it is used for: finding the nearest other samples."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from quantlens.graph import Array
from quantlens.metrics.drawing.given import Given
from quantlens.metrics.drawing.signals import draw_values
from quantlens.metrics.drawing.values import Bar, Bars, Drawing, Key, Mark

_SHOWN = 5


def draw_neighbours(
    reference: Sequence[Array],
    candidate: Sequence[Array],
    direction: Callable[[Sequence[Array]], Array],
    given: Given,
) -> Drawing:
    """`direction` reads a vector of length 1 from a sample's outputs."""
    wanted, got = direction(reference), direction(candidate)
    summary = f"The cosine between the two vectors is {wanted @ got:.4f}."
    others = [
        (name, direction(ours) @ wanted, direction(theirs) @ got)
        for name, ours, theirs in given.other_samples()
    ]
    if not others:
        return replace(draw_values(wanted, got, given), summary=summary)
    names, *cosines = zip(*others, strict=True)
    nearest = [np.argsort(-np.array(each), kind="stable")[:_SHOWN].tolist() for each in cosines]
    shared = set(nearest[0]) & set(nearest[1])

    def bar(at: int, cosine: float) -> Bar:
        mark = Mark.SAME if at in shared else Mark.DIFFERS
        return Bar(names[at], float(np.clip(np.nan_to_num(cosine), 0, 1)), f"{cosine:.3f}", mark)

    ours, theirs = (
        Bars([bar(at, own[at]) for at in order])
        for own, order in zip(cosines, nearest, strict=True)
    )
    summary += f" They share {len(shared)} of their {len(nearest[0])} nearest other samples."
    legend = Key("near for both", Mark.SAME), Key("near for only one", Mark.DIFFERS)
    return Drawing(summary, ours, theirs, given.input_panel, legend)
