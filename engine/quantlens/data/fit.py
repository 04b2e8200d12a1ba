"""Fitting one sample to one input: its shape, its type, and the mean and std."""

import numpy as np

from quantlens import text
from quantlens.data.images import has_channels_first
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


def fit(sample: Array, input: Tensor, settings: Settings, where: str) -> Array:
    """Reals for a float or quantized input, and its own type for any other."""
    shape = fitted_shape(sample.shape, input)
    if shape is None or (input.size and not sample.size):
        raise InputError(
            f"{where} has the shape {text.shape(sample.shape)}, but the input {input.name!r} "
            f"takes {text.shape(input.free_shape)}. The first axis of the data counts samples; "
            "reshape the rest to match."
        )
    if input.dtype not in NUMPY_TYPES:
        return sample.reshape(shape)
    if sample.dtype.kind not in ("biufc" if "complex" in input.dtype else "biuf"):
        raise InputError(f"{where} holds {sample.dtype.name}, not real numbers. Convert it.")
    if np.isnan(sample).any():
        raise InputError(f"{where} holds NaN for the input {input.name!r}. Remove or mend it.")

    scaled = (settings.data_mean, settings.data_std) != ((0,), (1,))
    stored_as_is = input.is_quantized and sample.dtype.name == input.dtype and not scaled
    if "float" in input.dtype or (input.is_quantized and not stored_as_is):
        reals = _normalized(sample.reshape(shape), input, settings) if scaled else sample
        return np.array(
            reals, input.dtype if "float" in input.dtype else np.float32, order="C"
        ).reshape(shape)
    with np.errstate(invalid="ignore"):
        converted = np.array(sample, input.dtype, order="C")
    if "complex" not in input.dtype and not np.array_equal(converted, sample):
        raise InputError(
            f"{where} holds values that the {input.dtype} input {input.name!r} cannot. "
            "Give it whole numbers in that type's range."
        )
    return converted.reshape(shape)


def _normalized(sample: Array, input: Tensor, settings: Settings) -> Array:
    def by_channel(key: str) -> Array:
        values = np.array(settings.get(key), np.float32)
        if values.size == 1:
            return values.reshape(())
        if sample.shape[-1:] == values.shape:
            return values
        if has_channels_first(input) and sample.shape[1] == values.size:
            return values.reshape(-1, 1, 1)
        raise InputError(
            f"{key} has {values.size} values, which is not the number of channels of the input "
            f"{input.name!r} ({text.shape(input.free_shape)}). Give one value, or one each."
        )

    return np.asarray(
        (sample.astype(np.float32) - by_channel("data.mean")) / by_channel("data.std")
    )
