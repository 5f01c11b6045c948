"""Trees as points, and finding those near a place.

Positions are Earth-centred, Earth-fixed (ECEF), where a distance is in metres and no meridian is special.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from pyproj import Transformer
from scipy.spatial import cKDTree

from edge.arrays import Columns, Floats, Ints, Mask

BLOCK_POINTS = 24_576  # looked up at once, which bounds the memory


@dataclass
class TreePoints(Columns):
    """What matching needs to know of each tree."""

    at_m: Floats
    """ECEF, (N, 3)."""
    error_m: Floats
    crown_m: Floats
    """NaN where unknown."""


@cache
def _ecef_transformer() -> Transformer:
    return Transformer.from_crs(4979, 4978)


def to_ecef(positions: Floats) -> Floats:
    """From rows of latitude and longitude, on the ellipsoid."""
    latitude, longitude = positions.T.tolist()  # pyproj takes an array of one for a scalar
    return np.column_stack(_ecef_transformer().transform(latitude, longitude, [0.0] * len(positions)))


def from_ecef(at_m: Floats) -> Floats:
    """To rows of latitude and longitude."""
    x, y, z = at_m.T.tolist()
    return np.column_stack(_ecef_transformer().transform(x, y, z, direction="INVERSE")[:2])


def east_north_axes(at_m: Floats) -> Floats:
    """(N, 2, 3): east and north, to within the fifth of a degree by which the Earth is no sphere."""
    up = at_m / np.linalg.norm(at_m, axis=1, keepdims=True)
    longitude = np.arctan2(up[:, 1], up[:, 0])
    east = np.column_stack([-np.sin(longitude), np.cos(longitude), np.zeros(len(up))])
    return np.stack([east, np.cross(up, east)], 1)


class PointIndex:
    """A k-d tree, for finding the points near others."""

    def __init__(self, at_m: Floats) -> None:
        self.at_m = at_m
        self._tree = cKDTree(at_m, balanced_tree=False)

    @property
    def order(self) -> Ints:
        """An order of the points in which neighbours stay together."""
        order: Ints = self._tree.indices
        return order

    def nearest(self, at_m: Floats, count: int, reach_m: float) -> tuple[Floats, Ints]:
        """Distances and rows, (N, count). Where there are too few, the distance is infinite and the row 0."""
        distance, rows = self._tree.query(at_m, range(1, count + 1), distance_upper_bound=reach_m)
        return distance, np.where(np.isfinite(distance), rows, 0)

    def gap_m(self, at_m: Floats, reach_m: float) -> Floats:
        """The distance to the nearest point, or infinity if none is within reach."""
        gap: Floats = self._tree.query(at_m, distance_upper_bound=reach_m)[0]
        return gap

    def around(self, centre_m: Floats, reach_m: float) -> Floats:
        """All the points within reach of one place."""
        near_m: Floats = self.at_m[self._tree.query_ball_point(centre_m, reach_m)]
        return near_m

    def share(self, chosen: Mask | Floats, at_m: Floats, count: int, reach_m: float) -> tuple[Floats, Ints]:
        """The share of the nearest points to each place that are chosen, and how many points that is of.

        A point may be chosen in part, with a number from 0 to 1.
        """
        shares, counts = [], []
        for part in in_blocks(at_m):
            distance, rows = self.nearest(part, count, reach_m)
            near = np.isfinite(distance)
            counts.append(near.sum(1))
            shares.append((np.append(chosen, False)[rows] * near).sum(1) / np.maximum(counts[-1], 1))
        return np.concatenate(shares), np.concatenate(counts)

    def pairs(self, at_m: Floats, count: int, reach_m: float) -> tuple[Ints, Ints, Floats]:
        """Rows of the index, rows of the points, and the distances between them."""
        distance, rows = self.nearest(at_m, count, reach_m)
        near = np.isfinite(distance)
        return rows[near], np.nonzero(near)[0], distance[near]


def in_blocks(rows: Floats, size: int = BLOCK_POINTS) -> list[Floats]:
    return np.split(rows, range(size, len(rows), size))
