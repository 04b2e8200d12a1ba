"""Fitting one sample to one input: its shape, its type, its channels, and the mean and std."""

from collections.abc import Sequence

import numpy as np

from quantlens import text
from quantlens.data.images import frame_of
from quantlens.errors import InputError
from quantlens.graph import Array, Tensor
from quantlens.graph.encoding import NUMPY_TYPES
from quantlens.recipe import Settings


def fitted_shape(shape: tuple[int, ...], input: Tensor) -> tuple[int, ...] | None:
    """Axes of 1 may be there or not; no other axis is ever moved or merged."""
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
    """Only where the user has named the model's layout, and the row has the other one."""
    if settings.data_channels == "auto" or row.ndim < 3 or _fits(row.shape, input):
        return row
    moved = _moved(row, settings.data_channels)
    return moved if _fits(moved.shape, input) else row


def is_scaled(settings: Settings) -> bool:
    return any(settings.data_mean) or any(std != 1 for std in settings.data_std)


def fit(rows: Sequence[Array], names: Sequence[str], input: Tensor, settings: Settings) -> Array:
    """Reals for a float or quantized input, and its own type for any other.

    Several rows fill a batch.
    """
    shape = fitted_shape((*[len(rows)] * (len(rows) > 1), *rows[0].shape), input)
    for row, name in zip(rows, names, strict=True):
        if shape is None or (input.size and not row.size) or row.shape != rows[0].shape:
            raise _misfit(row, name, input)
    typed = [_typed(row, name, input, settings) for row, name in zip(rows, names, strict=True)]
    sample = np.array(typed).reshape(shape or ())
    frame = frame_of(input, settings) if settings.data_channel_order == "bgr" else None
    # With a height of 1, the three values are more likely a sensor's than a colour.
    if frame and frame.channels >= 3 and frame.height != 1:
        sample = sample.take([2, 1, 0, 3][: frame.channels], frame.axis)
    if sample.dtype.kind == "f" and is_scaled(settings):
        sample = _scaled(sample, names[0], input, settings)
    return np.asarray(sample, order="C")


def _fits(shape: tuple[int, ...], input: Tensor) -> bool:
    return any(fitted_shape(each, input) for each in (shape, (*input.shape[:1], *shape)))


def _moved(row: Array, layout: str) -> Array:
    return np.moveaxis(row, -1, -3) if layout == "first" else np.moveaxis(row, -3, -1)


def _misfit(row: Array, name: str, input: Tensor) -> InputError:
    def sides(shape: tuple[int, ...]) -> list[int]:
        return sorted(size for size in shape if size != 1)

    fix = "The first axis of the data counts samples; reshape the rest to match."
    if sides(row.shape) == sides(input.shape):
        fix = "Its axes are in another order: transpose them, since reshaping would scramble it."
    for layout in ("first", "last") * (row.ndim >= 3):
        if row.size and _fits(_moved(row, layout).shape, input):
            fix = f"Set data.channels={layout} to move its channels."
    return InputError(
        f"{name} has the shape {text.shape(row.shape)}, but the input {input.name!r} "
        f"takes {text.shape(input.free_shape)}. {fix}"
    )


def _typed(row: Array, name: str, input: Tensor, settings: Settings) -> Array:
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
        frame = frame_of(input, settings)
        if frame and frame.axis == -3 and frame.channels == values.size:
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
