"""Scores a detector's boxes against labelled ones, whatever their class."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from edge.arrays import Floats, Ints, Mask
from edge.inference.boxes import intersection_over_union
from edge.inference.detections import Detections

# Boxes are kept down to this score when evaluating: those below it no longer move AP50.
LOWEST_SCORE = 0.02
# COCO's sampling of the precision-recall curve.
RECALL_LEVELS = np.linspace(0, 1, 101)
# Finer steps would only fit the noise of a validation set.
THRESHOLDS = np.arange(LOWEST_SCORE, 1, 0.01).round(2)

Pair: TypeAlias = tuple[Detections, Floats]
"""The boxes found in an image, and those labelled in it."""


@dataclass(frozen=True)
class Figures:
    """Precision, recall and F1 at `threshold`, and average precision over all thresholds."""

    threshold: float
    precision: float
    recall: float
    f1: float
    average_precision: float


def match(found: Detections, truth_xyxy: Floats, iou: float) -> Mask:
    """Which boxes are right. Each, best first, takes the free labelled box that it overlaps most."""
    right = np.zeros(len(found), bool)
    overlap = intersection_over_union(found.xyxy, truth_xyxy)
    for row in np.argsort(-found.score, kind="stable"):
        if overlap[row].max(initial=0) >= iou:
            right[row] = True
            overlap[:, overlap[row].argmax()] = 0
    return right


def evaluate(images: Iterable[Pair], threshold: float, iou: float = 0.5) -> Figures:
    score, hits, trees = _ranked(images, iou)
    boxes = int((score >= threshold).sum())
    envelope = np.maximum.accumulate((hits[1:] / np.arange(1, len(hits)))[::-1])[::-1]
    reached = np.searchsorted(hits[1:] / max(trees, 1), RECALL_LEVELS)
    right = int(hits[boxes])
    return Figures(
        threshold=threshold,
        precision=right / max(boxes, 1),
        recall=right / max(trees, 1),
        f1=2 * right / max(boxes + trees, 1),
        average_precision=float(np.append(envelope, 0)[reached].mean()),
    )


def best_threshold(sets: Iterable[Iterable[Pair]], iou: float = 0.5) -> float:
    """The score with the best mean F1. Each set counts the same, or the densest forest would decide."""
    f1_sum = np.zeros(len(THRESHOLDS))
    for images in sets:
        score, hits, trees = _ranked(images, iou)
        boxes = np.searchsorted(-score, -THRESHOLDS, side="right")
        f1_sum += 2 * hits[boxes] / np.maximum(boxes + trees, 1)
    best = THRESHOLDS[f1_sum == f1_sum.max()]
    return float(best[len(best) // 2])


def _ranked(images: Iterable[Pair], iou: float) -> tuple[Floats, Ints, int]:
    """All scores, best first; how many of the best 0, 1, 2... boxes are right; and the number of trees."""
    scores, rights, trees = [np.zeros(0)], [np.zeros(0, bool)], 0
    for found, truth_xyxy in images:
        scores.append(found.score)
        rights.append(match(found, truth_xyxy, iou))
        trees += len(truth_xyxy)
    order = np.argsort(-np.concatenate(scores), kind="stable")
    return np.concatenate(scores)[order], np.append(0, np.concatenate(rights)[order].cumsum()), trees
