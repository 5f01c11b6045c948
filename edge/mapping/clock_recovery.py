"""Finds how far a street camera's clock is from its track's, by when each of them turns a corner.

A late clock moves every tree along the street, and on a straight road nothing shows it. At a corner the
scene swings round earlier or later than the logged yaw does.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from edge.arrays import Columns, Floats, Ints, Mask, stacked
from edge.geometry.geodesy import distances_along_m
from edge.geometry.rotations import wrap_deg
from edge.mapping.measurement import Observation
from edge.mapping.tracks import RANGE_SPREAD, street_range_m
from edge.telemetry.track import Track

REACH_S, STEP_S = 10.0, 0.05  # the offsets that are tried
CORNER_DEG, CORNER_M = 15.0, 20.0  # a turn of this much within this travel is sharp enough to be timed
MOST_CORNERS = 5
MARGIN_S = 1.0  # either side of a corner, when only asking whether the clock is right
JUMP_DEG = 60.0  # between two frames, this is a flipped or mended heading and no turn
LONGEST_STEP_S = 12.0
# A course leads a vehicle's heading by the antenna's distance from the rear axle, and receivers smooth it.
DOUBT_M, DOUBT_S = 2.5, 0.25
CLEAR_ODDS = 8.0  # the log odds by which an offset must beat both no turn at all and every other offset
RIVAL_S = 1.0  # nearer offsets belong to the same peak

SIZE_AGREEMENT = 0.2  # the log ratio of two boxes of one tree, once the approach is allowed for
CENTRE_NOISE = 0.15  # of a box's half-size
TURN_NOISE_RAD = np.radians(0.8)  # between two frames, of the logged yaw's change
CHANCE_RAD = 1.0  # the span over which unrelated boxes of a like size lie


@dataclass
class SeenTurns(Columns):
    """Guesses at how far the camera turned between two moments. Several may be rivals, in one group."""

    from_s: Floats
    to_s: Floats
    turn_rad: Floats
    noise_rad: Floats
    weight: Floats
    group: Ints


@dataclass(frozen=True)
class LoggedTurns:
    """One view's logged yaw and travel, summed from its first frame, in time order."""

    time_s: Floats
    yaw_rad: Floats
    travelled_m: Floats

    @classmethod
    def of(cls, track: Track) -> "LoggedTurns":
        track = track.take(np.unique(track.time_s, return_index=True)[1])
        step_deg = wrap_deg(np.diff(track.yaw_deg))
        step_deg[~(abs(step_deg) < JUMP_DEG) | (np.diff(track.time_s) > LONGEST_STEP_S)] = 0
        return cls(track.time_s, np.radians(np.r_[0, step_deg.cumsum()]), distances_along_m(track.path_m()))

    def turn_rad(self, from_s: Floats, to_s: Floats) -> Floats:
        before, after = (np.interp(each, self.time_s, self.yaw_rad) for each in (from_s, to_s))
        turn: Floats = after - before
        return turn

    def corners_s(self) -> Floats:
        """Rows of start and end, sharpest first."""
        ends = np.searchsorted(self.travelled_m, self.travelled_m + CORNER_M).clip(max=len(self.time_s) - 1)
        turn, corners = abs(self.yaw_rad[ends] - self.yaw_rad), list[tuple[float, float]]()
        while len(corners) < MOST_CORNERS and turn.max() > np.radians(CORNER_DEG):
            start = turn.argmax()
            corners.append((self.time_s[start], self.time_s[ends[start]]))
            turn[abs(self.travelled_m - self.travelled_m[start]) < 1.5 * CORNER_M] = 0
        return np.reshape(corners, (-1, 2))

    def doubt_s(self) -> float:
        """Offsets this small may be the measurement's own error."""
        corners_s = self.corners_s()
        return max(DOUBT_S, DOUBT_M / CORNER_M * float(np.median(corners_s[:, 1] - corners_s[:, 0])))


TurnsWithin = Callable[[Floats], SeenTurns | None]
"""Measures the camera's turns within rows of start and end."""


def clock_offset_s(logged: LoggedTurns, seen_within: TurnsWithin) -> float | None:
    """The seconds to add to the camera's clock: 0 if it is right, and None if no corner tells."""
    corners_s = logged.corners_s()
    if not len(corners_s):
        return None
    offset_s = None
    for margin_s in (MARGIN_S, REACH_S):  # most clocks are right, which a few frames can show
        seen = seen_within(corners_s + np.array([-margin_s, margin_s]))
        offset_s = _best_offset_s(logged, seen) if seen else None
        if offset_s is not None and abs(offset_s) <= logged.doubt_s():
            return 0.0
    return offset_s


def _best_offset_s(logged: LoggedTurns, seen: SeenTurns) -> float | None:
    starts = np.flatnonzero(np.diff(seen.group, prepend=-1))

    def odds(turn_rad: Floats) -> Floats:
        density = np.exp(-0.5 * ((turn_rad - seen.turn_rad) / seen.noise_rad) ** 2) / (2.5 * seen.noise_rad)
        total: Floats = np.log1p(CHANCE_RAD * np.add.reduceat(seen.weight * density, starts, -1)).sum(-1)
        return total

    offsets_s = np.arange(-REACH_S, REACH_S + STEP_S, STEP_S)
    fit = odds(logged.turn_rad(seen.from_s + offsets_s[:, None], seen.to_s + offsets_s[:, None]))
    best = fit.argmax()
    peak = abs(offsets_s - offsets_s[best]) <= max(RIVAL_S, 3 * logged.doubt_s())
    rivals = fit[~peak]
    if fit[best] - CLEAR_ODDS < rivals.max(initial=odds(np.zeros(len(seen)))) or best in (0, len(fit) - 1):
        return None
    # Frames are far apart next to the step, so the peak has a flat top.
    return round(float(np.average(offsets_s, weights=peak * np.exp((fit - fit[best]) / 2))), 2)


def within(time_s: Floats, spans_s: Floats) -> Mask:
    return np.asarray(((time_s[:, None] >= spans_s[:, 0]) & (time_s[:, None] <= spans_s[:, 1])).any(1))


def turns_from_boxes(runs: Sequence[Sequence[Observation]], logged: LoggedTurns) -> SeenTurns | None:
    """Each run is consecutive frames of one view. Any like box of the frame before may be the same tree."""
    parts = [_turns_between(before, after, logged) for run in runs for before, after in pairwise(run)]
    groups = 0
    for part in parts:
        part.group += groups
        groups = part.group.max(initial=groups) + 1
    return stacked(parts) if parts else None


def _turns_between(before: Observation, after: Observation, logged: LoggedTurns) -> SeenTurns:
    old, new = before.edges, after.edges
    old_size, new_size = np.maximum(old.half_size_rad, 1e-3), np.maximum(new.half_size_rad, 1e-3)
    range_m = street_range_m(old_size)[:, None]
    expected = before.origin_m + range_m * old.ray - after.origin_m
    nearer = range_m / np.maximum(np.linalg.norm(expected, axis=1, keepdims=True), 1)
    # As east * 1j + north, a direction's angle is its bearing.
    was, due, now = (rays[:, :2] @ (1j, 1) for rays in (old.ray, expected, new.ray))
    unlike = np.log(new_size[:, None] / (old_size * nearer)) / np.hypot(SIZE_AGREEMENT, np.log(nearer) / 2)
    weight = np.exp(-0.5 * (unlike**2).sum(2))
    b, a = np.nonzero(weight > 0.05)
    parallax_rad = np.angle(due / was)[a]
    noise_rad = np.hypot(RANGE_SPREAD * parallax_rad, CENTRE_NOISE * new_size[b, 1])
    from_s, to_s = (np.full(len(a), each.frame.pose.time_s, float) for each in (before, after))
    turn_rad = logged.turn_rad(from_s, to_s) + np.angle(due[a] / now[b])
    return SeenTurns(from_s, to_s, turn_rad, np.hypot(noise_rad, TURN_NOISE_RAD), weight[b, a], b)
