"""Precision, recall, F1 and average precision, with their intervals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import betaincinv

from edge.arrays import Floats, Ints
from training.evaluation.matching import EXCUSED, Pair, as_truth, found_classes, match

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
    """Every box that was found, best first, already matched: any threshold's figures follow cheaply."""

    score: Floats
    image: Ints
    taken: Ints
    """As `match` gives it: a column for the IoU asked for, then one for each of COCO_IOUS."""
    trees: Ints
    """The number labelled in each image."""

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
        """At each of RECALL_LEVELS. `repeats` says how many times each image counts."""
        repeats = np.ones(len(self.trees), int) if repeats is None else repeats
        taken, weight = self.taken[:, column], repeats[self.image]
        hits = (weight * (taken >= 0)).cumsum()
        precision = hits / np.maximum((weight * (taken != EXCUSED)).cumsum(), 1)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        return np.append(envelope, 0)[np.searchsorted(hits / max(repeats @ self.trees, 1), RECALL_LEVELS)]

    def _counts(self, thresholds: Floats) -> tuple[Ints, Ints]:
        """How many boxes are right, and how many are judged, at each threshold."""
        kept = np.searchsorted(-self.score, -thresholds, side="right")
        taken = self.taken[:, 0]
        return np.append(0, (taken >= 0).cumsum())[kept], np.append(0, (taken != EXCUSED).cumsum())[kept]


def rank(images: Iterable[Pair], iou: float = 0.5, only_class: int | None = None) -> Ranking:
    """Classes are ignored unless one is named. A box is of its likeliest class, and ranks by its score."""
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
    """With all classes as one."""
    return rank(images, iou).figures(threshold)


def evaluate_classes(
    images: Sequence[Pair], class_count: int, threshold: float, iou: float = 0.5
) -> list[Figures]:
    return [rank(images, iou, number).figures(threshold) for number in range(class_count)]


def mean_figures(classes: Iterable[Figures]) -> dict[str, float]:
    """Over the classes that have labelled trees, as in COCO: `ap50` is then mAP50."""
    labelled = [figures for figures in classes if figures.trees]
    names = "precision", "recall", "f1", "average_precision", "ap50", "ap50_95"
    return {name: sum(getattr(each, name) for each in labelled) / max(len(labelled), 1) for name in names}


def ap50_interval(rankings: Sequence[Ranking]) -> Interval:
    """Of the mean over these rankings of the same images, by resampling the images."""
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
    low, high = betaincinv(some + PRIOR, others + PRIOR, TAILS).tolist()
    return low, high


def f1_interval(right: int, wrong: int) -> Interval:
    """The paper samples U / (U + V) from two gamma laws: that is 2B / (1 + B) for B of a beta law."""
    low, high = share_interval(right, wrong + PRIOR)
    return 2 * low / (1 + low), 2 * high / (1 + high)
