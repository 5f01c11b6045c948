"""Coverage: the ground that enough frames showed, found by counting their footprints on a grid.

Everything here lies on a plane.
"""

from collections import defaultdict
from typing import TYPE_CHECKING

import cv2
import numpy as np

from edge.arrays import Floats, Ints, Mask

if TYPE_CHECKING:
    import shapely

CELL_M = 1.0  # finer than any tree's position is known
MOST_CELLS_ACROSS = 150  # of a footprint: from high up, the cells grow instead
TILE_CELLS = 1024  # a survey is counted a tile at a time, which bounds the memory
SAME_VIEW_CELLS, SAME_VIEW_DEG = 2, 45  # frames this close, and facing alike, count as one view
OUTLIER_WIDTHS = 10.0  # a footprint this many times the usual width comes from a wrong height
MOST_OCCLUDERS = 12  # the nearest trees that are tried in each frame
OCCLUSION_GAP_M = 2.0  # a place this near behind a crown may be that same tree, so it is not hidden

_SUBPIXEL_BITS = 4


def count_views(footprints: Floats, size: int, hidden: Floats | None = None) -> Ints:
    """How many footprints hold each cell of a square grid, indexed by y and then x.

    `footprints` is (frames, corners, 2), in cells. `hidden` is (frames, polygons, 4, 2): the convex parts
    of each footprint that its frame could not see, padded with NaN.
    """
    if hidden is None:
        hidden = np.empty((len(footprints), 0, 4, 2))
    counts = np.zeros((size, size), np.int32)
    lows = footprints.min(1).clip(0, size - 1).astype(int)
    highs = footprints.max(1).clip(0, size - 1).astype(int) + 1
    present: Mask = np.asarray(np.isfinite(hidden).all((2, 3)))
    footprints = _fixed_point(footprints - lows[:, None])
    hidden = _fixed_point(np.nan_to_num(hidden) - lows[:, None, None])
    for frame, (left, top, right, bottom) in enumerate(np.hstack([lows, highs]).tolist()):
        shown = np.zeros((bottom - top, right - left), np.uint8)
        cv2.fillPoly(shown, [footprints[frame]], (1,), shift=_SUBPIXEL_BITS)
        for polygon in hidden[frame, present[frame]]:
            cv2.fillConvexPoly(shown, polygon, (0,), shift=_SUBPIXEL_BITS)
        counts[top:bottom, left:right] += shown
    return counts


def _fixed_point(cells: Floats) -> Ints:
    """Coordinates as OpenCV draws them: in fractions of a cell, counted from the first cell's centre."""
    fixed: Ints = np.rint((cells - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
    return fixed


def covered_area(
    cameras_m: Floats,
    yaw_deg: Floats,
    footprints_m: Floats,
    fewest_views: int,
    occluders_m: Floats,
    reach_m: float,
) -> "shapely.Geometry":
    """The ground that frames showed from at least `fewest_views` different places.

    `occluders_m` are rows of x, y and crown width. Each hides the ground behind it, out to `reach_m` from
    the camera. A footprint of NaN covers nothing.
    """
    # They are slow to load, and a live unit needs them only once its page is opened.
    import shapely
    from rasterio.features import shapes
    from shapely.affinity import translate
    from shapely.geometry import shape

    frames = np.flatnonzero(np.isfinite(footprints_m).all((1, 2)))
    if not len(frames):
        return shapely.MultiPolygon()
    width_m = np.ptp(footprints_m[frames], axis=1).max(1)
    usual_width_m = float(np.median(width_m))
    cell_m = max(CELL_M, usual_width_m / MOST_CELLS_ACROSS)
    frames = frames[width_m < OUTLIER_WIDTHS * usual_width_m]
    viewpoints = np.column_stack([cameras_m // (SAME_VIEW_CELLS * cell_m), yaw_deg // SAME_VIEW_DEG])
    frames = frames[np.unique(viewpoints[frames], axis=0, return_index=True)[1]]

    footprints = footprints_m[frames] / cell_m
    hidden = _occluded_m(cameras_m[frames], occluders_m, reach_m) / cell_m
    pieces = []
    for tile, rows in _rows_by_tile(footprints).items():
        corner = np.array(tile) * TILE_CELLS
        views = count_views(footprints[rows] - corner, TILE_CELLS, hidden[rows] - corner)
        covered = (views >= fewest_views).view(np.uint8)
        pieces += [translate(shape(piece), *corner) for piece, _ in shapes(covered, covered)]
    return shapely.transform(shapely.union_all(pieces).simplify(1.0), lambda cells: cells * cell_m)


def _rows_by_tile(footprints: Floats) -> dict[tuple[int, int], list[int]]:
    tiles = defaultdict(list)
    spans = np.hstack([footprints.min(1) - 1, footprints.max(1) + 1]) // TILE_CELLS
    for row, (west, south, east, north) in enumerate(spans.astype(int).tolist()):
        for x in range(west, east + 1):
            for y in range(south, north + 1):
                tiles[x, y].append(row)
    return tiles


def _occluded_m(cameras_m: Floats, occluders_m: Floats, reach_m: float) -> Floats:
    """The wedge of ground behind each nearby tree, as (cameras, wedges, 4, 2), padded with NaN."""
    if not len(occluders_m):
        return np.empty((len(cameras_m), 0, 4, 2))
    from scipy.spatial import cKDTree

    index = cKDTree(occluders_m[:, :2], balanced_tree=False)
    distance_m, rows = index.query(cameras_m, MOST_OCCLUDERS, distance_upper_bound=reach_m)
    usable = (distance_m > 0) & np.isfinite(distance_m)
    distance_m[~usable] = np.nan
    trees = occluders_m[np.where(usable, rows, 0)]
    width_m = trees[..., 2]
    ahead = (trees[..., :2] - cameras_m[:, None]) / distance_m[..., None]
    half_angle = np.minimum(width_m / 2 / distance_m, 1)
    aside = ahead[..., ::-1] * (1, -1) * half_angle[..., None]
    near = (distance_m + width_m / 2 + OCCLUSION_GAP_M)[..., None]
    far = np.maximum(near, reach_m + 2 * CELL_M)
    corners = [near * (ahead + aside), far * (ahead + aside), far * (ahead - aside), near * (ahead - aside)]
    wedges: Floats = cameras_m[:, None, None] + np.stack(corners, 2)
    return wedges
