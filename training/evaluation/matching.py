"""Which labelled box each found box stands for, by COCO's rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import shapely

from edge.arrays import Floats, Ints, Mask
from edge.inference.detections import Detections, areas
from training.labels.scene import outlines

ANY_OVERLAP = 0.0
"""As an IoU: boxes match if they share any area, as in the black-pine paper."""
ANY_CLASS = -1
FALSE, EXCUSED = -1, -2
"""In place of a labelled box's row: a wrong box, and one that nobody can judge."""


@dataclass(frozen=True)
class Truth:
    """The labels of one image, in the pixels of the boxes that were found."""

    xyxy: Floats
    classes: Ints
    ignored: Mask | None = None
    """Unlabelled ground, as large as the image. A box centred there that matches nothing is not wrong."""
    doubtful_xyxy: Floats = field(default_factory=lambda: np.zeros((0, 4)))
    """COCO's crowds and VOC's difficult objects: neither to be found nor wrong to find."""
    doubtful_classes: Ints = field(default_factory=lambda: np.zeros(0, int))
    """ANY_CLASS where it is unknown."""

    def of_class(self, number: int) -> "Truth":
        own, maybe = self.classes == number, np.isin(self.doubtful_classes, (number, ANY_CLASS))
        doubtful = self.doubtful_xyxy[maybe], self.doubtful_classes[maybe]
        return Truth(self.xyxy[own], self.classes[own], self.ignored, *doubtful)


Pair: TypeAlias = tuple[Detections, Truth | Floats]
"""The boxes found in an image, and those labelled in it: bare boxes are all of class 0."""


def as_truth(labelled: Truth | Floats) -> Truth:
    return labelled if isinstance(labelled, Truth) else Truth(labelled, np.zeros(len(labelled), int))


def found_classes(found: Detections) -> Ints:
    return found.class_scores.argmax(axis=1)  # type: ignore[no-any-return]


def match(found: Detections, truth: Truth, ious: Sequence[float]) -> Ints:
    """A row for each box and a column for each IoU: the labelled box that it takes, FALSE or EXCUSED.

    Each box, best first, takes the free labelled box that it overlaps most, whatever its class.
    """
    taken = np.full((len(found), len(ious)), FALSE)
    rows, _, shared = _shared_areas(found.xyxy, truth.doubtful_xyxy)
    inside = np.zeros(len(found))
    np.maximum.at(inside, rows, shared / areas(found.xyxy)[rows])
    taken[(inside[:, None] >= ious) & (inside[:, None] > 0)] = EXCUSED
    if truth.ignored is not None:
        last = np.array(truth.ignored.shape[::-1]) - 1
        x, y = _centres(found.xyxy).astype(int).clip(0, last).T
        taken[truth.ignored[y, x]] = EXCUSED

    rows, labelled, overlap = overlaps(found.xyxy, truth.xyxy)
    order = np.lexsort((-labelled, -overlap, rows, -found.score[rows]))
    for column, iou in enumerate(ious):
        pairs = order[overlap[order] >= iou]
        choice: dict[int, int] = {}
        used = set()
        for row, tree in zip(rows[pairs].tolist(), labelled[pairs].tolist(), strict=True):
            if row not in choice and tree not in used:
                choice[row] = tree
                used.add(tree)
        taken[list(choice), column] = list(choice.values())
    return taken


def confusion(images: Iterable[Pair], class_count: int, threshold: float, iou: float = 0.5) -> Ints:
    """Labelled classes down, found ones across. The last row is false boxes, the last column misses."""
    counts = np.zeros((class_count + 1, class_count + 1), int)
    for found, labelled in images:
        found, truth = found[found.score >= threshold], as_truth(labelled)
        taken = match(found, truth, [iou])[:, 0]
        judged = taken != EXCUSED
        true_classes = np.append(truth.classes, class_count)  # FALSE indexes the last
        np.add.at(counts, (true_classes[taken[judged]], found_classes(found)[judged]), 1)
        np.add.at(counts[:, -1], np.delete(truth.classes, taken[taken >= 0]), 1)
    return counts


def overlaps(first: Floats, second: Floats) -> tuple[Ints, Ints, Floats]:
    """The rows of each pair of boxes that overlap, and their IoU."""
    rows, columns, shared = _shared_areas(first, second)
    return rows, columns, shared / (areas(first)[rows] + areas(second)[columns] - shared)


def _centres(xyxy: Floats) -> Floats:
    centres: Floats = (xyxy[:, :2] + xyxy[:, 2:]) / 2
    return centres


def _shared_areas(first: Floats, second: Floats) -> tuple[Ints, Ints, Floats]:
    """The rows of each pair of boxes that share area, and that area. A forest has too many for a table."""
    if not (len(first) and len(second)):
        return np.zeros(0, int), np.zeros(0, int), np.zeros(0)
    rows, columns = shapely.STRtree(outlines(second)).query(outlines(first))
    one, other = first[rows].astype(float), second[columns].astype(float)
    shared = areas(np.hstack([np.maximum(one[:, :2], other[:, :2]), np.minimum(one[:, 2:], other[:, 2:])]))
    return rows[shared > 0], columns[shared > 0], shared[shared > 0]
