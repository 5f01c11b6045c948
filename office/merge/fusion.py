"""Fuses many maps into one: which of their trees are the same, where each stands, and which are gone.

An observation is one tree of one source's map. A tree of the merged log has one or more.
"""

import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from edge.arrays import Columns, Floats, Ints, Mask
from edge.inference.season import SEASON_NAMES
from edge.mapping.landmarks import GPS_SHARED
from edge.mapping.registration import FAR_M
from edge.mapping.sensors import BEARINGS, STREET
from office.absence import (
    DISPLACED,
    LEAF_OFF,
    MISALIGNED,
    UNVERIFIED,
    Search,
    unpack_unconfirmed,
)
from office.coverage import Coverage
from office.inventory import Texts
from office.matching import (
    REACH_M,
    PointIndex,
    TreePoints,
    from_ecef,
    misaligned,
    nearest_offset_m,
    pair_trees,
)
from office.merge.sources import Source
from office.weak_trees import causes_of, weaknesses

# An overlap shows a map's GPS error fully within the first distance, and not at all past the second.
FULL_SHIFT_M, NO_SHIFT_M = 200.0, 600.0
BLUNDER_M = 12.0  # past this offset one map is wrong, and halfway both would be. So the earlier one stays
LEAST_ERROR_M = 0.05  # so that no tree's weight is infinite
LEAST_DAYS = 7.0  # a tree that is not found again sooner than this was far likelier missed than felled
_MARGIN_DEG = 0.001  # around a survey's coverage, for the offset between two maps
_LEAF_OFF = """SELECT 1 FROM (
        SELECT label, last_seen AS seen FROM observations WHERE source = ?1
        UNION ALL SELECT label, seen FROM visits WHERE source = ?1
    ) WHERE abs(julianday(seen) - ?2) < ?3 AND label IN (?4, ?5)"""


def fuse(
    observed: TreePoints, maps: Sequence[slice], coverages: Sequence[Coverage], step: Callable[[], None]
) -> tuple[Ints, TreePoints, Texts]:
    """Lays each map in turn over those before it. `maps` are their rows of `observed`.

    Returns each observation's tree, the trees in the order of their first observations, and for each
    observation `MISALIGNED` or `DISPLACED` if its map did not fit those before it there.
    """
    weight = np.maximum(observed.error_m, LEAST_ERROR_M) ** -2.0
    # Until the end, a tree is kept in the row of its first observation.
    trees = TreePoints(observed.at_m.copy(), observed.error_m.copy(), observed.crown_m)
    tree_weight = weight.copy()
    first = np.arange(len(observed))
    misfit = np.full(len(observed), None, object)
    bounds = np.array([(observed.at_m[rows].min(0), observed.at_m[rows].max(0)) for rows in maps])
    for number, rows in enumerate(maps):
        low, high = bounds[number, 0] - NO_SHIFT_M, bounds[number, 1] + NO_SHIFT_M
        touching = np.flatnonzero(((bounds[:number, 0] < high) & (bounds[:number, 1] > low)).all(1)).tolist()
        old = np.r_[(slice(0), *[maps[each] for each in touching])]
        old = old[first[old] == old]
        old = old[((trees.at_m[old] > low) & (trees.at_m[old] < high)).all(1)]
        new = np.r_[rows]
        pairs = pair_trees(trees[old], trees[new])
        if len(old):
            earlier = [coverages[each] for each in touching]
            astray = _astray(trees.at_m[old], trees.at_m[new] + pairs.shift_m, earlier, coverages[number])
            pairs = pairs.without(astray, trees.at_m[new])
            misfit[new[astray]] = MISALIGNED
        a, b = old[pairs.fixed], new[pairs.moved]
        if len(a):
            # Both maps give way, with the trees that only one of them holds, so that no seam opens.
            share = (weight[b] / (weight[b] + tree_weight[a]))[:, None]
            shift_m = pairs.shift_m[pairs.moved]
            overlap = PointIndex(trees.at_m[b] + shift_m)
            apart_m = np.linalg.norm(shift_m, axis=1)
            misfit[b[apart_m > REACH_M]] = DISPLACED
            old_shift_m = share.mean() * np.interp(apart_m, (REACH_M, BLUNDER_M), (1, 0))[:, None] * shift_m
            trees.at_m[old] -= _faded_shift_m(overlap, old_shift_m, trees.at_m[old])
            trees.at_m[new] += _faded_shift_m(overlap, shift_m - old_shift_m, trees.at_m[new])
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
    return tree, TreePoints(at_m, error_m, trees.crown_m[kept]), misfit


def _astray(old_m: Floats, new_m: Floats, earlier: Sequence[Coverage], own: Coverage) -> Mask:
    """Which of a map's trees do not align with the earlier maps."""
    near = np.isfinite(PointIndex(new_m).gap_m(old_m, FAR_M))
    old_m, positions = old_m[near], from_ecef(new_m)
    shared = np.any([each.contains(positions) for each in earlier], axis=0)
    return misaligned(old_m, new_m, own.contains(from_ecef(old_m)), shared)[1]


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
    first_day: Floats
    views: Floats
    landmark: Floats
    misfit: Texts
    """As `fuse` gives it."""


def find_gone(
    merged: sqlite3.Connection,
    maps: Sequence[tuple[Source, slice]],
    observations: Observations,
    observed: TreePoints,
    trees: TreePoints,
    latest: Ints,
) -> tuple[dict[int, str], list[tuple[str, str, int]]]:
    """The trees that a later survey would have found and did not, each with the time of the first such.

    Also returns the rows of `doubts`: how many trees each survey missed and could not speak for, and why.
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
    first_day = np.full(len(trees), np.inf)
    np.minimum.at(first_day, observations.tree, observations.first_day)
    gone: dict[int, str] = {}
    doubts = [
        (min(source.frames), cause, count)
        for source, rows in maps
        for cause in (MISALIGNED, DISPLACED)
        if source.frames and (count := int((observations.misfit[rows] == cause).sum()))
    ]

    def weaknesses_of(chosen: Ints) -> Texts:
        causes = np.full(len(chosen), None, object)
        for number in np.unique(last.source[chosen]).tolist():
            (source, rows), own = maps[number], last.source[chosen] == number
            weak = dict(
                merged.execute("SELECT landmark, cause FROM weak_trees WHERE source = ?", (source.number,))
            )
            stored = causes_of(weak, observations.landmark[rows].astype(int))
            causes[own] = weaknesses(
                observed[rows], observations.views[rows], stored, latest[chosen[own]] - rows.start
            )
        return causes

    for key, seen, day, wkb in merged.execute(
        "SELECT key, seen, julianday(seen), area FROM coverage WHERE seen NOT NULL ORDER BY seen, key"
    ):
        area = shapely.from_wkb(wkb)
        west, south, east, north = area.bounds + _MARGIN_DEG * np.array([-1, -1, 1, 1])
        known = np.flatnonzero(visible[from_ground[key]] & (first_day <= day - LEAST_DAYS))
        known = known[(south < latitude[known]) & (latitude[known] < north)]
        known = known[(west < longitude[known]) & (longitude[known] < east)]
        source, rows = best_map[key]
        found = np.r_[rows][observations.day[rows] > day - LEAST_DAYS]
        was_found = np.isin(known, observations.tree[found])
        missed = np.array([tree for tree in known[~was_found].tolist() if tree not in gone], int)
        unseen = last.day[missed] <= day - LEAST_DAYS  # the others are back in a still later survey
        if not unseen.any():
            continue
        (blob,) = merged.execute("SELECT glimpses FROM sources WHERE source = ?", (source.number,)).fetchone()
        leaf_off = merged.execute(_LEAF_OFF, (source.number, day, LEAST_DAYS, *SEASON_NAMES)).fetchone()
        coverage = Coverage(shapely.MultiLineString(), area)
        search = Search(
            observed[found], coverage, unpack_unconfirmed(blob), np.full(len(found), bool(leaf_off))
        )
        # The survey's coverage lies where its own GPS put it, so the trees are moved onto its map.
        fused_m, at_m = trees.at_m[observations.tree[found]], trees.at_m[np.r_[missed, known[was_found]]]
        at_m += nearest_offset_m(fused_m, search.points.at_m - fused_m, at_m)
        sought = replace(observed[latest[missed]], at_m=at_m[: len(missed)])
        astray = PointIndex(search.points.at_m[observations.misfit[found] == MISALIGNED])
        given = np.where(np.isfinite(astray.gap_m(sought.at_m, FAR_M)), MISALIGNED, np.array(None))
        unpaired = first_day[observations.tree[found]] > day - LEAST_DAYS
        reasons = search.doubts(sought, weaknesses_of(missed), at_m[len(missed) :], unpaired, given)[unseen]
        gone |= dict.fromkeys(missed[unseen][~reasons.astype(bool)].tolist(), seen)
        doubts += [
            (key, cause, n) for cause in (UNVERIFIED, LEAF_OFF) if (n := int((reasons == cause).sum()))
        ]
    return gone, doubts
