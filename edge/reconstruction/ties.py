"""Tying a new frame to the earlier ones that overlap it, on its own strip and on others."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from edge.arrays import Floats, Ints, Mask
from edge.geometry.camera import Camera
from edge.reconstruction.features import (
    POSE_SLACK,
    Effort,
    Features,
    Grounded,
    fit_similarity,
    image_points,
    match_anywhere,
    match_nearby,
    on_level_ground,
)
from edge.reconstruction.poses import Placement, PoseSolver, Ties

CANDIDATES = 48  # the nearest frames, among which partners are chosen
LEAST_OVERLAP = 0.08  # of the new frame's ground
DISTINCT_VIEW = 0.3  # camera heights between two partners, under which the second adds less
SEARCHES = 3  # partners a frame that may be searched all over, which costs several times as much
CONVINCING = 40  # matches: with fewer, the predicted pose may be what is wrong
GAIN_KEPT = 0.85  # of each frame's gain, so that errors die out instead of adding up along a strip
MOST_GAIN = 2.0
CACHED_FRAMES = 32
SPREAD_CELLS = 6  # tie points are taken in turn from this many rows and columns of the picture
_GRID = np.stack(np.meshgrid(*[np.linspace(0.1, 0.9, 5)] * 2), -1).reshape(-1, 2)


@dataclass(frozen=True)
class _Prepared:
    features: Features
    points: Floats
    half_view: Floats
    """Half the picture's width and height, in normalised coordinates."""


class TieFinder:
    """Holds nothing that it cannot get again from the solver and from `stored`, so a survey can resume."""

    def __init__(self, solver: PoseSolver, stored: Callable[[int], Features]) -> None:
        """`stored` gives the features of the solver's frame of that number."""
        self._solver = solver
        self._earlier = lru_cache(CACHED_FRAMES)(lambda n: _prepared(stored(n), solver.stated_camera(n)))

    def find(self, expected: Placement, camera: Camera, features: Features, effort: Effort) -> Ties:
        new, pixel = _prepared(features, camera), camera.width / effort.size(camera)[0] / camera.fx
        found: dict[int, tuple[Ints, Ints]] = {}
        tried: list[int] = []
        searches, placed = 0, False
        grid = image_points(_GRID, camera)
        while len(features) and len(tried) < effort.partners:
            partner = self._next_partner(expected, grid, new.half_view, tried, placed)
            if partner is None:
                break
            tried.append(partner)
            old, where = self._earlier(partner), self._solver.placement(partner)
            rows, placement = _match(new, expected, old, where, pixel), expected
            doubtful = not placed or not self._solver.oriented(partner)
            if len(rows[0]) < CONVINCING and doubtful and searches < SEARCHES:
                searches += 1
                if searched := _placed_by(new, expected, old, where, match_anywhere(features, old.features)):
                    again = _match(new, searched, old, where, pixel)
                    if len(again[0]) > len(rows[0]):
                        rows, placement = again, searched
            if len(rows[0]):
                found[partner] = rows
                if not placed:
                    expected, placed = _placed_by(new, placement, old, where, rows) or placement, True
        return self._chosen(features, found, effort, pixel * camera.fx / camera.width)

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

    def _chosen(
        self, features: Features, found: dict[int, tuple[Ints, Ints]], effort: Effort, pixel: float
    ) -> Ties:
        """Keeps a few tie points for each partner, spread over the picture, and seen by many if possible."""
        xy = np.full((len(found) + 1, len(features), 2), np.nan, np.float32)
        xy[0] = features.xy
        for slot, (partner, (new, old)) in enumerate(found.items(), 1):
            xy[slot, new] = self._earlier(partner).features.xy[old]
        seen: Mask = np.isfinite(xy[1:, :, 0])
        cell = (features.xy * SPREAD_CELLS).astype(int) @ (1, SPREAD_CELLS)
        views, turn = seen.sum(0), np.full(len(features), np.inf)
        for rows in map(np.flatnonzero, seen):
            rows = rows[np.lexsort((-views[rows], cell[rows]))]
            place_in_cell = np.arange(len(rows)) - np.searchsorted(cell[rows], cell[rows])
            rows = rows[np.lexsort((-views[rows], place_in_cell))]
            turn[rows] = np.minimum(turn[rows], np.arange(len(rows)))
        kept = np.argsort(turn, kind="stable")[: min(effort.tie_points, np.count_nonzero(views))]
        return Ties.of(list(found), xy[:, kept], pixel, self._gain(features, found))

    def _gain(self, features: Features, found: dict[int, tuple[Ints, Ints]]) -> Floats:
        """From the colours of the same features in the partners, once those are evened out."""
        if not found:
            return np.ones(3)
        ratios = [
            (self._earlier(partner).features.colour[old] + 4.0)
            * self._solver.gain(partner)
            / (features.colour[new] + 4.0)
            for partner, (new, old) in found.items()
        ]
        logs = np.log(np.concatenate(ratios))
        brightness = logs.mean(1, keepdims=True)
        balance = np.median(logs - brightness, 0)
        gain: Floats = np.exp(GAIN_KEPT * (np.median(brightness) + balance)).clip(1 / MOST_GAIN, MOST_GAIN)
        return gain


def _prepared(features: Features, camera: Camera) -> _Prepared:
    half_view = np.array([camera.width / camera.fx, camera.height / camera.fy]) / 2
    return _Prepared(features, image_points(features.xy, camera), half_view)


def _match(
    new: _Prepared, here: Placement, old: _Prepared, there: Placement, pixel: float
) -> tuple[Ints, Ints]:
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
    east, north, _ = own.world_from_camera[:, 0]
    angle_rad = frame.features.angle_rad[rows] - math.atan2(north, east)
    return Grounded(
        rows, frame.points[rows], ground[rows, :2] / unit_m, angle_rad, frame.features.descriptors[rows]
    )


def _placed_by(
    new: _Prepared, here: Placement, old: _Prepared, there: Placement, rows: tuple[Ints, Ints]
) -> Placement | None:
    similarity = fit_similarity(
        on_level_ground(new.points[rows[0]], here.world_from_camera),
        on_level_ground(old.points[rows[1]], there.world_from_camera),
        fewest=8,
    )
    return similarity and here.fitted_to(there, similarity)
