"""The three-station line-of-bearing method, kept as the baseline for the mapper.

From "Health Assessment of Eucalyptus Trees Using Siamese Network from Google Street and Ground Truth
Images". Rays from two stations cross, and the crossing counts when a third station's ray points at it.
Crossings on the road are dropped, and the rest are gathered into trees.
"""

import numpy as np
from scipy.spatial import KDTree

from edge.arrays import Floats, Ints, Mask
from edge.geometry.geodesy import WGS84, offsets_m, positions_at

# The settings that placed most trees in the paper's trials.
VIEWS = 8
ANGLE_DEG = 1.0
ROAD_M = 5.0
RAY_M = 50.0
AGGREGATION_M = 10.0
"""A cluster's width."""

ROAD_STEP_M = 1.0  # sampling the track so finely misjudges ROAD_M by under 3 cm
PARALLEL = 1e-9  # the sine below which two rays have no crossing


def three_station_trees(
    stations: Floats, station_ids: Ints, bearing_deg: Floats
) -> tuple[Floats, Floats, Ints]:
    """Trees from sightings in travel order, each with its camera's latitude and longitude.

    Sightings from one place and time share an id. Returns the trees' latitude and longitude, the root mean
    square distance of each one's crossings from it, and each sighting's tree or -1. No tree lacks one.
    """
    _, first, station_of = np.unique(station_ids, return_index=True, return_inverse=True)
    if len(first) < 3:
        return np.empty((0, 2)), np.empty(0), np.full(len(stations), -1)
    crossings, sightings = _all_crossings(stations[first], station_of, np.radians(bearing_deg))
    points_m = _earth_centred_m(crossings)
    clear = _off_road(points_m, _earth_centred_m(stations[np.sort(first)]))
    crossings, sightings = crossings[clear], sightings[clear]
    clusters, tree_of_sighting = _share_sightings(_clusters(points_m[clear]), sightings, len(stations))
    positions, spread_m = np.empty((len(clusters), 2)), np.empty(len(clusters))
    for tree, members in enumerate(clusters):
        origin = tuple(crossings[members[0]])
        around_m = offsets_m(origin, crossings[members])
        positions[tree] = positions_at(origin, around_m.mean(0, keepdims=True))[0]
        spread_m[tree] = np.sqrt(around_m.var(0).sum())
    return positions, spread_m, tree_of_sighting


def _all_crossings(places: Floats, station_of: Ints, bearing_rad: Floats) -> tuple[Floats, Ints]:
    """Each confirmed crossing's latitude and longitude, and its three sightings."""
    seen_from = np.split(np.argsort(station_of, kind="stable"), np.cumsum(np.bincount(station_of))[:-1])
    directions = np.column_stack([np.sin(bearing_rad), np.cos(bearing_rad)])
    places_m = _earth_centred_m(places)
    crossings, triples = [], []
    for station, near in enumerate(KDTree(places_m).query(places_m, min(VIEWS, len(places)))[1]):
        origin, own = tuple(places[station]), seen_from[station]
        others = np.concatenate([seen_from[other] for other in near if other != station])
        starts_m = offsets_m(origin, places[station_of[others]])
        points_m, rays = _crossings(directions[own], starts_m, directions[others], station_of[others])
        crossings.append(positions_at(origin, points_m))
        triples.append(np.column_stack([own[rays[:, 0]], others[rays[:, 1:]]]))
    return np.vstack(crossings), np.vstack(triples)


def _crossings(own: Floats, starts_m: Floats, directions: Floats, station_of: Ints) -> tuple[Floats, Ints]:
    """Where the rays `own`, from the origin, cross a neighbour's ray that another neighbour confirms."""
    sine = _cross(own[:, None], directions)
    sine[np.abs(sine) < PARALLEL] = np.nan
    own_m, other_m = _cross(starts_m, directions) / sine, _cross(starts_m, own[:, None]) / sine
    first, second = np.nonzero((own_m > 0) & (own_m <= RAY_M) & (other_m > 0) & (other_m <= RAY_M))
    points_m = own[first] * own_m[first, second, None]
    towards_m = points_m[:, None] - starts_m
    range_m = np.linalg.norm(towards_m, axis=2)
    aimed = (towards_m * directions).sum(2) > range_m * np.cos(np.radians(ANGLE_DEG))
    point, third = np.nonzero(aimed & (range_m <= RAY_M) & (station_of[second, None] != station_of))
    return points_m[point], np.column_stack([first[point], second[point], third])


def _off_road(points_m: Floats, track_m: Floats) -> Mask:
    """The track stands for the road's centre. A leap longer than a ray is a gap in it, not road."""
    steps_m = np.diff(track_m, axis=0, append=track_m[-1:])
    lengths_m = np.linalg.norm(steps_m, axis=1)
    counts = np.where(lengths_m <= RAY_M, lengths_m // ROAD_STEP_M + 1, 1).astype(int)
    step = np.repeat(np.arange(len(track_m)), counts)
    share = (np.arange(len(step)) - np.searchsorted(step, step)) / counts[step]
    road = KDTree(track_m[step] + share[:, None] * steps_m[step])
    clear: Mask = np.isinf(road.query(points_m, distance_upper_bound=ROAD_M)[0])
    return clear


def _clusters(points_m: Floats) -> list[Ints]:
    """The crossing with the most around it takes them all, then the next that is left, and so on."""
    index, free, clusters = KDTree(points_m), np.ones(len(points_m), bool), []
    crowd = index.query_ball_point(points_m, AGGREGATION_M / 2, return_length=True)
    for centre in np.argsort(-crowd, kind="stable"):
        if free[centre]:
            near = np.array(index.query_ball_point(points_m[centre], AGGREGATION_M / 2))
            clusters.append(near[free[near]])
            free[near] = False
    return clusters


def _share_sightings(clusters: list[Ints], sightings: Ints, count: int) -> tuple[list[Ints], Ints]:
    """A sighting goes to the tree in which it makes most crossings, but each tree keeps one to be named by.

    The rare cluster whose sightings all name other trees is dropped.
    """
    tree_of_sighting, votes, kept = np.full(count, -1), np.zeros(count), list[Ints]()
    for members in reversed(clusters):  # the sparsest have the least choice
        voters, counts = np.unique(sightings[members], return_counts=True)
        lead = counts - votes[voters]
        if np.isfinite(lead).any():
            weights = np.where(np.arange(len(voters)) == lead.argmax(), np.inf, counts)
            won = weights > votes[voters]
            votes[voters[won]], tree_of_sighting[voters[won]] = weights[won], len(kept)
            kept.append(members)
    return kept, tree_of_sighting


def _cross(one: Floats, other: Floats) -> Floats:
    area: Floats = one[..., 0] * other[..., 1] - one[..., 1] * other[..., 0]
    return area


def _earth_centred_m(positions: Floats) -> Floats:
    """Distances between these are true everywhere, with no seam at longitude 180."""
    latitude, longitude = np.radians(positions).T
    radius_m = WGS84.a / np.sqrt(1 - WGS84.es * np.sin(latitude) ** 2)
    level_m, up_m = radius_m * np.cos(latitude), radius_m * (1 - WGS84.es) * np.sin(latitude)
    return np.column_stack([level_m * np.cos(longitude), level_m * np.sin(longitude), up_m])
