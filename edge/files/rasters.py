"""Opening a raster that lies on a map. GDAL is loaded only then, since most runs need none."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from edge.errors import InputError

if TYPE_CHECKING:
    from rasterio.io import DatasetReader

DRIVERS = {
    ".tif": "GTiff",
    ".tiff": "GTiff",
    ".jp2": "JP2OpenJPEG",
    ".vrt": "VRT",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".png": "PNG",
}
GDAL_OPTIONS = {
    "GDAL_CACHEMAX": 32 << 20,  # left alone, GDAL keeps blocks up to a twentieth of the machine's memory
    # GDAL opens a raster's overview and mask files with any driver, and some of those fetch from servers.
    # No address is this file name, and no proxy has this scheme, so they fail before they connect.
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": "offline://none",
    "GDAL_HTTPS_PROXY": "offline://none",
    "VRT_NUM_THREADS": 1,  # threads of its own would not have these options
}

MAX_VRT_BYTES = 50_000_000  # some 30,000 tiles
# All that `gdalbuildvrt` and `gdal_translate` write. Others can name an address, a raw file or code to run.
_VRT_NAMES = re.compile(
    r"VRTDataset|raster[XY]Size|SRS|dataAxisToSRSAxisMapping|coordinateEpoch|GeoTransform|OverviewList"
    r"|VRTRasterBand|MaskBand|dataType|band|Block[XY]Size|ColorInterp|Description|(Hide)?NoDataValue"
    r"|Offset|Scale|UnitType|Metadata|MDI|domain|key|resampling"
    r"|(Simple|Complex|Averaged)Source|Source(Filename|Band|Properties)|relativeToVRT|shared|(Src|Dst)Rect"
    r"|[xy](Off|Size)|NODATA|UseMaskBand|Scale(Offset|Ratio)|Exponent|(Src|Dst)(Min|Max)|LUT"
    r"|ColorTableComponent|Histograms|Hist(Item|Min|Max|Counts)|BucketCount|IncludeOutOfRange|Approximate",
    re.IGNORECASE,
)
# How a TIFF, a PNG, a JPEG 2000 and a JPEG begin, up to the zero byte at which GDAL stops looking for text.
_PICTURE_START = re.compile(rb"II[*+]\0|MM\0[*+]|\x89PNG\r\n\x1a\n\0|\0\0\0\x0cjP  |\xff\xd8\xff[^<]{0,12}\0")


@contextmanager
def open_geotiff(path: Path) -> Iterator["DatasetReader"]:
    """Damage met inside the block becomes an InputError. Opening is cheap, about a millisecond."""
    import rasterio

    driver = DRIVERS.get(path.suffix.lower(), "GTiff")
    source = _local_vrt(path, path.stat().st_mtime_ns)[0] if driver == "VRT" else path.resolve()
    try:
        with rasterio.Env(**GDAL_OPTIONS), rasterio.open(source, driver=driver) as raster:
            yield raster
    except rasterio.errors.RasterioError as error:
        kind = {"GTiff": "GeoTIFF", "JP2OpenJPEG": "JPEG 2000 file"}.get(driver, driver)
        raise InputError(path, f"not a readable {kind}: {error.__cause__ or error}") from error


def is_georeferenced(path: Path) -> bool:
    """Whether a raster says where on a map its pixels lie."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Dataset has no geotransform")
        with open_geotiff(path) as raster:
            return not raster.transform.is_identity


def tiles_of(path: Path) -> tuple[Path, ...]:
    """The files that a VRT is made of. Any other raster has none."""
    return _local_vrt(path, path.stat().st_mtime_ns)[1] if path.suffix.lower() == ".vrt" else ()


@lru_cache(maxsize=4)
def _local_vrt(path: Path, version: int) -> tuple[str, tuple[Path, ...]]:
    """A VRT written afresh, having checked that it only joins pictures on this computer; and those pictures.

    GDAL is given this text and never the file. `version` is only there to make a changed file miss the cache.
    """
    if path.stat().st_size > MAX_VRT_BYTES:
        raise InputError(path, f"larger than {MAX_VRT_BYTES:,} bytes: join fewer tiles in it")
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(path, f"not a readable VRT: {error}") from error
    if root.tag != "VRTDataset":
        raise InputError(path, "not a VRT of rasters")
    for parent in root.iter():
        parent[:] = [child for child in parent if child.get("format") != "xml"]  # a picture's XMP, and such
    tiles: dict[str, Path] = {}
    for element in root.iter():
        for name in (element.tag, *element.attrib):
            if not _VRT_NAMES.fullmatch(name):
                fix = "convert it with `gdal_translate -of COG`"
                raise InputError(path, f"has {name[:40]}, and only a VRT that joins tiles is read: {fix}")
        if element.tag.casefold() == "sourcefilename":
            name = (element.text or "").strip()
            tiles[name] = tiles.get(name) or _local_tile(path, name)
            element.clear()
            element.text = str(tiles[name])
    return ElementTree.tostring(root, "unicode"), tuple(tiles.values())


def _local_tile(vrt: Path, name: str) -> Path:
    """A relative name is taken from the VRT's folder, wherever the VRT was made."""
    if re.match(r"[/\\]{2}|[/\\]vsi|\w{2,}:", name) or "<" in name:
        raise InputError(vrt, f"names {name[:100]!r}, and only files on this computer are read")
    tile = (vrt.parent / name.replace("\\", "/")).resolve()
    if not tile.is_file():
        raise InputError(vrt, f"its tile {name} is missing")
    with tile.open("rb") as file:
        if not _PICTURE_START.match(file.read(20)):
            raise InputError(vrt, f"its tile {name} is not a TIFF, JPEG, JPEG 2000 or PNG")
    return tile
