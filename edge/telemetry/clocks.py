"""Clocks that disagree: time zones, shifting poses in time, and measuring a camera's offset from a track."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from edge.arrays import Floats
from edge.files.cells import EARLIEST_DATE_S
from edge.geometry.geodesy import offsets_m
from edge.geometry.pose import PosedFrame
from edge.telemetry.track import Track, poses_at

REACH_S = 2.0  # a vehicle holds its speed and course about this long past its last fix
LOST_M_S = 10.0  # beyond that the position is held, and its error grows at a survey's usual speed
ZONE_STEP_S = 900.0  # every time zone is a whole number of quarter hours,
WIDEST_ZONE_S = 14 * 3600.0  # and at most this far from UTC
ODD_ZONES_H = (-9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75)
ODD_ZONE_REACH_H = 2.0  # of the sun's time: elsewhere, such a difference is a clock that is wrong
GPS_ERA_S = 1024 * 7 * 86400.0  # GPS week numbers roll over, and old receivers' dates go back with them
YEAR_2000_S = 946_684_800.0
CLOCK_SLACK_S = 120.0  # two clocks of one device agree this well, zone apart

# Measuring an offset.
SAMPLES = 50  # of the camera's own positions
LEAST_TRAVEL_M = 30.0  # over less, two receivers' errors hide the clock's
NEAR_M = 200.0  # fixes this near to a camera's position are worth trying
AGREED_M = 15.0  # how far apart two receivers may put one vehicle
MOVED_M = 1.5  # from here on, two pictures of a street differ about as much as they can
PARKED_M_S, SHORTEST_STOP_S = 0.3, 3.0
LEAST_CORRELATION = 0.85  # between a video's changes and the track's travel
SAME_ANSWER_S = 8.0  # nearer offsets belong to one minimum of the cost
FINE_STEPS_S = np.arange(-40, 41) * 0.05  # tried around each minimum, which is found to a whole second
MOST_MINIMA = 12
OFFSETS_AT_ONCE = 2000  # bounds the memory

Cost: TypeAlias = Callable[[Floats], Floats]
"""How badly each of some offsets fits."""
PictureChanges: TypeAlias = Callable[[], tuple[Floats, Floats]]
"""Decodes a video: gives some of its seconds, and how much the picture changed from each to the next."""


def zone_s(local_s: float, utc_s: float) -> float | None:
    """How far a clock's zone is ahead of UTC, from the two readings of about one moment."""
    zone = round((local_s - utc_s) / ZONE_STEP_S) * ZONE_STEP_S
    return zone if abs(zone) <= WIDEST_ZONE_S and abs(local_s - utc_s - zone) <= CLOCK_SLACK_S else None


def in_utc(track: Track, zone_hours: float | None) -> Track:
    """The track in UTC, if its clock states no zone and the user gave one."""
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


def shifted_frames(frames: Sequence[PosedFrame], shift_s: Mapping[str, float]) -> list[PosedFrame]:
    """The same frames in the same order, with a shift for each `camera_name` applied to their poses."""
    by_camera = defaultdict(list)
    for n, frame in enumerate(frames):
        if shift_s.get(frame.camera_name):
            by_camera[frame.camera_name].append(n)
    shifted = list(frames)
    for name, own in by_camera.items():
        track = shifted_track(Track.from_poses([frames[n].pose for n in own]), shift_s[name])
        for row, n in enumerate(own):
            shifted[n] = replace(frames[n], pose=replace(track.pose(row), utc=frames[n].pose.utc))
    return shifted


def shift_by_positions(own: Track, fixes: Track) -> float | None:
    """The seconds to add to a camera's clock so that its `own` positions lie on the track of `fixes`.

    The fixes all have positions, and are in time order. None unless one answer stands out.
    """
    own = own.take(own.placed & np.isfinite(own.time_s))
    if len(own) < 3:
        return None
    own = own.take(np.argsort(own.time_s)[np.unique(np.linspace(0, len(own) - 1, SAMPLES).astype(int))])
    origin = own.latitude[0], own.longitude[0]
    # Positions are complex numbers, east + north * 1j, which np.interp takes.
    seen = offsets_m(origin, np.column_stack([own.latitude, own.longitude])) @ (1, 1j)
    path = offsets_m(origin, np.column_stack([fixes.latitude, fixes.longitude])) @ (1, 1j)
    if np.abs(seen).max() < LEAST_TRAVEL_M:
        return None

    def cost(shifts_s: Floats) -> Floats:
        apart = np.abs(np.interp(own.time_s + shifts_s[:, None], fixes.time_s, path, np.nan, np.nan) - seen)
        covered = np.isfinite(apart).sum(1)
        mean_m = np.nansum(np.minimum(apart, NEAR_M), 1) / np.maximum(covered, 1)
        return np.where(2 * covered > len(own), mean_m, NEAR_M)

    anchors = np.linspace(0, len(own) - 1, 5).astype(int)[1:-1]
    passed_s = [fixes.time_s[np.abs(path - seen[n]) < NEAR_M] - own.time_s[n] for n in anchors]
    return _best_shift_s(cost, np.unique(np.concatenate(passed_s).round()), AGREED_M, 1.0)


def shift_by_stops(start_s: float, changes: PictureChanges, fixes: Track) -> float | None:
    """The seconds to add to a camera's clock so that its video stands still when the vehicle does.

    `start_s` is the video's start on that clock. None unless one answer stands out.
    """
    if not 2 * SHORTEST_STOP_S < np.ptp(fixes.time_s) < 2 * 86400:
        return None
    path = fixes.path_m() @ (1, 1j)
    seconds = np.arange(fixes.time_s[0], fixes.time_s[-1], SHORTEST_STOP_S)
    parked = np.abs(np.diff(np.interp(seconds, fixes.time_s, path))) < PARKED_M_S * SHORTEST_STOP_S
    if parked.all() or not parked.any():
        return None  # before anything is decoded
    video_s, change = changes()
    if len(change) < 10 or np.percentile(change, 5) >= np.percentile(change, 90) / 3:
        return None
    seen = np.minimum(change / (np.percentile(change, 90) / 2), 1)
    seen = (seen - seen.mean()) / np.linalg.norm(seen - seen.mean())

    def cost(shifts_s: Floats) -> Floats:
        places = np.interp(start_s + video_s + shifts_s[:, None], fixes.time_s, path)
        moved = np.minimum(np.abs(np.diff(places)) / MOVED_M, 1)
        moved -= moved.mean(1, keepdims=True)
        unexplained: Floats = 1 - moved @ seen / np.maximum(np.linalg.norm(moved, axis=1), 1e-9)
        return unexplained

    first_s, last_s = fixes.time_s[0] - start_s - video_s[0], fixes.time_s[-1] - start_s - video_s[-1]
    return _best_shift_s(cost, np.arange(math.floor(first_s), last_s + 1), 1 - LEAST_CORRELATION, 0.03)


def _best_shift_s(cost: Cost, shifts_s: Floats, worst: float, margin: float) -> float | None:
    """The shift with the least cost, if that is no more than `worst`.

    Where several fit about as well, the answer is the one that is nearly a whole time zone, if only one is.
    """
    if not len(shifts_s):
        return None
    costs = np.concatenate(
        [cost(shifts_s[n : n + OFFSETS_AT_ONCE]) for n in range(0, len(shifts_s), OFFSETS_AT_ONCE)]
    )
    minima: list[tuple[float, float]] = []
    while len(minima) < MOST_MINIMA and np.isfinite(costs.min()):
        near_s = shifts_s[costs.argmin()]
        costs[np.abs(shifts_s - near_s) < SAME_ANSWER_S] = np.inf
        fine = cost(near_s + FINE_STEPS_S)
        minima.append((float(fine.min()), float(near_s + FINE_STEPS_S[fine.argmin()])))
    least = min(minima)[0]
    tied = [shift_s for each, shift_s in minima if each <= 1.5 * least + margin]
    if len(tied) > 1:
        tied = [shift_s for shift_s in tied if _is_whole_zone(shift_s)]
    return tied[0] if least <= worst and len(tied) == 1 else None


def _is_whole_zone(shift_s: float) -> bool:
    return abs(shift_s) <= WIDEST_ZONE_S and abs(math.remainder(shift_s, 3600)) <= CLOCK_SLACK_S
