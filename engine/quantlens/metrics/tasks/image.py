"""Image to image: super-resolution, denoising, style, depth."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from quantlens.graph import Array
from quantlens.metrics.drawing import Drawing, Given
from quantlens.metrics.drawing.signals import draw_pictures
from quantlens.metrics.tasks.base import Outputs, Task, Unreadable, closeness, difference, gaussian
from quantlens.metrics.tasks.evidence import Evidence, Output

# The agreement is 95 at 22.8 dB of the picture's variance: a PSNR of about 35 dB for a photo.
_HALFWAY = 0.1
_FLAT = 0.1  # A flat picture is measured against this share of the examples' variance.


class Image(Task):
    name = "image"
    measure = "closeness of the pictures"

    def __init__(self, evidence: Evidence) -> None:
        pictures = [each for each in evidence.outputs if each.is_real and len(each.shape) in (3, 4)]
        if not pictures:
            raise Unreadable("no output has a height and a width")
        output = max(pictures, key=lambda each: math.prod(each.shape))
        super().__init__(evidence, [output])
        layout = evidence.as_map(output.shape)
        shape = output.shape
        self._channels_first = layout.channels_first if layout else shape[1] < shape[-1] > 4
        variances = [_variance(each) for each in output.examples]
        self._variance = (float(np.mean(variances)) if variances else 0.0) or None
        self._weight = 1 / math.sqrt((self._variance or 1.0) * _HALFWAY * max(math.prod(shape), 1))
        self.clue = _clue(evidence, output)
        self.reading = f"The error in {output.describe()} is measured against its contrast."

    def read(self, outputs: Outputs) -> list[Array]:
        """Pictures of height × width × channels, in the model's own units."""
        pictures = outputs[self.positions[0]]
        if pictures.ndim == 3:
            return list(pictures[..., None])
        return list(np.moveaxis(pictures, 1, -1) if self._channels_first else pictures)

    def draw(self, reference: Outputs, candidate: Outputs, given: Given) -> Drawing:
        return draw_pictures(self.read(reference)[0], self.read(candidate)[0], given)

    def tally(self, reference: Outputs, candidate: Outputs) -> tuple[float, int, int]:
        earned, count = 0.0, 0
        at = self.positions[0]
        for wanted, got in zip(reference[at], candidate[at], strict=True):
            signal = max(_variance(wanted), _FLAT * (self._variance or 0.0))
            if signal > 0:
                error = float(np.square(difference(wanted, got)).mean())
                earned += closeness(error, signal, _HALFWAY)
                count += 1
        return earned, count, count

    def smooth_difference(self, reference: Outputs, candidate: Outputs) -> Sequence[Array]:
        at = self.positions[0]
        return [self._weight * difference(reference[at], candidate[at])]

    def smooth_gradient(
        self, reference: Outputs, random: np.random.Generator
    ) -> Mapping[int, Array]:
        at = self.positions[0]
        return {at: self._weight * gaussian(random, reference[at])}


def _variance(picture: Array) -> float:
    variance = float(picture.var())
    if math.isfinite(variance):
        return variance
    finite = picture[np.isfinite(picture)]
    return float(finite.var(dtype=np.float64)) if finite.size else 0.0


def _clue(evidence: Evidence, output: Output) -> str | None:
    layout = evidence.as_map(output.shape)
    if layout and layout.channels in (1, 3) and min(layout.height, layout.width) >= 16:
        return f"it takes an image, and {output.describe()} is a picture of the same proportions"
    return None


TASK = Image
