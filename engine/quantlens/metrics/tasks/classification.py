"""Classification: one class a sample, or several labels that are each a yes or a no."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from quantlens._util import text
from quantlens.data.annotations import Boxes
from quantlens.graph import Array
from quantlens.metrics.drawing import Drawing, Given
from quantlens.metrics.drawing.classes import Classes, draw_classes
from quantlens.metrics.tasks.base import Label, Outputs, Task, Unreadable, gaussian
from quantlens.metrics.tasks.evidence import Evidence, Output
from quantlens.metrics.tasks.scores import Scores

_PICKERS = ("ARG_MAX", "TOPK_V2")
_LAYERS = ("FULLY_CONNECTED", "CONV_2D", "BATCH_MATMUL", "ADD", "MEAN", "AVERAGE_POOL_2D")
_SHOWN = 5


class Classification(Task):
    name = "classification"
    score_name = "top-1"
    counts_whole_samples = True

    def __init__(self, evidence: Evidence) -> None:
        readable = [each for each in evidence.outputs if _is_readable(evidence, each)]
        if not readable:
            raise Unreadable("no output holds scores or the index of a class")
        clues = [(each, _clue(evidence, each)) for each in readable]
        output, self.clue = next((pair for pair in clues if pair[1]), clues[0])
        super().__init__(evidence, [output])
        self.class_names = output.class_names
        self._threshold = evidence.options.threshold or 0.5
        self._is_index = not output.is_real
        self._smooth = output.position
        self._width = (output.sides or (1,))[-1]
        if output.source and self._is_index:
            scored = evidence.graph.tensors[str(output.source.inputs[0])]
            source = evidence.source(scored.id)
            are_logits = not source or source.kind not in ("SOFTMAX", "LOGISTIC")
            self._scores = Scores(are_logits, are_exclusive=True)
            self._smooth, self._width = 0, (scored.shape or (1,))[-1]
            self._listed = output.shape[-1] if output.kind == "TOPK_V2" and output.shape else 1
            self.smooth_before(scored.id)
        else:
            self._scores = Scores.of(output, self._width)
        self.class_count = max(self._width, 2)
        if self._scores.are_exclusive:
            self.measure = "the same top class"
            self.reading = f"The top class is read from {output.describe()}."
        else:
            self.measure = "the same labels found"
            self.reading = (
                f"A label counts where its probability in {output.describe()} is at least "
                f"{self._threshold:g}{', or is the highest' if self._width > 1 else ''}."
            )

    def read(self, outputs: Outputs) -> list[Classes]:
        values = outputs[self.positions[0]]
        if self._is_index:
            return [Classes(row[:_SHOWN], None) for row in values.reshape(-1, self._listed)]
        rows = self._scores.probabilities(self._rows(values))
        best = np.argsort(-rows, axis=-1, kind="stable")[:, :_SHOWN]
        return [Classes(order, row[order]) for row, order in zip(rows, best, strict=True)]

    def draw(self, reference: Outputs, candidate: Outputs, given: Given) -> Drawing:
        """Of several rows of scores, the first in which the top class differs."""
        tops = self._top(reference), self._top(candidate)
        row = int(np.argmax(tops[0] != tops[1]))
        wanted, got = self.read(reference)[row], self.read(candidate)[row]
        if self._width == 1 and wanted.scores is not None and got.scores is not None:
            wanted, got = (
                _yes_or_no(wanted.scores, tops[0][row]),
                _yes_or_no(got.scores, tops[1][row]),
            )
            given = given.as_two_classes("no", "yes")
        truth = _true_class(given.label, row, len(tops[0]))
        return draw_classes(wanted, got, truth, given)

    def tally(self, reference: Outputs, candidate: Outputs) -> tuple[int, int, int]:
        if self._scores.are_exclusive:
            same = self._top(reference) == self._top(candidate)
            return int(same.sum()), same.size, same.size
        wanted, found = self._found(reference), self._found(candidate)
        return 2 * int((wanted & found).sum()), int(wanted.sum() + found.sum()), int(wanted.sum())

    def tally_label(self, outputs: Outputs, label: Label) -> tuple[int, int] | None:
        if isinstance(label, Boxes):
            return None
        top, truth = self._top(outputs), np.asarray(label)
        if truth.size == top.size:
            return int((top == truth.reshape(-1)).sum()), top.size
        if truth.size == top.size * max(self._width, 2):
            rows = truth.reshape(top.size, -1)
            return int((rows[np.arange(top.size), top] == rows.max(-1)).sum()), top.size
        return None

    def smooth_difference(self, reference: Outputs, candidate: Outputs) -> Sequence[Array]:
        rows = self._rows(reference[self._smooth])
        error = self._scores.difference(rows, self._rows(candidate[self._smooth]))
        return [error / math.sqrt(len(rows))]

    def smooth_gradient(
        self, reference: Outputs, random: np.random.Generator
    ) -> Mapping[int, Array]:
        rows = self._rows(reference[self._smooth])
        gradient = self._scores.gradient(rows, gaussian(random, rows))
        return {self._smooth: gradient / math.sqrt(len(rows))}

    def _rows(self, values: Array) -> Array:
        # The number of classes can be a free dimension, as where a model picks one of its tokens.
        width = self._width if values.size % self._width == 0 else values.shape[-1]
        return values.reshape(-1, width)

    def _top(self, outputs: Outputs) -> Array:
        values = outputs[self.positions[0]]
        if self._is_index:
            return values.reshape(-1, self._listed)[:, 0]
        if self._width == 1:
            return self._found(outputs)[:, 0].astype(int)
        return np.asarray(self._rows(values).argmax(-1))

    def _found(self, outputs: Outputs) -> Array:
        rows = self._scores.probabilities(self._rows(outputs[self.positions[0]]))
        found = rows >= self._threshold
        if self._width > 1:
            found[np.arange(len(rows)), rows.argmax(-1)] = True
        return found


def _yes_or_no(score: Array, top: int) -> Classes:
    """One probability, as two classes."""
    order = np.array([top, 1 - top])
    return Classes(order, np.concatenate([1 - score, score])[order])


def _true_class(label: Array | Boxes | None, row: int, rows: int) -> int | None:
    if label is None or isinstance(label, Boxes):
        return None
    if label.dtype.kind not in "biuf" or not label.size or label.size % rows:
        return None
    own = np.nan_to_num(label.reshape(rows, -1)[row])
    return int(own[0] if own.size == 1 else own.argmax())


def _is_readable(evidence: Evidence, output: Output) -> bool:
    """Indices of classes are, and so are scores, unless TOPK_V2 has sorted them."""
    if not output.is_real:
        return output.kind in _PICKERS
    before = evidence.source(output.source.input(0)) if output.source else None
    return "TOPK_V2" not in (output.kind, before.kind if before else "")


def _clue(evidence: Evidence, output: Output) -> str | None:
    where = output.describe()
    if output.kind in (*_PICKERS, "SOFTMAX", "LOG_SOFTMAX"):
        return f"{where} comes from {output.kind}"
    width = (output.sides or (1,))[-1]
    if len(output.class_names) == width:
        return f"the metadata names {text.count(width, 'class', 'classes')} for {where}"
    if len(output.sides) > 1:
        return None
    if evidence.has_class_labels and (width > 1 or output.is_probability):
        return f"the samples have classes, and {where} has a score for each"
    is_alone = len(evidence.outputs) == 1
    if width == 1:
        # A score that is never near 0 or 1 may be a measurement, such as a quality.
        is_decisive = not output.examples or np.abs(output.values - 0.5).max(initial=0) > 0.4
        if output.kind == "LOGISTIC" and is_alone and is_decisive:
            return f"{where} is one probability"
        return None
    rows = output.rows(width)
    if output.is_probability:
        if len(rows) and np.allclose(rows.sum(-1), 1, atol=0.01):
            return f"the values of {where} are probabilities that sum to 1"
        inputs = (evidence.graph.tensors[id].shape for id in evidence.subgraph.inputs)
        is_mask = any(shape[-1:] == (width,) for shape in inputs)
        if output.kind == "LOGISTIC" and not is_mask and len(rows) and np.median(rows) < 0.1:
            return f"{where} holds probabilities of which few are high"
        return None
    if is_alone and output.kind in _LAYERS and evidence.image and width in (1000, 1001):
        return f"{where} has a logit for each of ImageNet's classes"
    if is_alone and output.kind in _LAYERS and _look_like_logits(rows):
        return f"one value of {where} stands out in each sample, as a logit does"
    return None


def _look_like_logits(rows: Array) -> bool:
    """Whether each row's highest value stands out more than in noise, and not always the same."""
    count, width = rows.shape
    if count < 4 or width < 5 or rows.min() >= 0 or np.abs(rows).max() > 100:
        return False
    lead = rows.max(-1) - rows.mean(-1)
    highest_in_noise = math.sqrt(2 * math.log(width)) * (0.9 if width < 50 else 1.1)
    stands_out = np.median(lead / (rows.std(-1) + 1e-12)) > highest_in_noise
    return bool(stands_out and np.median(lead) > 3 and len(set(rows.argmax(-1))) > 1)


TASK = Classification
