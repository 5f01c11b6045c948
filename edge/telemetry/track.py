"""A track, which is many poses as parallel arrays, and the one interpolator that reads it at any moment."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from edge.arrays import Floats, Ints, Mask
from edge.errors import InputError
from edge.geometry.geodesy import WGS84
from edge.geometry.pose import Pose

FIELDS = (
    "time_s",
    "latitude",
    "longitude",
    "altitude_m",
    "height_m",
    "yaw_deg",
    "pitch_deg",
    "roll_deg",
    "accuracy_m",
)
LARGEST = np.array([1e12, 90, 180, 20_000, 20_000, 720, 720, 720, 1e12])  # beyond these, a value is damage
NO_FIX = "no positions: the camera had no GPS fix, or does not log it"

SHORT_GAP_S = 5.0  # always bridged: a vehicle's path bends little in this time
LONG_GAP_S = 30.0  # never bridged, however slowly the track was logged
GAP_INTERVALS = 2.5  # between those, a slow logger may miss one fix
SAME_MOMENT_S = 0.002  # subtitles and tables round their times to a millisecond
STALE_S = 1.2  # receivers update at least once a second: a value that lasts longer is a standstill
FLIP_DEG = 90.0  # a larger step between two rows is a gimbal flipping or a new strip, not a turn
COARSE_DEG = 1e-4  # some recorders round positions to this, which is 11 m
COARSE_ERROR_M = 4.0  # that rounding, with an ordinary receiver's error
COARSE_WINDOW_S = 2.0  # averaging this long each way spans a few such steps and cuts corners little
ATTITUDE_REACH_S = 0.5  # how far past its ends a separate track of attitudes is extrapolated
STEADY_CLOCK_S = 2.0  # more drift between clock and video is a joined, slowed or time-lapse recording
CIRCULAR_FIELDS = ("longitude", "yaw_deg", "roll_deg")


class NoPositionError(InputError):
    """Telemetry without a single fix."""


@dataclass(frozen=True)
class Track:
    """The fields are a Pose's, with NaN for what is unknown. A row with no fix has a NaN position."""

    time_s: Floats
    latitude: Floats
    longitude: Floats
    altitude_m: Floats
    height_m: Floats
    yaw_deg: Floats
    pitch_deg: Floats
    roll_deg: Floats
    accuracy_m: Floats
    utc: bool = True

    @classmethod
    def from_rows(cls, rows: Floats | Sequence[Sequence[float | None]], utc: bool) -> "Track":
        """From rows in the order of FIELDS. Receivers write 0,0 until they have a fix."""
        columns = np.array(rows, float).reshape(-1, len(FIELDS)).T.copy()
        columns[np.abs(columns) > LARGEST[:, None]] = np.nan
        has_fix = np.abs(columns[1]) + np.abs(columns[2]) > 0
        columns[1:3, ~has_fix] = np.nan
        return cls(**dict(zip(FIELDS, columns, strict=True)), utc=utc)

    @classmethod
    def from_columns(cls, time_s: Floats, utc: bool, **columns: Floats) -> "Track":
        """The fields that are not given are unknown."""
        unknown = np.full(len(time_s), np.nan)
        return cls.from_rows(np.column_stack([time_s, *(columns.get(f, unknown) for f in FIELDS[1:])]), utc)

    @classmethod
    def from_poses(cls, poses: Sequence[Pose]) -> "Track":
        rows = [[getattr(pose, field) for field in FIELDS] for pose in poses]
        return cls.from_rows(rows, all(pose.utc for pose in poses))

    @classmethod
    def chained(cls, tracks: Sequence["Track"]) -> "Track":
        """One after another. The clock of a part that has no position says nothing of the zone."""
        placed = [track for track in tracks if track.placed.any()]
        utc = all(track.utc for track in placed or tracks)
        return cls.from_rows(np.concatenate([track.rows for track in tracks]), utc)

    def __len__(self) -> int:
        return len(self.time_s)

    @property
    def rows(self) -> Floats:
        return np.column_stack([getattr(self, field) for field in FIELDS])

    @property
    def placed(self) -> Mask:
        """Which rows have a position."""
        return np.isfinite(self.latitude)

    def take(self, rows: Ints | Mask) -> "Track":
        return replace(self, **{field: getattr(self, field)[rows] for field in FIELDS})

    def pose(self, row: int) -> Pose:
        known = {field: value for field in FIELDS if not math.isnan(value := getattr(self, field).item(row))}
        return Pose(**known, utc=self.utc)

    def path_m(self) -> Floats:
        """East and north of each row, summed step by step, so only nearby rows can be compared exactly."""
        path = np.full((len(self), 2), np.nan)
        latitude, longitude = self.latitude[self.placed], self.longitude[self.placed]
        if len(latitude):
            azimuth, _, length = WGS84.inv(
                np.r_[longitude[0], longitude[:-1]], np.r_[latitude[0], latitude[:-1]], longitude, latitude
            )
            east, north = length * np.sin(np.radians(azimuth)), length * np.cos(np.radians(azimuth))
            path[self.placed] = np.column_stack([east, north]).cumsum(0)
        return path


@dataclass(frozen=True)
class PoseTable:
    """What a telemetry file holds: a track, and what is needed to match frames to it."""

    track: Track
    images: list[str]
    """The photo that each row names, or an empty string."""
    angles: Literal["camera", "heading", "airframe"] = "camera"
    """Whose angles the track has: the camera's, only a vehicle's heading, or those of the airframe."""
    attitudes: Track | None = None
    """The angles, if they were logged at other moments than the positions."""
    clock_repeats_s: float | None = None
    """Its times may be wrong by whole multiples of this: a day, or the period of GPS week numbers."""
    filming_s: tuple[tuple[float, float], ...] = ()
    """When each video started and stopped, if the file says."""
    shutters_s: tuple[float, ...] = ()
    """When each photo was taken, if the file says."""
    only_shutters: bool = False
    """It has a row for each photo and none between, so it cannot be interpolated."""
    faults: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, track: Track) -> "PoseTable":
        return cls(track, [""] * len(track))


@dataclass(frozen=True)
class Cues:
    """Telemetry that a camera logged with its own video: subtitle cues, or a GoPro's samples."""

    path: Path
    cues: Track
    """Timed in seconds of the video."""
    lead_s: Floats
    """For each cue, what to add to its time to get the clock's; zero if nothing tells the time."""
    flat_colour: str | None = None
    """The name of a colour profile that is meant for grading."""
    stamps_s: Floats | None = None
    """The clock as it was logged with each cue, where `lead_s` evens that out."""

    @property
    def track(self) -> Track:
        """The cues, timed by the camera's clock as it was logged."""
        time_s = self.cues.time_s + self.lead_s
        if self.stamps_s is not None:
            time_s = np.where(np.isnan(self.stamps_s), time_s, self.stamps_s)
        return replace(self.cues, time_s=time_s)

    def at(self, video_s: Floats, reach_s: float = 0.0) -> Track:
        """The poses at some seconds of the video, timed by the clock."""
        if not len(self.cues):
            return Track.from_columns(np.full(len(video_s), np.nan), True)
        cue = (np.searchsorted(self.cues.time_s, video_s, "right") - 1).clip(0)
        return replace(poses_at(self.cues, video_s, reach_s), time_s=video_s + self.lead_s[cue])


def interpolate(field: str, first: Floats | float, second: Floats | float, share: Floats | float) -> Floats:
    """A field's value `share` of the way from one sample to the next. Outside 0 to 1, it is extrapolated.

    Angles take the short way round. A yaw or roll that flips is not interpolated, but held.
    """
    step = np.subtract(second, first)
    if field in CIRCULAR_FIELDS:
        step = _wrapped(step)
    if field in ("yaw_deg", "roll_deg"):
        step = np.where(np.abs(step) > FLIP_DEG, 0, step)
    value = np.where(np.less_equal(share, 0.5), first + share * step, second + (share - 1) * step)
    return _wrapped(value) if field in CIRCULAR_FIELDS else value


def poses_at(track: Track, times_s: Floats, reach_s: float = 0.0) -> Track:
    """The track's poses at other moments.

    They are NaN inside a long gap and beyond the ends, except within `reach_s` of a sample.
    """
    timed = np.flatnonzero(np.isfinite(track.time_s))
    timed = timed[np.argsort(~track.placed[timed], kind="stable")]  # of two rows at one time, a fix wins
    track = track.take(timed[np.unique(track.time_s[timed], return_index=True)[1]])
    usual_s = float(np.median(np.diff(track.time_s))) if len(track) > 1 else 0.0
    gap_s = min(max(SHORT_GAP_S, GAP_INTERVALS * usual_s), LONG_GAP_S)
    fresh_fix = _fresh(track.time_s, track.latitude + 1j * track.longitude)
    turned = np.abs(_wrapped(np.diff(track.yaw_deg))) > FLIP_DEG
    corners_s = (track.time_s[1:] + track.time_s[:-1])[turned] / 2
    columns = {}
    for field in FIELDS[1:]:
        values = getattr(track, field)
        # Between two strips of a flight, a photo lies on its own strip's line, not on the way across.
        is_position = field in ("latitude", "longitude")
        breaks_s = corners_s if is_position else corners_s[:0]
        known = fresh_fix if is_position else _fresh(track.time_s, values)
        columns[field] = _resampled(
            field, track.time_s[known], values[known], times_s, gap_s, reach_s, breaks_s
        )
    return Track(times_s, **columns, utc=track.utc)


def with_attitudes(track: Track, attitudes: Track) -> Track:
    """The track, with the angles of another that was logged at other moments."""
    at = poses_at(attitudes, track.time_s, ATTITUDE_REACH_S)
    return replace(track, yaw_deg=at.yaw_deg % 360, pitch_deg=at.pitch_deg, roll_deg=at.roll_deg)


def smoothed_if_coarse(track: Track) -> Track:
    """Turns the staircase of positions rounded to four decimals back into a path. Rows are in time order."""
    fixes = track.take(track.placed)
    steps = np.r_[fixes.latitude, fixes.longitude] / COARSE_DEG
    if len(fixes) < 3 or not np.isfinite(fixes.time_s).all() or np.abs(steps - steps.round()).max() > 1e-4:
        return track
    time_s = fixes.time_s - fixes.time_s[0]
    rows = np.arange(len(fixes))
    before = rows - np.searchsorted(time_s, time_s - COARSE_WINDOW_S - SAME_MOMENT_S)
    after = np.searchsorted(time_s, time_s + COARSE_WINDOW_S + SAME_MOMENT_S) - 1 - rows
    half = np.minimum(before, after)  # a lopsided window would drag the ends inwards
    columns = {}
    for field in ("latitude", "longitude"):
        values = np.unwrap(getattr(fixes, field), period=360)
        sums = np.r_[0, (values - values[0]).cumsum()]
        columns[field] = np.full(len(track), np.nan)
        mean = values[0] + (sums[rows + half + 1] - sums[rows - half]) / (2 * half + 1)
        columns[field][track.placed] = _wrapped(mean)
    accuracy_m = np.fmax(track.accuracy_m, COARSE_ERROR_M)
    return replace(track, latitude=columns["latitude"], longitude=columns["longitude"], accuracy_m=accuracy_m)


def _fresh(time_s: Floats, values: Floats) -> Mask:
    """Leaves out unknown values, and those that a fast logger repeated while it waited for the sensor."""
    known: Mask = np.isfinite(values)
    if not known.any():
        return known
    changed = np.r_[True, values[1:] != values[:-1]]
    lasts_s = np.diff(time_s[changed], append=np.inf)
    lasts_s[:-1][~known[changed][1:]] = np.inf  # nothing follows to interpolate towards
    known &= changed | (lasts_s[changed.cumsum() - 1] > STALE_S)
    return known


def _resampled(
    field: str,
    samples_s: Floats,
    values: Floats,
    at_s: Floats,
    gap_s: float,
    reach_s: float,
    breaks_s: Floats,
) -> Floats:
    """One field at other moments. In a gap, or a segment with a break, the nearest sample's trend goes on."""
    if not len(samples_s):
        return np.full(len(at_s), np.nan)
    # Segment n ends at sample n. The two beyond the ends count as gaps.
    bridged = np.r_[False, np.diff(samples_s) <= gap_s, False]
    unbroken = bridged.copy()
    unbroken[np.searchsorted(samples_s, breaks_s)] = False
    segment = np.searchsorted(samples_s, at_s)
    before, after = np.maximum(segment - 1, 0), np.minimum(segment, len(samples_s) - 1)
    nearest = np.where(at_s - samples_s[before] <= samples_s[after] - at_s, before, after)

    beyond_nearest = nearest + (nearest == segment)  # the segment on the nearest sample's other side
    used = np.where(unbroken[segment], segment, beyond_nearest)
    sloped = unbroken[segment] | (bridged[used] & (field != "accuracy_m"))
    first, second = np.where(sloped, used - 1, nearest), np.where(sloped, used, nearest)
    share = (at_s - samples_s[first]) / np.where(sloped, samples_s[second] - samples_s[first], 1)
    result = interpolate(field, values[first], values[second], share)
    reached = np.abs(at_s - samples_s[nearest]) <= reach_s + SAME_MOMENT_S
    return np.where(bridged[segment] | reached, result, np.nan)


def _wrapped(degrees: Floats) -> Floats:
    """Into [-180, 180]. Values that are already there are left exactly as they are."""
    return np.where(np.abs(degrees) <= 180, degrees, (degrees + 180) % 360 - 180)
