"""Fuses many maps into one: which of their trees are the same, where each stands, and which are gone.

An observation is one tree of one source's map. A tree of the merged log has one or more.
"""

import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from edge.arrays import Columns, Floats, Ints, Mask
from edge.mapping.landmarks import GPS_SHARED
from edge.mapping.sensors import BEARINGS, STREET
from office.absence import Search, is_faint, unpack_unconfirmed
from office.coverage import Coverage
from office.matching import PointIndex, TreePoints, from_ecef, nearest_offset_m, pair_trees
from office.merge.sources import Source

# An overlap shows a map's GPS error fully within the first distance, and not at all past the second.
FULL_SHIFT_M, NO_SHIFT_M = 200.0, 600.0
LEAST_ERROR_M = 0.05  # so that no tree's weight is infinite
LEAST_DAYS = 7.0  # a tree that is not found again sooner than this was far likelier missed than felled
_MARGIN_DEG = 0.001  # around a survey's coverage, for the offset between two maps


def fuse(observed: TreePoints, maps: Sequence[slice], step: Callable[[], None]) -> tuple[Ints, TreePoints]:
    """Lays each map in turn over those before it. `maps` are their rows of `observed`.

    Returns each observation's tree, and the trees in the order of their first observations.
    """
    weight = np.maximum(observed.error_m, LEAST_ERROR_M) ** -2.0
    # Until the end, a tree is kept in the row of its first observation.
    trees = TreePoints(observed.at_m.copy(), observed.error_m.copy(), observed.crown_m)
    tree_weight = weight.copy()
    first = np.arange(len(observed))
    bounds = np.array([(observed.at_m[rows].min(0), observed.at_m[rows].max(0)) for rows in maps])
    for number, rows in enumerate(maps):
        low, high = bounds[number, 0] - NO_SHIFT_M, bounds[number, 1] + NO_SHIFT_M
        touching = ((bounds[:number, 0] < high) & (bounds[:number, 1] > low)).all(1)
        old = np.r_[(slice(0), *[maps[each] for each in np.flatnonzero(touching).tolist()])]
        old = old[first[old] == old]
        old = old[((trees.at_m[old] > low) & (trees.at_m[old] < high)).all(1)]
        new = np.r_[rows]
        pairs = pair_trees(trees[old], trees[new])
        a, b = old[pairs.fixed], new[pairs.moved]
        if len(a):
            # Both maps give way, with the trees that only one of them holds, so that no seam opens.
            share = (weight[b] / (weight[b] + tree_weight[a]))[:, None]
            shift_m = pairs.shift_m[pairs.moved]
            overlap = PointIndex(trees.at_m[b] + shift_m)
            trees.at_m[old] -= share.mean() * _faded_shift_m(overlap, shift_m, trees.at_m[old])
            trees.at_m[new] += (1 - share.mean()) * _faded_shift_m(overlap, shift_m, trees.at_m[new])
            trees.at_m[a] += share * (trees.at_m[b] - trees.at_m[a])
            first[b] = a
            tree_weight[a] += weight[b]
        step()

    kept, tree = np.unique(first, return_inverse=True)
    at_m, total_weight = trees.at_m[kept], tree_weight[kept]

    def mean(values: Floats) -> Floats:
        return np.bincount(tree, weight * values) / total_weight

    shared_m2 = np.maximum(mean(observed.error_m), LEAST_ERROR_M) ** 2
    moved_m2 = mean(((observed.at_m - at_m[tree]) ** 2).sum(1))  # the maps disagree, and one may be right
    error_m = np.sqrt(GPS_SHARED * shared_m2 + (1 - GPS_SHARED) / total_weight + moved_m2)
    return tree, TreePoints(at_m, error_m, trees.crown_m[kept])


def _faded_shift_m(overlap: PointIndex, shift_m: Floats, at_m: Floats) -> Floats:
    """The shift of the nearest pair in the overlap, fading with the distance from it."""
    distance, nearest = overlap.nearest(at_m, 1, NO_SHIFT_M)
    faded: Floats = np.interp(distance, (FULL_SHIFT_M, NO_SHIFT_M), (1, 0)) * shift_m[nearest[:, 0]]
    return faded


@dataclass
class Observations(Columns):
    source: Ints
    """The index of its map."""
    tree: Ints
    day: Floats
    """The Julian day of its last sighting, or 0 with no clock."""
    views: Floats


def find_gone(
    merged: sqlite3.Connection,
    maps: Sequence[tuple[Source, slice]],
    observations: Observations,
    observed: TreePoints,
    trees: TreePoints,
    latest: Ints,
) -> dict[int, str]:
    """The trees that a later survey would have found and did not, each with the time of the first such.

    `maps` gives each source its rows of `observations` and `observed`, and `latest` each tree its last row.
    """
    sensors = merged.execute("SELECT key, sensor FROM surveys")
    from_ground = {key: sensor in (STREET.name, BEARINGS.name) for key, sensor in sensors}
    best_map = {
        key: (source, rows)
        for source, rows in sorted(maps, key=lambda each: each[0].rank)
        for key in source.frames
    }
    last = observations[latest]

    def last_seen_from(ground: bool) -> Mask:
        alike = [n for n, (source, _) in enumerate(maps) if ground in map(from_ground.get, source.frames)]
        return (last.day > 0) & np.isin(last.source, alike)

    # A street survey cannot see behind houses, nor a flight under a canopy: each speaks only for its kind.
    visible = {ground: last_seen_from(ground) for ground in (False, True)}
    latitude, longitude = from_ecef(trees.at_m).T
    gone: dict[int, str] = {}
    for key, seen, day, wkb in merged.execute(
        "SELECT key, seen, julianday(seen), area FROM coverage WHERE seen NOT NULL ORDER BY seen, key"
    ):
        area = shapely.from_wkb(wkb)
        west, south, east, north = area.bounds + _MARGIN_DEG * np.array([-1, -1, 1, 1])
        unseen = np.flatnonzero(visible[from_ground[key]] & (last.day <= day - LEAST_DAYS))
        unseen = unseen[(south < latitude[unseen]) & (latitude[unseen] < north)]
        unseen = unseen[(west < longitude[unseen]) & (longitude[unseen] < east)]
        if not len(unseen):
            continue
        source, rows = best_map[key]
        found = np.r_[rows][observations.day[rows] > day - LEAST_DAYS]
        (blob,) = merged.execute("SELECT glimpses FROM sources WHERE source = ?", (source.number,)).fetchone()
        search = Search(observed[found], Coverage(shapely.MultiLineString(), area), unpack_unconfirmed(blob))
        # The survey's coverage lies where its own GPS put it, so the trees are moved onto its map.
        fused_m, at_m = trees.at_m[observations.tree[found]], trees.at_m[unseen]
        at_m += nearest_offset_m(fused_m, search.points.at_m - fused_m, at_m)
        for tree in unseen[~search.reasons_to_miss(at_m).astype(bool)].tolist():
            gone.setdefault(tree, seen)

    missed = np.array(list(gone), int)
    for number in np.unique(last.source[missed]).tolist():
        _, rows = maps[number]
        own = missed[last.source[missed] == number]
        for tree in own[
            is_faint(observed[rows], observations.views[rows], latest[own] - rows.start)
        ].tolist():
            del gone[tree]
    return gone
