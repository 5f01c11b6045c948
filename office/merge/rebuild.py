"""Derives a merged log's trees, their history and their aliases from its observations.

Only numbers come into memory. Text stays in SQLite, and is fetched by the rows chosen here.
"""

import sqlite3
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from edge.arrays import Floats, Ints
from edge.inference.season import SEASON_NAMES, STILL_GREEN
from edge.log.observations import BLOCK_ROWS, numbers_of
from edge.log.placements import adopt_added_trees
from edge.mapping.landmarks import VISIT_S
from office.coverage import survey_coverages, united
from office.inventory import PHOTO_BITS
from office.merge.fusion import fuse
from office.merge.gone import Absences, Observations
from office.merge.mosaics import move_mosaics, put_mosaics_back
from office.merge.placements import move_placements
from office.merge.sources import Source, numbers_by_key, read_sources
from office.point_index import TreePoints, from_ecef, to_ecef

GROWTH_DAYS = 180.0  # sizes measured this long before the latest are of a smaller tree
UNKNOWN_CONFIDENCE = 0.5  # weighs a rating that states none
_NUMBERS = f"""rowid, coalesce(julianday(first_seen), 9e9), coalesce(julianday(last_seen), 0), views,
    landmark, photo NOT NULL, species NOT NULL, coalesce(label IN {SEASON_NAMES}, 0),
    top_altitude_m, height_m, crown_m, error_m, latitude, longitude"""


class _Numbers(NamedTuple):
    """The columns that `_NUMBERS` selects, with a row for each observation. Days are Julian."""

    rowid: Floats
    first_day: Floats
    last_day: Floats
    views: Floats
    landmark: Floats
    has_photo: Floats
    has_species: Floats
    leaf_off: Floats
    top_altitude_m: Floats
    height_m: Floats
    crown_m: Floats
    error_m: Floats
    latitude: Floats
    longitude: Floats


def rebuild(merged: sqlite3.Connection, step: Callable[[], None]) -> None:
    """`step` is called once for each source that has trees."""
    for table in ("mapped_trees", "gone_trees", "history", "aliases", "doubts"):
        merged.execute(f"DELETE FROM {table}")
    _renumber_surveys(merged)
    put_mosaics_back(merged)
    sources = sorted(read_sources(merged), key=_age)
    parts = [numbers_of(source.trees(_NUMBERS)) for source in sources]
    sizes = [len(part) for part in parts]
    if not any(sizes):
        return
    spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]))]
    at_m = np.concatenate([to_ecef(part[:, -2:]) for part in parts if len(part)])
    numbers = _Numbers(*np.concatenate(parts).T)
    del parts

    observed = TreePoints(at_m, numbers.error_m, numbers.crown_m)
    by_key = dict(survey_coverages(merged))
    filled = [n for n, size in enumerate(sizes) if size]
    coverages = [united([by_key[key] for key in sources[n].frames if key in by_key]) for n in filled]
    tree, trees, misfit = fuse(observed, [spans[n] for n in filled], coverages, step)
    _temp_table(merged, "belonging", observation=numbers.rowid, merged=tree + 1)
    _write_trees(merged, numbers, tree, trees)
    _write_aliases(merged)
    move_placements(merged, numbers_by_key(sources))
    adopt_added_trees(merged)
    _keep_regrades(merged)
    merged.execute("DROP TABLE temp.belonging")

    observations = Observations(
        np.repeat(np.arange(len(sources)), sizes),
        tree,
        numbers.last_day,
        numbers.first_day,
        numbers.views,
        numbers.landmark,
        misfit,
    )
    maps = list(zip(sources, spans, strict=True))
    gone, doubts = Absences(merged, maps, observations, observed, trees, _best(tree, numbers.last_day)).find()
    merged.executemany(
        "INSERT INTO gone_trees SELECT *, ?2 FROM mapped_trees WHERE landmark = ?1 + 1", sorted(gone.items())
    )
    merged.execute("DELETE FROM mapped_trees WHERE landmark IN (SELECT landmark FROM gone_trees)")
    merged.executemany("INSERT OR REPLACE INTO doubts VALUES (?,?,?)", doubts)
    ranked = sorted((maps[n] for n in filled), key=lambda each: each[0].rank)
    move_mosaics(
        merged,
        {key: (at_m[rows], trees.at_m[tree[rows]]) for source, rows in ranked for key in source.frames},
    )


def _renumber_surveys(merged: sqlite3.Connection) -> None:
    """By their start, so that the order of merging leaves no trace."""
    merged.execute("UPDATE surveys SET survey = -survey")
    keys = merged.execute("SELECT key FROM surveys ORDER BY started, key")
    numbered = [(number, key) for number, (key,) in enumerate(keys, 1)]
    merged.executemany("UPDATE surveys SET survey = ? WHERE key = ?", numbered)


def _age(source: Source) -> tuple[str, list[str], str]:
    """The earliest source names the trees that it holds. Those with no clock come last."""
    (first,) = source.trees("coalesce(min(first_seen), 'unknown')").fetchone()
    return first, sorted(source.frames), source.digest


def _recent_mean(values: Floats, numbers: _Numbers, tree: Ints) -> Floats:
    """Each tree's size, averaged by views over its last `GROWTH_DAYS` of measurements. NaN with none."""
    known = np.isfinite(values)
    last_measured = numbers.last_day[_best(tree, known, numbers.last_day)]
    recent = known & (numbers.last_day >= last_measured[tree] - GROWTH_DAYS)
    weight = np.maximum(numbers.views, 1) * recent
    with np.errstate(invalid="ignore"):
        mean: Floats = np.bincount(tree, weight * np.nan_to_num(values)) / np.bincount(tree, weight)
    return mean.round(2)


def _write_trees(merged: sqlite3.Connection, numbers: _Numbers, tree: Ints, trees: TreePoints) -> None:
    def observation_with(*greatest: Floats) -> Floats:
        return numbers.rowid[_best(tree, *greatest)]

    rating = _write_history(merged, numbers.rowid, tree)
    latitude, longitude = from_ecef(trees.at_m).round(9).T
    _temp_table(
        merged,
        "chosen",
        landmark=np.arange(len(trees)) + 1,
        latitude=latitude,
        longitude=longitude,
        error_m=trees.error_m.round(2),
        top_altitude_m=_recent_mean(numbers.top_altitude_m, numbers, tree),
        height_m=_recent_mean(numbers.height_m, numbers, tree),
        crown_m=_recent_mean(numbers.crown_m, numbers, tree),
        views=np.bincount(tree, numbers.views),
        rating=rating,
        id_from=observation_with(),
        first=observation_with(-numbers.first_day),
        last=observation_with(numbers.last_day),
        species_from=observation_with(numbers.has_species, numbers.last_day),
        photo_from=observation_with(
            numbers.has_photo, -numbers.leaf_off, np.floor(numbers.last_day + 0.5), numbers.views
        ),
    )

    def of(chosen: str, value: str) -> str:
        return f"(SELECT {value} FROM observations WHERE rowid = chosen.{chosen})"

    merged.execute(
        f"""INSERT INTO mapped_trees
        SELECT {of("id_from", "tree_id")}, latitude, longitude, error_m, top_altitude_m, height_m, crown_m,
            health, label, health_confidence, {of("species_from", "species")}, chosen.views,
            {of("first", "first_seen")}, {of("last", "last_seen")},
            {of("photo_from", f"(source << {PHOTO_BITS}) + photo")}, landmark
        FROM chosen JOIN ratings ON ratings.rowid = rating ORDER BY landmark"""
    )
    for table in ("chosen", "ratings"):
        merged.execute(f"DROP TABLE temp.{table}")


def _write_history(merged: sqlite3.Connection, observation: Floats, tree: Ints) -> Floats:
    """Fills `history` with one rating for each tree and day.

    Returns the row of the temporary table `ratings` that gives each tree its health: its latest rated day's.
    A day on which it was only green out of season counts if there is no other.
    """
    merged.execute(
        """CREATE TEMP TABLE ratings AS
        SELECT o.rowid AS observation, coalesce(seen, last_seen) AS seen,
            coalesce(v.health, o.health) AS health,
            iif(seen ISNULL, o.label, v.label) AS label,
            iif(seen ISNULL, o.health_confidence, v.health_confidence) AS health_confidence,
            coalesce(v.views, o.views) AS views
        FROM observations o LEFT JOIN visits v USING (source, landmark)"""
    )
    ratings = numbers_of(
        merged.execute(
            f"""SELECT rowid, observation, coalesce(julianday(seen), 0),
                CASE health WHEN 'healthy' THEN 1 WHEN 'damaged' THEN 2 WHEN 'dead' THEN 3 ELSE 0 END,
                views * coalesce(health_confidence, {UNKNOWN_CONFIDENCE}), label IS NOT ?
            FROM ratings""",
            (STILL_GREEN.name,),
        )
    )
    by_rowid = np.argsort(observation)
    own = by_rowid[np.searchsorted(observation, ratings[:, 1], sorter=by_rowid)]
    order = np.argsort(own, kind="stable")  # rowids follow the order of merging, so they must break no tie
    row, _, when, grade, weight, firm = ratings[order].T
    tree = tree[own[order]]
    date = np.floor(when + 0.5).astype(np.int64)  # a Julian day begins at noon
    rated = grade > 0
    tree_day = np.unique(tree * (date.max() + 1) + date, return_inverse=True)[1]
    # The day's last visit counts. Within it, the grade with most views behind it wins.
    in_last_visit = when >= when[_best(tree_day, rated, when)][tree_day] - VISIT_S / 86400
    candidate = tree_day * 4 + grade.astype(int)
    support = np.bincount(candidate, weight * in_last_visit)[candidate]
    undated = grade * (when == 0)  # with no clock, the worse is taken for the later: trees seldom recover
    picked = _best(tree_day, rated, in_last_visit, undated, support, grade, weight)
    _temp_table(merged, "picked", day=np.arange(len(picked)), landmark=tree[picked] + 1, rating=row[picked])
    merged.execute(
        """INSERT INTO history SELECT landmark, seen, health, label, health_confidence, views
        FROM picked JOIN ratings ON ratings.rowid = rating ORDER BY day"""
    )
    merged.execute("DROP TABLE temp.picked")
    latest: Floats = row[picked[_best(tree[picked], rated[picked], firm[picked], date[picked])]]
    return latest


def _write_aliases(merged: sqlite3.Connection) -> None:
    # Two maps of one survey can give one id to trees too far apart to be joined.
    while merged.execute(
        """UPDATE mapped_trees SET tree_id = tree_id || 'b' WHERE landmark IN
        (SELECT max(landmark) FROM mapped_trees GROUP BY tree_id HAVING count(*) > 1)"""
    ).rowcount:
        pass
    merged.execute(
        """INSERT OR IGNORE INTO aliases
        SELECT o.tree_id, m.tree_id
        FROM belonging JOIN observations o ON o.rowid = belonging.observation
            JOIN mapped_trees m ON m.landmark = merged
        WHERE o.tree_id != m.tree_id ORDER BY 1, 2"""
    )
    live = "(SELECT tree_id FROM mapped_trees)"
    merged.execute(f"DELETE FROM aliases WHERE alias IN {live}")
    while merged.execute(  # a round for each link of a chain of former ids
        f"""INSERT OR IGNORE INTO aliases
        SELECT former.alias, iif(former.tree_id IN {live}, former.tree_id, aliases.tree_id) AS now
        FROM former_ids former LEFT JOIN aliases ON aliases.alias = former.tree_id
        WHERE former.alias NOT IN {live} AND now NOT NULL"""
    ).rowcount:
        pass


def _keep_regrades(merged: sqlite3.Connection) -> None:
    """The `trees` view lets any later survey outrank a regrade, but one that rated nothing must not."""
    merged.execute(
        """UPDATE mapped_trees SET health = rulings.health, label = nullif(rulings.health, 'unrated'),
            health_confidence = iif(rulings.health = 'unrated', NULL, 1)
        FROM rulings
        WHERE rulings.tree_id = mapped_trees.tree_id AND rulings.health NOT NULL
            AND julianday(last_seen) - julianday(rulings.seen) > 1
            AND NOT EXISTS (
                SELECT 1 FROM history WHERE history.landmark = mapped_trees.landmark
                    AND history.health != 'unrated' AND history.label IS NOT ?
                    AND julianday(history.seen) - julianday(rulings.seen) > 1
            )""",
        (STILL_GREEN.name,),
    )


def _best(group: Ints, *keys: Floats) -> Ints:
    """Each group's row with the greatest first key, then second, and so on. Of equals, the first row."""
    order = np.lexsort((*(-key.astype(float) for key in reversed(keys)), group))
    best: Ints = order[np.r_[0, np.bincount(group).cumsum()[:-1]]]
    return best


def _temp_table(merged: sqlite3.Connection, name: str, /, **columns: Floats) -> None:
    """Makes a temporary table, whose first column is its key.

    Plain SQL, since sqlite-utils takes ten times as long to insert 100,000 such rows.
    """

    def rows() -> Iterator[tuple[float, ...]]:
        for start in range(0, len(next(iter(columns.values()))), BLOCK_ROWS):
            yield from zip(
                *(each[start : start + BLOCK_ROWS].tolist() for each in columns.values()), strict=True
            )

    key, *others = columns
    merged.execute(
        f"CREATE TEMP TABLE {name} ({key} INTEGER PRIMARY KEY, {' NUMERIC, '.join(others)} NUMERIC)"
    )
    merged.executemany(f"INSERT INTO {name} VALUES (?{',?' * len(others)})", rows())
