"""The map inside the log: landmarks under a spatial index, trees' ids, and an unfinished survey's bookmark.

Landmarks stay here between passes, so the mapper's memory does not grow with the survey.
"""

import itertools
import json
import sqlite3
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from edge.arrays import Floats, Ints, Mask, stacked
from edge.log.areas import read_areas, set_aside
from edge.log.observations import BLOCK_ROWS, Record, Survey
from edge.log.photos import drop_spare_wide_photos, thin_wide_photos
from edge.log.trees import write_trees
from edge.mapping.landmarks import SCALARS, Landmarks
from edge.mapping.map import Joined
from edge.mapping.mapper import InView
from edge.mapping.sensors import BEARINGS, STREET

KEY_LETTERS = 10  # of a survey's hexadecimal key in its trees' ids: no clash in a lifetime's surveys
_BY_LANDMARK = ("mapped_trees", "trees_outside", "landmarks", "members")  # the tables that make up the map

# The spatial index is of cubes that fill space about the Earth's centre, so no pole or meridian is special.
CELL_M = 32.0  # a few dozen trees of a closed forest
EARTH_RADIUS_M = 6_371_000.0
SPHERE_ERROR = 1.01  # lengths on this sphere can exceed those on the ellipsoid by up to this factor
_BITS = 20  # an axis: the Earth is 400,000 cells across


class MapTables:
    """The mapper's store. It knows only the surveys and labels that the log holds when it is made."""

    def __init__(self, database: sqlite3.Connection, tidy_photos: bool = True) -> None:
        self._database, self._tidy_photos = database, tidy_photos
        record = Record(database)
        self.labels, self._surveys = record.labels(), record.surveys()
        self._starts = [survey.first_sighting for survey in self._surveys]
        self._areas = read_areas(database)
        self.previewed: set[int] = set()
        """The landmarks that are logged as trees while they are still in view."""
        self.published: set[int] | None = None
        """If it is a set, the landmarks whose trees are written are added to it."""
        self._provisional_from: int | None = None

    def near(self, positions: Floats, reach_m: float, table: str = "landmarks") -> Landmarks:
        cells = _sql_list(cells_near(positions, reach_m).tolist())
        rows = self._database.execute(f"SELECT state FROM {table} WHERE cell IN ({cells})")
        return unpack_landmarks([state for (state,) in rows], len(self.labels))

    def passes_near(self, positions: Floats, reach_m: float) -> Landmarks:
        """Surveys that an earlier release logged kept no single passes, so their trees stand in."""
        passes, trees = self.near(positions, reach_m, "pass_landmarks"), self.near(positions, reach_m)
        (first,) = self._database.execute("SELECT min(landmark) FROM pass_landmarks").fetchone()
        survey = np.searchsorted(self._starts, trees.landmark, "right") - 1
        on_street = np.array([each.sensor in (STREET.name, BEARINGS.name) for each in self._surveys])[survey]
        earlier = survey < bisect_right(self._starts, first or 0) - 1
        return stacked([trees[trees.confirmed & on_street & earlier], passes])

    def keep_pass(self, landmarks: Landmarks) -> None:
        ids, cells = landmarks.landmark.astype(int).tolist(), cells_of(landmarks.positions).tolist()
        rows = zip(ids, cells, map(np.ndarray.tobytes, landmarks.matrix().astype("<f8")), strict=True)
        self._database.executemany("INSERT OR REPLACE INTO pass_landmarks VALUES (?,?,?)", rows)

    def holds(self, landmarks: Ints) -> Mask:
        query = f"SELECT landmark FROM landmarks WHERE landmark IN ({_sql_list(landmarks.tolist())})"
        return np.isin(landmarks, [each for (each,) in self._database.execute(query)])

    def begin_provisional(self, survey: Survey) -> None:
        """From now on, what is stored can be taken off the map again."""
        self._provisional_from = survey.first_sighting

    def withdraw(self) -> None:
        """Takes the last survey's provisional trees off the map, and restores those that they changed.

        The table `shelved` holds each earlier landmark as it was before a provisional one joined it.
        """
        database = self._database
        for table in _BY_LANDMARK:
            database.execute(f"DELETE FROM {table} WHERE landmark >= ?", (self._provisional_from,))
            database.execute(f"DELETE FROM {table} WHERE landmark IN (SELECT landmark FROM shelved)")
        shelved = database.execute("SELECT * FROM shelved")
        while rows := shelved.fetchmany(BLOCK_ROWS):
            earlier = unpack_landmarks([state for _, state, _ in rows], len(self.labels))
            self._save_landmarks(earlier)
            members = [(landmark, int(each)) for landmark, _, ids in rows if ids for each in ids.split(",")]
            database.executemany("INSERT INTO members VALUES (?,?)", members)
            self.publish(earlier[earlier.confirmed])
        database.execute("DELETE FROM shelved")

    def share_on_trees(self, survey: Survey) -> float:
        """Of the survey's keyframes' sightings."""
        (share,) = self._database.execute(
            """SELECT avg(sighting IN (SELECT sighting FROM members JOIN mapped_trees USING (landmark)))
            FROM frames JOIN sightings ON sighting >= first_sighting AND sighting < first_sighting + sightings
            WHERE survey = ? AND spaced IS NOT 0""",
            (survey.number,),
        ).fetchone()
        return float(share or 0)

    def keep_provisional(self) -> None:
        self._database.execute("DELETE FROM shelved")
        self._provisional_from = None

    def store(self, joined: Joined, sighting: Ints, landmark: Ints, photographed: Mask) -> None:
        database, landmarks, absorbed = self._database, joined.landmarks, joined.absorbed
        ids = landmarks.landmark.astype(int).tolist()
        touched = f"WHERE landmark IN ({_sql_list([*ids, *absorbed])})"
        photos_before = dict(database.execute(f"SELECT landmark, photo FROM landmarks {touched}"))
        if self._provisional_from:
            database.execute(
                f"""INSERT OR IGNORE INTO shelved SELECT landmark, state,
                    (SELECT group_concat(sighting) FROM members WHERE members.landmark = landmarks.landmark)
                FROM landmarks {touched} AND landmark < ?""",
                (self._provisional_from,),
            )
        self._retire(absorbed, [old for old in absorbed if old in photos_before])
        self.previewed.difference_update(ids, absorbed)
        for table in ("mapped_trees", "trees_outside"):
            database.execute(f"DELETE FROM {table} {touched}")

        self._save_landmarks(landmarks)
        self.add_members(landmark[landmark >= 0], sighting[landmark >= 0])
        self.publish(landmarks[landmarks.confirmed])
        if self._tidy_photos:
            spare = {*sighting[photographed].tolist(), *photos_before.values()}
            spare -= set(landmarks.photo.tolist())
            if first := self._provisional_from:  # a lone box may yet be a tree, and a join may be undone
                spare = {
                    each for each in spare - set(sighting[landmark < 0].tolist()) if (each or 0) >= first
                }
                ids = [each for each in ids if each >= first]
            thin_wide_photos(database, ids)
            # A provisional tree may be split on landing, and each part needs a photo of its own.
            unless_wide = " AND ?1 NOT IN (SELECT sighting FROM wide_photos)" if first else ""
            database.executemany(
                f"DELETE FROM photos WHERE sighting = ?1{unless_wide}", [(each,) for each in spare]
            )

    def adopt(self, in_view: InView | None) -> None:
        """Makes landmarks of the trees that a cut survey had previewed."""
        if in_view:
            self._save_landmarks(in_view.trees)
            self.add_members(*in_view.members.T)

    def _save_landmarks(self, landmarks: Landmarks) -> None:
        ids, cells = landmarks.landmark.astype(int).tolist(), cells_of(landmarks.positions).tolist()
        states = map(np.ndarray.tobytes, landmarks.matrix().astype("<f8"))
        rows = zip(ids, cells, landmarks.photo.tolist(), states, strict=True)
        self._database.executemany("INSERT OR REPLACE INTO landmarks VALUES (?,?,?,?)", rows)

    def _retire(self, absorbed: dict[int, int], stored: list[int]) -> None:
        """Hands the ids and sightings of absorbed landmarks to those that they are now part of."""
        logged = f"SELECT landmark, tree_id FROM mapped_trees WHERE landmark IN ({_sql_list(list(absorbed))})"
        for old, tree_id in self._database.execute(logged).fetchall():
            self.alias(tree_id, self.tree_ids([absorbed[old]])[0])
        self._database.execute(f"DELETE FROM landmarks WHERE landmark IN ({_sql_list(stored)})")
        moves = [(absorbed[old], old) for old in stored]
        self._database.executemany("UPDATE OR REPLACE members SET landmark = ? WHERE landmark = ?", moves)

    def preview(self, in_view: InView | None) -> None:
        """Logs the trees that are still in view, and removes those of the last preview."""
        self._database.execute(
            f"DELETE FROM mapped_trees WHERE landmark IN ({_sql_list(list(self.previewed))})"
        )
        self.previewed = set()
        if in_view:
            self.previewed = set(in_view.trees.landmark.astype(int).tolist())
            self.publish(in_view.trees)

    def drop_spare_photos(self, first_sighting: int) -> None:
        """Deletes the photos, from `first_sighting` on, that no landmark has as its best."""
        self._database.execute(
            "DELETE FROM photos WHERE sighting >= ?"
            " AND sighting NOT IN (SELECT photo FROM landmarks WHERE photo NOT NULL)",
            (first_sighting,),
        )
        drop_spare_wide_photos(self._database, first_sighting)

    def publish(self, trees: Landmarks) -> None:
        if self._areas:
            trees = trees[~set_aside(self._database, self._areas, trees)]
        landmarks = trees.landmark.astype(int).tolist()
        write_trees(self._database, trees, self.tree_ids(landmarks), self.labels)
        if self.published is not None:
            self.published.update(landmarks)

    def add_members(self, landmark: Ints, sighting: Ints) -> None:
        rows = zip(landmark.tolist(), sighting.tolist(), strict=True)
        self._database.executemany("INSERT OR IGNORE INTO members VALUES (?,?)", rows)

    def tree_ids(self, landmarks: Sequence[int]) -> list[str]:
        kept = dict(self._database.execute(f"SELECT * FROM names WHERE landmark IN ({_sql_list(landmarks)})"))
        return [kept.get(each) or self._default_id(each) for each in landmarks]

    def alias(self, old: str, new: str) -> None:
        self._database.execute("UPDATE aliases SET tree_id = ? WHERE tree_id = ?", (new, old))
        self._database.execute("INSERT OR REPLACE INTO aliases VALUES (?,?)", (old, new))
        self._database.execute("DELETE FROM aliases WHERE alias = ?", (new,))

    def clear(self) -> None:
        for table in (*_BY_LANDMARK, "unfinished", "shelved", "pass_landmarks"):
            self._database.execute(f"DELETE FROM {table}")

    @contextmanager
    def keeping_ids(self) -> Iterator[None]:
        """Each tree made inside the block takes the id of the old tree that it shares most sightings with."""
        database = self._database
        database.execute(
            "CREATE TEMP TABLE before AS"
            " SELECT sighting, tree_id FROM members JOIN mapped_trees USING (landmark)"
        )
        for (tree_id,) in database.execute(
            "SELECT tree_id FROM rulings WHERE tree_id NOT IN (SELECT tree_id FROM mapped_trees)"
        ).fetchall():  # a corrected tree that an earlier solving lost may be found again
            database.execute("INSERT INTO before VALUES (?,?)", (self._sighting_named(tree_id), tree_id))
        database.execute("CREATE INDEX temp.before_by_sighting ON before (sighting)")
        database.execute("DELETE FROM names")
        yield
        shared = database.execute(
            """SELECT before.tree_id, landmark, min(sighting)
            FROM mapped_trees JOIN members USING (landmark) JOIN before USING (sighting)
            GROUP BY 1, 2 ORDER BY count(*) DESC, 2, 1"""
        ).fetchall()
        database.execute("DROP TABLE before")
        # Where two surveys' trees have become one, the earlier survey's id is the one that people know.
        shared.sort(key=lambda row: bisect_right(self._starts, row[2]))
        self._hand_down_ids([row[:2] for row in shared])

    def _hand_down_ids(self, shared: list[tuple[str, int]]) -> None:
        """`shared` pairs old ids with new landmarks, the best claims first."""
        database = self._database
        heirs: dict[int, str] = {}
        inherited: set[str] = set()
        for tree_id, landmark in shared:
            if landmark not in heirs and tree_id not in inherited:
                heirs[landmark] = tree_id
                inherited.add(tree_id)
        for landmark, tree_id in database.execute("SELECT landmark, tree_id FROM mapped_trees").fetchall():
            if landmark not in heirs:  # a new tree, whose earliest sighting may have named another
                while tree_id in inherited:
                    tree_id += "b"
                heirs[landmark] = tree_id
        for tree_id, landmark in shared:
            if tree_id not in inherited and tree_id != heirs[landmark]:
                self.alias(tree_id, heirs[landmark])
                inherited.add(tree_id)
        renamed = [
            (landmark, tree_id)
            for landmark, tree_id in heirs.items()
            if tree_id != self._default_id(landmark)
        ]
        database.executemany("INSERT INTO names VALUES (?,?)", renamed)
        database.executemany("UPDATE mapped_trees SET tree_id = ?2 WHERE landmark = ?1", renamed)
        database.execute("DELETE FROM aliases WHERE alias IN (SELECT tree_id FROM mapped_trees)")

    def _sighting_named(self, tree_id: str) -> int | None:
        """The inverse of `_default_id`."""
        key, _, number = tree_id[1:].rstrip("b").rpartition("-")
        first = next((each.first_sighting for each in self._surveys if each.key[:KEY_LETTERS] == key), None)
        return None if first is None else first + int(number) - 1

    def _default_id(self, sighting: int) -> str:
        survey = self._surveys[bisect_right(self._starts, sighting) - 1]
        return f"T{survey.key[:KEY_LETTERS]}-{sighting - survey.first_sighting + 1}"


def unpack_landmarks(states: Sequence[bytes], labels: int) -> Landmarks:
    """From the column `state`. A label that was added after a landmark was stored gets no votes."""
    width = SCALARS + labels
    packed = b"".join([state.ljust(8 * width, b"\0") for state in states])
    return Landmarks.from_matrix(np.frombuffer(packed, "<f8").reshape(-1, width))


def _sql_list(numbers: Sequence[int]) -> str:
    return ",".join(map(str, numbers))


@dataclass(frozen=True)
class Bookmark:
    """Where a survey stood at its last commit: a row of the table in unfinished.sql."""

    after_frame: int
    """To resume, the mapper is given the frames above this number again."""
    apart: bool = False
    """Some of its frames were mapped out of order, so the log must be solved again when the survey ends."""
    memory: Any = None
    """From `Mapper.memory`."""
    in_view: InView | None = None


def save_bookmark(database: sqlite3.Connection, survey: Survey, bookmark: Bookmark) -> None:
    in_view = bookmark.in_view
    database.execute(
        "INSERT OR REPLACE INTO unfinished VALUES (?,?,?,?,?,?)",
        (
            survey.number,
            bookmark.after_frame,
            bookmark.apart,
            json.dumps(bookmark.memory),
            in_view.trees.matrix().astype("<f8").tobytes() if in_view else b"",
            in_view.members.astype("<i8").tobytes() if in_view else b"",
        ),
    )


def read_bookmark(database: sqlite3.Connection, survey: Survey) -> Bookmark | None:
    """Call this before adding labels: the stored landmarks have one vote for each label of their time."""
    row = database.execute("SELECT * FROM unfinished WHERE survey = ?", (survey.number,)).fetchone()
    if row is None:
        return None
    _, after_frame, apart, memory, previews, members = row
    states = np.frombuffer(previews, "<f8").reshape(-1, SCALARS + len(Record(database).labels()))
    in_view = InView(Landmarks.from_matrix(states), np.frombuffer(members, "<i8").reshape(-1, 2))
    return Bookmark(after_frame, bool(apart), json.loads(memory), in_view if len(states) else None)


def drop_bookmark(database: sqlite3.Connection, survey: Survey) -> None:
    database.execute("DELETE FROM unfinished WHERE survey = ?", (survey.number,))


def cells_of(positions: Floats) -> Ints:
    return _cells(_on_sphere(positions))


def cells_near(positions: Floats, reach_m: float) -> Ints:
    """The cells within reach of any of the positions."""
    reach_m *= SPHERE_ERROR
    steps_m = np.linspace(-reach_m, reach_m, int(2 * reach_m / CELL_M) + 2)
    around_m = np.array(list(itertools.product(steps_m, repeat=3)))
    return np.unique(_cells(_on_sphere(positions)[:, None] + around_m))


def _on_sphere(positions: Floats) -> Floats:
    latitude, longitude = np.radians(positions).T
    ring = np.cos(latitude)
    unit: Floats = np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
    return EARTH_RADIUS_M * unit


def _cells(points_m: Floats) -> Ints:
    index = np.floor(points_m / CELL_M).astype(np.int64) + 2 ** (_BITS - 1)
    cells: Ints = index @ np.array([2 ** (2 * _BITS), 2**_BITS, 1])
    return cells
