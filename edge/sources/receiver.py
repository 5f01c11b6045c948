"""The base of the live sources of poses: gpsd and a MAVLink autopilot."""

import math
import time

from edge.geometry.geodesy import step_m
from edge.geometry.pose import Pose
from edge.sources.connection import ClockSync, Connection
from edge.sources.state import FixState
from edge.telemetry.live_track import GAP_S, Angles, Fix, SensorBuffer
from edge.telemetry.shutters import ShutterLog

SPEED_OVER_S = 1.0  # for a receiver that states no speed


class Receiver(Connection):
    """Keeps the recent fixes and angles, from which each frame's pose is interpolated."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.fixes: SensorBuffer[Fix] = SensorBuffer()
        self.aims: SensorBuffer[Angles] = SensorBuffer()
        """A gimbal's angles if one reports, or else the airframe's."""
        self.airframe: SensorBuffer[Angles] = SensorBuffer()
        self.shutters = ShutterLog()
        self.answered = False
        """Whether a gpsd or an autopilot has ever answered at the address."""
        self._clock = ClockSync()
        self._utc_ahead_s: float | None = None
        self._satellites: int | None = None

    def utc_s(self, moment_s: float) -> float | None:
        """A moment as UTC, by the receiver. The system's date is never used: it may be unset, or jump."""
        return None if self._utc_ahead_s is None else moment_s + self._utc_ahead_s

    def announce(self, text: str) -> None:
        """Sends a text to the pilot, if this kind of receiver can."""

    def state(self) -> FixState:
        fix, now_s = self.fixes.latest, time.monotonic()
        if fix and fix.known and now_s - fix.moment_s <= GAP_S:
            pose, fault = pose_of(fix, self.utc_s(fix.moment_s), fix.heading_deg), None
        else:
            pose, fault = None, f"{self.name}: {self.failure or 'no fix'}"
        speed_m_s = self._speed_m_s(fix, now_s) if fix and pose else None
        return FixState(self.name, pose, self.age_s, self.rate_hz, speed_m_s, self._satellites, fault)

    def _speed_m_s(self, fix: Fix, now_s: float) -> float | None:
        if math.isfinite(fix.speed_m_s):
            return fix.speed_m_s
        before, _ = self.fixes.at(fix.moment_s - SPEED_OVER_S, now_s)
        if before is None:
            return None
        moved_m = step_m(before.latitude, before.longitude, fix.latitude, fix.longitude)
        return math.hypot(*moved_m) / SPEED_OVER_S

    def _add_fix(self, fix: Fix) -> None:
        latest = self.fixes.latest
        self.fixes.add(fix)
        if fix.known and not (latest and latest.known and latest.moment_s == fix.moment_s):
            self._count_arrival(fix.moment_s)

    def _connected(self) -> None:
        self.answered, self._failure = True, ""


def pose_of(
    fix: Fix, time_s: float | None, yaw_deg: float, pitch_deg: float = math.nan, roll_deg: float = math.nan
) -> Pose:
    """A fix and angles as a Pose, with None for each value that is NaN."""
    rest = fix.altitude_m, fix.height_m, yaw_deg % 360, pitch_deg, roll_deg, fix.accuracy_m
    return Pose(fix.latitude, fix.longitude, time_s, True, *map(_finite_or_none, rest))


def _finite_or_none(value: float) -> float | None:
    return value if math.isfinite(value) else None
