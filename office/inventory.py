"""A log's trees as columns, with people's corrections and what a register says of them."""

import sqlite3
from collections import Counter
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge.arrays import Floats, Ints, Mask
from edge.columns import Columns, stacked
from edge.inference.verdicts import HEALTHS, Health
from edge.log.numbers import BLOCK_ROWS

Texts = NDArray[Any]
"""Of str, with None for what is unknown."""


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
    def counts(self) -> dict[Health, int]:
        counts = Counter(self.health.tolist())
        return {health: counts[health] for health in HEALTHS}


_KINDS = dict.fromkeys(("latitude", "longitude", "health_confidence"), float) | {
    **dict.fromkeys(("error_m", "height_m", "crown_m", "top_altitude_m"), float),
    "views": int,
    "landmark": int,
    "reviewed": bool,
}


def read_inventory(database: sqlite3.Connection) -> Inventory:
    """In the order that the trees were first seen."""
    names = [field.name for field in fields(Inventory)]
    rows = database.execute(f"SELECT {', '.join(names)} FROM trees ORDER BY landmark")
    parts: list[Inventory] = []
    while (block := rows.fetchmany(BLOCK_ROWS)) or not parts:
        cells = np.array(block, object).reshape(-1, len(names))
        parts.append(
            Inventory(*[cells[:, n].astype(_KINDS.get(name, object)) for n, name in enumerate(names)])
        )
    return stacked(parts)


def taken(column: Texts | Floats, rows: Ints) -> Texts | Floats:
    """Row -1 is unknown."""
    return np.append(column, np.array([None], object if column.dtype == object else float))[rows]
