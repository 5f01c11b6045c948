"""Which wide photos a log keeps of each tree, and reading them.

A tree's first is of the same sighting as its `photo`. The others are its latest visit's most detailed: at one
quality, a JPEG's length grows with both the size and the sharpness of what it shows.
"""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

from edge.inference.photos import Photo
from edge.log.placements import TreePlacement, added_id, placement_of
from edge.mapping.landmarks import VISIT_S

MOST_VIEWS = 3
# In a large log most trees are surely healthy, and nobody looks at those twice, so they keep one view.
SURELY_HEALTHY, LARGE_LOG_SIGHTINGS = 0.9, 20_000

_BOX = '"left", top, "right", bottom'
_PLACE = "latitude, longitude, crown_m"
_RANKED = f"""
SELECT sighting, row_number() OVER (PARTITION BY landmark ORDER BY best DESC, outdated, bytes DESC) AS place,
    iif(outdated AND NOT best, 0, most) AS most
FROM (
    SELECT landmark, sighting, length(jpeg) AS bytes, sighting IS landmarks.photo AS best,
        (max(time_s) OVER (PARTITION BY landmark) - time_s > {VISIT_S}) IS 1 AS outdated,
        iif(health = 'healthy' AND health_confidence >= {SURELY_HEALTHY} AND landmark > {LARGE_LOG_SIGHTINGS},
            1, {MOST_VIEWS}) AS most
    FROM landmarks CROSS JOIN members USING (landmark) CROSS JOIN wide_photos USING (sighting)
        LEFT JOIN mapped_trees USING (landmark)
    WHERE {{landmarks}}
)"""


class TreePhoto(NamedTuple):
    jpeg: bytes
    crown: tuple[float, float, float, float]
    """Its left, top, right and bottom, as shares of the photo's sides."""


def add_photos(database: sqlite3.Connection, photos: Mapping[int, Photo], time_s: float | None) -> None:
    """`photos` are by sighting."""
    database.executemany("INSERT INTO photos VALUES (?,?)", [(n, each.crown) for n, each in photos.items()])
    database.executemany(
        "INSERT INTO wide_photos VALUES (?,?,?,?,?,?,NULL,?)",
        [(n, time_s, *each.box, each.wide) for n, each in photos.items()],
    )


def thin_wide_photos(database: sqlite3.Connection, landmarks: Iterable[int]) -> None:
    """Deletes all but the best few of these landmarks."""
    several = f"""SELECT landmark FROM members WHERE landmark IN ({",".join(map(str, landmarks))})
        GROUP BY landmark HAVING count(*) > 1"""
    ranked = _RANKED.format(landmarks=f"landmark IN ({several})")
    spare = f"SELECT sighting FROM ({ranked}) WHERE place > most"
    database.execute(f"DELETE FROM wide_photos WHERE sighting IN ({spare})")


def drop_spare_wide_photos(database: sqlite3.Connection, first_sighting: int) -> None:
    """Deletes those, from `first_sighting` on, that are not among any mapped tree's best few."""
    kept = f"SELECT sighting FROM ({_RANKED.format(landmarks='tree_id NOT NULL')}) WHERE place <= most"
    database.execute(
        f"DELETE FROM wide_photos WHERE sighting >= ? AND sighting NOT IN ({kept})", (first_sighting,)
    )


def tree_photos(database: sqlite3.Connection, landmark: int) -> list[TreePhoto]:
    """A tree's views, the best first. A survey from before format 3 has only the crown's photo."""
    rows = _placed_views(database, landmark) or _sighted_views(database, landmark, f"jpeg, {_BOX}")
    return [TreePhoto(row[0], row[1:]) for row in rows] or crown_photo(database, landmark)


def photo_sightings(database: sqlite3.Connection, landmark: int) -> list[int]:
    """The sighting of each of `tree_photos`. Empty if they show where somebody put the tree."""
    if _placed_views(database, landmark):
        return []
    own = database.execute(
        "SELECT photo FROM mapped_trees WHERE landmark = ? AND photo NOT NULL", (landmark,)
    )
    return [sighting for (sighting,) in _sighted_views(database, landmark, "sighting") or own]


def _sighted_views(database: sqlite3.Connection, landmark: int, columns: str) -> list[Any]:
    return database.execute(
        f"""WITH own AS (SELECT photo FROM mapped_trees WHERE landmark = ?1)
        SELECT {columns} FROM wide_photos
        WHERE sighting IN (SELECT sighting FROM members WHERE landmark = ?1) OR photo = (SELECT * FROM own)
        ORDER BY sighting IS (SELECT * FROM own) DESC, length(jpeg) DESC LIMIT {MOST_VIEWS}""",
        (landmark,),
    ).fetchall()


def crown_photo(database: sqlite3.Connection, landmark: int) -> list[TreePhoto]:
    """The small photo of a mapped tree's crown alone, or none."""
    query = "SELECT jpeg FROM mapped_trees JOIN photos ON sighting = photo WHERE landmark = ?"
    return [TreePhoto(jpeg, (0, 0, 1, 1)) for (jpeg,) in database.execute(query, (landmark,))]


def _placed_views(database: sqlite3.Connection, landmark: int) -> list[Any]:
    mapped = database.execute("SELECT tree_id FROM mapped_trees WHERE landmark = ?", (landmark,)).fetchone()
    placement = placement_of(database, mapped[0] if mapped else added_id(landmark))
    query = f"SELECT jpeg, {_BOX} FROM place_photos WHERE ({_PLACE}) = (?,?,?) ORDER BY view"
    return database.execute(query, astuple(placement)).fetchall()


def add_place_photos(database: sqlite3.Connection, placement: TreePlacement, photos: Sequence[Photo]) -> None:
    """`photos` begin with the best."""
    database.executemany(
        "INSERT OR IGNORE INTO place_photos VALUES (?,?,?,?,?,?,?,?,?,?)",
        [(*astuple(placement), view, *each.box, each.wide, each.crown) for view, each in enumerate(photos)],
    )


def placed_crowns(database: sqlite3.Connection) -> dict[str, bytes]:
    """The best photo of the crown of each tree that was added or moved, if it has one, by id."""
    query = f"SELECT tree_id, crown FROM placed JOIN place_photos USING ({_PLACE}) WHERE view = 0"
    return dict(database.execute(query))


def wide_photos_to_merge(database: sqlite3.Connection) -> sqlite3.Cursor:
    """The rows of a survey's own log that show mapped trees, each with its tree's `photo`."""
    return database.execute(
        f"""SELECT sighting, time_s, {_BOX}, mapped_trees.photo, jpeg
        FROM mapped_trees CROSS JOIN members USING (landmark) CROSS JOIN wide_photos USING (sighting)
        WHERE mapped_trees.photo NOT NULL"""
    )
