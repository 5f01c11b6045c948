"""`treescout mosaic`: writes a log's mosaic and surface as GeoTIFFs, a block at a time."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from pyproj import CRS, Transformer
from rasterio.enums import Resampling
from rasterio.io import DatasetWriter
from rasterio.transform import Affine
from rasterio.windows import Window

from edge.arrays import Floats
from edge.errors import InputError, TreeScoutError
from edge.files.atomic import written_whole
from edge.files.gis import LONGITUDE_LATITUDE, far_grid_warnings, parse_crs
from edge.files.rasters import GDAL_OPTIONS, open_geotiff
from edge.inference.scaling import Size
from edge.log.database import reading
from edge.log.mosaic import LogMosaic, whole_mosaic
from edge.log.observations import Record
from edge.log.summary import Progress
from edge.reconstruction.mosaic import PIXELS
from edge.reconstruction.surface import CELLS, TILE_M

SOFTWARE = "TreeScout"  # marks the files that may be replaced
BLOCK_PX, WINDOW_PX = 512, 1024  # as stored, and as drawn at once
WIDEST_KM = 200  # blocks without data take no room, but each has a place in the file's index
SPARSEST = 50  # empty windows to each full one: beyond it, GDAL would spend minutes on overviews of nothing
NO_LEVEL = -9999.0
UTM_LATITUDES = (-80, 84)


@dataclass(frozen=True)
class MosaicFiles:
    """What `mosaic` wrote."""

    out: Path
    crs: str
    """Such as "EPSG:32633"."""
    size: Size
    """The mosaic's width and height in pixels."""
    hectares: float
    """The ground that it shows."""
    surface: Path | None
    surface_datum: str | None
    """What the surface's metres count from."""
    warnings: list[str]


@dataclass(frozen=True)
class _Grid:
    """A raster's pixels, and where the log's tiles fall on them."""

    crs: CRS
    map_from_pixel: Affine
    size: Size
    corners_px: Floats

    @classmethod
    def around(cls, corners: Floats, crs: CRS, pixel: float) -> "_Grid":
        """`corners` and `pixel` are in the CRS's units."""
        up = corners * (1, -1) / pixel
        first = np.floor(up.min((0, 1)))
        width, height = np.ceil(up.max((0, 1)) - first).astype(int).tolist()
        transform = Affine(pixel, 0, first[0] * pixel, 0, -pixel, -first[1] * pixel)
        return cls(crs, transform, (width, height), up - first)

    def windows(self) -> list[Window]:
        """Those that a tile reaches, row by row."""
        spans = np.hstack([self.corners_px.min(1), self.corners_px.max(1)]).clip(0, np.tile(self.size, 2) - 1)
        starts = {
            (y * WINDOW_PX, x * WINDOW_PX)
            for left, top, right, bottom in (spans // WINDOW_PX).astype(int).tolist()
            for x in range(left, right + 1)
            for y in range(top, bottom + 1)
        }
        width, height = self.size
        return [
            Window(x, y, min(WINDOW_PX, width - x), min(WINDOW_PX, height - y)) for y, x in sorted(starts)
        ]

    def drawn(self, draw: Callable[[Floats, Size], Floats], window: Window) -> Floats:
        return draw(self.corners_px - (window.col_off, window.row_off), (window.width, window.height))


def write_geotiffs(
    log: Path, out: Path, surface: Path | None, crs: str | None, progress: Progress
) -> MosaicFiles:
    """Neither file is replaced unless both can be written."""
    for target in filter(None, (out, surface)):
        _check_target(target)
    if surface and surface.resolve() == out.resolve():
        raise InputError(surface, "is also --out: give the surface a name of its own")
    system = parse_crs(crs) if crs else None
    if system and not system.is_projected:
        raise TreeScoutError(f"--crs: {crs} is in degrees. Name a projected system, or leave it out for UTM")

    with reading(log) as database, rasterio.Env(**GDAL_OPTIONS), ExitStack() as stack:
        database.execute("BEGIN")  # one state of it, even if a unit is still writing
        mosaic = stack.enter_context(whole_mosaic(database))
        if not mosaic:
            raise InputError(
                log, f"has no mosaic: {_why_none({s.sensor for s in Record(database).surveys()})}"
            )
        if surface and not mosaic.has_surface:
            raise InputError(log, "has no surface, which only overlapping photos give: leave out --surface")
        warnings = far_grid_warnings(system, mosaic.corners[:, 0])
        system = system or _local_crs(mosaic)
        corners, pixel = _projected(log, mosaic, system)
        grid = _Grid.around(corners, system, pixel)
        hectares = _write_mosaic(stack.enter_context(written_whole(out)), mosaic, grid, progress)
        datum = None
        if surface:
            datum = "the recorded altitudes' datum" if mosaic.has_altitudes else "the take-off point"
            cells = _Grid.around(corners, system, pixel * PIXELS / CELLS)
            _write_surface(stack.enter_context(written_whole(surface)), mosaic, cells, datum)
    for target in filter(None, (out, surface)):
        for ending in (".aux.xml", ".ovr"):  # a GIS made them of the earlier picture
            Path(f"{target}{ending}").unlink(missing_ok=True)
    name = ":".join(system.to_authority() or [system.name])
    return MosaicFiles(out, name, grid.size, hectares, surface, datum, warnings)


def _check_target(path: Path) -> None:
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise InputError(path, "its name should end in .tif")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    with suppress(InputError), open_geotiff(path) as raster:
        if raster.tags().get("TIFFTAG_SOFTWARE") == SOFTWARE:
            return
    raise InputError(path, "exists, and `treescout mosaic` did not write it: choose another name")


def _why_none(sensors: set[str]) -> str:
    if sensors <= {"street", "bearings"}:
        return "only flights and orthomosaics make one"
    return (
        "it was made from sightings or by TreeScout 0.2 or earlier, no picture was usable, or the disk was "
        "full. Run the recording into a new log"
    )


def _local_crs(mosaic: LogMosaic) -> CRS:
    """The UTM zone of its middle, or near a pole the polar stereographic grid."""
    west, south, east, north = mosaic.bounds_deg
    latitude, longitude = (south + north) / 2, (west + east) / 2
    zone = int((longitude + 180) % 360 // 6) + 1 if UTM_LATITUDES[0] < latitude < UTM_LATITUDES[1] else 61
    return CRS.from_epsg((32600 if latitude >= 0 else 32700) + zone)


def _projected(log: Path, mosaic: LogMosaic, crs: CRS) -> tuple[Floats, float]:
    """The tiles' corners in the CRS, and one of their pixels in its units."""
    to_map = Transformer.from_crs(LONGITUDE_LATITUDE, crs, always_xy=True)
    corners = np.stack(to_map.transform(mosaic.corners[..., 1], mosaic.corners[..., 0]), -1)
    if np.isfinite(corners).all():
        side = float(np.median(np.linalg.norm(corners[:, 1] - corners[:, 0], axis=1)))
        if np.ptp(corners, axis=(0, 1)).max() / side * TILE_M < WIDEST_KM * 1000:
            return corners, float(f"{side / PIXELS:.2g}")
    cause = f"its surveys lie over {WIDEST_KM} km apart, or outside {crs.name}"
    raise InputError(log, f"{cause}: write each site's mosaic from its own log")


def _write_mosaic(path: Path, mosaic: LogMosaic, grid: _Grid, progress: Progress) -> float:
    """Returns the hectares that it shows."""
    windows, shown = grid.windows(), 0
    with _created(path, grid, count=4, dtype="uint8", predictor=2, photometric="rgb", alpha="yes") as raster:
        for done, window in enumerate(windows, 1):
            picture = grid.drawn(mosaic.colours, window)
            shown += int(np.count_nonzero(picture[..., 3]))
            raster.write(picture.transpose(2, 0, 1), [3, 2, 1, 4], window)
            progress(done, len(windows))
    side_px = np.median(np.linalg.norm(grid.corners_px[:, 1] - grid.corners_px[:, 0], axis=1))
    return float(shown * (TILE_M / side_px) ** 2 / 1e4)


def _write_surface(path: Path, mosaic: LogMosaic, grid: _Grid, datum: str) -> None:
    with _created(path, grid, count=1, dtype="float32", predictor=3, nodata=NO_LEVEL) as raster:
        raster.units, raster.descriptions = ("metre",), (f"The surface's height above {datum}",)
        for window in grid.windows():
            raster.write(np.nan_to_num(grid.drawn(mosaic.levels_m, window), nan=NO_LEVEL), 1, window)


@contextmanager
def _created(path: Path, grid: _Grid, **bands: Any) -> Iterator[DatasetWriter]:
    """A tiled GeoTIFF, which gets its overviews when the block ends."""
    width, height = grid.size
    place = {"width": width, "height": height, "crs": grid.crs.to_wkt(), "transform": grid.map_from_pixel}
    layout = {"tiled": True, "blockxsize": BLOCK_PX, "blockysize": BLOCK_PX, "sparse_ok": True}
    packing = {"compress": "deflate", "zlevel": 1, "bigtiff": "if_safer", "num_threads": "all_cpus"}
    with rasterio.open(path, "w", "GTiff", **place, **layout, **packing, **bands) as raster:
        raster.update_tags(TIFFTAG_SOFTWARE=SOFTWARE)
        yield raster
        if width * height < SPARSEST * len(grid.windows()) * WINDOW_PX**2:
            halvings = math.ceil(math.log2(max(width, height) / WINDOW_PX))
            if factors := [2**each for each in range(1, halvings + 1)]:
                raster.build_overviews(factors, Resampling.average)
