"""The photos of the trees that a person has reviewed, as examples to learn from."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from edge.arrays import Floats
from edge.inference.verdicts import NOT_A_TREE
from edge.log.observations import numbers_of
from edge.log.photos import SURELY_HEALTHY, placed_crowns
from office.inventory import PHOTO_BITS, is_merged
from office.point_index import to_ecef

STREET_DUPLICATE_M, AERIAL_DUPLICATE_M = 5.0, 1.5  # how far apart two marks on even a small tree may be
NEAREST = 4  # listed trees whose crowns a rejected mark is tried against

# A verdict counts while it is the reviewer's: a later survey outranks it, and nobody has checked that one.
_IN_SURVEY_LOG = """
SELECT tree_id, iif(outdated, NULL, verdict), coalesce(regrade, health),
    coalesce(ruled_species, registered.species, ruled.species), jpeg, coalesce(sensor, 'aerial'),
    ruled.latitude, ruled.longitude
FROM ruled_trees AS ruled LEFT JOIN registered USING (tree_id)
    LEFT JOIN photos ON photos.sighting = photo LEFT JOIN sightings ON sightings.sighting = photo
    LEFT JOIN frames USING (frame) LEFT JOIN surveys USING (survey)
WHERE coalesce(verdict, ruled_species) NOT NULL ORDER BY landmark
"""
# A merged log keeps every survey's photo, so the one that was shown is there even if the tree is gone.
_IN_MERGED_LOG = f"""
SELECT tree_id, verdict, health, species, jpeg,
    (SELECT min(sensor) FROM json_each(frames) AS held JOIN surveys ON surveys.key = held.key),
    latitude, longitude
FROM (
    SELECT rulings.tree_id, verdict, source, photo, coalesce(rulings.health, o.health) AS health,
        coalesce(rulings.species, registered.species, o.species) AS species, latitude, longitude,
        max(printf('%10s%9d', date(last_seen), views))
    FROM observations o LEFT JOIN aliases ON alias = o.tree_id
        JOIN rulings ON rulings.tree_id = coalesce(aliases.tree_id, o.tree_id)
        LEFT JOIN registered ON registered.tree_id = rulings.tree_id
    WHERE coalesce(verdict, rulings.species) NOT NULL AND photo NOT NULL
        AND (julianday(last_seen) - julianday(seen) > 1) IS NOT 1
    GROUP BY 1
) JOIN sources USING (source) JOIN photos ON sighting = (source << {PHOTO_BITS}) + photo
UNION ALL
SELECT tree_id, verdict, coalesce(rulings.health, 'unrated'), rulings.species, NULL, 'aerial',
    latitude, longitude
FROM placed JOIN rulings USING (tree_id) WHERE tree_id GLOB 'added-*'
ORDER BY 1
"""


class ReviewedPhoto(NamedTuple):
    grade: str
    """A health, or `NOT_A_TREE`. It is `unrated` where only the species is known."""
    species: str | None
    jpeg: bytes
    sensor: str


def reviewed_photos(database: sqlite3.Connection) -> Iterator[ReviewedPhoto]:
    """A tree that was added or moved is shown where it was put. A duplicate is no example."""
    placed, listed = placed_crowns(database), ListedTrees(database)
    duplicates = {tree_id for (tree_id,) in database.execute("SELECT tree_id FROM merged_away")}
    rows = database.execute(_IN_MERGED_LOG if is_merged(database) else _IN_SURVEY_LOG)
    for tree_id, verdict, health, species, jpeg, sensor, *position in rows:
        if tree_id in duplicates or not (jpeg or tree_id in placed):
            continue
        if verdict != "rejected":
            yield ReviewedPhoto(health if verdict else "unrated", species, placed.get(tree_id, jpeg), sensor)
        elif jpeg and not listed.covers(np.array(position), sensor):
            yield ReviewedPhoto(NOT_A_TREE, None, jpeg, sensor)


def surely_healthy_photos(database: sqlite3.Connection, most: int) -> list[bytes]:
    """An even spread of the trees that nobody has reviewed, and that the model is sure are healthy."""
    query = "SELECT photo FROM trees WHERE health = 'healthy' AND health_confidence >= ? AND NOT reviewed"
    keys = [key for (key,) in database.execute(f"{query} AND photo NOT NULL", (SURELY_HEALTHY,))]
    chosen = ",".join(map(str, keys[:: len(keys) // most + 1]))
    return [jpeg for (jpeg,) in database.execute(f"SELECT jpeg FROM photos WHERE sighting IN ({chosen})")]


class ListedTrees:
    def __init__(self, database: sqlite3.Connection) -> None:
        rows = numbers_of(database.execute("SELECT latitude, longitude, coalesce(crown_m, 0) FROM trees"))
        self._index = KDTree(to_ecef(rows[:, :2]))
        self._radii_m = np.append(rows[:, 2] / 2, 0)  # the index gives this last row for a missing neighbour

    def covers(self, position: Floats, sensor: str) -> bool:
        """Whether a rejected mark there may be a second mark on one of them, and not a false one."""
        least_m = STREET_DUPLICATE_M if sensor == "street" else AERIAL_DUPLICATE_M
        apart_m, rows = self._index.query(to_ecef(position[None])[0], NEAREST)
        return bool((apart_m < np.maximum(self._radii_m[rows], least_m)).any())
