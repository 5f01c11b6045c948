"""A detector's boxes on a canvas of any size."""

from collections.abc import Callable
from itertools import product

import numpy as np

from edge.arrays import Floats, Image, Mask, stacked
from edge.frames.picture import resized
from edge.frames.scaling import SHARP_FACTOR
from edge.inference.detections import Detections, suppress_duplicates
from edge.inference.detector import Detector, Tiling, spans
from training.evaluation.matching import overlaps
from training.labels.canvas import Canvas

Rate = Callable[[Detections, Image, Floats], Floats]
"""Given boxes, a sharper picture and the same boxes in it, returns what replaces their class scores."""


def boxes_on(
    canvas: Canvas, detector: Detector, lowest: float, near: Floats | None = None, rate: Rate | None = None
) -> Detections:
    """In the canvas's pixels. With `near`, only the windows that hold those points are searched."""
    spec = detector.spec
    assert spec.gsd_m is not None
    scaled = np.maximum(np.rint(canvas.known_pixel_m * canvas.size / spec.gsd_m), 1).astype(int)
    step, tiling = (
        np.tile(canvas.size / scaled, 2),
        Tiling(spec.size_multiple_px, spec.pad_value, spec.nms_iou),
    )
    zoom = float(np.clip(step.min(), 1, SHARP_FACTOR)) if rate else 1.0
    parts = []
    for rows, columns in product(spans(int(scaled[1]), tiling), spans(int(scaled[0]), tiling)):
        bounds = np.array([columns.start, rows.start, columns.stop, rows.stop]) * step
        own = np.array([columns.own_start, rows.own_start, columns.own_stop, rows.own_stop]) * step
        if near is not None and not _within(near, bounds).any():
            continue
        size = columns.stop - columns.start, rows.stop - rows.start
        sharp, known = canvas.view(bounds, (round(size[0] * zoom), round(size[1] * zoom)))
        sharp[~known] = spec.pad_value
        found = detector(resized(sharp, size), lowest)
        scores = rate(found, sharp, found.xyxy * zoom) if rate else found.class_scores
        found = Detections(found.xyxy * step + np.tile(bounds[:2], 2), found.score, scores)
        parts.append(found[_within((found.xyxy[:, :2] + found.xyxy[:, 2:]) / 2, own)])
    if not parts:
        return Detections(np.zeros((0, 4)), np.zeros(0), np.zeros((0, len(spec.labels))))
    return parts[0] if len(parts) == 1 else _once(stacked(parts), spec.nms_iou)


def _once(found: Detections, iou: float) -> Detections:
    """Windows share a strip. Only boxes that overlap that much are compared: all would take too long."""
    rows, others, overlap = overlaps(found.xyxy, found.xyxy)
    repeated = np.zeros(len(found), bool)
    repeated[rows[(overlap > iou) & (rows != others)]] = True
    return stacked([found[~repeated], suppress_duplicates(found[repeated], iou)])


def _within(points: Floats, bounds: Floats) -> Mask:
    return np.asarray(((points >= bounds[:2]) & (points < bounds[2:])).all(1))
