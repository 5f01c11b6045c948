"""The ground's altitude, from a GeoTIFF of any size and coordinate system."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from edge.arrays import Floats, Ints
from edge.errors import InputError
from edge.files.rasters import is_georeferenced, open_geotiff

TILE_CELLS = 256  # a GeoTIFF's usual block
KEPT_TILES = 64  # 16 MB, and several drone frames' ground at 10 cm a cell
GROUND_M = (-500.0, 9000.0)  # beyond the Dead Sea and Everest lie only undeclared no-data marks, like -9999
MIN_KNOWN_WEIGHT = 0.5  # a point is unknown when it lies nearer to cells without data than to those with
UNPLACED = "not georeferenced: a terrain model needs a coordinate system"
METRES_IN = {
    **dict.fromkeys(["m", "metre", "metres", "meter", "meters"], 1.0),
    **dict.fromkeys(["cm", "centimetre", "centimeter"], 0.01),
    **dict.fromkeys(["ft", "foot", "feet", "international foot"], 0.3048),
    **dict.fromkeys(["us survey foot", "us survey feet", "us-ft", "ftus", "foot_us"], 1200 / 3937),
}


class Terrain:
    """Altitudes are on the file's own vertical datum. For one thread at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise InputError(path, "no such file")
        if not is_georeferenced(path):
            raise InputError(path, UNPLACED)
        with open_geotiff(path) as raster:
            if raster.crs is None or raster.transform.is_degenerate:
                raise InputError(path, UNPLACED)
            if raster.count >= 3:
                raise InputError(path, f"it has {raster.count} bands, like a photo; a terrain model has one")
            crs = CRS.from_wkt(raster.crs.to_wkt())
            unit_m = self._unit_m(raster.units[0], crs)
            self._scale_m, self._offset_m = raster.scales[0] * unit_m, raster.offsets[0] * unit_m
            self._cell_from_map = np.reshape((~raster.transform)[:6], (2, 3))
            self._size = np.array([raster.width, raster.height])
            middle = raster.xy(raster.height // 2, raster.width // 2)
            self._middle_longitude = middle[0] if crs.is_geographic else None
        try:
            self._to_map = Transformer.from_crs("EPSG:4326", crs.to_2d(), always_xy=True)
        except ProjError as error:
            raise InputError(path, f"its coordinate system, {crs.name}, is not tied to the earth") from error
        self._tile = lru_cache(KEPT_TILES)(self._read_tile)

    def altitudes_m(self, positions: Floats) -> Floats:
        """For rows of latitude and longitude: bilinear between cells' centres, NaN where unknown."""
        cells = self._cells(positions)
        inside = ((cells >= 0) & (cells <= self._size)).all(1)
        centred = np.clip(cells[inside] - 0.5, 0, self._size - 1)
        first = centred.astype(int)
        right, down = (centred - first).T
        weights = np.array([(1 - right) * (1 - down), right * (1 - down), (1 - right) * down, right * down])
        around_m = self._around_m(first)
        weights[np.isnan(around_m)] = 0
        known = weights.sum(0)
        altitudes = np.full(len(positions), np.nan)
        altitudes[inside] = np.nansum(weights * around_m, 0) / np.where(
            known >= MIN_KNOWN_WEIGHT, known, np.nan
        )
        return altitudes

    def _cells(self, positions: Floats) -> Floats:
        """Columns and rows, counted from the raster's corner."""
        x, y = self._to_map.transform(positions[:, 1].tolist(), positions[:, 0].tolist())
        points = np.column_stack([x, y, np.ones(len(positions))])
        points[~np.isfinite(points)] = np.nan
        if self._middle_longitude is not None:  # the file may run past 180°, or from 0 to 360
            points[:, 0] -= 360 * np.rint((points[:, 0] - self._middle_longitude) / 360)
        cells: Floats = points @ self._cell_from_map.T
        return cells

    def _around_m(self, first: Ints) -> Floats:
        """The four cells of which each of `first` is the top left."""
        tiles, within = np.divmod(first, TILE_CELLS)
        keys = tiles[:, 1] * self._size[0] + tiles[:, 0]
        around = np.empty((4, len(first)))
        for key in np.unique(keys).tolist():
            chosen = keys == key
            column, row = within[chosen].T
            tile = self._tile(*divmod(key, int(self._size[0])))
            around[:, chosen] = tile[np.add.outer([0, 0, 1, 1], row), np.add.outer([0, 1, 0, 1], column)]
        return around

    def _read_tile(self, down: int, across: int) -> Floats:
        """One cell larger than its share, so that a point's four cells are always in one tile."""
        top, left, (width, height) = down * TILE_CELLS, across * TILE_CELLS, self._size.tolist()
        window = (top, min(top + TILE_CELLS + 1, height)), (left, min(left + TILE_CELLS + 1, width))
        with open_geotiff(self.path) as raster:
            stored = raster.read(1, window=window, masked=True)
        metres = stored.astype(float).filled(np.nan) * self._scale_m + self._offset_m
        metres[(metres < GROUND_M[0]) | (metres > GROUND_M[1])] = np.nan
        return np.pad(metres.astype(np.float32), (0, 1), mode="edge")

    def _unit_m(self, band_unit: str | None, crs: CRS) -> float:
        if band_unit:
            if band_unit.lower() not in METRES_IN:
                raise InputError(self.path, f"its values are in {band_unit!r}, not metres or feet")
            return METRES_IN[band_unit.lower()]
        return next((axis.unit_conversion_factor for axis in crs.axis_info if axis.direction == "up"), 1.0)
