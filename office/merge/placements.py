"""Merging moves each map's trees, so those that people added or moved go with the trees around them.

Each placement has an origin: where it lies on one survey's own map. Every merge starts again from that.
"""

import sqlite3
from collections.abc import Iterator, Mapping

import numpy as np

from edge.arrays import Floats
from edge.log.observations import numbers_of
from office.inventory import is_merged
from office.merge.fusion import NO_SHIFT_M
from office.point_index import PointIndex, from_ecef, to_ecef

GUIDES = 9  # the nearest trees, whose median shift a placement takes
LEAST_SHIFT_M = 0.01  # placements are stored no finer

_POSITIONS = """
SELECT o.latitude, o.longitude, tree.latitude, tree.longitude
FROM observations o LEFT JOIN aliases ON alias = o.tree_id
    JOIN {table} tree ON tree.tree_id = coalesce(aliases.tree_id, o.tree_id)
WHERE source = ?"""


class _Shifts:
    """How far merging has moved one source's map."""

    def __init__(self, merged: sqlite3.Connection, source: int) -> None:
        queries = (_POSITIONS.format(table=table) for table in ("mapped_trees", "gone_trees"))
        positions = numbers_of(merged.execute(" UNION ALL ".join(queries), (source, source)))
        self.surveyed = PointIndex(to_ecef(positions[:, :2]))
        self._shift_m = to_ecef(positions[:, 2:]) - self.surveyed.at_m

    def at(self, places_m: Floats) -> Floats:
        """For places on the source's own map, in ECEF. Far from its trees there is no shift."""
        shift_m = np.zeros_like(places_m)
        if len(self._shift_m):
            distance_m, rows = self.surveyed.nearest(places_m, GUIDES, NO_SHIFT_M)
            near = np.isfinite(distance_m)
            guides_m = np.where(near[..., None], self._shift_m[rows], np.nan)
            shift_m[near[:, 0]] = np.nanmedian(guides_m[near[:, 0]], axis=1)
        return shift_m


def _shifted(positions: Floats, shift_m: Floats) -> list[list[float]]:
    moved = from_ecef(to_ecef(positions) + shift_m).round(7)
    far = np.linalg.norm(shift_m, axis=1, keepdims=True) > LEAST_SHIFT_M
    shifted: list[list[float]] = np.where(far, moved, positions).tolist()
    return shifted


def placement_origins(log: sqlite3.Connection, sources: Mapping[str, int | None]) -> list[tuple[object, ...]]:
    """Rows of `placement_origins` for a log's placements. `sources` numbers its maps by survey key."""
    query = "SELECT correction, latitude, longitude FROM placements WHERE latitude NOT NULL"
    if not is_merged(log):
        return [(each, min(sources), *at) for each, *at in log.execute(query)] if sources else []
    made_here = log.execute(f"{query} AND correction NOT IN (SELECT correction FROM placement_origins)")
    return [
        *log.execute("SELECT * FROM placement_origins"),
        *_traced_back(log, made_here.fetchall(), sources),
    ]


def _traced_back(
    merged: sqlite3.Connection, rows: list[tuple[str, float, float]], sources: Mapping[str, int | None]
) -> Iterator[tuple[object, ...]]:
    """A placement that was made in a merged log belongs to the map with the nearest tree."""
    if not rows:
        return
    positions = np.array([row[1:] for row in rows])
    at_m, shift_m = to_ecef(positions), np.zeros((len(rows), 3))
    keys, least_m = np.full(len(rows), None, object), np.full(len(rows), np.inf)
    for source, key in {source: key for key, source in sorted(sources.items())}.items():
        assert source is not None
        shifts = _Shifts(merged, source)
        if len(shifts.surveyed.at_m):
            gap_m = shifts.surveyed.gap_m(at_m, NO_SHIFT_M)
            if (nearer := gap_m < least_m).any():
                keys[nearer], least_m[nearer] = key, gap_m[nearer]
                shift_m[nearer] = shifts.at(at_m[nearer] - shifts.at(at_m[nearer]))
    for row, key, origin in zip(rows, keys, _shifted(positions, -shift_m), strict=True):
        if key is not None:
            yield row[0], key, *origin


def move_placements(merged: sqlite3.Connection, sources: Mapping[str, int | None]) -> None:
    """With their photos. Call it once the merged trees and their aliases are written."""
    for (key,) in merged.execute("SELECT DISTINCT key FROM placement_origins").fetchall():
        if (source := sources.get(key)) is None:
            continue
        query = "SELECT correction, latitude, longitude FROM placement_origins WHERE key = ?"
        rows = merged.execute(query, (key,)).fetchall()
        origins = np.array([row[1:] for row in rows])
        places = _shifted(origins, _Shifts(merged, source).at(to_ecef(origins)))
        moves = [(row[0], *place) for row, place in zip(rows, places, strict=True)]
        merged.executemany(
            """INSERT OR IGNORE INTO place_photos
            SELECT ?2, ?3, crown_m, view, "left", top, "right", bottom, jpeg, crown
            FROM placements JOIN place_photos USING (latitude, longitude, crown_m) WHERE correction = ?1""",
            moves,
        )
        merged.executemany("UPDATE placements SET latitude = ?2, longitude = ?3 WHERE correction = ?1", moves)
    merged.execute(
        """DELETE FROM place_photos WHERE (latitude, longitude, crown_m) NOT IN
        (SELECT latitude, longitude, crown_m FROM placements WHERE latitude NOT NULL AND crown_m NOT NULL)"""
    )
