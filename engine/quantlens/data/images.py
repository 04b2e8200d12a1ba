"""An image file as a model's input."""

import struct
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from quantlens import text
from quantlens.errors import InputError
from quantlens.graph import Array, Tensor
from quantlens.recipe import Settings

if TYPE_CHECKING:
    from PIL import Image

_LEAST_SIDE = 8
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
# Pillow cannot read a phone's .heic, but passing over a folder's photos in silence would be worse.
IMAGE_ENDINGS = {
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpeg", ".jpg"),
    *(".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp"),
}
_DAMAGE = (OSError, ValueError, SyntaxError, TypeError, EOFError, RuntimeError, struct.error)


class Frame(NamedTuple):
    """An input as an image. A free side is -1."""

    height: int
    width: int
    channels: int
    axis: int | None  # Where the channels are: -1, -3, or None if the input has no such axis.


def frame_of(input: Tensor, settings: Settings) -> Frame | None:
    shape, layout = input.free_shape, settings.data_channels
    if len(shape) in (3, 4):
        last, first = shape[-1] in _MODES, shape[-3] in _MODES
        if len(shape) == 3 and shape[0] == 1:  # That is a batch axis, and no channel.
            first = False
        if first and (layout == "first" or (layout == "auto" and not last)):
            return Frame(shape[-2], shape[-1], shape[-3], -3)
        if last and layout != "first":
            return Frame(shape[-3], shape[-2], shape[-1], -1)
    if len(shape) in (2, 3) and len(shape) - (input.shape[0] == 1) == 2:
        return Frame(shape[-2], shape[-1], 1, None)
    return None


def picture_frame(input: Tensor, settings: Settings, shape: tuple[int, ...]) -> Frame | None:
    """The frame of a sample with this shape, if it is large enough to be looked at as a picture."""
    if not (frame := frame_of(input, settings)):
        return None
    height, width = shape[-3:-1] if frame.axis == -1 else shape[-2:]
    return frame._replace(height=height, width=width) if min(height, width) >= _LEAST_SIDE else None


def pictures(values: Array, frame: Frame) -> Array:
    """As count × height × width × channels."""
    return (np.moveaxis(values, -3, -1) if frame.axis == -3 else values).reshape(-1, *frame[:3])


def read_image(path: Path, input: Tensor, settings: Settings) -> Array:
    """RGB pixels from 0 to 255, at the size and in the order of axes that the input takes."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    if not (frame := frame_of(input, settings)):
        layout = settings.data_channels
        raise InputError(
            f"{path} is an image, but the input {input.name!r} is {text.shape(input.free_shape)}, "
            + (
                "not height × width × channels. Give the samples as arrays in an .npz file."
                if layout == "auto"
                else f"which is no image with data.channels={layout}. Set data.channels=auto."
            )
        )
    try:
        with Image.open(path) as opened:
            image = _in_eight_bits(ImageOps.exif_transpose(opened)).convert(_MODES[frame.channels])
        pixels = np.asarray(_resized(image, frame, settings.data_resize))
    except (*_DAMAGE, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        if isinstance(error, UnidentifiedImageError):
            cause = "it is damaged, or in a format that Pillow does not read"
        raise InputError(
            f"Cannot read the image {path}: {cause}. Remove it, or save it as PNG or JPEG."
        ) from error
    pixels = np.atleast_3d(pixels)
    return pixels.transpose(2, 0, 1) if frame.axis == -3 else pixels


def _in_eight_bits(image: "Image.Image") -> "Image.Image":
    """`convert` would clip deeper pixels rather than scale them."""
    from PIL import Image

    if image.mode == "P":
        return image.convert("RGBA")  # Straight to RGB, a palette with alpha prints a warning.
    if not image.mode.startswith(("I", "F")):
        return image
    pixels = np.asarray(image)
    if image.mode == "F" or pixels.min() < 0 or pixels.max() > 65535:
        raise ValueError("its pixels have more than 16 bits, so their scale is unknown")
    return Image.fromarray(np.round(pixels / 257).astype(np.uint8))


def _resized(image: "Image.Image", frame: Frame, how: str) -> "Image.Image":
    from PIL import Image, ImageOps

    size = (
        frame.width if frame.width > 0 else image.width,
        frame.height if frame.height > 0 else image.height,
    )
    if how == "stretch":
        return image.resize(size, Image.Resampling.BILINEAR)
    fitted = ImageOps.fit if how == "crop" else ImageOps.pad
    return fitted(image, size, Image.Resampling.BILINEAR)
