"""The user's own measure of agreement."""

import importlib
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from quantlens._util.errors import InputError
from quantlens.graph import Array

# Each list has one array for each output, with the samples along its first axis.
Metric = Callable[[list[Array], list[Array]], float]


def load_metric(name: str) -> Metric:
    """MODULE:FUNCTION. The module may be installed, or lie in the working folder."""
    module, _, function = name.rpartition(":")
    if not module or not function:
        raise InputError(f"A metric is MODULE:FUNCTION, such as my_metric:agreement, not {name!r}.")
    path = Path(module)
    folder, module = (path.parent, path.stem) if path.suffix == ".py" else (Path(), module)
    sys.path.append(str(folder.absolute()))
    try:
        found = getattr(importlib.import_module(module), function)
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        raise InputError(f"Cannot load the metric {name}: {error!r}. Check its name.") from error
    finally:
        sys.path.pop()
    if not callable(found):
        raise InputError(f"The metric {name} is no function. Name one.")
    metric: Metric = found
    return metric


def metric_files(metric: Metric | None) -> list[Path]:
    code = getattr(metric, "__code__", None)
    return [Path(code.co_filename)] if code else []


def apply_metric(
    metric: Metric, reference: Sequence[Sequence[Array]], candidate: Sequence[Sequence[Array]]
) -> float:
    """The outputs come sample by sample."""
    try:
        result = float(metric(_by_output(reference), _by_output(candidate)))
    except Exception as error:
        raise InputError(
            f"The metric failed: {error!r}. It must return a number from 0 to 100."
        ) from error
    if not (math.isfinite(result) and 0 <= round(result, 3) <= 100):
        raise InputError(f"The metric returned {result}. It must return a number from 0 to 100.")
    return min(max(result, 0.0), 100.0)


def _by_output(samples: Sequence[Sequence[Array]]) -> list[Array]:
    """A batch axis of 1 becomes the axis of samples, and any other output gains such an axis."""
    return [
        np.concatenate(values) if values[0].shape[:1] == (1,) else np.stack(values)
        for values in zip(*samples, strict=True)
    ]
