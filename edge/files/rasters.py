"""Opening a GeoTIFF. GDAL is loaded only then, since most runs need none."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from edge.errors import InputError

if TYPE_CHECKING:
    from rasterio.io import DatasetReader

GDAL_CACHE_BYTES = 32 << 20  # left alone, GDAL keeps blocks up to a twentieth of the machine's memory


@contextmanager
def open_geotiff(path: Path) -> Iterator["DatasetReader"]:
    """Damage met inside the block becomes an InputError. Opening is cheap, about a millisecond."""
    import rasterio

    try:
        with (
            rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES),
            rasterio.open(path.resolve(), driver="GTiff") as raster,
        ):
            yield raster
    except rasterio.errors.RasterioError as error:
        raise InputError(path, f"not a readable GeoTIFF: {error.__cause__ or error}") from error


def is_georeferenced(path: Path) -> bool:
    """Whether a TIFF says where on a map its pixels lie."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Dataset has no geotransform")
        with open_geotiff(path) as raster:
            return not raster.transform.is_identity
