"""Copies logs into a merged log's own tables, and drops the earlier snapshots that they replace.

A source is the map of one log that `run` or `locate` made. A merged log holds many.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from edge.log.lost_frames import copy_losses
from edge.log.mosaic import copy_mosaic
from edge.log.observations import BLOCK_ROWS, numbers_of
from edge.log.photos import wide_photos_to_merge
from edge.log.trees import CORRECTION_TABLES
from office.absence import read_unconfirmed
from office.alignment import NEAR_M, REACH_M
from office.coverage import survey_coverages
from office.inventory import PHOTO_BITS, is_merged, read_visits
from office.matching import pair_trees
from office.merge.mosaics import put_copy_back, put_mosaics_back
from office.merge.placements import placement_origins
from office.point_index import TreePoints, to_ecef
from office.weak_trees import read_weak_trees

TREE_COLUMNS = """tree_id, latitude, longitude, error_m, top_altitude_m, height_m, crown_m, health, label,
    health_confidence, species, views, first_seen, last_seen, photo, landmark"""

ANNOTATIONS = (*CORRECTION_TABLES, "assets", "asset_columns")  # what people and registers say of trees
SOURCE_BITS = 21  # so that a photo's key is exact as a float
_SURVEY = "key, source, sensor, started, device, details, complete"
_FIRST_FRAMES = """SELECT surveys.key, strftime('%Y-%m-%dT%H:%M:%S', min(time_s), 'unixepoch')
    FROM frames JOIN surveys USING (survey) GROUP BY survey"""


@dataclass(frozen=True)
class Source:
    """A row of `sources`, and the log that holds it."""

    log: sqlite3.Connection
    number: int | None
    """None if the log is a survey's own, and not a merged one."""
    digest: str
    frames: dict[str, int]
    """How many each of its surveys had, by key."""
    solved: int
    started: str
    saved: float

    @property
    def rank(self) -> tuple[int, int, int, str, float, str]:
        """Higher for a later snapshot. The file's time counts little: reviewing or copying renews it."""
        return sum(self.frames.values()), len(self.frames), self.solved, self.started, self.saved, self.digest

    def outdates(self, other: "Source") -> bool:
        """Whether it is later, and holds every frame of the other's surveys."""
        holds = all(self.frames.get(key, -1) >= count for key, count in other.frames.items())
        return bool(other.frames) and holds and self.rank > other.rank

    def trees(self, columns: str = TREE_COLUMNS) -> sqlite3.Cursor:
        table = "mapped_trees" if self.number is None else f"observations WHERE source = {self.number}"
        return self.log.execute(f"SELECT {columns} FROM {table} ORDER BY landmark")


def read_sources(log: sqlite3.Connection, saved: float = 0.0) -> list[Source]:
    """A merged log's sources, or a survey's own log as one. `saved` is the time of the log's file."""
    if is_merged(log):
        rows = log.execute(
            "SELECT source, digest, frames, solved, started, saved FROM sources ORDER BY digest"
        )
        return [Source(log, number, digest, json.loads(text), *rest) for number, digest, text, *rest in rows]
    counts = dict(log.execute("SELECT survey, count(*) FROM frames GROUP BY survey"))
    surveys = log.execute("SELECT survey, key, solved_by NOT NULL FROM surveys ORDER BY key").fetchall()
    frames = {key: counts.get(number, 0) for number, key, _ in surveys}
    solved = sum(is_solved for *_, is_solved in surveys)
    digest = hashlib.sha256(repr((frames, solved)).encode())
    trees = log.execute(f"SELECT {TREE_COLUMNS} FROM mapped_trees ORDER BY landmark")
    while block := trees.fetchmany(BLOCK_ROWS):
        digest.update(repr(block).encode())
    (started,) = log.execute("SELECT coalesce(max(started), '') FROM surveys").fetchone()
    return [Source(log, None, digest.hexdigest(), frames, solved, started, saved)]


def numbers_by_key(sources: Iterable[Source]) -> dict[str, int | None]:
    """The number of the latest source that holds each survey."""
    return {key: each.number for each in sorted(sources, key=lambda each: each.rank) for key in each.frames}


def _id_changes(old: Source, new: Source) -> tuple[dict[str, str], dict[str, str]]:
    """What the new source calls the old one's trees, as two mappings from old ids.

    The first is for ids that the new source lacks. The second is for ids that it gives to another tree,
    which happens when a recording is run again with another model.
    """
    old_ids, before = _ids_and_points(old)
    new_ids, after = _ids_and_points(new)
    pairs = pair_trees(after, before)
    partner = {
        old_ids[b]: new_ids[a] for a, b in zip(pairs.fixed.tolist(), pairs.moved.tolist(), strict=True)
    }
    new_rows = {tree_id: row for row, tree_id in enumerate(new_ids)}
    dropped = {was: now for was, now in partner.items() if was not in new_rows}

    kept = [row for row, tree_id in enumerate(old_ids) if tree_id in new_rows]
    apart_m = np.linalg.norm(before.at_m[kept] - after.at_m[[new_rows[old_ids[row]] for row in kept]], axis=1)
    reused = {}
    for moved in np.flatnonzero(apart_m > NEAR_M).tolist():
        was = old_ids[kept[moved]]
        now = partner.get(was, was if apart_m[moved] < REACH_M else f"{was}-withdrawn")
        if now != was:
            reused[was] = now
    return dropped, reused


def _ids_and_points(source: Source) -> tuple[list[str], TreePoints]:
    numbers = numbers_of(source.trees("latitude, longitude, error_m, crown_m"))
    return [each for (each,) in source.trees("tree_id")], TreePoints(to_ecef(numbers[:, :2]), *numbers.T[2:])


class Importer:
    """Adds logs to a merged log, within the caller's transaction."""

    def __init__(self, merged: sqlite3.Connection) -> None:
        self._merged = merged
        self._sources = {source.digest: source for source in read_sources(merged)}
        self._add_origins(merged, self._sources.values())  # while its trees stand where reviewers saw them

    def add_log(self, log: sqlite3.Connection, saved: float) -> bool:
        """Returns whether it brought any trees or surveys. `saved` is the time of its file."""
        log.execute("BEGIN")  # one state of it, even if a unit is still writing
        renamed: dict[str, str] = {}
        added: list[Source] = []
        sources = read_sources(log, saved)
        for source in sources:
            if source.digest in self._sources:
                continue
            if later := [each for each in self._sources.values() if each.outdates(source)]:
                dropped, reused = _id_changes(source, max(later, key=lambda each: each.rank))
                self._add_aliases(dropped.items())
                renamed |= reused
                continue
            for outdated in [each for each in self._sources.values() if source.outdates(each)]:
                self._drop(outdated, source)
            self._add(source)
            added.append(source)
        if added:
            self._copy_surveys(log, added)
        self._copy_annotations(log, renamed)
        self._add_origins(log, sources)
        return bool(added)

    def _add_origins(self, log: sqlite3.Connection, sources: Iterable[Source]) -> None:
        origins = placement_origins(log, numbers_by_key(sources))
        self._merged.executemany("INSERT OR IGNORE INTO placement_origins VALUES (?,?,?,?)", origins)

    def _add(self, source: Source) -> None:
        log, merged = source.log, self._merged
        used = {each.number for each in self._sources.values()}
        number = int(source.digest, 16) % 2**SOURCE_BITS
        while number in used:
            number = (number + 1) % 2**SOURCE_BITS
        if source.number is None:
            unconfirmed = read_unconfirmed(log).astype("<f8").tobytes()
            weak: Iterable[tuple[int, str]] = read_weak_trees(log).items()
            visited: Iterable[tuple[object, ...]] = read_visits(log)
            photos = log.execute("SELECT * FROM photos WHERE sighting IN (SELECT photo FROM mapped_trees)")
            wide_photos = wide_photos_to_merge(log)
        else:
            own = (source.number,)
            (unconfirmed,) = log.execute("SELECT glimpses FROM sources WHERE source = ?", own).fetchone()
            weak = log.execute("SELECT landmark, cause FROM weak_trees WHERE source = ?", own)
            visited = (row[1:] for row in log.execute("SELECT * FROM visits WHERE source = ?", own))
            photos = log.execute(
                "SELECT sighting - ?1, jpeg FROM photos WHERE sighting BETWEEN ?1 AND ?2", _photo_keys(source)
            )
            wide_photos = log.execute(
                """SELECT sighting - ?1, time_s, "left", top, "right", bottom, photo - ?1, jpeg
                FROM wide_photos WHERE sighting BETWEEN ?1 AND ?2""",
                _photo_keys(source),
            )
        about = number, source.digest, json.dumps(source.frames), source.solved, source.started, source.saved
        merged.execute("INSERT INTO sources VALUES (?,?,?,?,?,?,?)", (*about, unconfirmed))
        merged.executemany(
            f"INSERT INTO observations (source, {TREE_COLUMNS}) VALUES ({number}{',?' * 16})", source.trees()
        )
        merged.executemany(f"INSERT INTO weak_trees VALUES ({number},?,?)", weak)
        merged.executemany(f"INSERT INTO visits VALUES ({number},?,?,?,?,?,?)", visited)
        key = f"{number << PHOTO_BITS} + ?"
        merged.executemany(f"INSERT INTO photos VALUES ({key}, ?)", photos)
        merged.executemany(f"INSERT INTO wide_photos VALUES ({key}, ?,?,?,?,?, {key}, ?)", wide_photos)
        self._sources[source.digest] = replace(source, log=merged, number=number)

    def _drop(self, source: Source, successor: Source) -> None:
        """Removes an outdated source. Its trees' corrections and register matches pass to the successor's."""
        merged = self._merged
        dropped, reused = _id_changes(source, successor)
        if reused:
            former = dict(merged.execute("SELECT * FROM former_ids"))
            for table in ANNOTATIONS:
                rows = merged.execute(f"SELECT * FROM {table}").fetchall()
                merged.execute(f"DELETE FROM {table}")
                self._upsert(table, rows, _with_aliases(former, reused))
            self._add_aliases((alias, reused[now]) for alias, now in former.items() if now in reused)
        self._add_aliases(dropped.items())
        for table in ("observations", "visits", "weak_trees", "sources"):
            merged.execute(f"DELETE FROM {table} WHERE source = ?", (source.number,))
        for table in ("photos", "wide_photos"):
            merged.execute(f"DELETE FROM {table} WHERE sighting BETWEEN ? AND ?", _photo_keys(source))
        del self._sources[source.digest]

    def _copy_surveys(self, log: sqlite3.Connection, added: list[Source]) -> None:
        """Copies each survey, with its coverage, mosaic and losses, unless another source has more of it."""

        def furthest(key: str) -> str:
            holders = (each for each in self._sources.values() if key in each.frames)
            return max(holders, key=lambda each: (each.frames[key], each.rank)).digest

        keys = {key for source in added for key in source.frames if furthest(key) == source.digest}
        self._merged.executemany(
            f"INSERT OR REPLACE INTO surveys ({_SURVEY}, first_sighting, solved_by)"
            " VALUES (?,?,?,?,?,?,?,0,'merge')",
            (row for row in log.execute(f"SELECT {_SURVEY} FROM surveys") if row[0] in keys),
        )
        put_mosaics_back(self._merged)
        for key in sorted(keys):
            copy_mosaic(log, self._merged, key)
            if is_merged(log):
                put_copy_back(log, self._merged, key)
            copy_losses(log, self._merged, key)
        seen = dict(log.execute("SELECT key, seen FROM coverage" if is_merged(log) else _FIRST_FRAMES))
        self._merged.executemany(
            "INSERT OR REPLACE INTO coverage VALUES (?,?,?,?)",
            (
                (key, each.track.wkb, each.area.wkb, seen.get(key))
                for key, each in survey_coverages(log)
                if key in keys
            ),
        )

    def _copy_annotations(self, log: sqlite3.Connection, renamed: Mapping[str, str]) -> None:
        """Copies reviewers' corrections, matches with registers, and the former ids that those may use."""
        former = dict(log.execute(f"SELECT * FROM {'former_ids' if is_merged(log) else 'aliases'}"))
        self._add_aliases((alias, renamed.get(now, now)) for alias, now in former.items())
        for table in ANNOTATIONS:
            self._upsert(table, log.execute(f"SELECT * FROM {table}"), _with_aliases(former, renamed))
        photos = log.execute("SELECT * FROM place_photos")
        self._merged.executemany(f"INSERT OR IGNORE INTO place_photos VALUES (?{',?' * 9})", photos)

    def _upsert(self, table: str, rows: Iterable[tuple[str, ...]], renamed: Mapping[str, str]) -> None:
        if table == "duplicates":
            rows = [(*row[:3], renamed.get(row[3], row[3]), *row[4:]) for row in rows]
        if table in CORRECTION_TABLES:
            columns = len(self._merged.execute(f"SELECT * FROM {table} LIMIT 0").description)
            self._merged.executemany(
                f"""INSERT INTO {table} VALUES ({",".join("?" * columns)})
                ON CONFLICT (correction) DO UPDATE SET tree_id = excluded.tree_id
                WHERE tree_id != excluded.tree_id""",
                ((key, renamed.get(tree_id, tree_id), *rest) for key, tree_id, *rest in rows),
            )
        elif table == "asset_columns":
            self._merged.executemany(
                """INSERT INTO asset_columns VALUES (?1,?2,?3,?4)
                ON CONFLICT (tree_id, register) DO UPDATE SET made = ?3, cells = ?4 WHERE made < ?3""",
                ((renamed.get(tree_id, tree_id), *rest) for tree_id, *rest in rows),
            )
        else:
            self._merged.executemany(
                """INSERT INTO assets VALUES (?1,?2,?3,?4,?5,?6)
                ON CONFLICT (tree_id, register) DO UPDATE
                SET made = ?3, asset_id = ?4, species = ?5, address = ?6 WHERE made < ?3""",
                ((renamed.get(tree_id, tree_id), *rest) for tree_id, *rest in rows),
            )

    def _add_aliases(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._merged.executemany(
            "INSERT INTO former_ids VALUES (?1,?2)"
            " ON CONFLICT (alias) DO UPDATE SET tree_id = ?2 WHERE tree_id != ?2",
            pairs,
        )


def _with_aliases(aliases: Mapping[str, str], renamed: Mapping[str, str]) -> dict[str, str]:
    """Extends a renaming of trees to their aliases."""
    return {alias: renamed[now] for alias, now in aliases.items() if now in renamed} | dict(renamed)


def _photo_keys(source: Source) -> tuple[int, int]:
    """The first and last keys that a source's photos can have in a merged log."""
    assert source.number is not None
    return source.number << PHOTO_BITS, ((source.number + 1) << PHOTO_BITS) - 1
