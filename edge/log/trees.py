"""The log's trees as people and programs read them, and people's corrections to them.

The `trees` view applies the corrections. The map itself is never changed by one.
"""

import sqlite3
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta, timezone
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from edge.arrays import Floats
from edge.errors import TreeScoutError
from edge.inference.model_folder import Label
from edge.inference.season import OUT_OF_SEASON, SEASON_NOTE
from edge.inference.verdicts import HEALTHS, Health, verdicts
from edge.mapping.landmarks import Landmarks

CorrectionTable: TypeAlias = Literal["corrections", "placements", "duplicates"]
CORRECTION_TABLES: tuple[CorrectionTable, ...] = get_args(CorrectionTable)


@dataclass(frozen=True, slots=True)
class Tree:
    """One row of the log's `trees` table; docs/log.md explains each column."""

    tree_id: str
    latitude: float
    longitude: float
    error_m: float
    top_altitude_m: float | None
    height_m: float | None
    crown_m: float | None
    health: Health
    label: str | None
    health_confidence: float | None
    species: str | None
    views: int
    first_seen: str | None
    last_seen: str | None
    asset_id: str | None = None
    address: str | None = None


def all_trees(database: sqlite3.Connection, landmarks: Collection[int] | None = None) -> list[Tree]:
    """Given `landmarks`, only their trees."""
    columns = ", ".join(field.name for field in fields(Tree))
    chosen = "" if landmarks is None else f"WHERE landmark IN ({','.join(map(str, landmarks))})"
    return [Tree(*row) for row in database.execute(f"SELECT {columns} FROM trees {chosen} ORDER BY landmark")]


def tree_photo(database: sqlite3.Connection, tree_id: str) -> bytes | None:
    row = database.execute(
        """SELECT coalesce(crown, photos.jpeg) AS best
        FROM known_trees LEFT JOIN photos ON photos.sighting = photo
            LEFT JOIN place_photos USING (latitude, longitude, crown_m)
        WHERE tree_id = ? AND best NOT NULL ORDER BY view""",
        (present_id(database, tree_id),),
    ).fetchone()
    return bytes(row[0]) if row else None


def present_id(database: sqlite3.Connection, tree_id: str) -> str:
    alias = database.execute("SELECT tree_id FROM aliases WHERE alias = ?", (tree_id,)).fetchone()
    return str(alias[0]) if alias else tree_id


def health_counts(database: sqlite3.Connection) -> dict[Health, int]:
    counts = dict(database.execute("SELECT health, count(*) FROM trees GROUP BY health"))
    return {health: counts.get(health, 0) for health in HEALTHS}


def season_note(database: sqlite3.Connection) -> str | None:
    """Why trees are unrated, if any are for the season."""
    query = "SELECT 1 FROM trees WHERE health = 'unrated' AND label = ?"
    return SEASON_NOTE if database.execute(query, (OUT_OF_SEASON.name,)).fetchone() else None


def write_trees(
    database: sqlite3.Connection, trees: Landmarks, ids: Sequence[str], labels: Sequence[Label]
) -> None:
    """Adds or replaces rows of `mapped_trees`. SQLite stores each NaN as NULL."""
    lengths = np.round([trees.error_m, trees.top_altitude_m, trees.height_m, trees.crown_m], 2).tolist()
    columns = (
        ids,
        trees.latitude.tolist(),
        trees.longitude.tolist(),
        *lengths,
        *verdicts(trees.votes, labels),
        trees.views.tolist(),
        iso_times(trees.first_seen_s, trees.utc),
        iso_times(trees.last_seen_s, trees.utc),
        trees.photo.tolist(),
        trees.landmark.astype(int).tolist(),
    )
    database.executemany(
        f"INSERT OR REPLACE INTO mapped_trees VALUES (?{',?' * 15})", zip(*columns, strict=True)
    )


def iso_times(seconds: Floats, utc: Floats) -> list[str | None]:
    """ISO 8601. A clock in an unknown zone gets no `Z`."""
    texts = np.datetime_as_string(np.rint(np.nan_to_num(seconds) * 1000).astype("datetime64[ms]")).tolist()
    rows = zip(texts, np.isnan(seconds).tolist(), utc.tolist(), strict=True)
    return [None if unknown else text + ("Z" if zoned else "") for text, unknown, zoned in rows]


@dataclass(frozen=True, slots=True)
class Ruling:
    """A person's whole correction of one tree. It replaces any before, so an empty one withdraws them."""

    verdict: Literal["confirmed", "rejected"] | None = None
    health: Health | None = None
    species: str | None = None
    seen: str | None = field(default=None, compare=False)
    """The tree's `last_seen` when it was said. By default, its present one."""


def correct(database: sqlite3.Connection, tree_id: str, ruling: Ruling) -> Ruling:
    """Saves a ruling and returns the one that it replaces. To undo it, correct with that one."""
    seen, before = last_seen(database, tree_id), ruling_of(database, tree_id)
    if ruling.seen not in (None, seen):
        # This restores a ruling on an earlier survey, so first withdraw what was said of the latest one.
        correct(database, tree_id, Ruling())
    said = ruling.seen or seen, ruling.verdict, ruling.health, ruling.species
    add_correction(database, "corrections", tree_id, *said)
    return before


def ruling_of(database: sqlite3.Connection, tree_id: str) -> Ruling:
    return Ruling(*latest_correction(database, "corrections", tree_id, "verdict, health, species, seen"))


def last_seen(database: sqlite3.Connection, tree_id: str) -> str | None:
    """Refuses an id that is neither mapped nor added."""
    tree = database.execute(
        "SELECT last_seen FROM mapped_trees WHERE tree_id = ?1"
        " UNION ALL SELECT seen FROM placements WHERE tree_id = ?1 AND neighbours NOT NULL",
        (tree_id,),
    ).fetchone()
    if tree is None:
        raise TreeScoutError(f"the log has no tree {tree_id}")
    seen: str | None = tree[0]
    return seen


def latest_correction(
    database: sqlite3.Connection, table: CorrectionTable, tree_id: str, columns: str
) -> tuple[Any, ...]:
    """Empty if there is none. The views find every tree's at once, which is too slow for one."""
    row = database.execute(
        f"""SELECT {columns} FROM {table}
        WHERE tree_id IN (SELECT ?1 UNION ALL SELECT alias FROM aliases WHERE tree_id = ?1)
        ORDER BY made DESC, correction DESC""",
        (tree_id,),
    ).fetchone()
    return tuple(row or ())


def add_correction(database: sqlite3.Connection, table: CorrectionTable, tree_id: str, *said: object) -> None:
    """`said` are the table's columns after `made`."""
    made = datetime.now(timezone.utc)
    for last in latest_correction(database, table, tree_id, "made"):  # its computer's clock may be ahead
        made = max(made, datetime.fromisoformat(last) + timedelta(microseconds=1))
    row = uuid.uuid4().hex, tree_id, made.isoformat(timespec="microseconds"), *said
    database.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)
