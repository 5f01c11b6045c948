"""Rows with geometry, from either a GIS layer or a spreadsheet with coordinate columns."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from pyproj import CRS

from edge.arrays import first_true
from edge.errors import InputError
from edge.files import gis
from edge.files.cells import cell_text
from edge.files.tables import (
    MAYBE_THOUSANDS,
    TEXT_SUFFIXES,
    WORKBOOK_SUFFIXES,
    Headings,
    Table,
    decimal_mark,
    find_columns,
    read_table,
)
from edge.files.text import refuse_huge

PLACES: Headings = {
    "longitude": ("longitude", "lon", "long", "lng", "longitude dd", "gps longitude", "wgs84 longitude"),
    "latitude": ("latitude", "lat", "latitude dd", "gps latitude", "wgs84 latitude"),
    "easting": ("easting", "eastings", "east", "x", "x coord", "x coordinate", "point x", "coord x"),
    "northing": ("northing", "northings", "north", "y", "y coord", "y coordinate", "point y", "coord y"),
    "wkt": ("wkt", "geometry", "geom", "the geom", "wkt geom"),
}


@dataclass(frozen=True)
class Layer:
    table: Table
    """The wanted columns that the file has, by their wanted names: see its `texts` and `numbers`."""
    headings: list[str]
    """All of the file's own, in the order of the cells in the table's rows."""
    shapes: gis.Shapes | None
    """None if the file has no geometry and no coordinate columns."""
    crs: CRS | None

    def __len__(self) -> int:
        return len(self.table.rows)

    def shapes_in(self, crs: CRS = gis.LONGITUDE_LATITUDE) -> gis.Shapes:
        if self.shapes is None:
            wanted = "latitude and longitude, easting and northing, or WKT"
            raise InputError(self.table.path, f"has no positions: it needs columns headed {wanted}")
        return gis.reprojected(self.table.path, self.shapes, self.crs, crs)


def read_layer(path: Path, wanted: Headings, crs: CRS | None = None, layer: str | None = None) -> Layer:
    """`crs` overrides the file's own. `layer` names a GIS layer or a worksheet."""
    suffix = path.suffix.lower()
    refuse_huge(path)
    if suffix in gis.SUFFIXES:
        return _gis_layer(path, wanted, crs, layer)
    if suffix not in TEXT_SUFFIXES + WORKBOOK_SUFFIXES:
        kinds = ", ".join([*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *gis.SUFFIXES])
        raise InputError(path, f"not a kind of file that can be read: save it as one of {kinds}")
    table, header = read_table(path, {**PLACES, **wanted}, layer)
    table = _with_number_format(table, crs)
    return Layer(table, header, *_shapes(table, crs))


def _gis_layer(path: Path, wanted: Headings, crs: CRS | None, layer: str | None) -> Layer:
    features = gis.read_features(path, layer)
    header = list(features.fields)
    columns = [map(cell_text, column.tolist()) for column in features.fields.values()]
    rows = [list(row) for row in zip(*columns, strict=True)]
    if not header and features.shapes is not None:
        rows = [[] for _ in features.shapes]
    table = Table(path, find_columns(header, wanted), ".", rows, list(range(1, len(rows) + 1)))
    return Layer(table, header, features.shapes, crs or features.crs)


def _with_number_format(table: Table, crs: CRS | None) -> Table:
    """Learns the decimal mark from the coordinates, and takes the thousands separators out of a grid's."""
    coordinates = [place for name, place in table.columns.items() if name in PLACES]
    numeric = coordinates or list(table.columns.values())
    mark = decimal_mark(table.rows, numeric, certain=True)
    grid = [table.columns[name] for name in ("easting", "northing") if name in table.columns]
    grouped = [
        (cells, place, match)
        for cells in table.rows
        for place in grid
        if (match := MAYBE_THOUSANDS.fullmatch(cells[place]))
    ]
    # 434,221 is a whole number beside 6,399,980, or in a projected CRS, whose origin lies far from its trees.
    if (crs and crs.is_projected) or any(match[2] for _, _, match in grouped):
        for cells, place, match in grouped:
            if match[1] != mark:
                cells[place] = cells[place].replace(match[1], "")
    return replace(table, decimal_mark=mark or decimal_mark(table.rows, numeric, certain=False) or ".")


def _shapes(table: Table, crs: CRS | None) -> tuple[gis.Shapes | None, CRS | None]:
    """The geometry in a spreadsheet's columns, and the CRS that it is in."""
    has_degrees = {"longitude", "latitude"} <= table.columns.keys()
    has_grid = {"easting", "northing"} <= table.columns.keys()
    if has_degrees and not (crs and crs.is_projected):
        points = [table.numbers("longitude", -180, 360), table.numbers("latitude", -90, 90)]
        crs = crs or gis.LONGITUDE_LATITUDE
    elif has_grid:
        points = [table.numbers("easting"), table.numbers("northing")]
    elif has_degrees:
        # Some people head a grid's columns so. Others name the grid that they work in for a file in degrees.
        points = [table.numbers("longitude"), table.numbers("latitude")]
        crs = crs if (np.abs(points) > 360).any() else gis.LONGITUDE_LATITUDE
    elif "wkt" in table.columns:
        texts = table.texts("wkt")
        shapes = shapely.from_wkt(np.array([text or None for text in texts], object), on_invalid="ignore")
        filled = np.array(list(map(bool, texts)), bool)
        if (row := first_true(shapely.is_missing(shapes) & filled)) is not None:
            raise table.fault(row, f"{texts[row][:60]!r} is not a geometry in WKT")
        return shapes, crs
    else:
        return None, crs
    return np.where(np.isnan(points).any(0), None, shapely.points(*points)), crs  # type: ignore[call-overload]
