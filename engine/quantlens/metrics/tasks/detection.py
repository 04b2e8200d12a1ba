"""Detection: boxes with a class and a score."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from quantlens.data.annotations import Boxes
from quantlens.graph import Array
from quantlens.metrics.drawing import Drawing, Given
from quantlens.metrics.drawing.boxes import draw_detections
from quantlens.metrics.tasks.base import Label, Outputs, Task, Unreadable
from quantlens.metrics.tasks.evidence import Evidence
from quantlens.metrics.tasks.heads import matching
from quantlens.metrics.tasks.heads.dense import find_dense
from quantlens.metrics.tasks.heads.head import Detections
from quantlens.metrics.tasks.heads.lists import find_list
from quantlens.metrics.tasks.heads.matching import Matches
from quantlens.metrics.tasks.heads.smooth import SmoothHead

# The threshold, and the IoU from which boxes are duplicates, that applications commonly use.
_ONE_CLASS = 0.6, 0.3
_MANY_CLASSES = 0.4, 0.6
_LABELLED = 0.02, 0.6  # AP against labels takes nearly all that a model finds.
_NEAR_MISS = 0.2  # The candidate may find a box with this share of the threshold.
_IOU_PER_SPREAD = 1.0  # About how fast a box's IoU falls as its regressions move.


class Detection(Task):
    name = "detection"
    score_name = "AP"
    measure = "AP against the float model's boxes"

    def __init__(self, evidence: Evidence) -> None:
        listed = find_list(evidence)
        if not (found := listed or find_dense(evidence)):
            raise Unreadable("no outputs hold boxes with their scores")
        head = self._head = found.head
        self.clue = found.clue
        outputs = [each for each in evidence.outputs if each.position in head.positions]
        super().__init__(evidence, outputs)
        self.class_names = max((each.class_names for each in outputs), key=len)
        self.lists_vary = listed is not None
        examples = [outputs for _, outputs in evidence.examples]
        self._smooth = SmoothHead.measured(head, examples)
        if listed is None:
            self.class_count = head.scores[0].stop - head.scores[0].start
        else:
            self.class_count = listed.class_count
            if listed.before:
                self.smooth_before(*listed.before[0])
                self._smooth = replace(self._smooth, head=listed.before[1], spread=4.0)
        threshold, self._most_overlap = _ONE_CLASS if self.class_count == 1 else _MANY_CLASSES
        self._threshold = evidence.options.threshold or threshold
        start = f"A box counts from a score of {self._threshold:g}"
        if head.coding:
            self.reading = f"{start}, and is read from {head.coding.form.value}."
        else:
            self.measure = "AP against the float model's anchors"
            self.reading = (
                f"{start}. The boxes cannot be decoded, so scores and regressions are compared "
                "at the anchors where either model is confident."
            )

    def read(self, outputs: Outputs) -> list[Detections]:
        return self._head.detect(outputs, self._threshold, self._most_overlap)

    def draw(self, reference: Outputs, candidate: Outputs, given: Given) -> Drawing:
        seen, found = self.read(reference)[0], self.read(candidate)[0]
        if self.class_count == 1 and not given.class_names:
            given = replace(given, class_names={0: "object"})
        return draw_detections(seen, found, self._fits(found, seen), given)

    def tally(self, reference: Outputs, candidate: Outputs) -> list[Matches]:
        least = _NEAR_MISS * self._threshold
        references = self._head.detect(reference, least, self._most_overlap)
        candidates = self._head.detect(candidate, least, self._most_overlap)
        images = []
        for seen, found in zip(references, candidates, strict=True):
            fits, is_wanted = self._fits(found, seen), seen.scores >= self._threshold
            excuses = None
            if seen.corners is None:
                # Without suppression, the anchors around an object trade places at no cost.
                is_near = ~is_wanted & (seen.scores >= self._threshold / 2)
                excuses = fits[:, is_near].max(-1, initial=0)
            images.append(matching.match(found.scores, fits[:, is_wanted], excuses))
        return images

    def pool(self, tallies: Sequence[list[Matches]]) -> float | None:
        images = [image for tally in tallies for image in tally]
        if (precision := matching.average_precision(images)) is None:
            return None
        # AP sees only the order of the scores, but an application loses boxes whose scores sink.
        return min(precision, matching.recall(images, self._threshold / 2))

    def tally_label(self, outputs: Outputs, label: Label) -> list[Matches] | None:
        if not isinstance(label, Boxes):
            return None
        batch = self._head.detect(outputs, *_LABELLED)
        if batch[0].corners is None:
            return None
        return [self._matches(*pair) for pair in zip(batch, label.by_image(), strict=False)]

    def _matches(self, found: Detections, label: Boxes) -> Matches:
        assert found.corners is not None
        is_same_class = found.classes[:, None] == label.classes
        if self.class_count == 1 and len(set(label.classes.tolist())) == 1:
            is_same_class[:] = True  # A set with one class may number it as it likes.
        fits = matching.overlaps(found.corners, label.corners) * is_same_class
        inside = matching.intersections(found.corners, label.corners) * is_same_class
        in_crowd = inside[:, label.is_crowd].max(-1, initial=0) / matching.areas(found.corners)
        return matching.match(found.scores, fits[:, ~label.is_crowd], in_crowd)

    def pool_labels(self, tallies: Sequence[list[Matches]]) -> float | None:
        return matching.average_precision([image for tally in tallies for image in tally])

    def smooth_difference(self, reference: Outputs, candidate: Outputs) -> Sequence[Array]:
        return self._smooth.difference(reference, candidate)

    def smooth_gradient(
        self, reference: Outputs, random: np.random.Generator
    ) -> Mapping[int, Array]:
        return self._smooth.gradient(reference, random)

    def _fits(self, found: Detections, seen: Detections) -> Array:
        """The IoU of each pair of one class, or an estimate where boxes cannot be decoded."""
        is_same_class = found.classes[:, None] == seen.classes
        if found.corners is not None and seen.corners is not None:
            return np.asarray(matching.overlaps(found.corners, seen.corners) * is_same_class)
        fits = np.zeros(is_same_class.shape)
        ours, theirs = np.nonzero(is_same_class & (found.anchors[:, None] == seen.anchors))
        errors = np.abs(found.regressions[ours] - seen.regressions[theirs]).mean(-1)
        fits[ours, theirs] = np.exp(-_IOU_PER_SPREAD * errors / self._smooth.spread)
        return fits


TASK = Detection
