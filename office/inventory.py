"""What any log, merged or not, says of its trees: the inventory, and each tree's health by date."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from edge.arrays import Columns, Floats, Ints, Mask, stacked
from edge.inference.model_folder import Label
from edge.inference.season import SEASON_NAMES
from edge.inference.verdicts import HEALTHS, Health, verdicts
from edge.log.observations import BLOCK_ROWS, Record, numbers_of, unpack_votes
from edge.log.trees import iso_times
from edge.mapping.landmarks import VISIT_S

Texts = NDArray[Any]
"""An array of str, with None for what is unknown."""

# They differ in lightness too, for those who confuse red and green.
HEALTH_COLOURS = {"healthy": "#1b7f4b", "damaged": "#ee7d11", "dead": "#33303a", "unrated": "#2563c9"}
DOUBTFUL_BELOW = 0.6  # of confidence: below it, another grade is nearly as likely
PHOTO_BITS = 32  # a photo's key in a merged log is its source's number, then this many bits of its old key

Visit = tuple[int, str, Health, str | None, float | None, int]
"""A row of a merged log's `visits`, without its source."""
_Sighting = tuple[int, float, int, bytes]
"""Its landmark, its time, whether that is UTC, and its votes."""

_FLOATS = ("latitude", "longitude", "health_confidence", "error_m", "height_m", "crown_m", "top_altitude_m")
_DTYPES = dict.fromkeys(_FLOATS, float) | {"views": int, "landmark": int, "reviewed": bool}
# SQLite takes the bare columns from the row that holds the max().
_LAST_CORRECTION_EACH_DAY = """SELECT coalesce(aliases.tree_id, corrections.tree_id), date(seen), health
    FROM corrections LEFT JOIN aliases ON alias = corrections.tree_id
    GROUP BY 1, 2 HAVING max(made || correction) NOT NULL"""


@dataclass
class Inventory(Columns):
    """The columns of the `trees` view. An unknown number is NaN."""

    tree_id: Texts
    latitude: Floats
    longitude: Floats
    error_m: Floats
    health: Texts
    health_confidence: Floats
    label: Texts
    species: Texts
    asset_id: Texts
    address: Texts
    height_m: Floats
    crown_m: Floats
    top_altitude_m: Floats
    views: Ints
    first_seen: Texts
    last_seen: Texts
    reviewed: Mask
    landmark: Ints

    @property
    def positions(self) -> Floats:
        return np.column_stack([self.latitude, self.longitude])

    @property
    def doubtful(self) -> Mask:
        """Which trees are damaged or dead by a grade that the model was not sure of."""
        sick = (self.health == "damaged") | (self.health == "dead")
        doubtful: Mask = sick & (self.health_confidence < DOUBTFUL_BELOW)
        return doubtful

    @property
    def counts(self) -> dict[Health, int]:
        counts = Counter(self.health.tolist())
        return {health: counts[health] for health in HEALTHS}


def read_inventory(database: sqlite3.Connection) -> Inventory:
    """The trees in the order that they were first seen, with people's corrections applied."""
    names = [field.name for field in fields(Inventory)]
    rows = database.execute(f"SELECT {', '.join(names)} FROM trees ORDER BY landmark")
    parts: list[Inventory] = []
    while (block := rows.fetchmany(BLOCK_ROWS)) or not parts:  # an empty log gives one empty part
        cells = np.array(block, object).reshape(-1, len(names))
        columns: list[Any] = [cells[:, n].astype(_DTYPES.get(name, object)) for n, name in enumerate(names)]
        parts.append(Inventory(*columns))
    return stacked(parts)


def take_or_unknown(column: Texts | Floats, rows: Ints) -> Texts | Floats:
    """A column's values at these rows, with None or NaN for row -1."""
    unknown = np.array([None], object if column.dtype == object else float)
    return np.append(column, unknown)[rows]


def is_merged(database: sqlite3.Connection) -> bool:
    """A merged log is a log with the further tables of merge/schema.sql."""
    return bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = 'observations'").fetchone())


def gone_count(database: sqlite3.Connection, outline: shapely.Geometry | None = None) -> int:
    """How many trees, of those in the outline, have left the inventory because a later survey lacked them."""
    if not is_merged(database):
        return 0
    query = """SELECT longitude, latitude FROM gone_trees LEFT JOIN rulings USING (tree_id)
        WHERE verdict IS NOT 'rejected'"""
    places = numbers_of(database.execute(query))
    return len(places) if outline is None else int(shapely.intersects_xy(outline, places).sum())


def last_seen_leaf_off(database: sqlite3.Connection) -> list[int]:
    """The landmarks whose latest visit was out of season, whichever visit gave them their grade."""
    if is_merged(database):
        query = """SELECT landmark, history.label FROM history JOIN mapped_trees USING (landmark)
            WHERE date(seen) IS date(last_seen) AND history.label IN (?,?)"""
        return [landmark for landmark, _ in database.execute(query, SEASON_NAMES)]
    labels = dict(
        database.execute("SELECT landmark, label FROM mapped_trees WHERE label IN (?,?)", SEASON_NAMES)
    )
    labels |= {landmark: label for landmark, _, _, label, _, _ in read_visits(database)}
    return [landmark for landmark, label in labels.items() if label in SEASON_NAMES]


class Rating(NamedTuple):
    date: str | None
    """YYYY-MM-DD, or None from a survey with no clock."""
    health: Health
    confidence: float | None
    reviewed: bool = False
    """Whether it is a person's regrade."""


def health_history(database: sqlite3.Connection) -> dict[str, list[Rating]]:
    """By tree id, for every mapped tree: one rating a day, the earliest first."""
    days = _merged_ratings(database) if is_merged(database) else _survey_ratings(database)
    for tree_id, date, health in database.execute(_LAST_CORRECTION_EACH_DAY):
        if health and tree_id in days:
            days[tree_id][date] = Rating(date, health, None if health == "unrated" else 1.0, reviewed=True)
    return {tree: sorted(by_day.values(), key=lambda each: each.date or "") for tree, by_day in days.items()}


def _merged_ratings(database: sqlite3.Connection) -> dict[str, dict[str | None, Rating]]:
    days: dict[str, dict[str | None, Rating]] = defaultdict(dict)
    rows = database.execute("SELECT tree_id, date, health, health_confidence FROM health_history")
    for tree_id, date, health, confidence in rows:
        days[tree_id][date] = Rating(date, health, confidence)
    return days


def _survey_ratings(database: sqlite3.Connection) -> dict[str, dict[str | None, Rating]]:
    revisited: dict[int, dict[str | None, Rating]] = defaultdict(dict)
    for landmark, seen, health, _, confidence, _ in read_visits(database):
        date = seen[:10]
        if health != "unrated" or date not in revisited[landmark]:
            revisited[landmark][date] = Rating(date, health, confidence)
    rows = database.execute(
        "SELECT tree_id, landmark, date(last_seen), health, health_confidence FROM mapped_trees"
    )
    return {
        tree_id: revisited.get(landmark) or {date: Rating(date, health, confidence)}
        for tree_id, landmark, date, health, confidence in rows
    }


def read_visits(database: sqlite3.Connection) -> list[Visit]:
    """The health at each visit, in order of time, of the trees that an unmerged log saw more than once."""
    labels = Record(database).labels()
    rows = database.execute(
        """SELECT landmark, time_s, utc, votes
        FROM mapped_trees CROSS JOIN members USING (landmark) JOIN sightings USING (sighting)
            JOIN frames USING (frame)
        WHERE (julianday(last_seen) - julianday(first_seen)) * 86400 > ? AND time_s NOT NULL
        ORDER BY landmark, time_s""",
        (VISIT_S,),
    )
    visits: list[Visit] = []
    pending: list[_Sighting] = []
    for _, of_one_tree in groupby(rows, itemgetter(0)):
        pending += of_one_tree
        if len(pending) >= BLOCK_ROWS:
            visits += _visits(pending, labels)
            pending = []
    if pending:
        visits += _visits(pending, labels)
    return visits


def _visits(sightings: list[_Sighting], labels: Sequence[Label]) -> Iterator[Visit]:
    """Splits whole trees' sightings at every long pause, and rates each part by its summed votes."""
    landmark, time_s, utc = np.array([row[:3] for row in sightings], float).T
    votes = unpack_votes([row[3] for row in sightings], len(labels)).astype(float)
    breaks = (np.diff(landmark) != 0) | (np.diff(time_s) > VISIT_S)
    first = np.flatnonzero(np.r_[True, breaks])
    last = np.r_[first[1:], len(sightings)] - 1
    rated = verdicts(np.add.reduceat(votes, first), labels)
    return zip(
        landmark[last].astype(int).tolist(),
        iso_times(time_s[last], utc[last]),
        rated.health,
        rated.label,
        [None if np.isnan(each) else each for each in rated.confidence],
        (last - first + 1).tolist(),
        strict=True,
    )
