"""What was seen in one frame."""

from dataclasses import dataclass

from edge.arrays import Floats


@dataclass(frozen=True, slots=True)
class Sighted:
    """Parallel arrays: boxes, or else bare bearings."""

    score: Floats
    votes: Floats
    """For each sighting, a probability for each of the survey's labels; all zero where it is not rated."""
    xyxy: Floats | None = None
    """In the pixels of the shot's camera."""
    bearing_deg: Floats | None = None
    range_m: Floats | None = None
    """With bearings; NaN where there is none."""

    def __len__(self) -> int:
        return len(self.score)
