"""Images with more than 8 bits a channel, which Pillow's colour modes would cut down."""

import sys
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from quantlens.graph import Array

_NATIVE_SWAPPED = "B" if sys.byteorder == "little" else "L"
_OTHER_BYTE_ORDER = {";16B": ";16L", ";16L": ";16B", ";16N": f";16{_NATIVE_SWAPPED}"}


def read_deep_pixels(path: Path) -> Array | None:
    """Upright pixels as height × width × channels, in the file's type. None for 8 bits or fewer."""
    if path.suffix.lower() in (".tif", ".tiff") and (pixels := _read_tiff(path)) is not None:
        return pixels
    with Image.open(path) as image:
        if image.mode.startswith(("I", "F")):
            grey: Array = np.asarray(ImageOps.exif_transpose(image))[..., np.newaxis]
            # Pillow widens some 16-bit formats to 32.
            is_widened = image.mode == "I" and image.format in ("PNG", "PPM")
            return grey.astype(np.uint16) if is_widened else grey
        raw_mode = _raw_mode(image) if image.format in ("PNG", "TIFF") else ""
    if raw_mode == "LA;16B":
        return _decoded(path, "RGBA").view(">u2")
    if raw_mode.startswith("RGB") and (swapped := _OTHER_BYTE_ORDER.get(raw_mode[-4:])):
        # Pillow keeps the high byte of each value. Told the other byte order, it keeps the low one.
        high, low = _decoded(path, raw_mode), _decoded(path, raw_mode[:-4] + swapped)
        return np.asarray(high.astype(np.uint16) << 8 | low)
    return None


def _raw_mode(image: ImageFile.ImageFile) -> str:
    """Pillow's name for how the file stores a pixel, such as RGB;16B."""
    arguments = image.tile[0].args if image.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _decoded(path: Path, raw_mode: str) -> Array:
    with Image.open(path) as image:
        image.tile = [
            tile._replace(
                args=(raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode
            )
            for tile in image.tile
        ]
        return np.array(ImageOps.exif_transpose(image))


def _read_tiff(path: Path) -> Array | None:
    """None for what is left to Pillow: 8 bits, and compressions such as LZW that only it has."""
    import tifffile

    with path.open("rb") as stream:
        if stream.read(2) not in (b"II", b"MM"):
            return None
    with tifffile.TiffFile(path) as file:
        if not file.pages:
            return None
        page = file.pages.first
        is_grey_or_rgb = page.photometric in (1, 2) and page.samplesperpixel <= 4
        can_decode = page.compression in tifffile.TIFF.DECOMPRESSORS and page.predictor in (1, 2)
        if page.bitspersample not in (16, 32, 64) or not is_grey_or_rgb or not can_decode:
            return None
        if page.size > 2 * (Image.MAX_IMAGE_PIXELS or page.size) * page.samplesperpixel:
            raise ValueError("it has too many pixels")
        pixels = np.atleast_3d(page.asarray())
        orientation = int(page.tags.valueof(ExifTags.Base.Orientation, 1))
        if page.axes.startswith("S"):
            pixels = np.moveaxis(pixels, 0, -1)
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    flipped = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}.get(orientation, ())
    return np.flip(pixels, flipped)
