"""Reading GIS files, in any coordinate system."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyogrio
import shapely
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from edge.arrays import Floats
from edge.errors import InputError, TreeScoutError
from edge.files.text import MAX_FILE_BYTES

Shapes = NDArray[Any]
"""Shapely geometries, with None where there is none. x is east or longitude, whatever the CRS's own order."""

LONGITUDE_LATITUDE = CRS.from_epsg(4326)
SUFFIXES = (".gpkg", ".shp", ".zip", ".geojson", ".json", ".kml", ".fgb", ".tab")
ZIPPED, MOST_ZIPPED = (".shp", ".gpkg", ".geojson", ".tab"), 1000
GEOMETRY_TYPES = ("point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon")
MOST_FEATURES = 5_000_000  # several times the largest city's register
CRS_REACH_DEG = 15.0  # beyond a grid's stated area: Norway uses one UTM zone for the whole country


@dataclass(frozen=True)
class GisFeatures:
    shapes: Shapes | None
    crs: CRS | None
    fields: dict[str, NDArray[Any]]
    broken: int
    """How many shapes could not be understood, and are None."""


def parse_crs(text: str) -> CRS:
    try:
        crs = CRS.from_user_input(text)
    except ProjError as error:
        raise TreeScoutError(f"{text!r} is not a coordinate system: name one like EPSG:27700") from error
    if not (crs.is_geographic or crs.is_projected):
        raise TreeScoutError(f"{text!r} ({crs.name}) is not a coordinate system for maps")
    return crs


def far_grid_warnings(crs: CRS | None, positions: Floats) -> list[str]:
    """Warns of another country's grid, which still gives coordinates, but distorted ones."""
    if not (crs and crs.is_projected and (area := crs.area_of_use) and len(positions)):
        return []
    latitude, longitude = positions.T
    width = (area.east - area.west) % 360 or 360  # the area may span the 180th meridian
    near = (longitude - area.west + CRS_REACH_DEG) % 360 <= width + 2 * CRS_REACH_DEG
    near &= (area.south - CRS_REACH_DEG <= latitude) & (latitude <= area.north + CRS_REACH_DEG)
    return [] if near.any() else [f"--crs: {crs.name} is meant for another part of the world than this log"]


def read_features(path: Path, layer: str | None = None) -> GisFeatures:
    """The named layer, or else the only one that has geometry."""
    with _opening(path):
        layer, source = _chosen_layer(path, layer)
        about, keys, wkb, columns = pyogrio.raw.read(
            source,
            layer=layer,
            return_fids=True,
            force_2d=True,
            datetime_as_string=True,
            max_features=MOST_FEATURES + 1,
        )
        # A GeoPackage's key is no field, and is often the user's own id.
        key = pyogrio.read_info(source, layer)["fid_column"] if str(source).lower().endswith(".gpkg") else ""
        if wkb is not None and len(wkb) > MOST_FEATURES:
            raise InputError(path, f"more than {MOST_FEATURES:,} features: split it")
        if wkb is not None and str(source).lower().endswith("json"):
            _refuse_skipped_features(path, source, wkb)
    crs = CRS.from_user_input(about["crs"]) if about["crs"] else None
    # A GeoPackage saved with no CRS names a stand-in.
    known = crs and (crs.is_geographic or crs.is_projected) and not crs.name.startswith("Undefined")
    with np.errstate(invalid="ignore"):
        shapes = None if wkb is None else shapely.from_wkb(wkb, on_invalid="ignore")
    broken = 0 if shapes is None else int((shapely.is_missing(shapes) & wkb.astype(bool)).sum())
    fields = dict(zip(about["fields"], columns, strict=True)) | ({} if key in ("", "fid") else {key: keys})
    return GisFeatures(shapes, crs if known else None, fields, broken)


def _refuse_skipped_features(path: Path, source: Path | str, wkb: NDArray[Any]) -> None:
    """GDAL passes over a GeoJSON feature whose type is misspelt, or over its geometry, with no error."""
    text = _content(path, source)
    if max(text.count(b'"geometry"'), text.count(b'"coordinates"')) <= wkb.astype(bool).sum():
        return
    try:
        features = list(json.loads(text.decode("utf-8-sig", "replace"), strict=False)["features"])
    except (ValueError, LookupError, TypeError, RecursionError):  # a dialect that only GDAL reads
        return
    for number, feature in enumerate(features, 1):
        if not isinstance(feature, dict):
            continue
        if len(features) > len(wkb) and feature.get("type") != "Feature":
            raise InputError(path, f'feature {number:,} cannot be read: its "type" should be "Feature"')
        shape = feature.get("geometry") or {}
        lost = len(features) == len(wkb) and wkb[number - 1] is None and isinstance(shape, dict)
        if lost and shape.get("coordinates") and str(shape.get("type")).lower() not in GEOMETRY_TYPES:
            mend = 'the "type" of its geometry should be such as "Point" or "Polygon"'
            raise InputError(path, f"feature {number:,} cannot be read: {mend}")


def _content(path: Path, source: Path | str) -> bytes:
    """The bytes of the file that GDAL opens, which may be in an archive."""
    if source == path:
        return path.read_bytes()
    with ZipFile(path) as archive:
        name = next(each for each in archive.namelist() if _in_archive(path, each) == source)
        with archive.open(name) as member:
            return member.read(MAX_FILE_BYTES)


def _in_archive(path: Path, name: str) -> str:
    """What GDAL calls an archive's member."""
    member = PurePosixPath(name.replace("\\", "/"))
    return f"/vsizip/{{{path.absolute()}}}/{member}"


def read_layers(path: Path, layer: str | None = None) -> dict[str, GisFeatures]:
    """The named layer, or else all that have geometry, by name."""
    with _opening(path):
        names = [layer] if layer else [name for name, kind, _ in _layers(path) if kind]
    return {name: read_features(path, name) for name in names}


@contextmanager
def _opening(path: Path) -> Iterator[None]:
    """Turns GDAL's errors into one line that names the file."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(path, f"not a kind of GIS file that can be read: {', '.join(SUFFIXES)}")
    path.stat()  # a missing file gets the usual message, not GDAL's
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # GDAL's remarks on heights and repeated ids
            yield
    except (DataSourceError, DataLayerError, UnicodeDecodeError, BadZipFile) as error:
        raise InputError(path, f"cannot be read as a GIS layer: {str(error).splitlines()[0]}") from error


def reprojected(path: Path, shapes: Shapes, source: CRS | None, target: CRS = LONGITUDE_LATITUDE) -> Shapes:
    """The shapes in the target CRS. `path` is the file that they came from, for messages."""
    if source is None:
        raise InputError(path, "does not say which coordinate system it is in: save it with one")
    points = shapely.get_coordinates(shapes)
    moved = np.column_stack(Transformer.from_crs(source, target, always_xy=True).transform(*points.T))
    wrong = ~np.isfinite(moved).all(1)
    if source.is_geographic:
        wrong |= (abs(points) > (360, 90)).any(1)
    if wrong.any():
        x, y = points[wrong][0]
        raise InputError(path, f"x {x:.9g}, y {y:.9g} is no place in {source.name}: check its CRS and axes")
    return shapely.set_coordinates(shapes.copy(), moved)


def read_area(path: Path, target: CRS = LONGITUDE_LATITUDE) -> shapely.Geometry:
    """All of a file's polygons as one."""
    features = read_features(path)
    if features.broken:
        raise InputError(path, "has a broken outline: each needs three corners, and must end where it began")
    parts = shapely.get_parts([] if features.shapes is None else features.shapes)
    polygons = parts[shapely.get_dimensions(parts) == 2]
    if not len(polygons):
        raise InputError(path, "holds no polygons, so it outlines no area")
    return shapely.union_all(shapely.make_valid(reprojected(path, polygons, features.crs, target)))


def _layers(path: Path) -> list[tuple[str, str | None, Path | str]]:
    """Each layer's name, its kind of geometry, and what GDAL opens for it."""
    sources: list[Path | str] = [path]
    if path.suffix.lower() == ".zip":  # GDAL looks only at the top of an archive
        try:
            with ZipFile(path) as archive:
                members = [PurePosixPath(name.replace("\\", "/")) for name in archive.namelist()]
        except BadZipFile as error:
            raise InputError(path, "not a zip archive, or a damaged one") from error
        members = [
            each for each in members if each.suffix.lower() in ZIPPED and not each.name.startswith(".")
        ]
        if len(members) > MOST_ZIPPED:
            raise InputError(path, f"holds more than {MOST_ZIPPED:,} GIS files: unpack the one to read")
        sources = [_in_archive(path, str(member)) for member in members] or sources
    return [(name, kind, source) for source in sources for name, kind in pyogrio.list_layers(source)]


def _chosen_layer(path: Path, wanted: str | None) -> tuple[str, Path | str]:
    """Its name, and what GDAL opens for it."""
    layers = _layers(path)
    layers = [(name, kind, source) for name, kind, source in layers if kind or wanted] or layers
    names = [name for name, _, _ in layers]
    chosen = [
        (name, source) for name, _, source in layers if wanted is None or name.casefold() == wanted.casefold()
    ]
    if len(chosen) != 1:
        fix = f"none is called {wanted!r}" if wanted else "name one with --layer, or save it alone"
        raise InputError(path, f"its layers are {', '.join(names) or 'missing'}: {fix}")
    return chosen[0]
