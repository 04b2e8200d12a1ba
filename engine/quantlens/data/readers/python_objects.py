"""Samples that a program hands over: arrays, mappings and iterables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from quantlens._util.errors import InputError
from quantlens.data.readers.numpy_files import ONLY_INPUT
from quantlens.data.storage import Column, SpooledSamples
from quantlens.graph import Array


def read_objects(source: object) -> dict[str | int, Column]:
    if isinstance(source, Mapping):
        return {key: _column(values) for key, values in source.items()}
    if isinstance(source, np.ndarray):
        return {ONLY_INPUT: _column(source)}
    if not isinstance(source, Iterable):
        raise InputError("data must be a path, a mapping of input names to arrays, or samples.")
    return _gathered(source)


def _column(values: Any) -> Column:
    """Lists stay lists, since their samples may differ in length."""
    if isinstance(values, list | tuple):
        return [_array(each) for each in values]
    return array if (array := _array(values)).ndim else []


def _array(values: Any) -> Array:
    try:
        array = np.asarray(values)
        array = np.array(array.tolist()) if array.dtype.hasobject else array
    except ValueError as error:
        raise InputError(f"The data has a sample that is not an array: {error}") from error
    if array.dtype.hasobject:
        raise InputError("The data holds objects that are neither numbers nor text. Give arrays.")
    return array


def _gathered(samples: Iterable[Any]) -> dict[str | int, Column]:
    """A sample is an array, a mapping by input name, or a list with an array for each input."""
    columns: dict[str | int, SpooledSamples] = defaultdict(SpooledSamples)
    for sample in samples:
        if isinstance(sample, Mapping):
            values = dict(sample)
        elif isinstance(sample, list | tuple) and all(hasattr(each, "shape") for each in sample):
            values = dict(enumerate(sample))
        else:
            values = {ONLY_INPUT: sample}
        for key, value in values.items():
            columns[key].append(_array(value))
    if not columns:
        raise InputError("The data has no samples. A generator can be read only once.")
    return dict(columns)
