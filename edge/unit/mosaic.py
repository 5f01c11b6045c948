"""The mosaic on the unit's page: the log's own tiles, and a preview of the flight that is going on.

A flight gets its tiles only when it ends. Until then its thumbnails are laid on level ground, in memory.
"""

import json
import sqlite3
import time
from collections import defaultdict
from functools import lru_cache, partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from edge.geometry.camera import Camera
from edge.geometry.geodesy import step_m
from edge.geometry.rotations import world_from_camera
from edge.log import schema
from edge.log.database import reading
from edge.log.mosaic import LogMosaic
from edge.log.observations import Record
from edge.log.tiles import Patch, TileGrid, decoded, paint_over
from edge.reconstruction.mosaic import paint_tile
from edge.reconstruction.placement import Placement, SolvedFrame
from edge.reconstruction.scene import MosaicTile
from edge.reconstruction.surface import CELLS, TILE_M, SolvedPicture
from edge.unit.throttling import Worker
from edge.web_map import webp_tile

FRAMES_AT_ONCE = (
    24  # a page that is opened late in a flight fills in by degrees, and its tiles never wait long
)
MOST_TILES = 400  # that one frame may paint: more come from a wrong height
WORK_SHARE = 0.15  # of the time may go on painting and on the phones' tiles
SHORTEST_REST_S, LONGEST_REST_S = 2.0, 20.0  # between two versions of the mosaic
CACHED_TILES = 256

_UNMEASURED_M = np.full((3 * CELLS, 3 * CELLS), np.nan, np.float32)
_UNPAINTED = f"""SELECT frame, latitude, longitude, up_m, yaw_deg, pitch_deg, roll_deg, drop_m,
        tied AND ranged, lens, gain, thumbnail
    FROM solved_poses JOIN cameras USING (camera) JOIN (SELECT frame, survey, key FROM frames) USING (frame)
        JOIN imagery USING (key) JOIN ties USING (key)
    WHERE frame > ? AND survey = ? ORDER BY frame LIMIT {FRAMES_AT_ONCE}"""


class FlightPreview:
    """The tiles of the log's newest survey so far, in a log of their own."""

    def __init__(self) -> None:
        self.database = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        schema.create(self.database, 0)
        self._grid: TileGrid | None = None
        self._painted = 0
        """The last frame."""

    def paint_new_frames(self, log: sqlite3.Connection) -> None:
        (survey,) = log.execute("SELECT max(survey) FROM surveys").fetchone()
        rows = log.execute(_UNPAINTED, (self._painted, survey)).fetchall()
        if not rows:
            return
        if self._grid is None:
            self._grid = TileGrid(rows[0][1:3])
            Record(self.database).add_survey("preview", "", "aerial", {})
        over: dict[tuple[bool, int, int], list[SolvedPicture]] = defaultdict(list)
        for _, latitude, longitude, up_m, yaw, pitch, roll, drop_m, tied, lens, gain, jpeg in rows:
            position_m = np.append(step_m(*self._grid.origin, latitude, longitude), up_m)
            placement = Placement(position_m, world_from_camera(yaw, pitch, roll), drop_m)
            load, camera = partial(decoded, jpeg, cv2.IMREAD_COLOR), Camera.model_validate_json(lens)
            picture = SolvedPicture(load, camera, placement, np.array(json.loads(gain)))
            for column, row in _squares_shown(picture):
                over[tied, column, row].append(picture)
        for (tied, column, row), pictures in over.items():
            self._paint(self._grid, column, row, pictures, tied)
        # The log's mosaic puts the latest visit on top, and the unit's own clock may be years out.
        self.database.execute("UPDATE mosaics SET seen_s = 1e18")
        self._painted = rows[-1][0]

    def _paint(
        self, grid: TileGrid, column: int, row: int, pictures: list[SolvedPicture], tied: bool
    ) -> None:
        level_m = np.median([each.placement.position_m[2] - each.placement.drop_m for each in pictures])
        colours, merit = paint_tile(column, row, pictures, _UNMEASURED_M, np.full((3, 3), level_m))
        if merit.any():
            # A picture that keeps its logged pose is used only where there is no other.
            tile = MosaicTile(colours, merit if tied else np.minimum(merit, 1), np.full((1, 1), np.nan))
            paint_over(self.database, 1, Patch(grid, column, row, tile))


def _squares_shown(picture: SolvedPicture) -> list[tuple[int, int]]:
    bounds_m = SolvedFrame(picture.placement, picture.camera, False, False, 0.0).bounds_m
    west, south, east, north = np.floor(bounds_m / TILE_M).astype(int).tolist()
    if (east - west + 1) * (north - south + 1) > MOST_TILES:
        return []
    return list(product(range(west, east + 1), range(south, north + 1)))


class MosaicTiles:
    """Serves web map tiles, one at a time. A new version comes only as often as the unit can afford."""

    def __init__(self, log: Path) -> None:
        self._log, self._preview, self._worker = log, FlightPreview(), Worker()
        self._version: str | None = None
        self._refreshed_s = -np.inf
        self._tiles = lru_cache(CACHED_TILES)(self._render)

    def version(self) -> str | None:
        """Changes when the tiles do. None while there are none."""
        return self._worker.do(self._refreshed)

    def tile(self, zoom: int, x: int, y: int) -> bytes | None:
        return self._worker.do(lambda: self._tiles(self._version, zoom, x, y))

    def _refreshed(self) -> str | None:
        rest_s = min(max(self._worker.used_s / WORK_SHARE, SHORTEST_REST_S), LONGEST_REST_S)
        if time.monotonic() >= self._refreshed_s + rest_s:
            self._worker.used_s = 0.0
            with reading(self._log) as database:
                self._preview.paint_new_frames(database)
                mosaic = LogMosaic(database, self._preview.database)
            self._version, self._refreshed_s = str(mosaic.version) if mosaic else None, time.monotonic()
        return self._version

    def _render(self, version: str | None, zoom: int, x: int, y: int) -> bytes | None:
        with reading(self._log) as database:
            return webp_tile(LogMosaic(database, self._preview.database), zoom, x, y)
