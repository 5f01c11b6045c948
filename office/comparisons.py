"""What `compare` leaves in a log: its result, for the report, and the register's columns, for exports."""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any, Literal

import numpy as np

from edge.log.observations import BLOCK_ROWS
from office.inventory import Texts
from office.points import PointLayer, to_python

CHANGES = ""
"""Stands for a register's key, in a comparison with an earlier log."""
_INSTANT = timedelta(microseconds=1)
# Each register's latest word on each tree. SQLite takes the bare columns from the row that holds the max().
_REGISTERED_CELLS = """SELECT present, cells FROM (
        SELECT coalesce(aliases.tree_id, assets.tree_id) AS present, assets.tree_id, register, made, asset_id,
            max(made || assets.tree_id)
        FROM assets LEFT JOIN aliases ON alias = assets.tree_id GROUP BY 1, 3
    ) JOIN asset_columns USING (tree_id, register, made)
    ORDER BY asset_id NOT NULL, made"""


@dataclass(frozen=True)
class SavedComparison:
    kind: Literal["changes", "register"]
    against: str
    """The name of the earlier log, or of the register."""
    made: str
    warnings: list[str]
    stale: bool
    """The log's trees have changed since."""
    points: PointLayer

    @property
    def counts(self) -> dict[str, int]:
        return self.points.counts


def save_comparison(
    database: sqlite3.Connection, register: str, against: str, points: PointLayer, warnings: Sequence[str]
) -> None:
    """Replaces the earlier comparison with this register, or with any earlier log."""
    result = {
        "warnings": warnings,
        "positions": points.positions.tolist(),
        "columns": {name: column.tolist() for name, column in points.columns.items()},
        "numeric": [name for name, column in points.columns.items() if column.dtype != object],
        "labels": points.labels.tolist(),
        "category": points.category,
        "colours": points.colours,
        "own": points.own,
    }
    made = datetime.now(timezone.utc).isoformat(timespec="microseconds")
    row = register, against, made, _trees_digest(database), zlib.compress(json.dumps(result).encode(), 1)
    database.execute("INSERT OR REPLACE INTO comparisons VALUES (?,?,?,?,?)", row)


def read_comparisons(database: sqlite3.Connection) -> list[SavedComparison]:
    """The newest first."""
    rows = database.execute("SELECT * FROM comparisons ORDER BY made DESC").fetchall()
    digest = rows and _trees_digest(database)
    saved = []
    for register, against, made, trees, packed in rows:
        result = json.loads(zlib.decompress(packed))
        kind: Literal["changes", "register"] = "changes" if register == CHANGES else "register"
        columns = {
            name: np.array(values, float if name in result["numeric"] else object)
            for name, values in result["columns"].items()
        }
        positions, labels = np.reshape(result["positions"], (-1, 2)), np.array(result["labels"], object)
        points = PointLayer(
            kind, positions, columns, labels, result["category"], result["colours"], tuple(result["own"])
        )
        saved.append(SavedComparison(kind, against, made, result["warnings"], trees != digest, points))
    return saved


def _trees_digest(database: sqlite3.Connection) -> str:
    digest = hashlib.sha256()
    rows = database.execute("SELECT tree_id, latitude, longitude, health FROM trees ORDER BY tree_id")
    while block := rows.fetchmany(BLOCK_ROWS):
        digest.update(repr(block).encode())
    return digest.hexdigest()


def save_matches(database: sqlite3.Connection, register: str, points: PointLayer) -> None:
    """Replaces this register's earlier matches. Other registers' matches stay."""
    matched = points.columns["status"] == "matched"
    columns = [points.columns[name][matched] for name in ("tree_id", "asset_id", "species", "address")]
    # Old matches are blanked and not deleted, so that merging again does not bring them back.
    old = database.execute("SELECT tree_id, made FROM assets WHERE register = ?", (register,))
    blanked = {tree_id: datetime.fromisoformat(made) + _INSTANT for tree_id, made in old}
    now = max([datetime.now(timezone.utc), *(made + _INSTANT for made in blanked.values())])
    rows: list[tuple[Any, ...]] = [(tree_id, made, None, None, None) for tree_id, made in blanked.items()]
    rows += [(tree_id, now, *rest) for tree_id, *rest in zip(*columns, strict=True)]
    database.executemany(
        "INSERT OR REPLACE INTO assets VALUES (?,?,?,?,?,?)",
        ((tree_id, register, _stamp(made), *rest) for tree_id, made, *rest in rows),
    )
    own = [to_python(points.columns[name][matched]) for name in points.own]
    database.execute("DELETE FROM asset_columns WHERE register = ?", (register,))
    database.executemany(
        "INSERT OR REPLACE INTO asset_columns VALUES (?,?,?,?)",
        (
            (tree_id, register, _stamp(now), json.dumps(dict(zip(points.own, cells, strict=True))))
            for tree_id, *cells in zip(columns[0], *own, strict=True)
        ),
    )


def _stamp(made: datetime) -> str:
    return made.isoformat(timespec="microseconds")


def register_columns(database: sqlite3.Connection, tree_ids: Texts) -> dict[str, Texts]:
    """The own columns of the registers that match these trees, with None for the other trees."""
    cells = dict(database.execute(_REGISTERED_CELLS))  # of two registers, the one that `registered` takes
    columns: dict[str, Texts] = {}
    for row, tree_id in enumerate(tree_ids.tolist() if cells else ()):
        for name, text in json.loads(cells.get(tree_id, "{}")).items():
            if name not in columns:
                columns[name] = np.full(len(tree_ids), None, object)
            columns[name][row] = text
    return columns
