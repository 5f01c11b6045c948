"""The boxes found in one image."""

from dataclasses import dataclass, replace

import numpy as np

from edge.arrays import Floats
from edge.columns import Columns


@dataclass(frozen=True)
class Detections(Columns):
    """Parallel arrays with one row a tree."""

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
