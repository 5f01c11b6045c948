"""Many poses as parallel arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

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
LARGEST = np.array([1e12, 90, 180, 20_000, 20_000, 720, 720, 720, 1e12])  # of each; beyond lies only damage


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
        columns[1:3, ~(np.abs(columns[1]) + np.abs(columns[2]) > 0)] = np.nan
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
        utc = all(track.utc for track in [each for each in tracks if each.placed.any()] or tracks)
        return cls.from_rows(np.concatenate([track.rows for track in tracks]), utc)

    def __len__(self) -> int:
        return len(self.time_s)

    @property
    def rows(self) -> Floats:
        return np.column_stack([getattr(self, field) for field in FIELDS])

    @property
    def placed(self) -> Mask:
        return np.isfinite(self.latitude)

    def take(self, rows: Ints | Mask) -> "Track":
        return replace(self, **{field: getattr(self, field)[rows] for field in FIELDS})

    def pose(self, row: int) -> Pose:
        known = {field: value for field in FIELDS if not math.isnan(value := getattr(self, field).item(row))}
        return Pose(**known, utc=self.utc)

    def path_m(self) -> Floats:
        """East and north of each row, summed step by step: true between rows that are near each other."""
        path = np.full((len(self), 2), np.nan)
        latitude, longitude = self.latitude[self.placed], self.longitude[self.placed]
        if len(latitude):
            azimuth, _, length = WGS84.inv(
                np.r_[longitude[0], longitude[:-1]], np.r_[latitude[0], latitude[:-1]], longitude, latitude
            )
            east, north = length * np.sin(np.radians(azimuth)), length * np.cos(np.radians(azimuth))
            path[self.placed] = np.column_stack([east, north]).cumsum(0)
        return path
