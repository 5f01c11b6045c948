"""What the review page shows of a log's trees."""

import base64
import sqlite3
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from edge.errors import TreeScoutError
from edge.inference.verdicts import Health
from edge.log.marks import USUAL_CROWN_M
from edge.log.photos import TreePhoto, tree_photos
from edge.log.trees import CORRECTION_TABLES, present_id
from office.originals import mosaic_photos

Status: TypeAlias = Literal["due", "confirmed", "rejected", "merged"]

MOST_CHANGED = 1000  # trees that are read by their ids. With more, reading all is as quick
SPECIES = Path(__file__).with_name("species.txt")

# A confirmed tree that was surveyed again since is due again.
_ROWS = """
SELECT tree_id, round(latitude, 7), round(longitude, 7), crown_m, coalesce(regrade, health), health,
    health_confidence,
    CASE WHEN tree_id IN (SELECT tree_id FROM merged_away) THEN 'merged'
        WHEN verdict = 'rejected' OR (verdict = 'confirmed' AND NOT outdated) THEN verdict ELSE 'due' END
FROM ruled_trees"""


class Row(NamedTuple):
    """What the page holds of every tree, for its lists and its map."""

    tree_id: str
    latitude: float
    longitude: float
    crown_m: float | None
    health: Health
    model_health: Health
    model_confidence: float | None
    status: Status


def read_rows(database: sqlite3.Connection, ids: Collection[str] | None = None) -> list[Row]:
    """Of all trees, in the order that they were first seen, or of those with these ids."""
    chosen = "" if ids is None else f"WHERE tree_id IN ({','.join('?' * len(ids))})"
    return list(map(Row._make, database.execute(f"{_ROWS} {chosen} ORDER BY landmark", list(ids or ()))))


def read_revision(database: sqlite3.Connection) -> list[int]:
    """Corrections are only ever added, so each table's last row tells what a page has seen."""
    return [database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in CORRECTION_TABLES]


def changed_since(database: sqlite3.Connection, revision: list[int]) -> set[str] | None:
    """The ids of the trees that were corrected since. None if they are too many to read one by one."""
    changed = {
        tree_id
        for table, last in zip(CORRECTION_TABLES, revision, strict=True)
        for (tree_id,) in database.execute(f"SELECT tree_id FROM {table} WHERE rowid > ?", (last,))
    }
    return None if len(changed) > MOST_CHANGED else {present_id(database, each) for each in changed}


def read_cards(database: sqlite3.Connection, ids: Collection[str], views: int) -> list[dict[str, Any]]:
    """Each tree's facts and photos. They travel together, so no tree is ever shown with another's photo.

    The mosaic stands in for a tree that has none.
    """
    cursor = database.execute(
        f"""SELECT tree_id, landmark, known_trees.latitude, longitude, crown_m,
            label, error_m, height_m, views, last_seen, asset_id, address, same_as,
            coalesce(rulings.species, registered.species, known_trees.species) AS species,
            coalesce(verdict, rulings.species, same_as, placed.latitude) NOT NULL AS corrected,
            placed.latitude NOT NULL AS placed
        FROM known_trees LEFT JOIN rulings USING (tree_id) LEFT JOIN registered USING (tree_id)
            LEFT JOIN merged_away USING (tree_id) LEFT JOIN (SELECT tree_id, latitude FROM placed) AS placed
            USING (tree_id)
        WHERE tree_id IN ({",".join("?" * len(ids))})""",
        list(ids),
    )
    names = [column[0] for column in cursor.description]
    cards = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
    if len(cards) < len(set(ids)):
        raise TreeScoutError("The log's trees have changed since this page was opened. Reload it.")
    for card in cards:
        photos = tree_photos(database, card["landmark"])
        if not photos:
            position = np.array([card["latitude"], card["longitude"]])
            stand_ins = mosaic_photos(database, position, card["crown_m"] or USUAL_CROWN_M)
            photos = [TreePhoto(each.wide, each.box) for each in stand_ins]
        card["photos"] = list(map(for_page, photos[:views]))
    return cards


def for_page(photo: TreePhoto) -> dict[str, Any]:
    return {"jpeg": base64.b64encode(photo.jpeg).decode(), "crown": photo.crown}


def find_tree(database: sqlite3.Connection, typed: str) -> str:
    """By its id, an id that it once had, its register's id, or the number that ends its id."""
    for query in (
        "SELECT tree_id FROM known_trees WHERE tree_id = ?1 COLLATE NOCASE",
        "SELECT tree_id FROM aliases JOIN known_trees USING (tree_id) WHERE alias = ?1 COLLATE NOCASE",
        "SELECT tree_id FROM registered JOIN known_trees USING (tree_id) WHERE asset_id = ?1 COLLATE NOCASE",
        "SELECT tree_id FROM known_trees WHERE substr(tree_id, -1 - length(?1)) = '-' || ?1",
    ):
        found: list[str] = [each for (each,) in database.execute(f"{query} LIMIT 2", (typed.strip(),))]
        if len(found) > 1:
            raise TreeScoutError(f"Several trees fit {typed}. Give more of the id.")
        if found:
            return found[0]
    raise TreeScoutError(f"The log has no tree {typed}.")


def species_choices(database: sqlite3.Connection) -> list[tuple[str, str]]:
    """Names with their common names: the log's own, the commonest first, and then the usual ones."""
    usual = dict(line.split(", ") for line in SPECIES.read_text("utf-8").splitlines())
    own = database.execute(
        """SELECT species FROM (
            SELECT species FROM rulings UNION ALL SELECT species FROM registered
            UNION ALL SELECT species FROM mapped_trees
        ) WHERE species != '' GROUP BY 1 ORDER BY count(*) DESC, 1"""
    )
    return list(({name: usual.get(name, "") for (name,) in own} | usual).items())
