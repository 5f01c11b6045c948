"""A track that is still arriving: the last minute of fixes and angles, and their values at any moment."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

from edge.geometry.geodesy import WGS84
from edge.geometry.rotations import wrap_deg
from edge.telemetry.attitude import CREEP_M_S, LEG_M
from edge.telemetry.track import interpolate

KEPT_S = 60.0  # longer than any camera takes to hand over a photo
GAP_S = 2.4  # a 1 Hz receiver may miss one fix; nothing is placed across or beyond a longer silence
LATE_S = 0.6  # how long past that a reading may take to come
STEERING_M_S = 1.0  # below this, a receiver's course is noise
DRIVEN_SHARE = 0.5  # of a leg, that the stated speed must account for: a parked fix can drift 1.5 m a second
BENDING_DEG = 60.0  # a course further from the line between two fixes belongs to no smooth curve


@dataclass(frozen=True, slots=True)
class Fix:
    """NaN for what is unknown. A NaN latitude is a report that there is no fix."""

    moment_s: float
    latitude: float = math.nan
    longitude: float = math.nan
    altitude_m: float = math.nan
    height_m: float = math.nan
    accuracy_m: float = math.nan
    heading_deg: float = math.nan
    speed_m_s: float = math.nan
    """Given only where the heading is the direction of travel."""

    @property
    def known(self) -> bool:
        return (
            abs(self.latitude) <= 90 and abs(self.longitude) <= 180 and bool(self.latitude or self.longitude)
        )

    def towards(self, later: "Fix", share: float) -> "Fix":
        """The fix `share` of the way to a later one.

        A live receiver also gives speed and course. They show a vehicle's braking and its curve, which a
        straight line misses by a metre at 1 Hz.
        """
        bearing_deg, _, length_m = WGS84.inv(self.longitude, self.latitude, later.longitude, later.latitude)
        along, aside = share, 0.0  # as shares of the line between the two
        if self.speed_m_s + later.speed_m_s > STEERING_M_S:
            bulge = share * max(1 - share, 0)
            along += bulge * (self.speed_m_s - later.speed_m_s) / (self.speed_m_s + later.speed_m_s)
            leaving, arriving = (wrap_deg(fix.heading_deg - bearing_deg) for fix in (self, later))
            if abs(leaving) < BENDING_DEG and abs(arriving) < BENDING_DEG:
                aside = bulge * math.radians(leaving - arriving) / 2
        longitude, latitude, _ = WGS84.fwd(
            _interpolated("longitude", self.longitude, later.longitude, along),
            _interpolated("latitude", self.latitude, later.latitude, along),
            bearing_deg + 90,
            aside * length_m,
        )
        return Fix(
            _interpolated("time_s", self.moment_s, later.moment_s, share),
            latitude,
            longitude,
            _interpolated("altitude_m", self.altitude_m, later.altitude_m, share),
            _interpolated("height_m", self.height_m, later.height_m, share),
            later.accuracy_m,
            _interpolated("yaw_deg", self.heading_deg, later.heading_deg, share) % 360,
        )


@dataclass(frozen=True, slots=True)
class Angles:
    moment_s: float
    yaw_deg: float
    pitch_deg: float
    roll_deg: float
    airframe: bool
    """They are the airframe's, not a gimbal's."""

    @property
    def known(self) -> bool:
        return math.isfinite(self.yaw_deg + self.pitch_deg + self.roll_deg)

    def towards(self, later: "Angles", share: float) -> "Angles":
        if self.airframe != later.airframe:
            return later
        return Angles(
            _interpolated("time_s", self.moment_s, later.moment_s, share),
            _interpolated("yaw_deg", self.yaw_deg, later.yaw_deg, share) % 360,
            _interpolated("pitch_deg", self.pitch_deg, later.pitch_deg, min(share, 1)),
            wrap_deg(_interpolated("roll_deg", self.roll_deg, later.roll_deg, share)),
            later.airframe,
        )


R = TypeVar("R", bound="Reading")


class Reading(Protocol):
    @property
    def moment_s(self) -> float: ...

    @property
    def known(self) -> bool: ...

    def towards(self: R, later: R, share: float) -> R: ...


class SensorBuffer(Generic[R]):
    """The latest readings of one sensor. One thread adds to it, and any thread may read it."""

    def __init__(self) -> None:
        self._readings: tuple[R, ...] = ()

    @property
    def latest(self) -> R | None:
        return self._readings[-1] if self._readings else None

    def count_since(self, moment_s: float) -> int:
        readings = self._readings
        return len(readings) - self._index(readings, moment_s)

    def add(self, reading: R) -> None:
        """Readings that are no earlier than this one are dropped: their clock has since been corrected."""
        first, end = (self._index(self._readings, reading.moment_s - ago_s) for ago_s in (KEPT_S, 0))
        self._readings = (*self._readings[first:end], reading)

    def at(self, moment_s: float, now_s: float) -> tuple[R | None, bool]:
        """The value at a moment, and whether it is final. It is extrapolated until the next reading."""
        readings = self._readings
        index = self._index(readings, moment_s)
        final = index < len(readings)
        if final and readings[index].moment_s == moment_s and readings[index].known:
            return readings[index], True
        if index == 0 or not readings[index - 1].known:
            return None, True
        last = readings[index - 1]
        if not final and (moment_s > last.moment_s + GAP_S or now_s > last.moment_s + GAP_S + LATE_S):
            return None, True
        earlier, later = (last, readings[index]) if final else (readings[max(index - 2, 0)], last)
        span_s = later.moment_s - earlier.moment_s
        if not (earlier.known and later.known and 0 < span_s <= GAP_S):
            return (None, True) if final else (last, False)
        return earlier.towards(later, (moment_s - earlier.moment_s) / span_s), final

    @staticmethod
    def _index(readings: tuple[R, ...], moment_s: float) -> int:
        return bisect_left(readings, moment_s, key=lambda reading: reading.moment_s)


class CourseFilter:
    """The direction of travel: the receiver's at speed, the track's at a crawl, and held at a standstill."""

    def __init__(self) -> None:
        self._leg_start: Fix | None = None
        self._held_deg = math.nan

    def update(self, fix: Fix) -> Fix:
        """Takes the next fix, and returns it with the best heading."""
        if not fix.known:
            self._leg_start = None
            return fix
        start = self._leg_start = self._leg_start or fix
        _, back_deg, length_m = WGS84.inv(start.longitude, start.latitude, fix.longitude, fix.latitude)
        if math.isfinite(fix.heading_deg) and fix.speed_m_s >= STEERING_M_S:
            self._leg_start, self._held_deg = fix, fix.heading_deg
        elif length_m >= LEG_M:
            self._leg_start = fix
            taken_s = fix.moment_s - start.moment_s
            wander = fix.speed_m_s < CREEP_M_S or fix.speed_m_s * taken_s < DRIVEN_SHARE * length_m
            if length_m >= CREEP_M_S * taken_s and not wander:
                self._held_deg = back_deg + 180
        elif CREEP_M_S * (fix.moment_s - start.moment_s) > LEG_M:
            self._leg_start = fix  # or a long wait would make the first metres after it look like wander
        return replace(fix, heading_deg=self._held_deg % 360)


def _interpolated(field: str, first: float, second: float, share: float) -> float:
    """If only one of the two is known, that one."""
    if math.isnan(first):
        return second
    if math.isnan(second):
        return first
    return float(interpolate(field, first, second, share))
