"""Scores a detector's boxes against labelled ones, whatever their class."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats, Mask
from edge.inference.boxes import intersection_over_union
from edge.inference.detections import Detections

# Boxes are kept down to this score when evaluating: those below it no longer move AP50.
LOWEST_SCORE = 0.02
# COCO's sampling of the precision-recall curve.
RECALL_LEVELS = np.linspace(0, 1, 101)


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


def evaluate(
    images: Iterable[tuple[Detections, Floats]], threshold: float | None = None, iou: float = 0.5
) -> Figures:
    """Pools (found, labelled) pairs. With no threshold, it takes the one with the best F1."""
    scores, rights, trees = [np.zeros(0)], [np.zeros(0, bool)], 0
    for found, truth_xyxy in images:
        scores.append(found.score)
        rights.append(match(found, truth_xyxy, iou))
        trees += len(truth_xyxy)
    order = np.argsort(-np.concatenate(scores), kind="stable")
    score, hits = np.concatenate(scores)[order], np.concatenate(rights)[order].cumsum()
    if not hits.any():
        return Figures(LOWEST_SCORE if threshold is None else threshold, 0.0, 0.0, 0.0, 0.0)

    boxes = np.arange(1, len(score) + 1)
    precision, recall, f1 = hits / boxes, hits / trees, 2 * hits / (boxes + trees)
    envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
    average = float(envelope[np.searchsorted(recall, RECALL_LEVELS)].mean())
    if threshold is None:
        threshold = float(score[f1.argmax()])
    last = int((score >= threshold).sum()) - 1
    if last < 0:
        return Figures(threshold, 0.0, 0.0, 0.0, average)
    return Figures(threshold, float(precision[last]), float(recall[last]), float(f1[last]), average)
