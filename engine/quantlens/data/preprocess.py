"""Making one sample into one input: its shape, its type, its channels, and the mean and std."""

from collections.abc import Sequence

import numpy as np

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.data.image_layout import image_layout
from quantlens.graph import Array, Tensor
from quantlens.graph.encoding import NUMPY_TYPES
from quantlens.recipe import Settings


def matching_shape(shape: tuple[int, ...], input: Tensor) -> tuple[int, ...] | None:
    """The input's shape for a sample of this one, or None. Only axes of size 1 may differ."""
    wanted = input.free_shape
    for candidate in shape, (1, *shape), (*shape, 1), (1, *shape, 1):
        if len(candidate) == len(wanted) and all(
            size in (-1, given) for size, given in zip(wanted, candidate, strict=True)
        ):
            return candidate
    if [size for size in shape if size != 1] == [size for size in input.shape if size != 1]:
        return input.shape
    return None


def with_channels_moved(row: Array, input: Tensor, settings: Settings) -> Array:
    """Transposes a row that has its channels at the other end than data.channels names."""
    if settings.data_channels == "auto" or row.ndim < 3 or _fits(row.shape, input):
        return row
    moved = _moved(row, settings.data_channels)
    return moved if _fits(moved.shape, input) else row


def is_scaled(settings: Settings) -> bool:
    return any(settings.data_mean) or any(std != 1 for std in settings.data_std)


def preprocess(
    rows: Sequence[Array], names: Sequence[str], input: Tensor, settings: Settings
) -> Array:
    """Gives real values to a float or quantized input, and any other input its own type.

    Several rows fill a batch.
    """
    batch_axis = (len(rows),) if len(rows) > 1 else ()
    shape = matching_shape((*batch_axis, *rows[0].shape), input)
    for row, name in zip(rows, names, strict=True):
        if shape is None or (input.size and not row.size) or row.shape != rows[0].shape:
            raise _shape_error(row, name, input)
    typed = [_converted(row, name, input, settings) for row, name in zip(rows, names, strict=True)]
    sample = np.array(typed).reshape(shape or ())
    layout = image_layout(input, settings) if settings.data_channel_order == "bgr" else None
    # With a height of 1, the three values are more likely a sensor's than a colour.
    if layout and layout.channels >= 3 and layout.height != 1:
        sample = sample.take([2, 1, 0, 3][: layout.channels], layout.axis)
    if sample.dtype.kind == "f" and is_scaled(settings):
        sample = _scaled(sample, names[0], input, settings)
    return np.asarray(sample, order="C")


def _fits(shape: tuple[int, ...], input: Tensor) -> bool:
    return any(matching_shape(each, input) for each in (shape, (*input.shape[:1], *shape)))


def _moved(row: Array, side: str) -> Array:
    return np.moveaxis(row, -1, -3) if side == "first" else np.moveaxis(row, -3, -1)


def _shape_error(row: Array, name: str, input: Tensor) -> InputError:
    def sides(shape: tuple[int, ...]) -> list[int]:
        return sorted(size for size in shape if size != 1)

    fix = "The first axis of the data counts samples; reshape the rest to match."
    if sides(row.shape) == sides(input.shape):
        fix = "Its axes are in another order: transpose them, since reshaping would scramble it."
    for side in "first", "last":
        if row.ndim >= 3 and row.size and _fits(_moved(row, side).shape, input):
            fix = f"Set data.channels={side} to move its channels."
    return InputError(
        f"{name} has the shape {text.shape(row.shape)}, but the input {input.name!r} "
        f"takes {text.shape(input.free_shape)}. {fix}"
    )


def _converted(row: Array, name: str, input: Tensor, settings: Settings) -> Array:
    if input.dtype not in NUMPY_TYPES:
        return row
    if row.dtype.kind not in ("biufc" if "complex" in input.dtype else "biuf"):
        raise InputError(f"{name} holds {row.dtype.name}, not real numbers. Convert it.")
    takes_reals = input.is_quantized and (row.dtype.name != input.dtype or is_scaled(settings))
    dtype = "float32" if takes_reals else input.dtype
    with np.errstate(invalid="ignore", over="ignore"):
        converted = row.astype(dtype, copy=False)
    if converted.dtype.kind in "fc":
        _check_finite(converted, name, input, f"an infinity, or more than {dtype} can hold,")
    elif not np.array_equal(converted, row):
        _check_finite(row, name, input, "an infinity")
        raise InputError(
            f"{name} holds values that the {input.dtype} input {input.name!r} cannot. "
            "Give it whole numbers in that type's range."
        )
    return converted


def _check_finite(values: Array, name: str, input: Tensor, infinity: str) -> None:
    finite = np.isfinite(values)
    if finite.all():
        return
    # An attention mask is rightly made of −inf and one other value.
    if (
        "float" in input.dtype
        and (values[~finite] < 0).all()
        and np.unique(values[finite]).size < 2
    ):
        return
    place = np.unravel_index(finite.argmin(), finite.shape)
    held = "NaN" if np.isnan(values[place]) else infinity
    raise InputError(
        f"{name} holds {held} for the input {input.name!r}, first at {list(map(int, place))}. "
        "No scale can cover that: remove or mend the sample."
    )


def _scaled(sample: Array, name: str, input: Tensor, settings: Settings) -> Array:
    def by_channel(key: str) -> Array:
        values = np.array(settings.get(key), np.float32)
        if values.size == 1:
            return values.reshape(())
        layout = image_layout(input, settings)
        if layout and layout.axis == -3 and layout.channels == values.size:
            return values.reshape(-1, 1, 1)
        if sample.shape[-1:] == values.shape:
            return values
        raise InputError(
            f"{key} has {values.size} values, which is not the number of channels of the input "
            f"{input.name!r} ({text.shape(input.free_shape)}). Give one value, or one each."
        )

    with np.errstate(all="ignore"):
        scaled = np.asarray(
            (sample - by_channel("data.mean")) / by_channel("data.std"), sample.dtype
        )
    _check_finite(scaled, name, input, "an infinity, once divided by data.std,")
    return scaled
