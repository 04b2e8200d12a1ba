"""Which axes of an input are an image's height, width and channels."""

from typing import NamedTuple

import numpy as np

from quantlens.graph import Array, Tensor
from quantlens.recipe import Settings

_LEAST_SIDE = 8
_CHANNELS = (1, 3, 4)


class ImageLayout(NamedTuple):
    """An input as an image. A free side is -1."""

    height: int
    width: int
    channels: int
    axis: int | None  # Where the channels are: -1, -3, or None if the input has no such axis.


class Placement(NamedTuple):
    """Where an image lies in an input: a share `s` of it is at the share `s * scale + offset`.

    Each pair is across, then down.
    """

    image_size: tuple[int, int]  # Once it is upright.
    size: tuple[int, int]
    scale: tuple[float, float]
    offset: tuple[float, float]


def placement(image_size: tuple[int, int], layout: ImageLayout, settings: Settings) -> Placement:
    own, wanted = np.array(image_size), np.array([layout.width, layout.height])
    size = np.where(wanted > 0, wanted, own)
    inner, margin = size, np.zeros(2)
    if settings.data_resize == "crop":
        inner = own * max(size / own)
        margin = (size - inner) / 2
    elif settings.data_resize == "pad":
        inner = np.maximum(np.round(own * min(size / own)), 1)
        if settings.data_pad_position == "center":
            margin = np.round((size - inner) / 2)
    return Placement(image_size, tuple(size.tolist()), tuple(inner / size), tuple(margin / size))


def image_layout(input: Tensor, settings: Settings) -> ImageLayout | None:
    shape, side = input.free_shape, settings.data_channels
    if len(shape) in (3, 4):
        last, first = shape[-1] in _CHANNELS, shape[-3] in _CHANNELS
        if len(shape) == 3 and shape[0] == 1:  # That is a batch axis, and no channel.
            first = False
        if first and (side == "first" or (side == "auto" and not last)):
            return ImageLayout(shape[-2], shape[-1], shape[-3], -3)
        if last and side != "first":
            return ImageLayout(shape[-3], shape[-2], shape[-1], -1)
    has_batch_axis = input.shape[:1] == (1,)
    if len(shape) == (3 if has_batch_axis else 2):
        return ImageLayout(shape[-2], shape[-1], 1, None)
    return None


def viewable_layout(
    input: Tensor, settings: Settings, shape: tuple[int, ...]
) -> ImageLayout | None:
    """The layout of a sample with this shape, if it is large enough to view as an image."""
    if not (layout := image_layout(input, settings)):
        return None
    height, width = shape[-3:-1] if layout.axis == -1 else shape[-2:]
    return (
        layout._replace(height=height, width=width) if min(height, width) >= _LEAST_SIDE else None
    )


def as_images(values: Array, layout: ImageLayout) -> Array:
    """The values as count × height × width × channels."""
    return (np.moveaxis(values, -3, -1) if layout.axis == -3 else values).reshape(-1, *layout[:3])
