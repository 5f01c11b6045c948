"""People's corrections to where trees are: adding a missed tree, moving one, and merging two.

Like the corrections in edge.log.trees, they are applied by the `trees` view and never change the map.
"""

import json
import secrets
import sqlite3
from dataclasses import astuple, dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from edge.arrays import Floats
from edge.geometry.geodesy import offsets_m
from edge.log.trees import add_correction, last_seen, latest_correction

ADDED = "added-"
FIRST_LANDMARK = 10**15  # as in the view `known_trees`: above any sighting
NEIGHBOURS_M = 25.0  # further than solving again moves a tree, plus the widest crown's radius
LEAST_REACH_M = 2.0  # a tree that is found this near an added one is the same, however small its crown
UNKNOWN_ERROR_M = 5.0  # of a tree added far from any mapped one: a plain GPS receiver's
DEGREE_M = 110_000  # of latitude, at least


@dataclass(frozen=True, slots=True)
class TreePlacement:
    """Where a person put a tree. An empty one gives back the map's position, or takes an added tree away."""

    latitude: float | None = None
    longitude: float | None = None
    crown_m: float | None = None


class _Neighbour(NamedTuple):
    tree_id: str
    error_m: float
    last_seen: str | None


def new_tree_id() -> str:
    """Place it to add the tree."""
    return added_id(FIRST_LANDMARK + secrets.randbelow(10**12))


def added_id(landmark: int) -> str:
    return f"{ADDED}{landmark - FIRST_LANDMARK:012}"


def place(database: sqlite3.Connection, tree_id: str, placement: TreePlacement) -> None:
    survey: tuple[object, ...] = (None, None, None)
    if not tree_id.startswith(ADDED):
        last_seen(database, tree_id)
    elif placement.latitude is not None and placement.longitude is not None:
        survey = _survey_around(database, tree_id, (placement.latitude, placement.longitude))
    add_correction(database, "placements", tree_id, *astuple(placement), *survey)


def placement_of(database: sqlite3.Connection, tree_id: str) -> TreePlacement:
    return TreePlacement(*latest_correction(database, "placements", tree_id, "latitude, longitude, crown_m"))


def mark_duplicate(database: sqlite3.Connection, tree_id: str, same_as: str | None) -> None:
    """Merges the tree into another, or with None makes it a tree of its own again."""
    add_correction(database, "duplicates", tree_id, same_as, last_seen(database, tree_id))


def _survey_around(
    database: sqlite3.Connection, tree_id: str, position: tuple[float, float]
) -> tuple[float, str | None, str]:
    """An added tree's `error_m`, `seen` and `neighbours`."""
    rows = database.execute(
        """SELECT latitude, longitude, tree_id, error_m, last_seen FROM known_trees
        WHERE abs(latitude - ?) < ? AND tree_id != ?""",
        (position[0], NEIGHBOURS_M / DEGREE_M, tree_id),
    ).fetchall()
    positions = np.array([row[:2] for row in rows]).reshape(-1, 2)
    near = [_Neighbour(*rows[n][2:]) for n in within(positions, position, NEIGHBOURS_M)]
    mapped = [each for each in near if not each.tree_id.startswith(ADDED)]
    (seen,) = database.execute("SELECT max(seen) FROM placements WHERE tree_id = ?", (tree_id,)).fetchone()
    seen = seen or max((each.last_seen for each in mapped if each.last_seen), default=None)
    seen = seen or database.execute("SELECT max(last_seen) FROM mapped_trees").fetchone()[0]
    error_m = mapped[0].error_m if mapped else UNKNOWN_ERROR_M
    return error_m, seen, json.dumps([each.tree_id for each in near])


def within(positions: Floats, centre: tuple[float, float], reach_m: float) -> list[int]:
    """The rows of latitude and longitude that lie within reach of the centre, the nearest first."""
    band = np.flatnonzero(abs(positions[:, 0] - centre[0]) < reach_m / DEGREE_M)
    apart_m = np.hypot(*offsets_m(centre, positions[band]).T)
    rows: list[int] = band[np.argsort(apart_m)][: np.count_nonzero(apart_m < reach_m)].tolist()
    return rows


def adopt_added_trees(database: sqlite3.Connection) -> None:
    """Makes an alias of each added tree that a survey has found since, or that was added to two copies.

    Call it whenever the map has changed. The tree that was found takes over the added one's corrections.
    """
    if not database.execute("SELECT 1 FROM placements WHERE neighbours NOT NULL").fetchone():
        return
    database.execute(
        f"""DELETE FROM aliases WHERE alias GLOB '{ADDED}*' AND tree_id NOT GLOB '{ADDED}*'
        AND tree_id NOT IN (SELECT tree_id FROM mapped_trees)"""
    )
    present = dict(database.execute("SELECT alias, tree_id FROM aliases"))
    added = database.execute(
        f"""SELECT tree_id, latitude, longitude, crown_m, neighbours FROM placed
        WHERE tree_id GLOB '{ADDED}*' AND tree_id IN (SELECT tree_id FROM trees) ORDER BY tree_id DESC"""
    ).fetchall()
    # Somebody who adds a tree beside another says that they are two.
    distinct = {frozenset((row[0], present.get(each, each))) for row in added for each in json.loads(row[4])}
    listed = database.execute("SELECT tree_id, latitude, longitude FROM trees").fetchall()
    positions = np.array([row[1:] for row in listed]).reshape(-1, 2)
    joined = {row[0]: [row[0]] for row in listed}
    for tree_id, latitude, longitude, crown_m, _ in added:
        for row in within(positions, (latitude, longitude), max((crown_m or 0) / 2, LEAST_REACH_M)):
            found = listed[row][0]
            if found == tree_id or found not in joined:
                continue
            if distinct.isdisjoint(map(frozenset, product(joined[tree_id], joined[found]))):
                database.execute("UPDATE aliases SET tree_id = ? WHERE tree_id = ?", (found, tree_id))
                database.execute("INSERT INTO aliases VALUES (?,?)", (tree_id, found))
                joined[found] += joined.pop(tree_id)
                break
