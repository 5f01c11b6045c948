"""The surface of crowns, roofs and ground, measured by a plane sweep.

The ground is worked in square tiles. At each trial level the pictures that show a place are laid over one
another, and the surface is the level at which they agree best.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from edge.arrays import Floats, Image, Ints, Mask
from edge.geometry.camera import Camera
from edge.reconstruction.poses import Placement

TILE_M = 64.0
CELL_M = 0.5
CELLS = round(TILE_M / CELL_M)
PATCHES = 2  # each way in a tile. Each is swept with the pictures that show it best
MARGIN_CELLS = 6
VIEWS = 6  # of a patch: further ones see the crowns' other sides
DISTINCT_VIEW = 0.1  # camera heights between two views, under which the second adds less
TEXTURE_PX = 7  # brightness and contrast are evened out over this window
WINDOW_CELLS = 3
LEVEL_STEP_M, MOST_LEVELS = 1.0, 40
STEP_COST, JUMP_COST = 0.08, 0.5  # in correlation: for neighbouring cells one level apart, and for more
LEAST_CORRELATION = 0.2  # under it, a cell's level is its neighbours' guess
LEAST_SPREAD = 0.06  # camera heights: views from closer together give no depth


@dataclass(frozen=True)
class SolvedPicture:
    """A small picture of a frame whose pose is solved."""

    image: Image
    camera: Camera
    placement: Placement
    gain: Floats
    """What each channel must be multiplied by to match the other frames."""

    @cached_property
    def _pinhole(self) -> tuple[Image, Floats]:
        camera = self.camera.resized(*self.image.shape[1::-1])
        intrinsics, maps = _undistortion(camera)
        image = cv2.remap(self.image, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        camera_from_world = self.placement.world_from_camera.T
        shift = -camera_from_world @ self.placement.position_m
        return image, intrinsics @ np.column_stack([camera_from_world, shift])

    @property
    def undistorted(self) -> Image:
        return self._pinhole[0]

    @property
    def projection(self) -> Floats:
        """From east, north, up and 1 to the undistorted picture, whose first pixel's centre is at zero."""
        return self._pinhole[1]

    @cached_property
    def texture(self) -> Floats:
        grey = cv2.cvtColor(self.undistorted, cv2.COLOR_BGR2GRAY).astype(np.float32)
        grey = cv2.GaussianBlur(grey, (3, 3), 0)
        detail = grey - cv2.blur(grey, (TEXTURE_PX, TEXTURE_PX))
        texture: Floats = detail / np.sqrt(cv2.blur(detail * detail, (TEXTURE_PX, TEXTURE_PX)) + 2)
        return texture


@lru_cache(4)
def _undistortion(camera: Camera) -> tuple[Floats, tuple[Ints, Ints]]:
    """An ideal lens that sees no more than the real one, and the maps from its pixels to the real one's."""
    intrinsics = np.array([[camera.fx, 0, camera.cx - 0.5], [0, camera.fy, camera.cy - 0.5], [0, 0, 1]])
    build = cv2.fisheye.initUndistortRectifyMap if camera.model == "fisheye" else cv2.initUndistortRectifyMap
    distortion, size = np.array(camera.distortion or (0.0,) * 4), (camera.width, camera.height)
    return intrinsics, build(intrinsics, distortion, np.eye(3), intrinsics, size, cv2.CV_16SC2)


def grid_to_world(west_m: float, north_m: float, cell_m: float) -> Floats:
    """From a cell's column, row and 1 to its centre's east, north and 1. Row 0 is the northernmost."""
    return np.array([[cell_m, 0, west_m + cell_m / 2], [0, -cell_m, north_m - cell_m / 2], [0, 0, 1]])


def shows(picture: SolvedPicture, points_m: Floats) -> Floats:
    """How far inside the picture each point lies: 1 at its centre, 0 at its edge, and less outside."""
    x, y, depth = (points_m @ picture.projection[:, :3].T + picture.projection[:, 3]).T
    height, width = picture.image.shape[:2]
    depth = np.maximum(depth, 1e-6)
    inside: Floats = 1 - np.maximum(
        abs(2 * x / depth / (width - 1) - 1), abs(2 * y / depth / (height - 1) - 1)
    )
    return inside


def measure_tile(
    column: int, row: int, pictures: Sequence[SolvedPicture], low_m: float, high_m: float
) -> tuple[Floats, Floats]:
    """The tile's levels, found between `low_m` and `high_m`, and the correlation that each rests on."""
    count = min(math.ceil((high_m - low_m) / LEVEL_STEP_M) + 1, MOST_LEVELS)
    levels_m, side = np.linspace(low_m, high_m, max(count, 3)), CELLS // PATCHES
    correlation = np.zeros((CELLS + 2 * MARGIN_CELLS,) * 2 + (len(levels_m),), np.float32)
    for down in range(PATCHES):
        for right in range(PATCHES):
            west_m = column * TILE_M + (right * side - MARGIN_CELLS) * CELL_M
            north_m = (row + 1) * TILE_M - (down * side - MARGIN_CELLS) * CELL_M
            swept = _sweep(
                grid_to_world(west_m, north_m, CELL_M), side + 2 * MARGIN_CELLS, pictures, levels_m
            )
            top, left = (MARGIN_CELLS * (each > 0) for each in (down, right))
            end = side + 2 * MARGIN_CELLS
            correlation[down * side + top : down * side + end, right * side + left : right * side + end] = (
                swept[top:, left:]
            )
    inner = np.s_[MARGIN_CELLS:-MARGIN_CELLS, MARGIN_CELLS:-MARGIN_CELLS]
    cost = _smoothed(-correlation)
    best = cost.argmin(2).clip(1, len(levels_m) - 2)[..., None]
    below, at, above = (np.take_along_axis(correlation, best + step, 2)[..., 0] for step in (-1, 0, 1))
    between = np.clip((above - below) / np.maximum(2 * (2 * at - above - below), 0.05), -0.5, 0.5)
    up_m = levels_m[0] + (best[..., 0] + between) * (levels_m[1] - levels_m[0])
    return cv2.medianBlur(up_m.astype(np.float32), 3)[inner], cv2.blur(at, (3, 3))[inner]


def _best_views(pictures: Sequence[SolvedPicture], probes_m: Floats) -> list[SolvedPicture]:
    """Those that look most nearly straight down on the probes, from different places, and cover them all."""
    inside = np.array([shows(picture, probes_m) > 0 for picture in pictures])
    positions_m = np.array([picture.placement.position_m for picture in pictures])
    towards = positions_m[:, None] - probes_m
    steepness = towards[..., 2] ** 2 / (towards * towards).sum(2)
    worth, novelty, views = inside * steepness**2, np.ones(len(pictures)), np.zeros(len(probes_m))
    chosen: list[int] = []
    while len(chosen) < VIEWS:
        gains = worth @ 0.7**views * novelty
        if gains.max() <= 0:
            break
        chosen.append(int(gains.argmax()))
        views += inside[chosen[-1]]
        apart = (
            np.linalg.norm(positions_m - positions_m[chosen[-1]], axis=1)
            / pictures[chosen[-1]].placement.drop_m
        )
        novelty = np.minimum(novelty, apart / DISTINCT_VIEW * (apart > LEAST_SPREAD))
    return [pictures[each] for each in chosen]


def _sweep(world_from_cell: Floats, side: int, pictures: Sequence[SolvedPicture], levels_m: Floats) -> Floats:
    """(side, side, levels): the mean correlation between pairs of views."""
    cells = np.stack(np.meshgrid(*[np.linspace(0.15, 0.85, 3) * side] * 2, [1.0]), -1).reshape(-1, 3)
    views = _best_views(pictures, cells @ world_from_cell.T * (1, 1, levels_m[len(levels_m) // 4]))
    total, squares, count = np.zeros((3, len(levels_m) * side, side), np.float32)
    warped = np.empty((len(levels_m), side, side), np.float32)
    for view in views if len(views) > 1 else ():
        homographies = np.tile(view.projection[:, [0, 1, 3]] @ world_from_cell, (len(levels_m), 1, 1))
        homographies[:, :, 2] += levels_m[:, None] * view.projection[:, 2]
        for homography, out in zip(homographies, warped, strict=True):
            cv2.warpPerspective(
                view.texture, homography, (side, side), out, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            )
        stack = warped.reshape(total.shape)
        total += stack
        cv2.accumulateSquare(stack, squares)
        count += stack != 0
    window = (WINDOW_CELLS, WINDOW_CELLS)
    # The square of a sum holds the product of every pair. Few pairs agree by chance, so they count for less.
    correlation = cv2.blur(total * total - squares, window) / (cv2.blur(squares * (count - 1), window) + 1)
    return correlation.reshape(warped.shape).transpose(1, 2, 0)


def _smoothed(cost: Floats) -> Floats:
    """Semi-global matching: each cell's costs, with those of the cheapest paths to it from four sides."""
    paths = np.stack([cost, cost[::-1], cost.swapaxes(0, 1), cost.swapaxes(0, 1)[::-1]], 1)
    paths = np.ascontiguousarray(paths.transpose(0, 3, 1, 2))  # along, level, direction, across
    for before, here in itertools.pairwise(paths):
        relative = before - before.min(0)
        cheapest, stepped = np.minimum(relative, JUMP_COST), relative + STEP_COST
        np.minimum(cheapest[1:], stepped[:-1], out=cheapest[1:])
        np.minimum(cheapest[:-1], stepped[1:], out=cheapest[:-1])
        here += cheapest
    down, across = paths[:, :, 0] + paths[::-1, :, 1], paths[:, :, 2] + paths[::-1, :, 3]
    total: Floats = down.transpose(0, 2, 1) + across.transpose(2, 0, 1)
    return total


WIDEST_OBJECT_M = 40.0  # a patch of crowns or roofs that is wider is taken for a hill
GROUND_SLACK_M = 1.0  # by which ground may stand above the lowest level around it
GROUND_ROUGHNESS_M = 0.25  # a lawn or a field is smoother than this, and a canopy is not
GROUND_REACHES_M = (4.0, 10.0)  # the nearest ground is used, if enough shows
LEAST_GROUND = 0.06  # of the area within reach
RAY_STEP_M = 0.5


@dataclass(frozen=True)
class Surface:
    """Levels on a grid of CELL_M, whose first row is the northernmost. NaN where nothing was measured."""

    up_m: Floats
    west_m: float
    north_m: float

    def cells(self, east_north_m: Floats) -> tuple[Ints, Ints]:
        """Rows and columns. Places outside get the nearest cell's."""
        rows = ((self.north_m - east_north_m[..., 1]) / CELL_M).astype(int)
        columns = ((east_north_m[..., 0] - self.west_m) / CELL_M).astype(int)
        return rows.clip(0, self.up_m.shape[0] - 1), columns.clip(0, self.up_m.shape[1] - 1)

    @cached_property
    def filled_m(self) -> Floats:
        return filled(self.up_m)

    @cached_property
    def _span_m(self) -> tuple[float, float]:
        return float(self.filled_m.min()), float(self.filled_m.max())

    def ranges_m(self, origin_m: Floats, rays: Floats) -> tuple[Floats, Mask]:
        """How far each downward ray goes before it meets the surface, and whether that was measured there."""
        low_m, high_m = self._span_m
        levels_m = np.arange(min(high_m, origin_m[2] - 2), low_m - 2 * RAY_STEP_M, -RAY_STEP_M)
        ranges_m = (origin_m[2] - levels_m) / -rays[:, 2:]
        cells = self.cells(origin_m[:2] + ranges_m[..., None] * rays[:, None, :2])
        first = np.arange(len(rays)), (self.filled_m[cells] >= levels_m).argmax(1)
        return ranges_m[first], np.isfinite(self.up_m[cells[0][first], cells[1][first]])

    def levels_within(self, centres_m: Floats, radii_m: Floats) -> Floats:
        """(N, samples): in rising order, with NaN last, for places spread evenly over each circle."""
        turns = np.arange(48) + 0.5
        disc = np.sqrt(turns / len(turns)) * np.exp(2.399963j * turns)  # a sunflower's pattern
        places_m = centres_m[:, None, :2] + radii_m[:, None, None] * np.column_stack([disc.real, disc.imag])
        return np.sort(self.up_m[self.cells(places_m)], 1)

    def ground_m(self, east_north_m: Floats) -> Floats:
        """The bare ground's level. NaN where none shows nearby."""
        rows, columns = self.cells(east_north_m)
        ground: Floats = self._ground_m[rows // 2, columns // 2]
        return ground

    @cached_property
    def _ground_m(self) -> Floats:
        """On cells twice as wide. An opening takes away what stands on the ground, and keeps its slope."""
        up_m, known = cv2.medianBlur(self.filled_m, 5)[::2, ::2], np.isfinite(self.up_m[::2, ::2])
        side = round(WIDEST_OBJECT_M / CELL_M / 2) | 1
        lowest_m = cv2.erode(np.where(known, cv2.medianBlur(up_m, 5), np.float32(1e6)), np.ones((side, side)))
        opened_m = cv2.dilate(np.where(lowest_m < 1e6, lowest_m, np.float32(-1e6)), np.ones((side, side)))
        rough_m = cv2.blur(abs(up_m - cv2.blur(up_m, (5, 5))), (3, 3))
        bare = (known & (up_m < opened_m + GROUND_SLACK_M) & (rough_m < GROUND_ROUGHNESS_M)).astype(np.float32)
        ground_m = np.full(up_m.shape, np.nan, np.float32)
        for reach_m in reversed(GROUND_REACHES_M):
            share, above_m = (
                cv2.GaussianBlur(each, (0, 0), reach_m / CELL_M / 2) for each in (bare, bare * (up_m - opened_m))
            )
            enough = share > LEAST_GROUND
            ground_m[enough] = opened_m[enough] + above_m[enough] / share[enough]
        return ground_m


def filled(up_m: Floats) -> Floats:
    """With each hole filled smoothly from around it. Something must be known."""
    known = np.isfinite(up_m)
    if known.all():
        return up_m
    half = tuple(math.ceil(side / 2) for side in up_m.shape[::-1])
    total, share = (
        cv2.resize(each, half, interpolation=cv2.INTER_AREA)
        for each in (np.where(known, up_m, np.float32(0)), known.astype(np.float32))
    )
    coarse_m = filled(total / np.where(share > 0, share, np.float32(np.nan)))
    return np.where(known, up_m, cv2.resize(coarse_m, up_m.shape[::-1]))
