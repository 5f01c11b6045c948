"""The surface of crowns, roofs and ground, measured by a plane sweep.

The ground is worked in square tiles. At each trial level the pictures that show a place are laid over one
another, and the surface is the level at which they agree best.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from edge.arrays import Floats, Image, Ints, Mask
from edge.geometry.camera import Camera
from edge.reconstruction.placement import Placement

TILE_M = 64.0
CELL_M = 0.5
CELLS = round(TILE_M / CELL_M)
PATCHES = 2  # each way in a tile. Each is swept with the pictures that show it best
MARGIN_CELLS = 6
VIEWS = 6  # wanted of each place: further ones see other sides of a crown
ENOUGH_VIEWS = 0.85  # the share of those that will do
MOST_VIEWS = 24  # of a patch, which a low flight's pictures show only a part of
DISTINCT_VIEW = 0.1  # camera heights between two views, under which the second adds less
TEXTURE_PX = 7  # brightness and contrast are evened out over this window
WINDOW_CELLS = 3
LEVEL_STEP_M, MOST_LEVELS = 1.0, 40
STEP_COST, JUMP_COST = 0.08, 0.5  # in correlation: for neighbouring cells one level apart, and for more
LEAST_CORRELATION = 0.1  # under it, a cell's level is its neighbours' guess
CHANCE_CORRELATION = 0.3  # on top of that: what a single pair of views reaches at some level by luck
CLEARER = 0.1  # in correlation: a difference that is no luck
SPECKLES_M2 = (3.0, 20.0)  # a patch that stands apart is a mismatch if tiny, or small and barely matched
SPECKLE_STEP_M = 1.5
CHECKING_VIEWS, HIDDEN_M = 10, 3.0  # that look for phantoms, and how far behind one the surface lies
LEAST_SPREAD = 0.06  # camera heights: views from closer together give no depth


@dataclass(frozen=True)
class SolvedPicture:
    """The thumbnail of a frame whose pose is solved. It is decoded only if it is used."""

    load: Callable[[], Image]
    camera: Camera
    placement: Placement
    gain: Floats
    """What each channel must be multiplied by to match the other frames."""

    def shows(self, points_m: Floats) -> Floats:
        """How far inside the picture each point lies: 1 at its centre, 0 at its edge, and less outside."""
        camera, placement = self.camera, self.placement
        x, y, depth = ((points_m - placement.position_m) @ placement.world_from_camera).T
        depth = np.maximum(depth, 1e-6)
        across = (x / depth * camera.fx + camera.cx) / camera.width
        down = (y / depth * camera.fy + camera.cy) / camera.height
        inside: Floats = 1 - np.maximum(abs(2 * across - 1), abs(2 * down - 1))
        return inside

    @cached_property
    def _pinhole(self) -> tuple[Image, Floats]:
        image = self.load()
        intrinsics, maps = _undistortion(self.camera.resized(*image.shape[1::-1]))
        image = cv2.remap(image, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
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
        grey = cv2.GaussianBlur(
            cv2.cvtColor(self.undistorted, cv2.COLOR_BGR2GRAY).astype(np.float32), (3, 3), 0
        )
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


def measure_tile(
    column: int, row: int, pictures: Sequence[SolvedPicture], low_m: float, high_m: float
) -> Floats:
    """The levels of a tile's cells, looked for between `low_m` and `high_m`. NaN where none fits."""
    count = min(math.ceil((high_m - low_m) / LEVEL_STEP_M) + 1, MOST_LEVELS)
    levels_m, side = np.linspace(low_m, high_m, max(count, 3)), CELLS // PATCHES
    # The levels are the last axis, but lie first in memory, as they are swept.
    correlation = np.zeros((len(levels_m), *(CELLS + 2 * MARGIN_CELLS,) * 2), np.float32).transpose(1, 2, 0)
    padded, pairs = side + 2 * MARGIN_CELLS, np.zeros(correlation.shape[:2], np.float32)
    for top, left in itertools.product(range(0, CELLS, side), repeat=2):
        west_m = column * TILE_M + (left - MARGIN_CELLS) * CELL_M
        north_m = (row + 1) * TILE_M - (top - MARGIN_CELLS) * CELL_M
        if (swept := _sweep(west_m, north_m, padded, pictures, levels_m)) is not None:
            # Where two patches' margins overlap, each keeps its own half.
            own = np.s_[MARGIN_CELLS * (top > 0) :, MARGIN_CELLS * (left > 0) :]
            for whole, part in zip((correlation, pairs), swept, strict=True):
                whole[top : top + padded, left : left + padded][own] = part[own]
    if not correlation.any():
        return np.full((CELLS, CELLS), np.nan, np.float32)

    # Each cell's best level, refined by a parabola through that level's correlation and its neighbours'.
    unclipped = _smoothed(-correlation).argmin(2)
    best = unclipped.clip(1, len(levels_m) - 2)[..., None]
    below, at, above = (np.take_along_axis(correlation, best + step, 2)[..., 0] for step in (-1, 0, 1))
    between = np.clip((above - below) / np.maximum(2 * (2 * at - above - below), 0.05), -0.5, 0.5)
    up_m = levels_m[0] + (best[..., 0] + between) * (levels_m[1] - levels_m[0])
    up_m = cv2.medianBlur(up_m.astype(np.float32), 3)

    # Cells are dropped if they match no better than chance, lie at the sweep's limit, or stand apart.
    agreement = cv2.blur(at, (3, 3))
    lead = agreement - LEAST_CORRELATION - CHANCE_CORRELATION / np.sqrt(np.maximum(pairs, 0.1))
    up_m[(lead < 0) | (unclipped != best[..., 0])] = np.nan
    corner_m = np.array([column, row + 1]) * TILE_M + np.array([-1, 1]) * MARGIN_CELLS * CELL_M
    up_m[_phantoms(up_m, agreement, corner_m, pictures)] = np.nan
    tiny, small = (_speckles(up_m - low_m, area_m2) for area_m2 in SPECKLES_M2)
    up_m[tiny | (small & (lead < CLEARER))] = np.nan
    inner: Floats = up_m[MARGIN_CELLS:-MARGIN_CELLS, MARGIN_CELLS:-MARGIN_CELLS]
    return inner


def _speckles(up_m: Floats, area_m2: float) -> Mask:
    """Unknown cells, and patches under this area that a step parts from all around them."""
    # OpenCV's filter takes integers: a step is 16 of them, and -1000 marks a speckle or an unknown cell.
    steps = np.nan_to_num(up_m / SPECKLE_STEP_M * 16, nan=-1000).astype(np.int16)
    speckles: Mask = cv2.filterSpeckles(steps, -1000, round(area_m2 / CELL_M**2), 16)[0] == -1000
    return speckles


def _phantoms(up_m: Floats, agreement: Floats, corner_m: Floats, pictures: Sequence[SolvedPicture]) -> Mask:
    """The cells that most cameras look straight through, at something that they agree on better.

    Ground that a crown hides from most views matches at no level, and is often given one in the air.
    """
    rows, columns = np.nonzero(np.isfinite(up_m))
    phantoms = np.zeros(up_m.shape, bool)
    if not len(rows):
        return phantoms
    levels_m, own = up_m[rows, columns], agreement[rows, columns]
    points_m = np.column_stack([corner_m[0] + CELL_M * columns, corner_m[1] - CELL_M * rows, levels_m])
    through, shown = np.zeros((2, len(rows)))
    order = np.argsort(own, kind="stable")
    for view in _best_views(pictures, points_m[:: len(rows) // 24 + 1])[:CHECKING_VIEWS]:
        origin_m, inside = view.placement.position_m, view.shows(points_m) > 0
        scale = (origin_m[2] - levels_m.mean()) / np.maximum(origin_m[2] - levels_m, 1.0)
        cells = ((points_m[:, :2] - origin_m[:2]) * (scale / CELL_M / 1.5)[:, None]).astype(int)
        # A z-buffer of 256 by 256 lines of sight, in which the best match wins. A tile fills far fewer.
        line = (cells[:, 0] % 256) * 256 + cells[:, 1] % 256
        winner = np.zeros(256 * 256, int)
        winner[line[order]] = order
        rival = winner[line]
        through += inside & (levels_m - levels_m[rival] > HIDDEN_M) & (own[rival] > own + CLEARER)
        shown += inside
    phantoms[rows, columns] = through > 0.5 * shown
    return phantoms


def _best_views(pictures: Sequence[SolvedPicture], probes_m: Floats) -> list[SolvedPicture]:
    """Those that look most nearly straight down on the probes, from different places, and cover them all."""
    inside = np.array([picture.shows(probes_m) > 0 for picture in pictures])
    positions_m = np.array([picture.placement.position_m for picture in pictures])
    towards = positions_m[:, None] - probes_m
    steepness = towards[..., 2] ** 2 / (towards * towards).sum(2)
    worth, novelty, views = inside * steepness**2, np.ones(len(pictures)), np.zeros(len(probes_m))
    chosen: list[int] = []
    enough = np.minimum(inside.sum(0), VIEWS).sum()
    while len(chosen) < MOST_VIEWS and np.minimum(views, VIEWS).sum() < ENOUGH_VIEWS * enough:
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


def _sweep(
    west_m: float, north_m: float, side: int, pictures: Sequence[SolvedPicture], levels_m: Floats
) -> tuple[Floats, Floats] | None:
    """The mean correlation between pairs of views, (side, side, levels), and how many pairs each cell has.

    None without two views.
    """
    world_from_cell = np.array(
        [[CELL_M, 0, west_m + CELL_M / 2], [0, -CELL_M, north_m - CELL_M / 2], [0, 0, 1]]
    )
    probes = np.stack(np.meshgrid(*[np.linspace(0.12, 0.88, 4) * side] * 2, [1.0]), -1).reshape(-1, 3)
    views = _best_views(pictures, probes @ world_from_cell.T * (1, 1, levels_m[len(levels_m) // 4]))
    if len(views) < 2:
        return None
    total, squares, count = np.zeros((3, len(levels_m) * side, side), np.float32)
    warped = np.empty((len(levels_m), side, side), np.float32)
    for view in views:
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
    views_of_cell = count.reshape(warped.shape).mean(0)
    return correlation.reshape(warped.shape).transpose(1, 2, 0), views_of_cell * (views_of_cell - 1) / 2


def _smoothed(cost: Floats) -> Floats:
    """Semi-global matching: each cell's costs, with those of the cheapest paths to it from four sides."""
    paths = np.empty((len(cost), cost.shape[2], 4, len(cost)), np.float32)  # along, level, direction, across
    paths[:, :, 0], paths[:, :, 2] = cost.transpose(0, 2, 1), cost.transpose(1, 2, 0)
    paths[:, :, 1::2] = paths[::-1, :, ::2]
    for before, here in itertools.pairwise(paths):
        relative = before - before.min(0)
        cheapest, stepped = np.minimum(relative, JUMP_COST), relative + STEP_COST
        np.minimum(cheapest[1:], stepped[:-1], out=cheapest[1:])
        np.minimum(cheapest[:-1], stepped[1:], out=cheapest[:-1])
        here += cheapest
    down, across = paths[:, :, 0] + paths[::-1, :, 1], paths[:, :, 2] + paths[::-1, :, 3]
    total: Floats = down.transpose(0, 2, 1) + across.transpose(2, 0, 1)
    return total
