"""Reads a log's mosaic and surface as one picture, of any ground at any resolution.

Each survey has tiles of its own. Where several show the same ground, the latest visit's are used, and within
a visit the pixels that were seen most nearly from above. Memory is the picture asked for, and one tile.
"""

import math
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import cv2
import numpy as np

from edge.arrays import Floats, Image, Mask
from edge.geometry.geodesy import offsets_m, positions_at
from edge.inference.scaling import Size
from edge.log.flights import pending_tiles
from edge.log.observations import Record, Survey
from edge.log.schema import create
from edge.log.tiles import copy_tiles, decoded, decoded_levels, save_tile, seen_at_s
from edge.mapping.landmarks import VISIT_S
from edge.reconstruction.mosaic import PIXELS
from edge.reconstruction.surface import TILE_M

BoundsDeg: TypeAlias = tuple[float, float, float, float]
"""West, south, east and north. Across the 180th meridian, east is over 180."""

WEB_TILE_PX = 256
MERCATOR_LIMIT_DEG = 89.999  # the projection has no poles
OVERLAP = 1.002  # a tile is drawn this much too large, so that rounding opens no crack beside it
_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])  # of a tile's picture, clockwise from its top left
_REDUCED = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    1: cv2.IMREAD_COLOR,
}


@dataclass(frozen=True)
class _StoredTile:
    database: sqlite3.Connection
    place: tuple[str, int, int]
    visit: int
    altitude_of_zero_m: float | None
    has_surface: bool

    def read(self, columns: str) -> tuple[bytes, float] | None:
        """None if a survey that is still running has dropped it."""
        query = f"SELECT {columns} FROM mosaic_tiles WHERE key = ? AND x = ? AND y = ?"
        row: tuple[bytes, float] | None = self.database.execute(query, self.place).fetchone()
        return row


@dataclass(frozen=True)
class _TileInPicture:
    """Where a tile falls in a picture."""

    part: tuple[slice, slice]
    part_from_tile: Floats
    """Affine, from shares of the tile's side."""

    @property
    def side_px(self) -> float:
        return float(np.hypot(*self.part_from_tile[:, :2]).max())

    def warped(self, tile: Floats, interpolation: int, outside: float | None = None) -> Floats:
        """Beyond the tile is the value `outside`, or if that is None the tile's own edge."""
        overlap = 1.0 if outside is None else OVERLAP
        linear = self.part_from_tile[:, :2] * overlap / len(tile)
        shift = self.part_from_tile @ (0.5, 0.5, 1) - linear.sum(1) * (len(tile) - 1) / 2 - 0.5
        rows, columns = (each.stop - each.start for each in self.part)
        border = cv2.BORDER_REPLICATE if outside is None else cv2.BORDER_CONSTANT
        matrix = np.column_stack([linear, shift])
        return cv2.warpAffine(tile, matrix, (columns, rows), None, interpolation, border, (outside or 0,))


class LogMosaic:
    """The tiles that a log holds when it is made. It is false if there are none.

    Pictures are blue, green, red and alpha, with an alpha of 0 where no survey shows the ground.
    """

    def __init__(self, *databases: sqlite3.Connection, keys: Collection[str] | None = None) -> None:
        """A survey that is in several of the logs is taken from the last. `keys` choose some surveys."""
        query = "SELECT seen_s, key, latitude, longitude, altitude_of_zero_m, revision FROM mosaics"
        surveys = {row[1]: (row, database) for database in databases for row in database.execute(query)}
        surveys = {key: each for key, each in surveys.items() if keys is None or key in keys}
        self._tiles: list[_StoredTile] = []
        corners, visit, last_s = [np.zeros((0, 2))], 0, -math.inf
        for (seen_s, key, latitude, longitude, zero_m, _), database in sorted(surveys.values()):
            if seen_s - last_s > VISIT_S:
                visit += 1
            last_s = seen_s
            rows = database.execute(
                "SELECT x, y, typeof(surface) = 'blob' FROM mosaic_tiles WHERE key = ? ORDER BY x, y", (key,)
            ).fetchall()
            self._tiles += [_StoredTile(database, (key, x, y), visit, zero_m, has) for x, y, has in rows]
            squares = np.array(rows).reshape(-1, 1, 3)[..., :2] + (0, 1) + _CORNERS * (1, -1)
            corners.append(positions_at((latitude, longitude), squares.reshape(-1, 2) * TILE_M))
        self.corners: Floats = np.concatenate(corners).reshape(-1, 4, 2)
        """Each tile's latitudes and longitudes, clockwise from its north-western corner."""
        self.version = hash(tuple(sorted((row[0], row[5]) for row, _ in surveys.values())))
        """Changes whenever a tile does."""

    def __len__(self) -> int:
        return len(self._tiles)

    def tile_bounds_deg(self) -> Floats:
        """A row of `BoundsDeg` for each tile."""
        places = self.corners[..., ::-1].copy()
        if len(places):
            places[..., 0] = _near(places[..., 0], places[0, 0, 0])
            if places[..., 0].min() < -180:
                places[..., 0] += 360
        return np.hstack([places.min(1), places.max(1)])

    @property
    def bounds_deg(self) -> BoundsDeg:
        """Of all tiles. There must be one."""
        bounds = self.tile_bounds_deg()
        west, south, east, north = np.append(bounds[:, :2].min(0), bounds[:, 2:].max(0)).tolist()
        return west, south, east, north

    def image(self, bounds_deg: BoundsDeg, size: Size) -> Image:
        """In Web Mercator, as web maps are."""
        west, south, east, north = bounds_deg
        top_left, bottom_right = mercator(np.array([[north, west], [south, east]]))
        middle = (west + east) / 2
        return self.render(
            lambda at: (mercator(at, middle) - top_left) / (bottom_right - top_left) * size, size
        )

    def around(self, latitude: float, longitude: float, side_m: float, side_px: int) -> Image:
        """A square about the position, with north at the top."""
        return self.render(
            lambda at: (offsets_m((latitude, longitude), at) * (1, -1) / side_m + 0.5) * side_px,
            (side_px,) * 2,
        )

    def web_tiles(self, zoom: int) -> list[tuple[int, int]]:
        """The x and y of the web map tiles that may show something at this zoom."""
        west, south, east, north = self.tile_bounds_deg().T
        first, last = (
            mercator(np.column_stack(each)) * 2**zoom // 1 for each in ((north, west), (south, east))
        )
        return sorted(
            {
                (x % 2**zoom, y)
                for left, top, right, bottom in np.hstack([first, last]).astype(int).tolist()
                for x in range(left, right + 1)
                for y in range(max(top, 0), min(bottom + 1, 2**zoom))
            }
        )

    def web_tile(self, zoom: int, x: int, y: int) -> Image:
        middle = (x + 0.5) / 2**zoom * 360 - 180
        return self.render(
            lambda at: (mercator(at, middle) * 2**zoom - (x, y)) * WEB_TILE_PX, (WEB_TILE_PX,) * 2
        )

    def render(self, to_pixels: Callable[[Floats], Floats], size: Size) -> Image:
        """In any projection. `to_pixels` takes rows of latitude and longitude to x and y in the picture."""
        return self.colours(to_pixels(self.corners.reshape(-1, 2)).reshape(-1, 4, 2), size)

    def colours(self, corners_px: Floats, size: Size) -> Image:
        """`corners_px` says where `corners` fall in the picture."""
        picture = np.zeros((size[1], size[0], 4), np.uint8)
        for tile, placement, wins in self._winners(corners_px, size):
            side = min(math.ceil(placement.side_px * 0.98), PIXELS)  # a little smaller needs no averaging
            if stored := tile.read("jpeg"):
                colours = decoded(
                    stored[0], next(flag for by, flag in _REDUCED.items() if PIXELS / by >= side)
                )
                if len(colours) > 1.3 * side:
                    colours = cv2.resize(colours, (side, side), interpolation=cv2.INTER_AREA)
                opaque = cv2.cvtColor(placement.warped(colours, cv2.INTER_CUBIC), cv2.COLOR_BGR2BGRA)
                cv2.copyTo(opaque, wins.view(np.uint8), picture[placement.part])
        return picture

    @cached_property
    def has_surface(self) -> bool:
        return any(tile.has_surface for tile in self._tiles)

    @cached_property
    def has_altitudes(self) -> bool:
        """Whether `levels_m` are altitudes. If no flight recorded any, they are above the take-off point."""
        return any(tile.has_surface and tile.altitude_of_zero_m is not None for tile in self._tiles)

    def levels_m(self, corners_px: Floats, size: Size) -> Floats:
        """The surface that goes with `colours`. NaN where it was not measured."""
        levels_m = np.full(size[::-1], np.nan, np.float32)
        for tile, placement, wins in self._winners(corners_px, size):
            up_m, zero_m = np.array(np.nan), tile.altitude_of_zero_m
            comparable = zero_m is not None or not self.has_altitudes
            if tile.has_surface and comparable and (stored := tile.read("surface, lowest_m")):
                up_m = placement.warped(decoded_levels(*stored), cv2.INTER_NEAREST)[wins] + (zero_m or 0.0)
            levels_m[placement.part][wins] = up_m
        return levels_m

    def _winners(self, corners_px: Floats, size: Size) -> Iterator[tuple[_StoredTile, _TileInPicture, Mask]]:
        """The tiles in the picture, each with the pixels in which it beats those before it."""
        best = np.zeros(size[::-1], np.int32)  # each pixel's rank: its visit, above eight bits of merit
        lows = np.floor(corners_px.min(1)).clip(0, size)
        highs = np.ceil(corners_px.max(1)).clip(0, size)
        # A tile on the far side of the Earth can be torn across the projection's edge.
        skew = abs(corners_px[:, 0] - corners_px[:, 1] + corners_px[:, 2] - corners_px[:, 3]).max(1)
        sides = abs(corners_px[:, 1:] - corners_px[:, :-1]).max(2)
        shown = (highs > lows).all(1) & (skew < sides.min(1)) & (sides.max(1) < 100 * sides.min(1))
        for number in np.flatnonzero(shown)[::-1].tolist():
            tile, (top_left, top_right, _, bottom_left) = self._tiles[number], corners_px[number]
            (left, top), (right, bottom) = lows[number].astype(int), highs[number].astype(int)
            affine = np.column_stack([top_right - top_left, bottom_left - top_left, top_left - (left, top)])
            placement = _TileInPicture(np.s_[top:bottom, left:right], affine)
            so_far = best[placement.part]
            if so_far.min() >> 8 > tile.visit or not (stored := tile.read("merit")):
                continue
            merit = placement.warped(decoded(stored[0]), cv2.INTER_NEAREST, outside=0)
            rank = merit.astype(np.int32) + (tile.visit << 8)
            wins = (merit > 0) & (rank > so_far)
            if wins.any():
                np.copyto(so_far, rank, where=wins)
                yield tile, placement, wins


@contextmanager
def whole_mosaic(database: sqlite3.Connection) -> Iterator[LogMosaic]:
    """With the tiles of any flight that was cut short or is still flying. Making those takes a while."""
    with _pending(database, Record(database).surveys()) as pending:
        yield LogMosaic(database, pending)


def copy_mosaic(source: sqlite3.Connection, target: sqlite3.Connection, key: str) -> None:
    """Replaces the target's mosaic of the survey with this key, if the source has one."""
    with _pending(source, [each for each in Record(source).surveys() if each.key == key]) as pending:
        for database in (source, pending):
            copy_tiles(database, target, key)


@contextmanager
def _pending(database: sqlite3.Connection, surveys: Sequence[Survey]) -> Iterator[sqlite3.Connection]:
    """A temporary log with the tiles of the unfinished flights among these. `database` is only read."""
    with closing(sqlite3.connect("")) as pending:
        create(pending, 0)
        for survey in (each for each in surveys if each.sensor == "aerial" and each.solved_by != "merge"):
            number = Record(pending).add_survey(survey.key, "", survey.sensor, {}).number
            for grid, column, row, tile in pending_tiles(database, survey):
                save_tile(pending, number, grid, column, row, tile)
            seen_s = seen_at_s(database, survey.number)
            pending.execute("UPDATE mosaics SET seen_s = ? WHERE key = ?", (seen_s, survey.key))
        yield pending


def _near(longitude: Floats, middle: float) -> Floats:
    """The same meridians, within 180° of the middle one."""
    return middle + (longitude - middle + 180) % 360 - 180


def mercator(positions: Floats, middle: float | None = None) -> Floats:
    """X and y in shares of the world's width, from its north-western corner."""
    latitude, longitude = positions.T
    north = np.arcsinh(np.tan(np.radians(latitude.clip(-MERCATOR_LIMIT_DEG, MERCATOR_LIMIT_DEG))))
    east = longitude if middle is None else _near(longitude, middle)
    return np.column_stack([east / 360 + 0.5, 0.5 - north / (2 * np.pi)])
