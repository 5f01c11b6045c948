"""Precision, recall, F1 and average precision of boxes, matched by COCO's rules, with their intervals.

Training, tuning, the benchmarks and `treescout evaluate` all score boxes through this module.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import shapely
from scipy.special import betaincinv

from edge.arrays import Floats, Ints, Mask
from edge.inference.detections import Detections, areas
from edge.mapping.registration import one_to_one

ANY_OVERLAP = 0.0
"""As an IoU: boxes match if they share any area, as in the black-pine paper."""
ANY_CLASS = -1
FALSE_POSITIVE, IGNORED = -1, -2
"""What `match` gives in place of a labelled box's row, for a wrong box and for one that cannot be judged."""

# Boxes are kept down to this score when evaluating: those below it no longer move AP50.
LOWEST_SCORE = 0.02
# Finer steps would only fit the noise of a validation set.
THRESHOLDS = np.arange(LOWEST_SCORE, 1, 0.01).round(2)
# COCO's sampling of the precision-recall curve, and its overlaps.
RECALL_LEVELS = np.linspace(0, 1, 101)
COCO_IOUS = np.linspace(0.5, 0.95, 10).tolist()
TAILS = np.array([0.025, 0.975])
# The black-pine paper's lambda: Jeffreys' prior.
PRIOR = 0.5
# Enough to settle an interval's second decimal.
RESAMPLES = 400

Interval: TypeAlias = tuple[float, float]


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
        """Only the labels that are, or may be, of this class."""
        own, maybe = self.classes == number, np.isin(self.doubtful_classes, (number, ANY_CLASS))
        doubtful = self.doubtful_xyxy[maybe], self.doubtful_classes[maybe]
        return Truth(self.xyxy[own], self.classes[own], self.ignored, *doubtful)


Pair: TypeAlias = tuple[Detections, Truth | Floats]
"""The boxes found in an image, and those labelled in it: bare boxes are all of class 0."""


def as_truth(labelled: Truth | Floats) -> Truth:
    return labelled if isinstance(labelled, Truth) else Truth(labelled, np.zeros(len(labelled), int))


def found_classes(found: Detections) -> Ints:
    """The likeliest class of each box."""
    return found.class_scores.argmax(axis=1)  # type: ignore[no-any-return]


def match(found: Detections, truth: Truth, ious: Sequence[float]) -> Ints:
    """Matches found boxes to labelled ones. Each, best first, takes the free label that it overlaps most.

    The result has a row for each found box and a column for each IoU. It holds the labelled box's row,
    FALSE_POSITIVE or IGNORED. Classes play no part.
    """
    taken = np.full((len(found), len(ious)), FALSE_POSITIVE)
    rows, _, shared = _shared_areas(found.xyxy, truth.doubtful_xyxy)
    inside = np.zeros(len(found))
    np.maximum.at(inside, rows, shared / areas(found.xyxy)[rows])
    taken[(inside[:, None] >= ious) & (inside[:, None] > 0)] = IGNORED
    if truth.ignored is not None:
        last = np.array(truth.ignored.shape[::-1]) - 1
        x, y = _centres(found.xyxy).astype(int).clip(0, last).T
        taken[truth.ignored[y, x]] = IGNORED

    rows, labelled, overlap = overlaps(found.xyxy, truth.xyxy)
    order = np.lexsort((-labelled, -overlap, rows, -found.score[rows]))
    for column, iou in enumerate(ious):
        pairs = order[overlap[order] >= iou]
        pairs = pairs[one_to_one(rows[pairs], labelled[pairs], np.arange(len(pairs)))]
        taken[rows[pairs], column] = labelled[pairs]
    return taken


def confusion(images: Iterable[Pair], class_count: int, threshold: float, iou: float = 0.5) -> Ints:
    """The confusion matrix, with labelled classes down and found ones across.

    The last row counts false positives, and the last column missed trees.
    """
    counts = np.zeros((class_count + 1, class_count + 1), int)
    for found, labelled in images:
        found, truth = found[found.score >= threshold], as_truth(labelled)
        taken = match(found, truth, [iou])[:, 0]
        judged = taken != IGNORED
        true_classes = np.append(truth.classes, class_count)  # a false positive indexes the last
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
    """The rows of each pair of boxes that share area, and that area.

    It uses a spatial index, because a forest has too many boxes to compare them all.
    """
    if not (len(first) and len(second)):
        return np.zeros(0, int), np.zeros(0, int), np.zeros(0)
    first_boxes, second_boxes = (np.asarray(shapely.box(*xyxy.T)) for xyxy in (first, second))
    rows, columns = shapely.STRtree(second_boxes).query(first_boxes)
    one, other = first[rows].astype(float), second[columns].astype(float)
    shared = areas(np.hstack([np.maximum(one[:, :2], other[:, :2]), np.minimum(one[:, 2:], other[:, 2:])]))
    return rows[shared > 0], columns[shared > 0], shared[shared > 0]


@dataclass(frozen=True)
class Figures:
    """Precision, recall and F1 at `threshold`, with 95% intervals, and average precision over all scores."""

    threshold: float
    precision: float
    recall: float
    f1: float
    average_precision: float
    """At the IoU that was asked for, like the figures above."""
    ap50: float
    ap50_95: float
    trees: int
    boxes: int
    right: int
    precision_interval: Interval
    recall_interval: Interval
    f1_interval: Interval


@dataclass(frozen=True)
class Curve:
    """The figures at each of THRESHOLDS."""

    threshold: Floats
    precision: Floats
    recall: Floats
    f1: Floats


@dataclass(frozen=True)
class Ranking:
    """Every found box, best first and already matched, so that any threshold's figures follow cheaply."""

    score: Floats
    image: Ints
    taken: Ints
    """The result of `match`, with a column for the IoU asked for and then one for each of COCO_IOUS."""
    trees: Ints
    """The number of labelled trees in each image."""

    def figures(self, threshold: float) -> Figures:
        right, boxes = (int(count[0]) for count in self._counts(np.array([threshold])))
        trees = int(self.trees.sum())
        asked, *coco = (self.precision_by_recall(column).mean() for column in range(self.taken.shape[1]))
        return Figures(
            threshold=threshold,
            precision=right / max(boxes, 1),
            recall=right / max(trees, 1),
            f1=2 * right / max(boxes + trees, 1),
            average_precision=float(asked),
            ap50=float(coco[0]),
            ap50_95=float(np.mean(coco)),
            trees=trees,
            boxes=boxes,
            right=right,
            precision_interval=share_interval(right, boxes - right),
            recall_interval=share_interval(right, trees - right),
            f1_interval=f1_interval(right, boxes + trees - 2 * right),
        )

    def curve(self) -> Curve:
        right, boxes = self._counts(THRESHOLDS)
        trees = self.trees.sum()
        f1 = 2 * right / np.maximum(boxes + trees, 1)
        return Curve(THRESHOLDS, right / np.maximum(boxes, 1), right / max(trees, 1), f1)

    def precision_by_recall(self, column: int = 0, repeats: Ints | None = None) -> Floats:
        """Interpolated precision at each of RECALL_LEVELS. `repeats` says how often each image counts."""
        repeats = np.ones(len(self.trees), int) if repeats is None else repeats
        taken, weight = self.taken[:, column], repeats[self.image]
        hits = (weight * (taken >= 0)).cumsum()
        precision = hits / np.maximum((weight * (taken != IGNORED)).cumsum(), 1)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        return np.append(envelope, 0)[np.searchsorted(hits / max(repeats @ self.trees, 1), RECALL_LEVELS)]

    def _counts(self, thresholds: Floats) -> tuple[Ints, Ints]:
        """How many boxes are right, and how many are judged, at each threshold."""
        kept = np.searchsorted(-self.score, -thresholds, side="right")
        taken = self.taken[:, 0]
        return np.append(0, (taken >= 0).cumsum())[kept], np.append(0, (taken != IGNORED).cumsum())[kept]


def rank(images: Iterable[Pair], iou: float = 0.5, only_class: int | None = None) -> Ranking:
    """Matches and ranks the boxes of many images. Classes are ignored unless `only_class` names one."""
    ious = [iou, *COCO_IOUS]
    scores, takens, trees = [], [], []
    for found, labelled in images:
        truth = as_truth(labelled)
        if only_class is not None:
            found, truth = found[found_classes(found) == only_class], truth.of_class(only_class)
        scores.append(found.score)
        takens.append(match(found, truth, ious))
        trees.append(len(truth.xyxy))
    score = np.concatenate([np.zeros(0), *scores])
    order = np.argsort(-score, kind="stable")
    image = np.repeat(np.arange(len(scores)), np.array(list(map(len, scores)), int))
    taken = np.concatenate([np.zeros((0, len(ious)), int), *takens])
    return Ranking(score[order], image[order], np.asfortranarray(taken[order]), np.array(trees, int))


def evaluate(images: Iterable[Pair], threshold: float, iou: float = 0.5) -> Figures:
    """The figures at one threshold, with all classes as one."""
    return rank(images, iou).figures(threshold)


def evaluate_classes(
    images: Sequence[Pair], class_count: int, threshold: float, iou: float = 0.5
) -> list[Figures]:
    """The figures of each class at one threshold."""
    return [rank(images, iou, number).figures(threshold) for number in range(class_count)]


def mean_figures(classes: Iterable[Figures]) -> dict[str, float]:
    """The means over the classes that have labelled trees, as in COCO. `ap50` is then mAP50."""
    labelled = [figures for figures in classes if figures.trees]
    names = "precision", "recall", "f1", "average_precision", "ap50", "ap50_95"
    return {name: sum(getattr(each, name) for each in labelled) / max(len(labelled), 1) for name in names}


def ap50_interval(rankings: Sequence[Ranking]) -> Interval:
    """A 95% bootstrap interval for the mean AP50 of these rankings of the same images."""
    count = len(rankings[0].trees)
    means = []
    for repeats in np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES):
        drawn = [each.precision_by_recall(1, repeats).mean() for each in rankings if repeats @ each.trees]
        means.append(sum(drawn) / max(len(drawn), 1))
    low, high = np.quantile(means, TAILS).tolist()
    return low, high


def best_threshold(sets: Iterable[Iterable[Pair]], iou: float = 0.5) -> float:
    """The score with the best mean F1. Each set counts the same, or the densest forest would decide."""
    f1_sum = sum((rank(images, iou).curve().f1 for images in sets), np.zeros(len(THRESHOLDS)))
    best = THRESHOLDS[f1_sum == f1_sum.max()]
    return float(best[len(best) // 2])


def share_interval(some: float, others: float) -> Interval:
    """Jeffreys' 95% interval for the share some / (some + others)."""
    low, high = betaincinv(some + PRIOR, others + PRIOR, TAILS).tolist()
    return low, high


def f1_interval(right: int, wrong: int) -> Interval:
    """A 95% interval for F1.

    The black-pine paper samples U / (U + V) from two gamma distributions. That equals 2B / (1 + B) for a
    beta-distributed B, so no sampling is needed.
    """
    low, high = share_interval(right, wrong + PRIOR)
    return 2 * low / (1 + low), 2 * high / (1 + high)
