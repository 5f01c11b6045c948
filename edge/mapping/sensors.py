"""The three kinds of sighting that the one mapper handles, and how far each one's poses can be trusted."""

from dataclasses import dataclass
from math import radians

from edge.mapping.wander import Wander

SHUTTER_JITTER_M = 0.05  # even an exact fix is not taken exactly at the exposure


@dataclass(frozen=True)
class Sensor:
    name: str
    tilt_rad: Wander
    yaw_rad: Wander
    position_m: Wander | None
    """None where positions are left alone: on a street, boxes that may move the track make it diverge."""
    mount_tilt_rad: float
    mount_yaw_rad: float
    """How far the mount or compass may be off before the survey says otherwise."""
    window: int
    """Frames adjusted together: the whole time that a tree is in view, and some either side."""
    stride: int
    """Frames between adjustments."""
    patience_m: float
    """Travel without a sighting before a track ends: the length of a parked lorry."""
    match_rounds: int
    """Rounds of matching and turning the frame to fit. A closed canopy needs a second look."""
    range_slack: float
    """The share of a track's range that is doubted anew each frame: boxes far down a row can mislead it."""
    trees_per_m2: float
    """The density of trees not yet mapped, against which a revisit's join is weighed."""
    size_doubt: float = 0.0
    """The share of an error in a box's size that the adjustment ignores. Detectors draw a near street tree
    too small and a far one too large, which would stretch its range however many views there are."""

    @property
    def wanders(self) -> list[Wander]:
        """For each term of a frame's correction: turns about east, north and up, then shifts along them."""
        return [self.tilt_rad, self.tilt_rad, self.yaw_rad, *self.shift_wanders(None)]

    def shift_wanders(self, accuracy_m: float | None) -> list[Wander]:
        """For a receiver that states its accuracy, or else the usual."""
        if self.position_m is None:
            return []
        usual, drift = self.position_m, accuracy_m or self.position_m.drift
        return [Wander(drift, usual.memory_s, max(usual.jitter * drift / usual.drift, SHUTTER_JITTER_M))] * 3


AERIAL = Sensor(
    name="aerial",
    tilt_rad=Wander(radians(0.3), 20.0, radians(0.4)),
    yaw_rad=Wander(radians(2.0), 20.0, radians(0.6)),
    position_m=Wander(0.8, 60.0, 0.2),
    mount_tilt_rad=radians(1.0),
    mount_yaw_rad=radians(6.0),
    window=14,
    stride=4,
    patience_m=0.0,
    match_rounds=2,
    range_slack=0.0,
    trees_per_m2=0.004,
)
STREET = Sensor(
    name="street",
    tilt_rad=Wander(radians(0.7), 1.5, radians(0.1)),
    yaw_rad=Wander(radians(0.8), 3.0, radians(0.15)),
    position_m=None,
    mount_tilt_rad=radians(2.0),
    mount_yaw_rad=radians(6.0),
    window=56,
    stride=20,
    patience_m=20.0,
    match_rounds=1,
    range_slack=0.15,
    trees_per_m2=0.001,
    size_doubt=0.5,
)
BEARINGS = Sensor(
    name="bearings",
    tilt_rad=Wander(radians(0.01), 1.0, radians(0.01)),
    yaw_rad=Wander(radians(0.7), 3.0, radians(0.1)),
    position_m=None,
    mount_tilt_rad=radians(0.01),
    mount_yaw_rad=radians(3.0),
    window=56,
    stride=14,
    patience_m=20.0,
    match_rounds=1,
    range_slack=0.0,
    trees_per_m2=0.002,
)
SENSORS = {sensor.name: sensor for sensor in (AERIAL, STREET, BEARINGS)}
