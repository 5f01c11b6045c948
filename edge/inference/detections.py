"""The boxes found in an image, and the arithmetic on them."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from edge.arrays import Columns, Floats


@dataclass(frozen=True)
class Detections(Columns):
    """A detector's boxes in one image, as parallel arrays."""

    xyxy: Floats
    """Left, top, right and bottom, in pixels."""
    score: Floats
    """How sure it is that the box is a tree, of any class."""
    class_scores: Floats
    """The probability of each of the model's labels, given that it is a tree."""

    def shifted(self, x_px: float, y_px: float) -> "Detections":
        return replace(self, xyxy=self.xyxy + np.array([x_px, y_px] * 2, np.float32))

    def clipped(self, width_px: int, height_px: int) -> "Detections":
        return replace(self, xyxy=self.xyxy.clip(0, np.array([width_px, height_px] * 2, np.float32)))


AnyDetections = TypeVar("AnyDetections", bound=Detections)


@dataclass(frozen=True, slots=True)
class Sightings:
    """The trees seen in one frame, as parallel arrays. They are either boxes or bare bearings."""

    score: Floats
    """From 0 to 1, on one scale for every model: 0.5 is the model's own threshold."""
    votes: Floats
    """For each sighting, a probability for each of the survey's labels; all zero where it is not rated."""
    xyxy: Floats | None = None
    """Left, top, right and bottom, in the pixels of the frame's camera."""
    bearing_deg: Floats | None = None
    range_m: Floats | None = None
    """Goes with bearings, and is NaN where no range was measured."""

    def __len__(self) -> int:
        return len(self.score)


def areas(xyxy: Floats) -> Floats:
    return (xyxy[..., 2:] - xyxy[..., :2]).clip(0).prod(axis=-1)  # type: ignore[no-any-return]


def intersection_over_union(first: Floats, second: Floats) -> Floats:
    """One row for each box of `first`, one column for each of `second`."""
    rows, columns = first[:, None], second[None]
    corners = np.maximum(rows[..., :2], columns[..., :2]), np.minimum(rows[..., 2:], columns[..., 2:])
    shared = areas(np.concatenate(corners, axis=-1))
    return shared / np.maximum(areas(rows) + areas(columns) - shared, 1e-9)  # type: ignore[no-any-return]


def suppress_duplicates(found: AnyDetections, iou: float, by_class: bool = False) -> AnyDetections:
    """Non-maximum suppression: keeps the best box of each overlapping group, best first.

    With `by_class`, boxes of different classes do not suppress each other.
    """
    import cv2  # only here, so that reading a log does not load OpenCV

    xywh = np.hstack([found.xyxy[:, :2], found.xyxy[:, 2:] - found.xyxy[:, :2]])
    if by_class and len(found):  # each class is moved to a place of its own
        xywh = xywh + np.outer(found.class_scores.argmax(axis=1) * (np.ptp(found.xyxy) + 1), [1, 0, 0, 0])
    return found[np.asarray(cv2.dnn.NMSBoxes(xywh.tolist(), found.score.tolist(), 0.0, iou), int)]
