"""An image file as a model's input."""

from pathlib import Path

import numpy as np

from quantlens import text
from quantlens.errors import InputError
from quantlens.graph import Array, Tensor

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
IMAGE_ENDINGS = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


def read_image(path: Path, input: Tensor) -> Array:
    """Pixels from 0 to 255, at the size and in the order of axes that the input takes."""
    from PIL import Image, ImageOps

    height, width, channels = _layout(path, input)
    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I;16"):  # `convert` would clip these rather than scale them.
                image = Image.fromarray(np.round(np.asarray(image) / 257).astype(np.uint8))
            image = image.convert(_MODES[channels])
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the image {path}: {error}. Remove or replace it.") from error
    size = (width if width > 0 else image.width, height if height > 0 else image.height)
    pixels = np.asarray(image.resize(size, Image.Resampling.BILINEAR))
    pixels = pixels.reshape(size[1], size[0], channels)
    return pixels.transpose(2, 0, 1) if has_channels_first(input) else pixels


def has_channels_first(input: Tensor) -> bool:
    """As models from PyTorch have: batch × channels × height × width."""
    shape = input.free_shape
    return len(shape) == 4 and shape[1] in _MODES and shape[3] not in _MODES


def _layout(path: Path, input: Tensor) -> tuple[int, ...]:
    shape = input.free_shape
    if has_channels_first(input):
        return shape[2], shape[3], shape[1]
    if len(shape) in (3, 4) and shape[-1] in _MODES:
        return shape[-3:]
    if len(shape) in (2, 3) and len(input.shape) - (input.shape[0] == 1) == 2:
        return (*shape[-2:], 1)
    raise InputError(
        f"{path} is an image, but the input {input.name!r} is {text.shape(shape)}, not height × "
        "width × channels. Give the samples as arrays in an .npz file."
    )
