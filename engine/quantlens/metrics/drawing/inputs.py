"""Drawing the input of a sample."""

from collections.abc import Sequence

import numpy as np

from quantlens.data import Sample
from quantlens.data.image_layout import as_images, viewable_layout
from quantlens.graph import Tensor
from quantlens.metrics.drawing.pictures import as_pixels, finite_range
from quantlens.metrics.drawing.signals import curves
from quantlens.metrics.drawing.values import Mark, Panel, Picture
from quantlens.recipe import Settings

_MOST_CURVES = 4


def draw_input(sample: Sample, inputs: Sequence[Tensor], settings: Settings) -> Panel | None:
    """The first input that is a picture, in its natural colours; or else the first, as curves."""
    numbers = [
        (input, values)
        for input, values in zip(inputs, sample.inputs, strict=True)
        if values.dtype.kind in "biuf" and values.size > 1
    ]
    for input, values in numbers:
        if layout := viewable_layout(input, settings, values.shape):
            picture = as_images(values, layout)[0]
            if {len(settings.data_mean), len(settings.data_std)} <= {1, layout.channels}:
                picture = picture * np.array(settings.data_std) + np.array(settings.data_mean)
            is_bgr = settings.data_channel_order == "bgr"
            return Picture(as_pixels(picture, finite_range(picture), is_bgr))
    if not numbers:
        return None
    values = numbers[0][1].squeeze()
    lines = values.reshape(1, -1)
    if values.ndim == 2 and min(values.shape) <= _MOST_CURVES:
        lines = np.moveaxis(values, int(np.argmin(values.shape)), 0)
    return curves(finite_range(lines), *((line, Mark.PLAIN) for line in lines))
