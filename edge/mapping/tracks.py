"""The state of the trees that are in view, and the prior that a new one starts from."""

from dataclasses import dataclass

import numpy as np

from edge.arrays import Columns, Floats, Ints, Mask
from edge.mapping.measurement import Edges
from edge.mapping.sensors import AERIAL, STREET, Sensor

STREET_TREE_M = np.array([4.0, 2.3])  # a usual half-height and radius, from which a range is first guessed
BEARING_RANGE_M = 15.0  # the same for a bare bearing
RANGE_SPREAD = 0.6  # of the guess: saplings and veterans both fit
FOOT_M, FOOT_SPREAD_M = 0.4, 1.3  # where a street box ends above the road: slopes, hedges and vans move it
CROWN_DEPTH = 0.7  # an aerial crown's half-height, in radii, which only oblique views measure
CANOPY_SPREAD_M = 4.0  # the least by which a new tree may differ from its neighbours' level
CROWNS_ABOVE_M = 7.0  # half a usual tree
FADED_PRIOR = 0.01  # the canopy's level must not pull on trees with parallax, or hills would tilt the map
PLAUSIBLE_SIGMAS = 2.0
FLATTEST_RAY = 0.1  # sine of the angle below the horizon, above which the canopy's level gives no range
_FOOT = np.array([0.0, 0.0, 1.0, -1.0, 0.0])
_DIAGONAL = np.arange(5)


@dataclass(frozen=True)
class Canopy:
    """The level at which new aerial trees are first placed."""

    level_m: float
    spread_m: float


def canopy_below(origin_m: Floats, drop_m: float) -> Canopy:
    """`drop_m` may have been measured to the crowns or to the ground between them, so this allows both."""
    rise_m = min(CROWNS_ABOVE_M, drop_m / 5)
    return Canopy(origin_m[2] - drop_m + rise_m, max(rise_m, drop_m / 6, CANOPY_SPREAD_M))


@dataclass
class Tracks(Columns):
    track: Ints
    """The id of its first sighting, so that tracks are in order."""
    state: Floats
    """(N, 5): east, north, up, half-height and radius."""
    covariance: Floats
    """As if the poses were exact."""
    pose_variance: Floats
    """What the poses' uncertainty adds to east and north."""
    prior: Floats
    prior_information: Floats
    views: Ints
    """How many frames of the window saw it."""
    last_station: Ints
    last_travelled_m: Floats
    last_origin_m: Floats
    open: Mask
    """False once it has ended and gone to the map. It still constrains the frames that saw it."""

    def inflated_covariance(self, rows: Ints, slack: float) -> Floats:
        """Adds `slack` of each range along the last ray, with the size in step so that the box holds."""
        if not slack:
            return self.covariance[rows]
        growth = self.state[rows]
        growth[:, :3] -= self.last_origin_m[rows]
        loose: Floats = self.covariance[rows] + slack**2 * growth[:, :, None] * growth[:, None]
        return loose

    @property
    def near_canopy(self) -> Mask:
        """Which aerial tracks lie at a likely level. Rays to two different crowns meet far from it."""
        moved = (self.state - self.prior)[:, None, :3]
        sigmas2 = moved @ self.prior_information[:, :3, :3] @ moved.swapaxes(1, 2) / FADED_PRIOR
        near: Mask = sigmas2[:, 0, 0] < PLAUSIBLE_SIGMAS**2
        return near


def street_range_m(half_size_rad: Floats) -> Floats:
    """How far off a tree of the usual size would be, to look as large as each box."""
    range_m: Floats = np.sqrt((STREET_TREE_M / half_size_rad).prod(1))
    return range_m


def new_tracks(ids: Ints, edges: Edges, origin_m: Floats, sensor: Sensor, canopy: Canopy) -> Tracks:
    """Starts each track on its ray, at a guessed range. The sighting itself is not yet counted."""
    count, half = len(ids), np.maximum(edges.half_size_rad, 1e-3)
    if sensor is AERIAL:
        dip = np.maximum(-edges.ray[:, 2], FLATTEST_RAY)
        range_m, spread_m = max(origin_m[2] - canopy.level_m, 2.0) / dip, canopy.spread_m / dip
        size_m = (half.max(1) * range_m)[:, None] * (CROWN_DEPTH, 1.0)
    elif sensor is STREET:
        range_m = street_range_m(half)
        spread_m, size_m = RANGE_SPREAD * range_m, half * range_m[:, None]
    else:
        range_m = np.where(edges.reach_m[:, 1] > 0, edges.reach_m[:, 1], BEARING_RANGE_M)
        spread_m, size_m = RANGE_SPREAD * range_m, np.ones((count, 2))

    prior = np.concatenate([origin_m + range_m[:, None] * edges.ray, size_m], 1)
    information, along = np.zeros((count, 5, 5)), edges.ray / spread_m[:, None]
    information[:, :3, :3] = along[:, :, None] * along[:, None]
    loose = np.concatenate(
        [np.repeat(3 * range_m[:, None], 3, 1), size_m * (0.7 if sensor is AERIAL else 2, 2)], 1
    )
    information[:, _DIAGONAL, _DIAGONAL] += loose**-2
    if sensor is STREET:
        information += np.outer(_FOOT, _FOOT) / FOOT_SPREAD_M**2
    elif sensor is not AERIAL:
        information[:, 2, 2] = 1e4  # bearings are level
    covariance = np.linalg.inv(information)
    if sensor is STREET:
        prior += (covariance @ _FOOT) * ((FOOT_M - prior @ _FOOT) / FOOT_SPREAD_M**2)[:, None]
    return Tracks(
        track=ids,
        state=prior.copy(),
        covariance=covariance,
        pose_variance=(sensor.mount_tilt_rad * range_m) ** 2,
        prior=prior,
        prior_information=information,
        views=np.zeros(count, int),
        last_station=np.zeros(count, int),
        last_travelled_m=np.zeros(count),
        last_origin_m=origin_m + np.zeros((count, 3)),
        open=np.ones(count, bool),
    )
