"""An image file as a model's input."""

import struct
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.data.image_layout import ImageLayout, Placement, image_layout, placement
from quantlens.graph import Array, Tensor
from quantlens.recipe import Settings

if TYPE_CHECKING:
    from PIL import Image

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_LUMA = np.array([0.299, 0.587, 0.114])  # The weights with which Pillow makes grey.
# Pillow cannot read a phone's .heic, but passing over a folder's photos in silence would be worse.
IMAGE_ENDINGS = {
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpeg", ".jpg"),
    *(".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp"),
}
_DAMAGE = (
    OSError,
    ValueError,
    SyntaxError,
    TypeError,
    EOFError,
    RuntimeError,
    struct.error,
    zlib.error,
)


def read_image(path: Path, input: Tensor, settings: Settings) -> tuple[Array, Placement]:
    """RGB pixels, at the size and in the order of axes that the input takes, and where they lie.

    Those of 8 and 16 bits run from 0 to 255. Floats and other integers keep their values.
    """
    from PIL import Image, ImageOps, UnidentifiedImageError

    from quantlens.data.readers.deep_image import read_deep_pixels

    if not (layout := image_layout(input, settings)):
        side = settings.data_channels
        raise InputError(
            f"{path} is an image, but the input {input.name!r} is {text.shape(input.free_shape)}, "
            + (
                "not height × width × channels. Give the samples as arrays in an .npz file."
                if side == "auto"
                else f"which is no image with data.channels={side}. Set data.channels=auto."
            )
        )
    try:
        if (deep := read_deep_pixels(path)) is not None:
            place = placement((deep.shape[1], deep.shape[0]), layout, settings)
            pixels = _from_deep_pixels(deep, input, layout, place, settings)
        else:
            with Image.open(path) as opened:
                image = ImageOps.exif_transpose(opened)
            if image.mode == "P":  # Straight to RGB, a palette with alpha prints a warning.
                image = image.convert("RGBA")
            image = image.convert(_MODES[layout.channels])
            place = placement(image.size, layout, settings)
            pixels = np.asarray(_resized(image, place, settings))
    except (*_DAMAGE, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        if isinstance(error, UnidentifiedImageError):
            cause = "it is damaged, or in a format or a compression that cannot be read"
        raise InputError(
            f"Cannot read the image {path}: {cause}. Remove it, or save it as PNG, JPEG or "
            "uncompressed TIFF."
        ) from error
    pixels = np.atleast_3d(pixels)
    return pixels.transpose(2, 0, 1) if layout.axis == -3 else pixels, place


def _from_deep_pixels(
    deep: Array, input: Tensor, layout: ImageLayout, place: Placement, settings: Settings
) -> Array:
    """Pillow resizes floats only in images of one channel, so each channel is resized alone."""
    from PIL import Image

    is_16_bit = deep.dtype.name == "uint16"
    values = deep / 257 if is_16_bit else deep
    has_alpha = deep.shape[2] in (2, 4)
    colour = values[..., :-1] if has_alpha else values
    if layout.channels == 1:
        bands = [colour @ _LUMA if colour.shape[2] == 3 else colour[..., 0]]
    else:
        bands = list(np.broadcast_to(colour, (*deep.shape[:2], 3)).transpose(2, 0, 1))
    if layout.channels == 4:
        opaque = np.full(deep.shape[:2], 255 if is_16_bit else 1)
        bands.append(values[..., -1] if has_alpha else opaque)
    images = (Image.fromarray(band.astype(np.float32)) for band in bands)
    pixels = np.dstack([np.asarray(_resized(image, place, settings)) for image in images])
    if "float" in input.dtype or deep.dtype.kind == "f":
        return pixels
    return pixels.round().astype(np.uint8 if is_16_bit else deep.dtype)


def _resized(image: "Image.Image", place: Placement, settings: Settings) -> "Image.Image":
    from PIL import Image, ImageOps

    if settings.data_resize == "crop":
        return ImageOps.fit(image, place.size, Image.Resampling.BILINEAR)
    inner, corner = np.multiply([place.scale, place.offset], place.size).round().astype(int)
    canvas = Image.new(image.mode, place.size, (settings.data_pad_value,) * len(image.getbands()))
    canvas.paste(image.resize(tuple(inner), Image.Resampling.BILINEAR), tuple(corner))
    return canvas
