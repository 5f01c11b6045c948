"""How the scene moved between two aerial pictures, which tells a camera's true yaw and range."""

import math
from dataclasses import dataclass

from edge.arrays import Floats


@dataclass(frozen=True, slots=True)
class ImageMotion:
    """From the previous spaced frame to this one. It depends on the logged pitch and roll, not the yaw."""

    turn_deg: float
    """How far the camera's yaw grew."""
    right: float
    forward: float
    """The camera's travel along this frame's own level axes, in units of its height above the scene."""
    ties: tuple[tuple[float, ...], ...] = ()
    """Some features' pixels in the previous frame, then in this one, at the recording's own size."""

    def yaw_deg(self, travel_east_north_m: Floats) -> float:
        """This frame's true yaw, given the same travel as the GPS saw it."""
        return math.degrees(math.atan2(*travel_east_north_m[:2]) - math.atan2(self.right, self.forward))

    def drop_m(self, travel_east_north_m: Floats) -> float:
        """The camera's height above the scene, given the same travel as the GPS saw it."""
        return math.hypot(*travel_east_north_m[:2]) / math.hypot(self.right, self.forward)
