"""The boxes found in one image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Detections:
    """Parallel arrays with one row a tree."""

    xyxy: Floats
    """Left, top, right and bottom, in pixels."""
    score: Floats
    """How sure it is that the box is a tree, of any class."""
    class_scores: Floats
    """The probability of each of the model's labels, given that it is a tree."""

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: Mask | Ints | slice) -> "Detections":
        return Detections(self.xyxy[rows], self.score[rows], self.class_scores[rows])

    def scaled(self, factor: float) -> "Detections":
        return replace(self, xyxy=self.xyxy * factor)

    def shifted(self, x_px: float, y_px: float) -> "Detections":
        return replace(self, xyxy=self.xyxy + np.array([x_px, y_px] * 2, np.float32))

    def clipped(self, width_px: int, height_px: int) -> "Detections":
        return replace(self, xyxy=self.xyxy.clip(0, np.array([width_px, height_px] * 2, np.float32)))


def concatenate(parts: Sequence[Detections]) -> Detections:
    return Detections(
        np.concatenate([part.xyxy for part in parts]),
        np.concatenate([part.score for part in parts]),
        np.concatenate([part.class_scores for part in parts]),
    )
