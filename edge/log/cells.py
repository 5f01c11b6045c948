"""The spatial index: cubes that fill space about the Earth's centre, so no pole or meridian is special."""

import itertools

import numpy as np

from edge.arrays import Floats, Ints

CELL_M = 32.0  # a few dozen trees of a closed forest
EARTH_RADIUS_M = 6_371_000.0
SPHERE_ERROR = 1.01  # lengths on this sphere can exceed those on the ellipsoid by up to this factor
_BITS = 20  # an axis: the Earth is 400,000 cells across
_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))


def cells_of(positions: Floats) -> Ints:
    return _cells(_in_space(positions))


def cells_near(positions: Floats, reach_m: float) -> Ints:
    """For a reach under half a cell."""
    return np.unique(_cells(_in_space(positions)[:, None] + SPHERE_ERROR * reach_m * _CORNERS))


def _in_space(positions: Floats) -> Floats:
    latitude, longitude = np.radians(positions).T
    ring = np.cos(latitude)
    unit: Floats = np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
    return EARTH_RADIUS_M * unit


def _cells(points_m: Floats) -> Ints:
    index = np.floor(points_m / CELL_M).astype(np.int64) + 2 ** (_BITS - 1)
    cells: Ints = index @ np.array([2 ** (2 * _BITS), 2**_BITS, 1])
    return cells
