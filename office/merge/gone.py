"""Which trees of a merged log a later survey would have found, and did not."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from edge.arrays import Columns, Floats, Ints, Mask
from edge.inference.season import SEASON_NAMES
from edge.log.mosaic import LogMosaic
from edge.mapping.registration import FAR_M
from edge.mapping.sensors import BEARINGS, STREET
from office.absence import (
    DISPLACED,
    LEAF_OFF,
    LOOKS_THE_SAME,
    MISALIGNED,
    UNVERIFIED,
    Search,
    unpack_unconfirmed,
)
from office.alignment import nearest_offset_m
from office.coverage import Coverage
from office.inventory import Texts
from office.merge.sources import Source
from office.point_index import PointIndex, TreePoints, from_ecef
from office.unchanged_ground import look_the_same
from office.weak_trees import causes_of, street_surveys, weaknesses

LEAST_DAYS = 7.0  # a tree that is not found again sooner than this was far likelier missed than felled
_MARGIN_DEG = 0.001  # around a survey's coverage, for the offset between two maps
_DATED = "FROM coverage WHERE seen NOT NULL ORDER BY seen, key"
_CONFIRMED = "SELECT landmark - 1 FROM rulings JOIN mapped_trees USING (tree_id) WHERE verdict = 'confirmed'"
_LEAF_OFF = """SELECT 1 FROM (
        SELECT label, last_seen AS seen FROM observations WHERE source = ?1
        UNION ALL SELECT label, seen FROM visits WHERE source = ?1
    ) WHERE abs(julianday(seen) - ?2) < ?3 AND label IN (?4, ?5)"""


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


class Absences:
    """Goes through the dated surveys in turn, and asks of each why it lacks the trees known before it.

    `maps` gives each source its rows of `observations` and `observed`, and `latest` each tree its last row.
    """

    def __init__(
        self,
        merged: sqlite3.Connection,
        maps: Sequence[tuple[Source, slice]],
        observations: Observations,
        observed: TreePoints,
        trees: TreePoints,
        latest: Ints,
    ) -> None:
        self._merged, self._maps, self._trees, self._latest = merged, maps, trees, latest
        self._observations, self._observed, self._last = observations, observed, observations[latest]
        self._days = dict(merged.execute(f"SELECT key, julianday(seen) {_DATED}"))
        ranked = sorted(maps, key=lambda each: each[0].rank)
        self._best_map = {key: (source, rows) for source, rows in ranked for key in source.frames}
        self._confirmed = [tree for (tree,) in merged.execute(_CONFIRMED)]
        self._street = street_surveys(merged)
        self._first_day = np.full(len(trees), np.inf)
        np.minimum.at(self._first_day, observations.tree, observations.first_day)

    def find(self) -> tuple[dict[int, str], list[tuple[str, str, int]]]:
        """The trees that are gone, each with the time when that was found, and the rows of `doubts`."""
        sensors = self._merged.execute("SELECT key, sensor FROM surveys")
        from_ground = {key: sensor in (STREET.name, BEARINGS.name) for key, sensor in sensors}

        def last_seen_from(ground: bool) -> Mask:
            alike = [
                n for n, (source, _) in enumerate(self._maps) if ground in map(from_ground.get, source.frames)
            ]
            return (self._last.day > 0) & np.isin(self._last.source, alike)

        # A street survey cannot see behind houses, nor a flight under a canopy: each speaks for its kind.
        visible = {ground: last_seen_from(ground) for ground in (False, True)}
        latitude, longitude = from_ecef(self._trees.at_m).T
        gone: dict[int, str] = {}
        doubts = list(self._misfits())
        for key, seen, wkb in self._merged.execute(f"SELECT key, seen, area {_DATED}"):
            area = shapely.from_wkb(wkb)
            west, south, east, north = area.bounds + _MARGIN_DEG * np.array([-1, -1, 1, 1])
            known = np.flatnonzero(
                visible[from_ground[key]] & (self._first_day <= self._days[key] - LEAST_DAYS)
            )
            known = known[(south < latitude[known]) & (latitude[known] < north)]
            known = known[(west < longitude[known]) & (longitude[known] < east)]
            missed, reasons = self._missed(
                key, area, np.array([each for each in known.tolist() if each not in gone], int)
            )
            gone |= dict.fromkeys(missed[~reasons.astype(bool)].tolist(), seen)
            counts = Counter(reasons.tolist())
            doubts += [(key, cause, counts[cause]) for cause in (UNVERIFIED, LEAF_OFF) if counts[cause]]
        return gone, doubts

    def _misfits(self) -> Iterator[tuple[str, str, int]]:
        for source, rows in self._maps:
            for cause in MISALIGNED, DISPLACED:
                count = int((self._observations.misfit[rows] == cause).sum())
                if count and source.frames:
                    yield min(source.frames), cause, count

    def _missed(self, key: str, area: shapely.MultiPolygon, known: Ints) -> tuple[Ints, Texts]:
        """The known trees that no survey found from this one on, and why each may be there, or None."""
        observations, before = self._observations, self._days[key] - LEAST_DAYS
        source, rows = self._best_map[key]
        found = np.r_[rows][observations.day[rows] > before]
        was_found = np.isin(known, observations.tree[found])
        missed = known[~was_found]
        unseen = self._last.day[missed] <= before
        if not unseen.any():
            return missed[:0], np.zeros(0, object)
        search = self._search(source, key, area, found)

        # The survey's coverage lies where its own GPS put it, so the trees are moved onto its map.
        fused_m, at_m = self._trees.at_m[observations.tree[found]], self._trees.at_m[known]
        at_m += nearest_offset_m(fused_m, search.points.at_m - fused_m, at_m)
        sought = replace(self._observed[self._latest[missed]], at_m=at_m[~was_found])
        astray = PointIndex(search.points.at_m[observations.misfit[found] == MISALIGNED])
        given = np.where(np.isfinite(astray.gap_m(sought.at_m, FAR_M)), MISALIGNED, np.array(None))
        unpaired = self._first_day[observations.tree[found]] > before
        reasons = search.doubts(sought, self._weaknesses(missed), at_m[was_found], unpaired, given)
        left = np.flatnonzero(unseen & ~reasons.astype(bool))
        reasons[left[self._look_the_same(missed[left], key, sought.at_m[left])]] = LOOKS_THE_SAME
        return missed[unseen], reasons[unseen]

    def _search(self, source: Source, key: str, area: shapely.MultiPolygon, found: Ints) -> Search:
        merged, number = self._merged, source.number
        (blob,) = merged.execute("SELECT glimpses FROM sources WHERE source = ?", (number,)).fetchone()
        leaf_off = merged.execute(_LEAF_OFF, (number, self._days[key], LEAST_DAYS, *SEASON_NAMES)).fetchone()
        coverage = Coverage(shapely.MultiLineString(), area)
        return Search(
            self._observed[found], coverage, unpack_unconfirmed(blob), np.full(len(found), bool(leaf_off))
        )

    def _by_last_map(self, trees: Ints) -> Iterator[tuple[Source, slice, Mask]]:
        """Each map, with its rows, and which of the trees it was the last to hold."""
        numbers = self._last.source[trees]
        for number in np.unique(numbers).tolist():
            yield *self._maps[number], numbers == number

    def _weaknesses(self, trees: Ints) -> Texts:
        causes = np.full(len(trees), None, object)
        query = "SELECT landmark, cause FROM weak_trees WHERE source = ?"
        for source, rows, own in self._by_last_map(trees):
            of_map = self._observations[rows]
            stored = causes_of(
                dict(self._merged.execute(query, (source.number,))), of_map.landmark.astype(int)
            )
            latest = self._latest[trees[own]] - rows.start
            street = not self._street.isdisjoint(source.frames)
            causes[own] = weaknesses(self._observed[rows], of_map.views, stored, latest, street)
        causes[np.isin(trees, self._confirmed)] = None
        return causes

    def _look_the_same(self, trees: Ints, key: str, at_m: Floats) -> Mask:
        """Whether the survey's mosaic at these places is like the one in which each tree was last found."""
        same, later = np.zeros(len(trees), bool), LogMosaic(self._merged, keys=[key])
        if not later:
            return same
        for source, _, own in self._by_last_map(trees):
            keys = [
                each for each in source.frames if self._days.get(each, np.inf) <= self._days[key] - LEAST_DAYS
            ]
            earlier, points = LogMosaic(self._merged, keys=keys), self._observed[self._latest[trees[own]]]
            same[own] = look_the_same(earlier, later, points.at_m, at_m[own], points.crown_m)
        return same
