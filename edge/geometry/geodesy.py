"""Short steps over the WGS 84 ellipsoid. No survey has one origin, so none has a size limit or a seam."""

import math

import numpy as np
from pyproj import Geod

from edge.arrays import Floats

WGS84 = Geod(ellps="WGS84")


def step_m(from_latitude: float, from_longitude: float, latitude: float, longitude: float) -> Floats:
    """East and north from one position to another."""
    azimuth, _, distance = WGS84.inv(from_longitude, from_latitude, longitude, latitude)
    return np.array([distance * math.sin(math.radians(azimuth)), distance * math.cos(math.radians(azimuth))])


def offsets_m(origin: tuple[float, float], positions: Floats) -> Floats:
    """East and north of each row of latitude and longitude."""
    latitude, longitude = (np.full(len(positions), value) for value in origin)
    azimuth, _, distance = WGS84.inv(
        longitude, latitude, positions[:, 1], positions[:, 0], return_back_azimuth=False
    )
    azimuth = np.radians(azimuth)
    return np.column_stack([distance * np.sin(azimuth), distance * np.cos(azimuth)])


def positions_at(origin: tuple[float, float], east_north_m: Floats) -> Floats:
    """The inverse of `offsets_m`."""
    east, north = east_north_m[:, 0], east_north_m[:, 1]
    latitude, longitude = (np.full(len(east), value) for value in origin)
    longitude, latitude, _ = WGS84.fwd(
        longitude, latitude, np.degrees(np.arctan2(east, north)), np.hypot(east, north)
    )
    return np.column_stack([latitude, longitude])


def step_lengths_m(path_m: Floats) -> Floats:
    """The distance from each row of east and north to the next."""
    lengths_m: Floats = np.hypot(*np.diff(path_m, axis=0).T)
    return lengths_m


def distances_along_m(path_m: Floats) -> Floats:
    """How far along the path each of its rows lies."""
    return np.append(0.0, step_lengths_m(path_m).cumsum())
