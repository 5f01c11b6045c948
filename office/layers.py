"""GIS layers and spreadsheets as people save them, read into one shape: rows of text, with geometry."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

import numpy as np
import shapely
from pyproj import CRS

from edge import gis
from edge.errors import InputError
from edge.telemetry.blocks import refuse_huge
from edge.telemetry.table import LONGEST_HEADING, MAX_TITLE_LINES, Block
from office.sheets import Row, cell_text, sheet_rows, text_rows

Headings: TypeAlias = Mapping[str, Sequence[str]]
"""Each wanted column's name, and the headings that may stand for it, the likeliest first."""

TEXT_SUFFIXES, WORKBOOK_SUFFIXES = (".csv", ".tsv", ".txt"), (".xlsx", ".xlsm")
PLACES: Headings = {
    "longitude": ("longitude", "lon", "long", "lng", "longitude dd", "gps longitude", "wgs84 longitude"),
    "latitude": ("latitude", "lat", "latitude dd", "gps latitude", "wgs84 latitude"),
    "easting": ("easting", "eastings", "east", "x", "x coord", "x coordinate", "point x", "coord x"),
    "northing": ("northing", "northings", "north", "y", "y coord", "y coordinate", "point y", "coord y"),
    "wkt": ("wkt", "geometry", "geom", "the geom", "wkt geom"),
}
_UNIT = re.compile(r"[(\[].*[)\]]\s*$")
_FRACTION = re.compile(r".?[\d\s.,']*([.,])\d+\D?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")
_TOTAL = re.compile(r"(grand )?(totals?|sum)\W*", re.IGNORECASE)


@dataclass(frozen=True)
class Layer:
    table: Block
    """The wanted columns that the file has, by their wanted names: see its `texts` and `numbers`."""
    headings: list[str]
    """All of the file's own, in the order of the table's rows."""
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
    """Headings match whatever their case, spacing and bracketed unit.

    `crs` overrides the file's own. `layer` names a GIS layer or a sheet.
    """
    suffix = path.suffix.lower()
    refuse_huge(path)
    if suffix in gis.SUFFIXES:
        features = gis.read_features(path, layer)
        header = list(features.fields)
        cells = [map(cell_text, column.tolist()) for column in features.fields.values()]
        rows = [list(row) for row in zip(*cells, strict=True)]
        if not header and features.shapes is not None:
            rows = [[] for _ in features.shapes]
        table = Block(path, _columns(header, wanted), ".", rows, list(range(1, len(rows) + 1)))
        return Layer(table, header, features.shapes, crs or features.crs)
    known = {**PLACES, **wanted}

    def fit(row: Sequence[str]) -> int:
        return len(_columns(row, known))

    if suffix in TEXT_SUFFIXES:
        numbered = text_rows(path, fit)
    elif suffix in WORKBOOK_SUFFIXES:
        numbered = sheet_rows(path, fit, layer)
    else:
        kinds = ", ".join([*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *gis.SUFFIXES])
        raise InputError(path, f"not a kind of file that can be read: save it as one of {kinds}")
    table, header = _table(path, numbered, known, crs)
    return Layer(table, header, *_shapes(table, crs))


@lru_cache(4096)
def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", _UNIT.sub("", heading[:LONGEST_HEADING]).casefold())


def _columns(header: Sequence[str], wanted: Headings) -> dict[str, int]:
    places = {_plain(heading): place for place, heading in reversed(list(enumerate(header)))}
    found = {
        name: [places[each] for each in map(_plain, spellings) if each in places]
        for name, spellings in wanted.items()
    }
    return {name: columns[0] for name, columns in found.items() if columns}


def _table(path: Path, numbered: Iterator[Row], known: Headings, crs: CRS | None) -> tuple[Block, list[str]]:
    rows = [row for row in numbered if any(row[1])]
    fits = [len(_columns(cells, known)) for _, cells in rows[:MAX_TITLE_LINES]]
    if not any(fits):
        raise InputError(path, f"no header line names any of {', '.join(known)}")
    top = fits.index(max(fits))
    header = rows[top][1]
    rows = [row for row in rows[top + 1 :] if row[1] != header]
    if rows and _TOTAL.fullmatch(next(filter(None, rows[-1][1]))):
        del rows[-1]
    for line, cells in rows:
        if any(cells[len(header) :]):
            cause = f"{len(cells)} values under {len(header)} headings; put values with separators in quotes"
            raise InputError(path, f"line {line}: {cause}")
        cells += [""] * (len(header) - len(cells))
    columns, body = _columns(header, known), [cells for _, cells in rows]
    numeric = [place for name, place in columns.items() if name in PLACES] or list(columns.values())
    mark = _decimal_mark(body, numeric)
    _drop_thousands(body, [columns[name] for name in ("easting", "northing") if name in columns], mark, crs)
    mark = mark or _decimal_mark(body, numeric, surely=False) or "."
    return Block(path, columns, mark, body, [line for line, _ in rows]), header


def _decimal_mark(rows: list[list[str]], columns: list[int], surely: bool = True) -> str:
    """That of the first number with a fraction. 434,221 is not `surely` one."""
    marks = (_FRACTION.fullmatch(cells[n]) for cells in rows for n in columns)
    return next((m[1] for m in marks if m and not (surely and _MAYBE_THOUSANDS.fullmatch(m[0]))), "")


def _drop_thousands(rows: list[list[str]], columns: list[int], decimal_mark: str, crs: CRS | None) -> None:
    """434,221 is whole beside 6,399,980, or on a grid, whose origin lies far from its trees."""
    found = [(cells, n, m) for cells in rows for n in columns if (m := _MAYBE_THOUSANDS.fullmatch(cells[n]))]
    if (crs and crs.is_projected) or any(grouped[2] for *_, grouped in found):
        for cells, n, grouped in found:
            if grouped[1] != decimal_mark:
                cells[n] = cells[n].replace(grouped[1], "")


def _shapes(table: Block, crs: CRS | None) -> tuple[gis.Shapes | None, CRS | None]:
    degrees = {"longitude", "latitude"} <= table.columns.keys()
    grid = {"easting", "northing"} <= table.columns.keys()
    if degrees and not (crs and crs.is_projected):
        points = [table.numbers("longitude", -180, 360), table.numbers("latitude", -90, 90)]
        crs = crs or gis.LONGITUDE_LATITUDE
    elif grid:
        points = [table.numbers("easting"), table.numbers("northing")]
    elif (
        degrees
    ):  # some head a grid's columns so; others give the grid that they work in for a file in degrees
        points = [table.numbers("longitude"), table.numbers("latitude")]
        crs = crs if (np.abs(points) > 360).any() else gis.LONGITUDE_LATITUDE
    elif "wkt" in table.columns:
        texts = table.texts("wkt")
        shapes = shapely.from_wkt(np.array([text or None for text in texts], object), on_invalid="ignore")
        for row in np.flatnonzero(shapely.is_missing(shapes) & np.array(list(map(bool, texts)), bool))[:1]:
            raise table.fault(row, f"{texts[row][:60]!r} is not a geometry in WKT")
        return shapes, crs
    else:
        return None, crs
    return np.where(np.isnan(points).any(0), None, shapely.points(*points)), crs  # type: ignore[call-overload]
