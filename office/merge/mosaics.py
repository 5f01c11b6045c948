"""Merging moves each map's trees, so its mosaic moves with them, or their marks would miss their crowns."""

import sqlite3
from collections.abc import Mapping

import numpy as np

from edge.arrays import Floats
from edge.geometry.geodesy import positions_at
from office.point_index import east_north_axes

_PLACE = "UPDATE mosaics SET latitude = ?2, longitude = ?3 WHERE key = ?1"


def move_mosaics(merged: sqlite3.Connection, maps: Mapping[str, tuple[Floats, Floats]]) -> None:
    """`maps` give a survey's key its trees in ECEF: as it placed them, and as merging did."""
    for key, *origin in merged.execute("SELECT key, latitude, longitude FROM mosaics").fetchall():
        if key in maps:
            surveyed_m, merged_m = maps[key]
            shifts_m = east_north_axes(surveyed_m) @ (merged_m - surveyed_m)[..., None]
            if (shift_m := np.median(shifts_m[..., 0], axis=0)).any():
                merged.execute("INSERT INTO mosaic_origins VALUES (?,?,?)", (key, *origin))
                merged.execute(_PLACE, (key, *positions_at(tuple(origin), shift_m[None])[0].tolist()))


def put_mosaics_back(merged: sqlite3.Connection) -> None:
    """Where their surveys placed them."""
    merged.executemany(_PLACE, merged.execute("SELECT * FROM mosaic_origins").fetchall())
    merged.execute("DELETE FROM mosaic_origins")


def put_copy_back(source: sqlite3.Connection, merged: sqlite3.Connection, key: str) -> None:
    """The same, for a mosaic that was just copied from another merged log."""
    merged.executemany(_PLACE, source.execute("SELECT * FROM mosaic_origins WHERE key = ?", (key,)))
