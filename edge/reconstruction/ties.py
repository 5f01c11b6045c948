"""Tying a new frame to the earlier ones that overlap it, on its own strip and on others."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from edge.arrays import Floats, Ints
from edge.geometry.camera import Camera
from edge.geometry.pose import PosedFrame
from edge.reconstruction.features import (
    POSE_SLACK,
    XY_SCALE,
    Features,
    Grounded,
    fit_similarity,
    image_points,
    match_anywhere,
    match_nearby,
    on_level_ground,
)
from edge.reconstruction.imagery import Imagery
from edge.reconstruction.placement import NO_TIES, Placement, Ties
from edge.reconstruction.poses import PoseSolver

CANDIDATES = 48  # the nearest frames, among which partners are chosen
LEAST_OVERLAP = 0.08  # of the new frame's ground
DISTINCT_VIEW = 0.3  # camera heights between two partners, under which the second adds less
SEARCHES = 3  # partners a frame that may be searched all over, which costs several times as much
MOST_COMPARED = 750  # of a frame's strongest features: where it overlaps that much, matches are plenty
CONVINCING = 40  # matches: with fewer, the predicted pose may be what is wrong
GAIN_KEPT = 0.85  # of each frame's gain, so that errors die out instead of adding up along a strip
MOST_GAIN = 2.0
DARKEST_LEVEL = 4.0  # added to colours, so that noise in the shadows makes no wild ratios
CACHED_FRAMES = 32
SPREAD_CELLS = 6  # tie points are taken in turn from this many rows and columns of the picture
_GRID = np.stack(np.meshgrid(*[np.linspace(0.1, 0.9, 5)] * 2), -1).reshape(-1, 2) * XY_SCALE

Matches = tuple[Ints, Ints]
"""Rows of the new frame's features, and of the same ones in an earlier frame."""


@dataclass(frozen=True)
class _Prepared:
    features: Features
    colours: Floats
    """Evened out, once the frame's gain is known."""
    points: Floats
    half_view: Floats
    """Half the picture's width and height, in normalised coordinates."""


class TieFinder:
    """Holds nothing that it cannot get again from the solver and from `stored`, so a survey can resume."""

    def __init__(
        self, solver: PoseSolver, imagery: Callable[[int], Imagery | None], ties: Callable[[int], Ties]
    ) -> None:
        """`imagery` and `ties` give back those of the solver's frames, by number."""

        def earlier(number: int) -> _Prepared | None:
            kept = imagery(number)
            return _prepared(kept, solver.stated_camera(number), ties(number).gain) if kept else None

        self._solver, self._earlier = solver, lru_cache(CACHED_FRAMES)(earlier)

    def find(self, frame: PosedFrame, imagery: Imagery) -> Ties:
        """For the next keyframe. Store them, and then add the frame to the solver."""
        camera, expected = frame.camera, self._solver.expected(frame)
        assert camera
        effort, new = imagery.effort, _prepared(imagery, camera, NO_TIES.gain)
        pixel_share = 1 / effort.size(camera)[0]
        pixel, grid = pixel_share * camera.width / camera.fx, image_points(_GRID, camera)
        found: dict[int, tuple[_Prepared, Matches]] = {}
        tried: list[int] = []
        searches = 0
        while len(new.features) and len(tried) < effort.partners:
            partner = self._next_partner(expected, grid, new.half_view, tried, bool(found))
            if partner is None:
                break
            tried.append(partner)
            if not (old := self._earlier(partner)):
                continue
            where = self._solver.placement(partner)
            matches, placement = _match(new, expected, old, where, pixel), expected
            doubtful = not found or not self._solver.oriented(partner)
            if len(matches[0]) < CONVINCING and doubtful and searches < SEARCHES:
                searches += 1
                searched = _placed_by(new, expected, old, where, match_anywhere(new.features, old.features))
                if searched and len((again := _match(new, searched, old, where, pixel))[0]) > len(matches[0]):
                    matches, placement = again, searched
            if len(matches[0]):
                if not found:
                    expected = _placed_by(new, placement, old, where, matches) or placement
                found[partner] = old, matches
        if not found:
            return NO_TIES
        pairs = list(found.values())
        return Ties(
            tuple(found), _spread(new.features, pairs, effort.tie_points), pixel_share, _gain(new, pairs)
        )

    def _next_partner(
        self, expected: Placement, grid: Floats, half_view: Floats, tried: list[int], placed: bool
    ) -> int | None:
        """The frame that overlaps most, unless it stood beside one that was tried."""
        last = len(self._solver) - 1
        if not tried:
            return last if last >= 0 else None
        near = self._solver.nearest(expected.centre_m, CANDIDATES)
        cameras = self._solver.cameras[near]
        ground = expected.on_ground(grid)
        in_camera = (ground - cameras.position_m[:, None]) @ cameras.world_from_camera
        inside = (abs(in_camera[..., :2]) < half_view * in_camera[..., 2:]).all(2)
        overlap = inside.mean(1)
        if not placed:  # its yaw is in doubt, so any frame that is near enough may overlap
            apart = np.linalg.norm(cameras.position_m - expected.position_m, axis=1) / expected.drop_m
            overlap = np.maximum(overlap, 0.5 - apart / (4 * half_view.max()))
        others_m = self._solver.cameras.position_m[tried]
        gap_m = np.linalg.norm(cameras.position_m[:, None] - others_m, axis=2).min(1)
        worth = (
            overlap * np.minimum(gap_m / (DISTINCT_VIEW * expected.drop_m), 1) * (overlap >= LEAST_OVERLAP)
        )
        return int(near[worth.argmax()]) if worth.max() > 0 else None


def _prepared(imagery: Imagery, camera: Camera, gain: tuple[float, ...]) -> _Prepared:
    half_view = np.array([camera.width / camera.fx, camera.height / camera.fy]) / 2
    colours = (imagery.colours + DARKEST_LEVEL) * gain
    return _Prepared(imagery.features, colours, image_points(imagery.features.xy, camera), half_view)


def _spread(features: Features, pairs: list[tuple[_Prepared, Matches]], most: int) -> Ints:
    """`Ties.xy`: some points for each partner, from all over the picture, and seen by many if possible."""
    xy = np.zeros((len(pairs) + 1, len(features), 2), np.uint16)
    xy[0] = features.xy
    for slot, (old, (ours, theirs)) in enumerate(pairs, 1):
        xy[slot, ours] = old.features.xy[theirs]
    seen = xy[1:, :, 0] > 0
    cell = (features.xy.astype(int) * SPREAD_CELLS // XY_SCALE) @ (1, SPREAD_CELLS)
    views, turn = seen.sum(0), np.full(len(features), np.inf)
    for rows in map(np.flatnonzero, seen):
        rows = rows[np.lexsort((-views[rows], cell[rows]))]
        place_in_cell = np.arange(len(rows)) - np.searchsorted(cell[rows], cell[rows])
        rows = rows[np.lexsort((-views[rows], place_in_cell))]
        turn[rows] = np.minimum(turn[rows], np.arange(len(rows)))
    return xy[:, np.argsort(turn, kind="stable")[: min(most, np.count_nonzero(views))]]


def _gain(new: _Prepared, pairs: list[tuple[_Prepared, Matches]]) -> tuple[float, ...]:
    """From the colours of the same features in the partners, which are evened out already."""
    logs = np.log(np.concatenate([old.colours[theirs] / new.colours[ours] for old, (ours, theirs) in pairs]))
    brightness = logs.mean(1, keepdims=True)
    gain = np.exp(GAIN_KEPT * (np.median(brightness) + np.median(logs - brightness, 0)))
    return tuple(gain.clip(1 / MOST_GAIN, MOST_GAIN).tolist())


def _match(new: _Prepared, here: Placement, old: _Prepared, there: Placement, pixel: float) -> Matches:
    base = (there.position_m - here.position_m)[:2] / here.drop_m
    level_m = here.position_m[2] - here.drop_m
    ours = _grounded(new, here, there, old.half_view, level_m, here.drop_m)
    theirs = _grounded(old, there, here, new.half_view, level_m, here.drop_m)
    return match_nearby(ours, theirs, base, pixel)


def _grounded(
    frame: _Prepared, own: Placement, other: Placement, other_view: Floats, level_m: float, unit_m: float
) -> Grounded:
    """Only the features that the other frame may show."""
    ground = own.on_ground(frame.points, level_m)
    in_other = (ground - other.position_m) @ other.world_from_camera
    rows = np.flatnonzero((abs(in_other[:, :2]) < (other_view + POSE_SLACK) * in_other[:, 2:]).all(1))
    rows = rows[:MOST_COMPARED]
    east, north, _ = own.world_from_camera[:, 0]
    angle_rad = frame.features.angle[rows] * (math.tau / 256) - math.atan2(north, east)
    return Grounded(
        rows, frame.points[rows], ground[rows, :2] / unit_m, angle_rad, frame.features.descriptors[rows]
    )


def _placed_by(
    new: _Prepared, here: Placement, old: _Prepared, there: Placement, rows: Matches
) -> Placement | None:
    similarity = fit_similarity(
        on_level_ground(new.points[rows[0]], here.world_from_camera),
        on_level_ground(old.points[rows[1]], there.world_from_camera),
        fewest=8,
    )
    return here.fitted_to(there, similarity) if similarity else None
