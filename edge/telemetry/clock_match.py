"""Measuring how far a camera's clock is from a track's, by what both saw of one journey.

Each gives the seconds to add to the camera's times, or None unless one answer stands out.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from edge.arrays import Floats
from edge.geometry.geodesy import offsets_m
from edge.telemetry.clocks import CLOCK_SLACK_S, WIDEST_ZONE_S, ZONE_STEP_S
from edge.telemetry.track import Track

SAMPLES = 50  # of the camera's own positions
LEAST_TRAVEL_M = 30.0  # over less, two receivers' errors hide the clock's
NEAR_M, AGREED_M = 200.0, 15.0  # fixes that are worth trying, and how far apart two receivers may be
MOVED_M = 1.5  # from here on, two pictures of a street differ about as much as they can
PARKED_M_S, SHORTEST_STOP_S = 0.3, 3.0
LEAST_CORRELATION = 0.85
APART_S = 8.0  # nearer shifts are the same answer
FINE_S = np.arange(-40, 41) * 0.05
MOST_RIVALS, CHUNK = 12, 2000

Cost: TypeAlias = Callable[[Floats], Floats]
"""For each shift."""
Changes: TypeAlias = Callable[[], tuple[Floats, Floats]]
"""Some of a video's seconds, and how much its picture changed from each to the next."""


def shift_by_positions(own: Track, fixes: Track) -> float | None:
    """For a camera with a receiver of its own. `fixes` are all placed, and in time order."""
    own = own.take(own.placed & np.isfinite(own.time_s))
    if len(own) < 3:
        return None
    own = own.take(np.argsort(own.time_s)[np.unique(np.linspace(0, len(own) - 1, SAMPLES).astype(int))])
    origin = own.latitude[0], own.longitude[0]
    seen, path = (
        offsets_m(origin, np.column_stack([t.latitude, t.longitude])) @ (1, 1j) for t in (own, fixes)
    )
    if np.abs(seen).max() < LEAST_TRAVEL_M:
        return None

    def cost(shifts_s: Floats) -> Floats:
        apart = np.abs(np.interp(own.time_s + shifts_s[:, None], fixes.time_s, path, np.nan, np.nan) - seen)
        covered = np.isfinite(apart).sum(1)
        mean_m = np.nansum(np.minimum(apart, NEAR_M), 1) / np.maximum(covered, 1)
        return np.where(2 * covered > len(own), mean_m, NEAR_M)

    anchors = np.linspace(0, len(own) - 1, 5).astype(int)[1:-1]
    passed_s = [fixes.time_s[np.abs(path - seen[n]) < NEAR_M] - own.time_s[n] for n in anchors]
    return _best(cost, np.unique(np.concatenate(passed_s).round()), AGREED_M, 1.0)


def shift_by_stops(start_s: float, changes: Changes, fixes: Track) -> float | None:
    """For a video, whose picture stands still when the vehicle does. `start_s` is on the camera's clock."""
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
    return _best(cost, np.arange(math.floor(first_s), last_s + 1), 1 - LEAST_CORRELATION, 0.03)


def _best(cost: Cost, shifts_s: Floats, worst: float, margin: float) -> float | None:
    """Of several that fit about as well, only one that is a time zone and a little more will do."""
    if not len(shifts_s):
        return None
    costs = np.concatenate([cost(shifts_s[n : n + CHUNK]) for n in range(0, len(shifts_s), CHUNK)])
    rivals: list[tuple[float, float]] = []
    while len(rivals) < MOST_RIVALS and np.isfinite(costs.min()):
        near_s = shifts_s[costs.argmin()]
        costs[np.abs(shifts_s - near_s) < APART_S] = np.inf
        fine = cost(near_s + FINE_S)
        rivals.append((float(fine.min()), float(near_s + FINE_S[fine.argmin()])))
    least = min(rivals)[0]
    tied = [shift_s for each, shift_s in rivals if each <= 1.5 * least + margin]
    if len(tied) > 1:
        tied = [
            s
            for s in tied
            if abs(s) <= WIDEST_ZONE_S and abs(math.remainder(s, 4 * ZONE_STEP_S)) <= CLOCK_SLACK_S
        ]
    return tied[0] if least <= worst and len(tied) == 1 else None
