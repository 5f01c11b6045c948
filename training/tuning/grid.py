"""Precision, recall and F1 over every pair of an NMS overlap and a confidence threshold. Needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats
from edge.errors import TreeScoutError
from edge.inference.detections import suppress_duplicates
from edge.inference.detector import SAME_CROWN_IOU
from training.evaluation import THRESHOLDS, Pair, rank
from training.evaluation.matching import as_truth, found_classes

# The black-pine paper's sixteen overlaps. Its sixteen confidences are among the evaluator's finer ones.
NMS_IOUS = np.linspace(0, SAME_CROWN_IOU, 17)[1:]
KEEP_ALL_IOU = 1.0


@dataclass(frozen=True)
class Choice:
    nms_iou: float
    threshold: float
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Grid:
    """A row for each of NMS_IOUS and a column for each of THRESHOLDS. Each set counts the same."""

    precision: Floats
    recall: Floats
    f1: Floats

    def at(self, row: int, column: int) -> Choice:
        figures = (float(each[row, column]) for each in (self.precision, self.recall, self.f1))
        return Choice(float(NMS_IOUS[row]), float(THRESHOLDS[column]), *figures)

    def best_f1(self) -> Choice:
        return self._best(self.f1)

    def balanced(self) -> Choice:
        """At the overlap with the best F1, the threshold that brings precision and recall closest."""
        row = NMS_IOUS.tolist().index(self.best_f1().nms_iou)
        gap = np.where(self.f1[row] > 0, np.abs(self.precision[row] - self.recall[row]), np.inf)
        return self.at(row, int(gap.argmin()))

    def with_recall(self, recall: float) -> Choice:
        """The most precise pair that finds at least this share of the trees."""
        if (most := self.recall.max()) < recall:
            raise TreeScoutError(f"no threshold reaches a recall of {recall:g}: the most is {most:.3f}")
        return self._best(np.where(self.recall >= recall, self.precision, -1))

    def _best(self, merit: Floats) -> Choice:
        """Among equals, the one in their middle, which is furthest from doing worse."""
        equals = np.argwhere(merit == merit.max())
        spread = np.abs(equals - equals.mean(axis=0)) / merit.shape
        return self.at(*equals[spread.sum(axis=1).argmin()].tolist())


def search_grid(sets: Sequence[Sequence[Pair]], match_iou: float, classes: Sequence[int] = ()) -> Grid:
    """`sets` hold every candidate box, found with KEEP_ALL_IOU.

    With `classes`, only those count, and a box of the wrong class is both a false box and a miss.
    """
    curves = [
        [rank(_by_class(suppressed(pairs, nms_iou), classes), match_iou).curve() for pairs in sets]
        for nms_iou in NMS_IOUS.tolist()
    ]
    means = (
        np.mean([[getattr(curve, name) for curve in row] for row in curves], axis=1)
        for name in ("precision", "recall", "f1")
    )
    return Grid(*means)


def suppressed(pairs: Sequence[Pair], nms_iou: float) -> list[Pair]:
    return [(suppress_duplicates(found, nms_iou), truth) for found, truth in pairs]


def _by_class(pairs: list[Pair], classes: Sequence[int]) -> list[Pair]:
    return [
        (found[found_classes(found) == number], as_truth(truth).of_class(number))
        for found, truth in pairs
        for number in classes
    ] or pairs
