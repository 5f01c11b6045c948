"""Stores the tiles of a survey's mosaic and surface. format_3/mosaic.sql describes their tables."""

import sqlite3
from dataclasses import dataclass, replace

import cv2
import numpy as np

from edge.arrays import Floats, Image
from edge.reconstruction.relief import greenness
from edge.reconstruction.scene import MosaicTile
from edge.reconstruction.surface import CELLS

JPEG_QUALITY = 80
LEVEL_STEP_M = 0.05  # part of the log's format
_OF_SURVEY = "key = (SELECT key FROM surveys WHERE survey = ?)"
_AT = f"FROM mosaic_tiles WHERE {_OF_SURVEY} AND x = ? AND y = ?"


@dataclass(frozen=True)
class TileGrid:
    """The plane on which a survey's tiles lie: `geodesy.offsets_m` about the origin."""

    origin: tuple[float, float]
    altitude_of_zero_m: float | None = None
    """Added to a level, it gives the altitude."""


@dataclass(frozen=True)
class Patch:
    """Some of a tile's pixels."""

    grid: TileGrid
    column: int
    row: int
    tile: MosaicTile


def save_tile(
    database: sqlite3.Connection, survey: int, grid: TileGrid, column: int, row: int, tile: MosaicTile
) -> None:
    """Replaces the tile. Log one of the survey's frames first, since the mosaic takes its time."""
    moved = (*grid.origin, grid.altitude_of_zero_m, survey)
    if not database.execute(
        "UPDATE mosaics SET (latitude, longitude, altitude_of_zero_m, revision) = (?, ?, ?, revision + 1)"
        f" WHERE {_OF_SURVEY}",
        moved,
    ).rowcount:
        database.execute(
            "INSERT INTO mosaics SELECT key, ?1, ?2, ?3, ?5, 1 FROM surveys WHERE survey = ?4",
            (*moved, seen_at_s(database, survey)),
        )
    jpeg = _encoded(".jpg", tile.colours, cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY)
    database.execute(
        "INSERT OR REPLACE INTO mosaic_tiles SELECT key, ?, ?, ?, ?, ?, ? FROM surveys WHERE survey = ?",
        (column, row, jpeg, _encoded(".png", tile.merit), *_encoded_levels(tile.up_m), survey),
    )


def seen_at_s(database: sqlite3.Connection, survey: int) -> float:
    """The time of its first frame or, if that has none, of the survey's start."""
    query = """SELECT coalesce((SELECT min(time_s) FROM frames WHERE survey = ?1), strftime('%s', started))
        FROM surveys WHERE survey = ?1"""
    return float(database.execute(query, (survey,)).fetchone()[0])


def paint_over(database: sqlite3.Connection, survey: int, patch: Patch) -> None:
    """Saves the patch, but keeps those of the stored tile's pixels that have more merit."""
    column, row, tile = patch.column, patch.row, patch.tile
    stored = database.execute(f"SELECT jpeg, merit {_AT}", (survey, column, row)).fetchone()
    if stored:
        colours, merit = map(decoded, stored)
        cv2.copyTo(tile.colours, (tile.merit >= np.maximum(merit, 1)).view(np.uint8), colours)
        tile = replace(tile, colours=colours, merit=np.maximum(merit, tile.merit))
    save_tile(database, survey, patch.grid, column, row, tile)


def read_surface(database: sqlite3.Connection, survey: int, column: int, row: int) -> Floats | None:
    """The tile's `up_m`. None if there is no such tile, or none of it was measured."""
    stored = database.execute(f"SELECT surface, lowest_m {_AT}", (survey, column, row)).fetchone()
    return decoded_levels(*stored) if stored and stored[0] else None


def read_cells(
    database: sqlite3.Connection, survey: int, column: int, row: int
) -> tuple[Floats, Floats] | None:
    """The level and the greenness of each of a tile's cells, with NaN where they are unknown."""
    query = f"SELECT jpeg, merit, surface, lowest_m {_AT}"
    if not (stored := database.execute(query, (survey, column, row)).fetchone()):
        return None
    jpeg, merit, surface, lowest_m = stored
    colours = cv2.resize(decoded(jpeg, cv2.IMREAD_COLOR), (CELLS, CELLS), interpolation=cv2.INTER_AREA)
    shown = cv2.resize(decoded(merit), (CELLS, CELLS), interpolation=cv2.INTER_NEAREST) > 0
    up_m = decoded_levels(surface, lowest_m) if surface else np.full(shown.shape, np.nan)
    return up_m, np.where(shown, greenness(colours), np.nan)


def read_grid(database: sqlite3.Connection, survey: int) -> TileGrid | None:
    """None if the survey has no tiles."""
    query = f"SELECT latitude, longitude, altitude_of_zero_m FROM mosaics WHERE {_OF_SURVEY}"
    stored = database.execute(query, (survey,)).fetchone()
    return TileGrid(stored[:2], stored[2]) if stored else None


def drop_tiles(database: sqlite3.Connection, survey: int) -> None:
    for table in ("mosaic_tiles", "mosaics"):
        database.execute(f"DELETE FROM {table} WHERE {_OF_SURVEY}", (survey,))


def copy_tiles(source: sqlite3.Connection, target: sqlite3.Connection, key: str) -> None:
    """Replaces the target's mosaic of the survey with this key, if the source has one."""
    if mosaic := source.execute("SELECT * FROM mosaics WHERE key = ?", (key,)).fetchone():
        target.execute("INSERT OR REPLACE INTO mosaics VALUES (?,?,?,?,?,?)", mosaic)
        target.execute("DELETE FROM mosaic_tiles WHERE key = ?", (key,))
        tiles = source.execute("SELECT * FROM mosaic_tiles WHERE key = ?", (key,))
        target.executemany("INSERT INTO mosaic_tiles VALUES (?,?,?,?,?,?,?)", tiles)


def decoded(picture: bytes, flags: int = cv2.IMREAD_UNCHANGED) -> Image:
    image = cv2.imdecode(np.frombuffer(picture, np.uint8), flags)
    if image is None:
        raise sqlite3.DatabaseError("a tile of its mosaic is malformed")
    return image


def decoded_levels(surface: bytes, lowest_m: float) -> Floats:
    steps = decoded(surface)
    return np.where(steps > 0, lowest_m + (steps - 1.0) * LEVEL_STEP_M, np.nan).astype(np.float32)


def _encoded_levels(up_m: Floats) -> tuple[bytes | None, float | None]:
    if not np.isfinite(up_m).any():
        return None, None
    lowest_m = float(np.nanmin(up_m))
    steps = np.nan_to_num(np.rint((up_m - lowest_m) / LEVEL_STEP_M) + 1).clip(0, 2**16 - 1)
    return _encoded(".png", steps.astype(np.uint16)), lowest_m


def _encoded(suffix: str, image: Image, *options: int) -> bytes:
    return cv2.imencode(suffix, image, options)[1].tobytes()
