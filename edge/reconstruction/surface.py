"""The surface of crowns, roofs and ground, measured by a plane sweep.

The ground is worked in square tiles. At each trial level the pictures that show a place are laid over one
another, and the surface is the level at which they agree best.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from edge.arrays import Floats, Image, Ints
from edge.geometry.camera import Camera
from edge.reconstruction.poses import Placement

TILE_M = 64.0
CELL_M = 0.5
CELLS = round(TILE_M / CELL_M)
PATCHES = 2  # each way in a tile. Each is swept with the pictures that show it best
MARGIN_CELLS = 6
VIEWS = 6  # of a patch: further ones see the crowns' other sides
DISTINCT_VIEW = 0.1  # camera heights between two views, under which the second adds less
TEXTURE_PX = 9  # brightness and contrast are evened out over this window
WINDOW_CELLS = 5
LEVEL_STEP_M, MOST_LEVELS = 1.0, 40
STEP_COST, JUMP_COST = 0.12, 0.7  # in correlation: for neighbouring cells one level apart, and for more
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
    for before, here in zip(paths, paths[1:], strict=False):
        relative = before - before.min(0)
        cheapest, stepped = np.minimum(relative, JUMP_COST), relative + STEP_COST
        np.minimum(cheapest[1:], stepped[:-1], out=cheapest[1:])
        np.minimum(cheapest[:-1], stepped[1:], out=cheapest[:-1])
        here += cheapest
    down, across = paths[:, :, 0] + paths[::-1, :, 1], paths[:, :, 2] + paths[::-1, :, 3]
    total: Floats = down.transpose(0, 2, 1) + across.transpose(2, 0, 1)
    return total
