"""Joining a camera's clock to a receiver's."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from edge.arrays import Floats
from edge.telemetry.cells import EARLIEST_DATE_S
from edge.telemetry.interpolation import poses_at
from edge.telemetry.track import Track

if TYPE_CHECKING:
    from edge.frames.frame import Shot  # which would load OpenCV for every log that is read

REACH_S = 2.0  # a vehicle holds its speed and course about this long past its last fix
LOST_M_S = 10.0  # beyond that the position is held, and its error grows at a survey's usual speed
ZONE_STEP_S = 900.0  # every time zone is a whole number of quarter hours,
WIDEST_ZONE_S = 14 * 3600.0  # and at most this far from UTC
ODD_ZONES_H = (-9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75)
ODD_ZONE_REACH_H = 2.0  # of the sun's time: elsewhere, such a difference is a clock that is wrong
GPS_ERA_S = 1024 * 7 * 86400.0  # the count of weeks starts again, and old receivers go back with it
YEAR_2000_S = 946_684_800.0
CLOCK_SLACK_S = 120.0  # two clocks of one device agree this well, zone apart


def zone_s(local_s: float, utc_s: float) -> float | None:
    """How far a clock's zone is ahead of UTC, from the two readings of about one moment."""
    zone = round((local_s - utc_s) / ZONE_STEP_S) * ZONE_STEP_S
    return zone if abs(zone) <= WIDEST_ZONE_S and abs(local_s - utc_s - zone) <= CLOCK_SLACK_S else None


def in_utc(track: Track, zone_hours: float | None) -> Track:
    """If its clock states no zone, and the user did."""
    if track.utc or zone_hours is None or not (track.time_s >= EARLIEST_DATE_S).any():
        return track
    return replace(track, time_s=track.time_s - zone_hours * 3600, utc=True)


def fitting_zones_s(times_s: Floats, track: Track) -> list[float]:
    """The zone differences to add to some times that put most of them on the track."""
    solar_hours = track.longitude[track.placed][0] / 15
    odd = [zone for zone in ODD_ZONES_H if abs((zone - solar_hours + 12) % 24 - 12) <= ODD_ZONE_REACH_H]
    shifts = np.unique([*range(-14, 15), *odd, *(-zone for zone in odd)]) * 3600.0
    times_s, fixes_s = np.sort(times_s[np.isfinite(times_s)]), track.time_s[track.placed]
    first, last = np.nanmin(fixes_s) - shifts, np.nanmax(fixes_s) - shifts
    covered = np.searchsorted(times_s, last, "right") - np.searchsorted(times_s, first)
    return [float(shift) for shift in shifts[2 * covered > len(times_s)]]


def shifted_track(frames: Track, shift_s: float) -> Track:
    """Each frame's pose `shift_s` later, read from the frames' own track. Untimed frames stay as they are."""
    if not shift_s:
        return frames
    rows = frames.rows
    timed = np.flatnonzero(np.isfinite(frames.time_s) & frames.placed)
    timed = timed[np.argsort(frames.time_s[timed], kind="stable")]
    # Frames that share a time are a rig's views, which point different ways: each is a track of its own.
    rank = np.arange(len(timed)) - np.searchsorted(frames.time_s[timed], frames.time_s[timed])
    for view in range(rank.max(initial=-1) + 1):
        own = timed[rank == view]
        track = frames.take(own)
        later = poses_at(track, track.time_s + shift_s, REACH_S)
        rows[own] = np.where(np.isnan(later.rows) | np.isnan(rows[own]), rows[own], later.rows)
        rows[own[~later.placed], -1] = LOST_M_S * abs(shift_s)
    return Track.from_rows(rows, frames.utc)


def shifted_shots(shots: Sequence["Shot"], shift_s: Mapping[str, float]) -> list["Shot"]:
    """The same shots in the same order, with a shift for each `camera_name` applied to their poses."""
    by_camera = defaultdict(list)
    for n, shot in enumerate(shots):
        if shift_s.get(shot.camera_name):
            by_camera[shot.camera_name].append(n)
    shifted = list(shots)
    for name, own in by_camera.items():
        track = shifted_track(Track.from_poses([shots[n].pose for n in own]), shift_s[name])
        for row, n in enumerate(own):
            shifted[n] = replace(shots[n], pose=replace(track.pose(row), utc=shots[n].pose.utc))
    return shifted
