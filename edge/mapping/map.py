"""The map: each pass's landmarks are joined to those already there, so that a tree is logged only once."""

from collections import deque
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from edge.arrays import Floats, Ints, Mask, stacked
from edge.geometry.geodesy import offsets_m, positions_at
from edge.inference.model_folder import Label
from edge.mapping.landmarks import GPS_SHARED, Landmarks, fused, same_pass, shared_frames
from edge.mapping.registration import best_pairs, vote_on_offset
from edge.mapping.sensors import Sensor

REACH_M = 8.0  # the farthest that two passes may put one tree apart
OFFSET_BLUR_M = 0.4  # how well trees agree once two passes' common offset is taken out
CENTRE_NOISE = 0.09  # of a crown's width: its apparent centre moves with the viewpoint and the light
CROWN_AGREEMENT = 0.2  # the log ratio of two passes' widths of one crown
ONE_CROWN = 0.3  # of its width: centres this close are one tree, even if a detector boxed it twice at once
SHARP_M = 1.0  # landmarks known at least this well vote on the offset
OFFSET_VOTERS = 40  # the latest landmarks, whose neighbours vote
JOIN_ROUNDS = 3  # a landmark joins one other a round


class LandmarkStore(Protocol):
    """Holds the map's landmarks, so that they need not stay in memory."""

    labels: list[Label]
    """What each column of the landmarks' votes means."""

    def near(self, positions: Floats, reach_m: float) -> Landmarks:
        """All the landmarks within reach of any of the positions, and perhaps some more."""
        ...


@dataclass(frozen=True)
class Joined:
    landmarks: Landmarks
    """Those that are new or have changed."""
    absorbed: dict[int, int]
    """For each landmark that was fused into another, the id of that other."""

    def present_ids(self, landmarks: Ints) -> Ints:
        return np.array([self.absorbed.get(each, each) for each in landmarks.tolist()])


class LandmarkMap:
    def __init__(self, store: LandmarkStore, sensor: Sensor) -> None:
        self._store = store
        self._sensor = sensor
        self._offset_votes: deque[tuple[int, Floats]] = deque()
        self._offset_m: Floats | None = None

    @property
    def offset_votes(self) -> list[Any]:
        """The latest votes on how far this pass lies from the map, as JSON: `[voters, offsets]` a batch."""
        return [[voters, shifts.tolist()] for voters, shifts in self._offset_votes]

    @offset_votes.setter
    def offset_votes(self, offset_votes: list[Any]) -> None:
        self._offset_votes = deque((voters, np.reshape(shifts, (-1, 2))) for voters, shifts in offset_votes)
        self._estimate_offset()

    def join(self, passed: Landmarks) -> Joined:
        """Fuses a pass's landmarks with their twins, on the map or in the pass. The caller stores them."""
        pool, at_m, origin = self._with_neighbours(passed)
        fresh = np.arange(len(pool)) < len(passed)
        self._vote(pool, at_m, len(passed))
        absorbed: dict[int, int] = {}
        shifted = fresh.copy()
        for _ in range(JOIN_ROUNDS):
            a, b = self._pairs(pool, at_m, fresh, shifted)
            if not len(a):
                break
            both, step_m = fused(pool[a], pool[b], at_m[b] - at_m[a], self._store.labels)
            gone = np.maximum(pool.landmark[a], pool.landmark[b])
            absorbed.update(zip(gone.astype(int).tolist(), both.landmark.astype(int).tolist(), strict=True))
            rest, joined = np.ones(len(pool), bool), np.ones(len(a), bool)
            rest[a] = rest[b] = False
            pool, at_m = stacked([pool[rest], both]), np.concatenate([at_m[rest], at_m[a] + step_m])
            fresh = np.concatenate([fresh[rest], joined])
            shifted = np.concatenate([shifted[rest], shifted[a] & shifted[b]])
        result = pool[fresh]
        result.latitude, result.longitude = positions_at(origin, at_m[fresh]).T
        for old in absorbed:
            while absorbed[old] in absorbed:
                absorbed[old] = absorbed[absorbed[old]]
        return Joined(result, absorbed)

    def are_new(self, passing: Landmarks) -> Mask:
        """Which would be new trees, if they were joined now."""
        pool, at_m, _ = self._with_neighbours(passing)
        fresh = np.arange(len(pool)) < len(passing)
        a, b = self._pairs(pool, at_m, fresh, fresh)
        new = np.ones(len(passing), bool)
        new[a[pool.confirmed[b]]] = False
        return new

    def _with_neighbours(self, passed: Landmarks) -> tuple[Landmarks, Floats, tuple[float, float]]:
        pool = stacked([passed, self._store.near(passed.positions, REACH_M)])
        origin = (float(passed.latitude[0]), float(passed.longitude[0]))
        return pool, offsets_m(origin, pool.positions), origin

    def _vote(self, pool: Landmarks, at_m: Floats, count: int) -> None:
        """Finds how far this pass lies from the map hereabouts, which can exceed the gap between trees."""
        sharp = (pool.worst_variance < SHARP_M**2) & (pool.views >= np.minimum(pool.fewest_views, 2))
        voters = np.flatnonzero(sharp[:count])
        a, b = _within_reach(at_m, voters, count + np.flatnonzero(sharp[count:]))
        apart = ~same_pass(pool[a], pool[b])
        self._offset_votes.append((len(voters), (at_m[b] - at_m[a])[apart]))
        while sum(voters for voters, _ in self._offset_votes) - self._offset_votes[0][0] >= OFFSET_VOTERS:
            self._offset_votes.popleft()
        self._estimate_offset()

    def _estimate_offset(self) -> None:
        if self._offset_votes:
            peak = vote_on_offset(
                np.concatenate([shifts for _, shifts in self._offset_votes]), OFFSET_BLUR_M, REACH_M
            )
            self._offset_m = peak.offset if peak.clear else None

    def _pairs(self, pool: Landmarks, at_m: Floats, fresh: Mask, shifted: Mask) -> tuple[Ints, Ints]:
        """The rows of fresh landmarks and of their twins. `shifted` rows still have this pass's offset."""
        a, b = _within_reach(at_m, np.flatnonzero(fresh), np.arange(len(pool)))
        once = (a > b) | ~fresh[b]
        a, b = a[once], b[once]
        one, other = pool[a], pool[b]
        gap = at_m[b] - at_m[a]
        alone = same_pass(one, other) & (one.passes <= 1) & (other.passes <= 1)
        slack = OFFSET_BLUR_M**2 + (CENTRE_NOISE * np.nan_to_num(np.fmax(one.crown_m, other.crown_m))) ** 2
        if self._offset_m is None:
            slack += np.where(alone, 0.0, (1 - GPS_SHARED) * (one.gps_variance + other.gps_variance))
        else:
            gap -= self._offset_m * (~alone * (shifted[a].astype(int) - shifted[b]))[:, None]
        east = one.variance_east + other.variance_east + slack
        north = one.variance_north + other.variance_north + slack
        both = one.covariance + other.covariance
        determinant = east * north - both * both
        gap_east, gap_north = gap.T
        distance2 = (
            north * gap_east**2 - 2 * both * gap_east * gap_north + east * gap_north**2
        ) / determinant
        crowns = np.maximum(one.crown_m, 0.1), np.maximum(other.crown_m, 0.1)
        size_variance = (
            CROWN_AGREEMENT**2 + 4 / one.size_weight / crowns[0] ** 2 + 4 / other.size_weight / crowns[1] ** 2
        )
        size_distance2 = np.nan_to_num(np.log(crowns[0] / crowns[1]) ** 2 / size_variance)
        # Log odds of one tree against two: from position, then crown width, then frames that saw both.
        # The first two errors follow Student's t, with 8 and 2 degrees of freedom.
        odds = -np.log(2 * np.pi * np.sqrt(determinant) * self._sensor.trees_per_m2)
        odds -= 5 * np.log1p(distance2 / 8)
        odds += 0.5 - 1.5 * np.log1p(size_distance2 / 2)
        odds -= shared_frames(one, other) * (1 + 6 / np.minimum(one.views, other.views))
        inside = np.hypot(*gap.T) < ONE_CROWN * np.fmax(one.crown_m, other.crown_m)
        odds[inside] = np.maximum(odds[inside], 0.01)
        chosen = best_pairs(a, b, odds)
        return a[chosen], b[chosen]


def _within_reach(at_m: Floats, these: Ints, those: Ints) -> tuple[Ints, Ints]:
    east, north = at_m.T.astype(np.float32)
    a, b = np.nonzero(abs(east[these, None] - east[those]) < REACH_M)
    a, b = these[a], those[b]
    near = np.hypot(east[a] - east[b], north[a] - north[b]) < REACH_M
    return a[near], b[near]
