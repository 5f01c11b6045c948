"""Gross faults in the logged yaw, which no small correction can mend: a strip logged backwards, a gimbal
that always says north, a camera that faces sideways. Steering notices them, finds the yaw from the
sightings, and marks the frames that fit nothing, so that they make no trees."""

from typing import Protocol

from edge.arrays import Ints
from edge.mapping.tracker import Followed, Tracker
from edge.mapping.views import View


class Steering(Protocol):
    fix_deg: float
    """Added to the logged yaw."""
    lost: bool
    """The newest frames fit nothing."""

    def follow(self, view: View) -> tuple[Ints, list[Followed]]:
        """Gives the frame to the tracker. Returns each sighting's track, and the tracks that have ended."""
        ...


class NoSteering:
    """For bearings, which have no yaw."""

    fix_deg = 0.0
    lost = False

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker

    def follow(self, view: View) -> tuple[Ints, list[Followed]]:
        return self._tracker.take(self._tracker.fit(view)), []
