"""Folders of images, as cameras, editors and file systems leave them."""

import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from quantlens._util.errors import InputError
from support.samples import bound, labels_of, model, values_of

GREYS = np.arange(0, 240, 10, np.uint8).reshape(4, 6)
PIXELS = np.stack([GREYS, GREYS // 2, 255 - GREYS], axis=2)
COLOUR, GREY = Image.fromarray(PIXELS), Image.fromarray(GREYS)
DEEP = GREYS.astype(np.uint16) * 257


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return {"exif": exif}


def put(folder, *names, image=COLOUR):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name, "PNG")
    return folder


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "image", "options", "grey"),
    [
        ("upper.BMP", COLOUR, {}, False),
        ("alpha.png", COLOUR.convert("RGBA"), {}, False),
        ("palette.gif", COLOUR.quantize(), {}, False),
        ("palette_alpha.png", COLOUR.quantize(), {"transparency": bytes([200] * 24)}, False),
        ("print.tif", COLOUR.convert("CMYK"), {}, False),
        ("sideways.png", COLOUR.rotate(90, expand=True), turned(6), False),
        ("sideways.tiff", COLOUR.rotate(-90, expand=True), turned(8), False),
        ("mirrored.webp", Image.fromarray(PIXELS[:, ::-1]), {"lossless": True, **turned(2)}, False),
        ("grey.png", GREY, {}, True),
        ("grey_alpha.png", GREY.convert("LA"), {}, True),
        ("deep.png", Image.fromarray(DEEP), {}, True),
        ("deep.pgm", Image.fromarray(DEEP), {}, True),
        ("big_endian.tif", Image.fromarray(DEEP.astype(">u2")), {}, True),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_kind_of_image_gives_its_pixels(name, image, options, grey, tmp_path):
    image.save(tmp_path / name, **options)
    expected = np.dstack([GREYS] * 3) if grey else PIXELS
    np.testing.assert_array_equal(values_of(bound(tmp_path, model(x=(1, 4, 6, 3)))), [expected])
    if grey:
        np.testing.assert_array_equal(values_of(bound(tmp_path, model(x=(1, 4, 6)))), [GREYS])


def test_stray_files_change_nothing(tmp_path):
    put(tmp_path, "photos/cat/0.png", "photos/dog/0.png")
    strays = "Thumbs.db", "cat/._0.png", "cat/desktop.ini", "../__MACOSX/photos/0.png", ".x/0.png"
    for name in strays:
        (path := tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"\0\5\26\7")
    assert labels_of(bound(tmp_path, model(x=(1, 4, 6, 3)), data_class_names="sorted")) == [0, 1]


FINE = np.random.default_rng(0).integers(0, 65536, (4, 6, 4)).astype(np.uint16)


def png_of_16_bits(pixels):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[pixels.shape[2]]
    header = struct.pack(">IIBB3x", pixels.shape[1], len(pixels), 16, colour_type)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


@pytest.mark.parametrize(("stored", "taken"), [(1, 1), (2, 1), (3, 3), (4, 3), (4, 4)])
def test_a_16_bit_png_keeps_its_precision(stored, taken, tmp_path):
    (tmp_path / "a.png").write_bytes(png_of_16_bits(FINE[..., :stored]))
    expected = FINE[np.newaxis, ..., :taken] / 257
    np.testing.assert_allclose(values_of(bound(tmp_path, model(x=expected.shape))), expected, 1e-6)
    in_bytes = values_of(bound(tmp_path, model(x=(expected.shape, "uint8"))))
    np.testing.assert_array_equal(in_bytes, expected.round())


@pytest.mark.parametrize("dtype", ["u2", ">u2", "i2", "f2", "f4", "f8"])
@pytest.mark.parametrize("form", ["grey", "colour", "planar", "deflated"])
def test_a_deep_tiff_keeps_its_precision(dtype, form, tmp_path):
    pixels = FINE[..., : 1 if form == "grey" else 3]
    pixels = (pixels if "u" in dtype else pixels / 7 - 300).astype(dtype)
    tifffile.imwrite(
        tmp_path / "a.tif",
        pixels.transpose(2, 0, 1) if form == "planar" else pixels.squeeze(),
        photometric="minisblack" if form == "grey" else "rgb",
        planarconfig="separate" if form == "planar" else None,
        compression="zlib" if form == "deflated" else None,
    )
    values = values_of(bound(tmp_path, model(x=(1, *pixels.shape))))
    np.testing.assert_allclose(values[0], pixels / 257 if "u" in dtype else pixels, 1e-6)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_a_float_tiff_is_turned_and_resized_like_any_other(orientation, compression, tmp_path):
    graph = model(x=(1, 8, 8, 3))
    GREY.save(tmp_path / "a.png", **turned(orientation))
    GREY.convert("F").save(tmp_path / "b.tif", compression=compression, **turned(orientation))
    in_bytes, in_floats = values_of(bound(tmp_path, graph))
    np.testing.assert_allclose(in_floats, in_bytes, atol=1)


def test_classes_that_are_links(tmp_path):
    put(tmp_path, "elsewhere/0.png", "data/3/0.png")
    try:
        (tmp_path / "data/7").symlink_to(tmp_path / "elsewhere")
        (tmp_path / "data/3/circle").symlink_to(tmp_path / "data")
    except OSError:
        pytest.skip("This account may not make links.")
    assert labels_of(bound(tmp_path / "data", model(x=(1, 4, 6, 3)))) == [3, 7]


def test_stretch_crop_and_pad(tmp_path):
    put(tmp_path, "a.png")

    def resized(height, width, how):
        return values_of(bound(tmp_path, model(x=(1, height, width, 3)), data_resize=how))[0]

    np.testing.assert_array_equal(resized(4, 4, "crop"), PIXELS[:, 1:5])
    np.testing.assert_array_equal(resized(6, 6, "pad"), np.pad(PIXELS, [(1, 1), (0, 0), (0, 0)]))
    np.testing.assert_array_equal(resized(8, 6, "stretch")[[0, -1]], PIXELS[[0, -1]])
    np.testing.assert_array_equal(resized(-1, -1, "crop"), PIXELS)


def test_bgr_and_channels_first_for_files_and_arrays(tmp_path):
    graph = model(x=(1, 3, 4, 6))
    settings = {"data_channel_order": "BGR", "data_mean": (1, 2, 3)}
    expected = [(PIXELS[..., ::-1] - [1.0, 2, 3]).transpose(2, 0, 1)]
    from_files = bound(put(tmp_path, "a.png"), graph, **settings)
    np.testing.assert_array_equal(values_of(from_files), expected)
    with pytest.raises(InputError, match=r"Set data\.channels=first"):
        bound([PIXELS], graph)
    from_arrays = bound([PIXELS], graph, data_channels="first", **settings)
    np.testing.assert_array_equal(values_of(from_arrays), expected)


def test_a_shape_that_fits_both_layouts(tmp_path):
    put(tmp_path, "a.png", image=Image.fromarray(PIXELS[:, :4]))
    dataset = bound(tmp_path, model(x=(1, 3, 4, 4)), data_channels="first")
    np.testing.assert_array_equal(values_of(dataset), [PIXELS[:, :4].transpose(2, 0, 1)])


def test_an_unreadable_image_is_named(tmp_path):
    whole = (put(tmp_path, "a.png") / "a.png").read_bytes()
    broken = {
        "cut.png": whole[:45],
        "empty.jpg": b"",
        "cut.tif": b"II*\0\x08\0\0\0\x09",
        "phone.HEIC": b"\0\0\0\x18ftypheic",
    }
    for name in broken:
        (tmp_path / name).write_bytes(broken[name])
        with pytest.raises(InputError, match=f"Cannot read the image .*{name}: "):
            list(bound(tmp_path, model(x=(1, 4, 6, 3))))
        (tmp_path / name).unlink()
