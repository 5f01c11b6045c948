"""Derives a merged log's trees, their history and their aliases from its observations.

Only numbers come into memory. Text stays in SQLite, and is fetched by the rows chosen here.
"""

import sqlite3
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from edge.arrays import Floats, Ints
from edge.log.numbers import BLOCK_ROWS, numbers_of
from edge.mapping.landmarks import VISIT_S
from office.felling import Observed, gone_since
from office.fusion import fused
from office.merged import PHOTO_BITS
from office.sources import Source, read_sources
from office.spots import Spots, in_space, on_earth

GROWTH_DAYS = 180.0  # sizes measured this long before the latest are of a smaller tree
UNKNOWN_CONFIDENCE = 0.5


def rebuild(merged: sqlite3.Connection, step: Callable[[], None]) -> None:
    """`step` is called once a source."""
    for table in ("mapped_trees", "gone_trees", "history", "aliases"):
        merged.execute(f"DELETE FROM {table}")
    merged.execute("UPDATE surveys SET survey = -survey")
    keys = merged.execute("SELECT key FROM surveys ORDER BY started, key").fetchall()
    merged.executemany(
        "UPDATE surveys SET survey = ? WHERE key = ?", [(n, *k) for n, k in enumerate(keys, 1)]
    )
    sources = sorted(read_sources(merged), key=_age)
    parts = [
        numbers_of(
            source.trees(
                """rowid, coalesce(julianday(first_seen), 9e9), coalesce(julianday(last_seen), 0),
                views, photo NOT NULL, species NOT NULL, top_altitude_m, height_m, crown_m,
                error_m, latitude, longitude"""
            )
        )
        for source in sources
    ]
    spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, parts)]))]
    maps = [rows for rows in spans if rows.stop > rows.start]
    if not maps:
        return
    observed = np.concatenate(parts)
    del parts
    spots = Spots(np.concatenate([in_space(observed[rows, -2:]) for rows in maps]), *observed.T[[-3, -4]])
    tree, trees = fused(spots, maps, step)
    _write_trees(merged, observed, tree, trees)
    _write_aliases(merged)
    _keep_regrades(merged)
    merged.execute("DROP TABLE temp.belonging")
    source = np.repeat(np.arange(len(spans)), [rows.stop - rows.start for rows in spans])
    sighted = Observed(source, tree, *observed.T[2:4])
    latest = _best(tree, sighted.day)
    _set_aside(
        merged, gone_since(merged, list(zip(sources, spans, strict=True)), sighted, spots, trees, latest)
    )


def _age(source: Source) -> tuple[str, list[str], str]:
    """The earliest source names the trees that it holds. Those with no clock come last."""
    (first,) = source.trees("coalesce(min(first_seen), 'unknown')").fetchone()
    return first, sorted(source.frames), source.digest


def _write_trees(merged: sqlite3.Connection, observed: Floats, tree: Ints, trees: Spots) -> None:
    observation, first, last, views, photographed, named = observed.T[:6]
    _table(merged, "belonging", observation=observation, merged=tree + 1)
    sizes = {}
    for name, values in zip(("top_altitude_m", "height_m", "crown_m"), observed.T[6:9], strict=True):
        known = np.isfinite(values)
        recent = known & (last >= last[_best(tree, known, last)][tree] - GROWTH_DAYS)
        weight = np.maximum(views, 1) * recent
        with np.errstate(invalid="ignore"):
            sizes[name] = (
                np.bincount(tree, weight * np.nan_to_num(values)) / np.bincount(tree, weight)
            ).round(2)
    rating = _write_history(merged, observation, tree)
    position = on_earth(trees.at_m).round(9)
    _table(
        merged,
        "chosen",
        landmark=np.arange(len(trees)) + 1,
        latitude=position[:, 0],
        longitude=position[:, 1],
        error_m=trees.error_m.round(2),
        **sizes,
        views=np.bincount(tree, views),
        rating=rating,
        namer=observation[_best(tree)],
        first=observation[_best(tree, -first)],
        last=observation[_best(tree, last)],
        named=observation[_best(tree, named, last)],
        photographed=observation[_best(tree, photographed, np.floor(last + 0.5), views)],
    )

    def of(chosen: str, value: str) -> str:
        return f"(SELECT {value} FROM observations WHERE rowid = chosen.{chosen})"

    merged.execute(
        f"""INSERT INTO mapped_trees
        SELECT {of("namer", "tree_id")}, latitude, longitude, error_m, top_altitude_m, height_m, crown_m,
            health, label, health_confidence, {of("named", "species")}, chosen.views,
            {of("first", "first_seen")}, {of("last", "last_seen")},
            {of("photographed", f"(source << {PHOTO_BITS}) + photo")}, landmark
        FROM chosen JOIN ratings ON ratings.rowid = rating ORDER BY landmark"""
    )
    for table in ("chosen", "ratings"):
        merged.execute(f"DROP TABLE temp.{table}")


def _write_history(merged: sqlite3.Connection, observation: Floats, tree: Ints) -> Floats:
    """Returns the row of `ratings` that gives each tree its health: its latest rated day's."""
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
                views * coalesce(health_confidence, {UNKNOWN_CONFIDENCE})
            FROM ratings"""
        )
    )
    by_key = np.argsort(observation)
    own = by_key[np.searchsorted(observation, ratings[:, 1], sorter=by_key)]
    order = np.argsort(own, kind="stable")  # keys tell the order of merging, and must break no tie
    (row, _, when, grade, weight), tree = ratings[order].T, tree[own[order]]
    date, rated = np.floor(when + 0.5).astype(np.int64), grade > 0
    day = np.unique(tree * (date.max() + 1) + date, return_inverse=True)[1]
    # The day's last visit counts. Within it, the grade with most views behind it wins.
    counts = when >= when[_best(day, rated, when)][day] - VISIT_S / 86400
    ballot = day * 4 + grade.astype(int)
    undated = grade * (when == 0)  # with no clock, the worse is taken for the later: trees seldom recover
    picked = _best(day, rated, counts, undated, np.bincount(ballot, weight * counts)[ballot], grade, weight)
    _table(merged, "picked", day=np.arange(len(picked)), landmark=tree[picked] + 1, rating=row[picked])
    merged.execute(
        """INSERT INTO history SELECT landmark, seen, health, label, health_confidence, views
        FROM picked JOIN ratings ON ratings.rowid = rating ORDER BY day"""
    )
    merged.execute("DROP TABLE temp.picked")
    latest: Floats = row[picked[_best(tree[picked], rated[picked], date[picked])]]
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
        """UPDATE mapped_trees SET health = rulings.health, label = rulings.health, health_confidence = 1
        FROM rulings
        WHERE rulings.tree_id = mapped_trees.tree_id AND rulings.health NOT NULL
            AND julianday(last_seen) - julianday(rulings.seen) > 1
            AND NOT EXISTS (
                SELECT 1 FROM history WHERE history.landmark = mapped_trees.landmark
                    AND history.health != 'unrated' AND julianday(history.seen) - julianday(rulings.seen) > 1
            )"""
    )


def _set_aside(merged: sqlite3.Connection, gone: dict[int, str]) -> None:
    merged.executemany(
        "INSERT INTO gone_trees SELECT *, ?2 FROM mapped_trees WHERE landmark = ?1 + 1", sorted(gone.items())
    )
    merged.execute("DELETE FROM mapped_trees WHERE landmark IN (SELECT landmark FROM gone_trees)")


def _best(group: Ints, *keys: Floats) -> Ints:
    """Each group's row with the greatest keys, in their order; of equals, the first."""
    order = np.lexsort((*(-key.astype(float) for key in reversed(keys)), group))
    best: Ints = order[np.r_[0, np.bincount(group).cumsum()[:-1]]]
    return best


def _table(merged: sqlite3.Connection, name: str, /, **columns: Floats) -> None:
    """A temporary one, whose first column is its key."""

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
