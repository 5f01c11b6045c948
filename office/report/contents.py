"""What a report says, gathered from a log."""

import json
import sqlite3
from dataclasses import dataclass
from pathlib import PureWindowsPath

import numpy as np

from office.coverage import Coverage, read_coverage
from office.history import Rating, health_history
from office.inventory import Inventory, read_inventory
from office.merged import gone_count
from office.report.outbreaks import Outbreak, work_list

MOST_PHOTOS = 10_000  # about 40 MB: more would make the file slow to open and too large to send


@dataclass(frozen=True)
class Source:
    name: str
    """Without its folders, which are no business of a report's readers."""
    sensor: str
    model: str | None


@dataclass(frozen=True)
class Contents:
    trees: Inventory
    history: dict[str, list[Rating]]
    coverage: Coverage
    outbreaks: list[Outbreak]
    sources: list[Source]
    photos: dict[int, bytes]
    """By row of `trees`."""
    photos_left_out: int
    gone: int

    @property
    def dates(self) -> list[str]:
        """The first and the last, or one, or none."""
        days = {time[:10] for time in (*self.trees.first_seen, *self.trees.last_seen) if time}
        return sorted({min(days), max(days)}) if days else []


def read_contents(database: sqlite3.Connection, with_photos: bool) -> Contents:
    database.execute("BEGIN")  # one moment of a log that is still being written
    trees, history = read_inventory(database), health_history(database)
    outbreaks = work_list(trees, history)
    photos, left_out = _photos(database, trees, outbreaks) if with_photos else ({}, 0)
    sources = [
        Source(PureWindowsPath(source).name, sensor, json.loads(details).get("models", {}).get("description"))
        for source, sensor, details in database.execute("SELECT source, sensor, details FROM surveys")
    ]
    return Contents(
        trees, history, read_coverage(database), outbreaks, sources, photos, left_out, gone_count(database)
    )


def _photos(
    database: sqlite3.Connection, trees: Inventory, outbreaks: list[Outbreak]
) -> tuple[dict[int, bytes], int]:
    """The work list's come first."""
    keys = dict(database.execute("SELECT landmark, photo FROM mapped_trees JOIN photos ON sighting = photo"))
    in_order = np.concatenate([*(each.rows for each in outbreaks), np.arange(len(trees))]).tolist()
    landmarks = trees.landmark.tolist()
    rows = [row for row in dict.fromkeys(in_order) if landmarks[row] in keys]
    query = "SELECT jpeg FROM photos WHERE sighting = ?"
    photos = {
        row: database.execute(query, (keys[landmarks[row]],)).fetchone()[0] for row in rows[:MOST_PHOTOS]
    }
    return photos, len(rows) - len(photos)
