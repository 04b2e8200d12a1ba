"""Turning labels into the numbers of the model's own classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from flatbuffers import flexbuffers

from quantlens._util import text
from quantlens.data.storage import Column
from quantlens.formats.metadata import class_names
from quantlens.graph import Array, Graph, Operator, Subgraph, Tensor
from quantlens.recipe import Settings
from quantlens.recipe.class_names import SORTED
from quantlens.recipe.kinds import shown

_ADVICE = "List the model's classes, in the order of its output, in data.class_names"
WRONGLY_PRESUMED = (
    "its labels are names, and the float model's answers do not bear out their sorted order. "
    f"{_ADVICE}, or set that to {SORTED} if training did number them so."
)


class UnusableLabels(Exception):
    """An accuracy measured with these labels could be false. The message says why."""


def detector_classes(
    graph: Graph, entry: Subgraph, settings: Settings
) -> tuple[Sequence[str], int | None]:
    """Their names and their number, as far as known. Any output may carry the names."""
    names: Sequence[str] = settings.data_class_names
    if names in ((), (SORTED,)):
        names = next(filter(None, (class_names(graph, id) for id in entry.outputs)), [])
    count = next(filter(None, map(post_process_class_count, entry.operators)), None)
    if count == len(names) - 1:  # The label file starts with the background, which is never listed.
        names = names[1:]
    return names, count or len(names) or None


def post_process_class_count(operator: Operator) -> int | None:
    """The classes of a TFLite_Detection_PostProcess, without the background."""
    if operator.custom_options is not None:
        with suppress(Exception):  # Other operators lack it, and the runtime reports damage.
            return int(flexbuffers.Loads(operator.custom_options.read().tobytes())["num_classes"])
    return None


def class_labels(
    labels: Column, graph: Graph, entry: Subgraph, settings: Settings
) -> tuple[Column | None, bool]:
    """A class number for each sample, and whether the classes' order is only presumed.

    Labels of other kinds, such as one-hot rows, are kept.
    """
    rows = []
    for index in range(len(labels)):
        if (row := np.asarray(labels[index])).size != 1:
            return labels, False
        rows.append(row.item())
    scores = _class_scores(graph, entry)
    classes = max(scores.shape[1:] or scores.shape) if scores else None
    order = list(settings.data_class_names)
    if not order and scores:
        order = class_names(graph, scores.id) or []
    if any(isinstance(row, float) and not row.is_integer() for row in rows):
        return labels, False
    names = [_name(row) for row in rows]
    in_sorted_order = list({class_key(name): name for name in sorted(set(names))}.values())
    if order == [SORTED]:
        order = in_sorted_order
    are_numbers = all(re.fullmatch(r"-?\d{1,9}", name) for name in set(names))
    # Classes can be named by numbers, such as 10, 20 and 50.
    if are_numbers and (settings.data_class_names == (SORTED,) or not set(names) <= set(order)):
        return _checked_numbers(np.array(list(map(int, names))), classes), False
    if not order and not scores:
        return None, False  # There is no accuracy to measure.
    if not order and len(in_sorted_order) == classes:
        return _matched(names, in_sorted_order, classes), True
    return _matched(names, order, classes), False


def names_by_number(given: Column | None, numbered: Column | None) -> dict[int, str]:
    """The names of the classes, where `class_labels` has turned names into numbers."""
    if not (isinstance(given, np.ndarray) and isinstance(numbered, np.ndarray)):
        return {}
    if given.dtype.kind != "U" or numbered.dtype.kind != "i":
        return {}
    pairs = zip(numbered.tolist(), given.ravel().tolist(), strict=True)
    return {number: name for number, name in pairs if name != str(number)}


def _class_scores(graph: Graph, entry: Subgraph) -> Tensor | None:
    """The output that top-1 is measured on: the first with one row of scores for a sample."""
    for id in entry.outputs:
        output = graph.tensors[id]
        shape = output.free_shape[1:] or output.free_shape
        sides = [size for size in shape if size != 1]
        if ("float" in output.dtype or output.is_quantized) and len(sides) == 1 and sides[0] > 1:
            return output
    return None


def _name(label: object) -> str:
    if isinstance(label, bytes):
        label = label.decode(errors="replace")
    name = str(int(label) if isinstance(label, bool | float) else label)
    return unicodedata.normalize("NFC", name).strip()


def class_key(name: str) -> str:
    """One class comes in several spellings, such as "Sea lion" and sea_lion."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return " ".join(name.replace("_", " ").split()).removesuffix(".")


def _checked_numbers(numbers: Array, classes: int | None) -> Array:
    if classes and not 0 <= numbers.min() <= numbers.max() < classes:
        raise UnusableLabels(
            f"its labels run from {numbers.min()} to {numbers.max()}, but the model's classes are "
            f"0 to {classes - 1}. {_ADVICE}."
        )
    return numbers


def _matched(names: Sequence[str], order: Sequence[str], classes: int | None) -> Array:
    if not order:
        raise UnusableLabels(
            f"its labels are names, and the model has no label file to give their order. {_ADVICE}."
        )
    if classes and len(order) != classes:
        raise UnusableLabels(
            f"the model scores {classes:,} classes, but {len(order):,} are named. {_ADVICE}."
        )
    counts = Counter(map(class_key, order))
    places = {class_key(name): at for at, name in enumerate(order) if counts[class_key(name)] == 1}
    numbers = {name: places.get(class_key(name)) for name in dict.fromkeys(names)}
    if unknown := [name for name, number in numbers.items() if number is None]:
        raise UnusableLabels(
            f"the model has no single class named {text.listing(map(shown, unknown), 'or')}. "
            f"{_ADVICE}, as the data names them."
        )
    return np.array([numbers[name] for name in names])
