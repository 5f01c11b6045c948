"""The keyframe rule: a frame is a keyframe once the camera has moved or turned enough since the last one.

Only keyframes adjust poses and give crops. Recordings and live cameras apply the rule before they decode or
detect. The mapper applies it to sightings that were detected elsewhere.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from edge.arrays import Floats, Ints, Mask
from edge.geometry.camera import Camera

AERIAL_VIEWS = 4.5  # of each tree along the track: enough to triangulate it and to outvote a false box
STREET_STEP_M = 2.0  # a roadside tree is seen from about ten places; less is lost in GPS jitter
WIDEST_FOOTPRINT = 1.5  # times the range; a wider lens sees the rest too obliquely to count
AERIAL_TURN_DEG = 45.0  # turning on the spot brings little new ground into view
STREET_TURN_DEG = 15.0  # a few views of each tree while rounding a corner
AERIAL_PHOTO_STEPS = 0.4  # a photo was taken on purpose, so only one far too close is dropped
STREET_PHOTO_STEPS = 0.5
INTRA_FRAME_STEPS = (0.75, 1.5)  # an intra frame this early or late beats decoding a run of frames
# To reach a frame, a decoder must pass through all since the last intra frame. So on a street, keyframes
# crowd into the start of each group of pictures, and its end is never decoded. A longer gap loses trees.
SKIPPED_SHARE, LONGEST_SKIP_STEPS = 0.4, 2.0
CROWDED_STEPS = (0.5, 0.8)  # between those keyframes, so that there are as many as before
COARSEST_FRAME_STEPS = 0.3  # frames that lie further apart are so few that crowding would detect nearly all
SKIP_SLACK = 0.08  # steps: about half a frame, so that rounding adds no keyframe
CROWDED_WITHIN_STEPS = 6.0  # of the group's end
FIRST_SEARCH = 128  # frames examined at once; doubled through a standstill

# Sightings from a table cost nothing to detect, so their keyframes are closer together.
SIGHTINGS_AERIAL_STEP = 0.07  # of the footprint's short side: closer frames would all give one view
SIGHTINGS_WIDEST_FOOTPRINT = 1.2
SIGHTINGS_SHORTEST_AERIAL_STEP_M = 1.0
SIGHTINGS_STREET_STEP_M = 0.9
SIGHTINGS_BEARINGS_STEP_M = 0.2
SIGHTINGS_TURN_DEG = 20.0  # a camera that has turned this far sees new trees, however little it has moved


@dataclass(frozen=True)
class KeyframeRule:
    step_m: float
    turn_deg: float
    due_steps: float = 1.0
    """How many steps after the last keyframe the next one is due."""
    crowds: bool = False
    """Whether a video's keyframes may be uneven, to save decoding."""

    def steps(self, moved_m: ArrayLike, turned_deg: ArrayLike) -> Floats:
        """How far a frame, or each of many, is from the last keyframe. A full move or a full turn is 1.

        The last axis of `moved_m` holds east, north and perhaps up, and that of `turned_deg` any angles.
        """
        turned = np.abs((np.asarray(turned_deg) + 180) % 360 - 180).max(-1, initial=0)
        moved = np.linalg.norm(np.asarray(moved_m), axis=-1)
        steps: Floats = np.maximum(moved / self.step_m, turned / self.turn_deg)
        return steps

    def is_due(self, moved_m: ArrayLike, turned_deg: ArrayLike) -> bool:
        return bool(self.steps(moved_m, turned_deg) >= self.due_steps)


def rule_for_pictures(camera: Camera, range_m: float | None, stills: bool) -> KeyframeRule:
    """For frames that are still to be detected. `range_m` is to the canopy, and None on a street."""
    if range_m is None:
        return KeyframeRule(STREET_STEP_M, STREET_TURN_DEG, STREET_PHOTO_STEPS if stills else 1, crowds=True)
    return KeyframeRule(aerial_step_m(camera, range_m), AERIAL_TURN_DEG, AERIAL_PHOTO_STEPS if stills else 1)


def rule_for_sightings(camera: Camera | None, drop_m: float | None) -> KeyframeRule:
    """For frames that come detected. Bare bearings have no camera, and a street has no drop to the canopy."""
    if camera is None:
        return KeyframeRule(SIGHTINGS_BEARINGS_STEP_M, math.inf)
    if drop_m is None:
        return KeyframeRule(SIGHTINGS_STREET_STEP_M, SIGHTINGS_TURN_DEG)
    step_m = SIGHTINGS_AERIAL_STEP * drop_m * min(_footprint(camera), SIGHTINGS_WIDEST_FOOTPRINT)
    return KeyframeRule(max(step_m, SIGHTINGS_SHORTEST_AERIAL_STEP_M), SIGHTINGS_TURN_DEG)


def aerial_step_m(camera: Camera, range_m: float) -> float:
    """How far a drone flies from one keyframe to the next."""
    return max(min(_footprint(camera), WIDEST_FOOTPRINT) * range_m / AERIAL_VIEWS, STREET_STEP_M)


def _footprint(camera: Camera) -> float:
    """The picture's shorter side at a range of 1, which holds whichever way the camera faces."""
    return min(camera.width / camera.fx, camera.height / camera.fy)


@dataclass(frozen=True)
class KeyframeSearch:
    """Applies the rule to a recording, all of whose poses are known beforehand. Rows are in time order."""

    path_m: Floats
    angles_deg: Floats
    """Yaw and pitch."""
    intra: Mask | None
    """The frames of a video that can be decoded by themselves. None for photos."""

    def next_keyframe(self, rule: KeyframeRule, last: int, start: int) -> int:
        """The keyframe after `last`, from `start` on; the number of rows if there is none."""
        if self.intra is None:
            steps = self._steps_until(rule, last, start, rule.due_steps)
            return start + _first(steps >= rule.due_steps)
        if rule.crowds and (row := self._crowded(rule, last, start)) is not None:
            return row
        earliest, latest = INTRA_FRAME_STEPS
        steps = self._steps_until(rule, last, start, latest)
        in_time = steps[: _first(steps > latest)]
        candidates = np.flatnonzero(self.intra[start : start + len(in_time)] & (in_time >= earliest))
        if len(candidates):
            return start + int(candidates[np.abs(steps[candidates] - rule.due_steps).argmin()])
        return start + _first(steps >= rule.due_steps)

    def _crowded(self, rule: KeyframeRule, last: int, start: int) -> int | None:
        """The next keyframe, if the group of pictures ends soon, on a straight road, and is long enough."""
        group = int(self._intra_rows.searchsorted(start))
        if not 0 < group < len(self._intra_rows):
            return None
        first, end = self._intra_rows[group - 1 : group + 1].tolist()
        length, left = rule.steps(self.path_m[end] - self.path_m[[first, last]], [[0]])
        skip = min(SKIPPED_SHARE * length, LONGEST_SKIP_STEPS)
        if skip <= 1 or length > COARSEST_FRAME_STEPS * (end - first):
            return None
        if not INTRA_FRAME_STEPS[0] <= left <= CROWDED_WITHIN_STEPS:
            return None
        ahead = slice(start, end + 1)
        if rule.steps([0], self.angles_deg[ahead] - self.angles_deg[last]).max() > INTRA_FRAME_STEPS[1]:
            return None
        steps = rule.steps(self.path_m[ahead] - self.path_m[last], [0])
        if steps.max() <= skip + SKIP_SLACK:
            return int(end)
        closest, furthest = CROWDED_STEPS
        span = steps.max() - skip
        return start + _first(steps >= max(span / math.ceil(span / furthest) - SKIP_SLACK, closest))

    @cached_property
    def _intra_rows(self) -> Ints:
        assert self.intra is not None
        return np.flatnonzero(self.intra)

    def _steps_until(self, rule: KeyframeRule, last: int, start: int, enough: float) -> Floats:
        """The steps from `last` to each frame from `start` on, at least until one exceeds `enough`."""
        count = FIRST_SEARCH
        while True:
            ahead = slice(start, start + count)
            moved_m = self.path_m[ahead] - self.path_m[last]
            steps = rule.steps(moved_m, self.angles_deg[ahead] - self.angles_deg[last])
            if len(steps) < count or steps.max() > enough:
                return steps
            count *= 2


def _first(mask: Mask) -> int:
    return int(mask.argmax()) if mask.any() else len(mask)
