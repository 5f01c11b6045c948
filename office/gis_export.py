"""Trees as a file for a GIS, a spreadsheet or a GPS receiver: GeoPackage, GeoJSON, CSV, GPX or KML.

A file's name picks its format. Only an earlier export is ever replaced.
"""

import csv
import html
import io
import json
import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO, cast
from xml.etree import ElementTree

import click
import numpy as np
import pyogrio
import shapely
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS, Transformer

from edge.arrays import Floats, Mask
from edge.errors import InputError, TreeScoutError
from edge.files.atomic import written_whole
from edge.files.cells import guarded
from edge.files.gis import LONGITUDE_LATITUDE, parse_crs, read_area
from edge.inference.verdicts import HEALTHS, Health
from edge.log.database import reading
from office.inventory import Inventory, read_inventory

Box = tuple[float, float, float, float]
"""West, south, east and north, in degrees."""

SUFFIXES = (".gpkg", ".geojson", ".csv", ".gpx", ".kml")
# They differ in lightness too, for those who confuse red and green.
HEALTH_COLOURS = {"healthy": "#1b7f4b", "damaged": "#ee7d11", "dead": "#33303a", "unrated": "#2563c9"}
DEGREE_PLACES, GRID_PLACES = 8, 3  # a millimetre
BLOCK_POINTS = 8192  # turned into text at once, which bounds the memory
GEOPACKAGE_VERSION = "1.3"  # GDAL before 3.7 warns of any later one
# How a waypoint's description words each column.
DESCRIPTIONS = {
    "note": "{}",
    "health": "{}",
    "species": "{}",
    "address": "{}",
    "asset_id": "asset {}",
    "height_m": "{} m tall",
    "error_m": "within {} m",
}
MAKER = "TreeScout"
# An export has one of these near its start. A GIS that saves a GeoJSON file again spaces its mark otherwise.
_MARKS = (
    f'"generator":"{MAKER}",',
    f'"generator": "{MAKER}", "name": ',  # in GeoJSON from earlier releases
    f'creator="{MAKER}"',
    f"<!-- {MAKER} -->",
)
_HEAD_CHARACTERS = 1000
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_NEEDS_ESCAPE = re.compile("[&<>" + _NOT_XML.pattern.removeprefix("["))
_WKB_POINT = np.dtype([("little_endian", "u1"), ("type", "<u4"), ("xy", "<f8", 2)])


@dataclass(frozen=True)
class PointLayer:
    """What every format is written from."""

    name: str
    positions: Floats
    """Rows of latitude and longitude, NaN where there is none."""
    columns: Mapping[str, NDArray[Any]]
    """Numbers, with NaN for unknown, or text objects, with None."""
    labels: NDArray[Any]
    """What a map or a receiver calls each point."""
    category: str
    """The column that colours the points."""
    colours: Mapping[str, str]
    """As #rrggbb, for each of that column's values."""

    def blocks(self) -> Iterator["PointLayer"]:
        for start in range(0, len(self.positions), BLOCK_POINTS):
            rows = slice(start, start + BLOCK_POINTS)
            columns = {name: column[rows] for name, column in self.columns.items()}
            yield replace(self, positions=self.positions[rows], columns=columns, labels=self.labels[rows])

    def xy(self, crs: CRS | None = None) -> Floats:
        """East then north, whatever the CRS's own order."""
        xy: Floats = self.positions[:, ::-1]
        if crs is not None:
            transformer = Transformer.from_crs(LONGITUDE_LATITUDE, crs, always_xy=True)
            projected = np.column_stack(transformer.transform(*xy.T))
            if (np.isfinite(projected) != np.isfinite(xy)).any():
                raise TreeScoutError(f"--crs: {crs.name} does not reach these trees")
            xy = projected
        return xy.round(GRID_PLACES if crs and crs.is_projected else DEGREE_PLACES)


def export_trees(
    log: Path,
    out: Path | None,
    crs: str | None = None,
    health: Collection[str] = (),
    min_confidence: float | None = None,
    area: Path | Box | None = None,
) -> dict[Health, int]:
    """Writes the trees that pass the filters, and returns their counts. With no `out`, prints CSV."""
    system = parse_crs(crs) if crs else None
    if unknown := set(health) - set(HEALTHS):
        raise TreeScoutError(f"--health: {min(unknown)!r} is not one of {', '.join(HEALTHS)}")
    check_target(out, system, [log, area if isinstance(area, Path) else None])
    outline = None
    if area is not None:
        outline = read_area(area) if isinstance(area, Path) else _box(*area)
    with reading(log) as database:
        trees = read_inventory(database)
    kept: Mask = np.isin(trees.health, list(health or HEALTHS))
    if min_confidence:
        kept &= trees.health_confidence >= min_confidence
    if outline is not None:
        shapely.prepare(outline)
        kept &= shapely.intersects_xy(outline, trees.longitude, trees.latitude)
    trees = trees[kept]
    write_layer(out, _tree_layer(trees), system)
    return trees.counts


def _box(west: float, south: float, east: float, north: float) -> shapely.Geometry:
    if not (-90 <= south < north <= 90 and abs(west) <= 180 and abs(east) <= 180):
        raise TreeScoutError("--area: a box is WEST,SOUTH,EAST,NORTH, in degrees")
    if west <= east:
        return shapely.box(west, south, east, north)
    if west - east < 180:  # or else it spans the 180th meridian
        raise TreeScoutError("--area: the box's west lies east of its east")
    return shapely.box(west, south, 180, north) | shapely.box(-180, south, east, north)


def _tree_layer(trees: Inventory) -> PointLayer:
    columns = {
        name: column.astype(np.int32) if column.dtype.kind in "ib" else column
        for name, column in vars(trees).items()
        if name not in ("latitude", "longitude", "landmark")
    }
    return PointLayer("trees", trees.positions, columns, trees.tree_id, "health", HEALTH_COLOURS)


def check_target(out: Path | None, crs: CRS | None, inputs: Iterable[Path | None]) -> None:
    """Refuses an unusable `--out` before any work is done."""
    if out is None:
        return
    if out.suffix.lower() not in SUFFIXES:
        raise InputError(out, f"its name should end in one of {', '.join(SUFFIXES)}")
    if crs and crs.to_epsg() != 4326 and out.suffix.lower() in (".gpx", ".kml"):
        raise InputError(out, "this format is always in WGS 84 degrees: leave out --crs")
    if out.exists() and any(path and path.exists() and out.samefile(path) for path in inputs):
        raise InputError(out, "is also an input: choose another --out")


def write_layer(out: Path | None, layer: PointLayer, crs: CRS | None = None) -> None:
    """With no file, prints CSV."""
    if out is None:
        with click.open_file("-", "w", encoding="utf-8") as standard_output:
            _write_csv(cast(TextIO, standard_output), layer, crs)
        return
    if out.exists() and out.stat().st_size and not _is_earlier_export(out, layer):
        raise InputError(
            out, f"exists, and is not an unchanged export of TreeScout's {layer.name}: choose another --out"
        )
    with written_whole(out) as partial:
        match out.suffix.lower():
            case ".gpkg":
                _write_geopackage(partial, layer, crs)
            case ".geojson":
                _write_geojson(partial, layer, crs)
            case ".gpx":
                partial.write_bytes(_gpx(layer))
            case ".kml":
                with partial.open("w", encoding="utf-8", newline="") as file:
                    _write_kml(file, layer)
            case _:
                with partial.open("w", encoding=_csv_encoding(layer), newline="") as file:
                    _write_csv(file, layer, crs)


def _is_earlier_export(out: Path, layer: PointLayer) -> bool:
    if out.suffix.lower() == ".gpkg":
        return _is_unedited_geopackage(out, layer.name)
    with out.open(encoding="utf-8-sig", errors="replace") as file:
        head = file.read(_HEAD_CHARACTERS)
    if out.suffix.lower() == ".csv":
        return head.partition("\n")[0].replace(",x,y,", ",") == ",".join(_csv_header(layer))
    return any(mark in head for mark in _MARKS)


def to_python(column: NDArray[Any]) -> list[Any]:
    """A column as a list, with None for all that is unknown."""
    values = column.astype(object)
    if column.dtype.kind == "f":
        values[np.isnan(column)] = None
    listed: list[Any] = values.tolist()
    return listed


def _csv_encoding(layer: PointLayer) -> str:
    """Excel needs a byte order mark to read UTF-8. Other programs stumble on it, so ASCII goes without."""
    texts = (column for column in layer.columns.values() if column.dtype == object)
    plain = all("".join(filter(None, column)).isascii() for column in texts)
    return "utf-8" if plain else "utf-8-sig"


def _csv_header(layer: PointLayer, crs: CRS | None = None) -> list[str]:
    first, *rest = layer.columns
    projected = ["x", "y"] if crs else []
    return [first, "latitude", "longitude", *projected, *rest]


def _write_csv(file: TextIO, layer: PointLayer, crs: CRS | None) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(_csv_header(layer, crs))
    for block in layer.blocks():
        first, *rest = (
            [text and guarded(text) for text in column] if column.dtype == object else to_python(column)
            for column in block.columns.values()
        )
        longitude, latitude = block.xy().T
        coordinates = [latitude, longitude, *(block.xy(crs).T if crs else [])]
        writer.writerows(zip(first, *map(to_python, coordinates), *rest, strict=True))


def _write_with_gdal(
    target: Path | io.BytesIO,
    xy: Floats,
    columns: Mapping[str, NDArray[Any]],
    crs: CRS | None,
    **options: Any,
) -> None:
    """A row of NaN in `xy` is a feature with no geometry."""
    packed = np.ones(len(xy), _WKB_POINT)
    packed["xy"] = xy
    wkb = packed.view(f"V{_WKB_POINT.itemsize}").astype(object)
    wkb[np.isnan(xy[:, 0])] = None
    wkt = (crs or LONGITUDE_LATITUDE).to_wkt()
    pyogrio.raw.write(
        target, wkb, list(columns.values()), list(columns), geometry_type="Point", crs=wkt, **options
    )


def _write_geojson(path: Path, layer: PointLayer, crs: CRS | None) -> None:
    members: dict[str, object] = {"generator": MAKER}
    options = {
        "COORDINATE_PRECISION": DEGREE_PLACES,
        "SIGNIFICANT_FIGURES": 15,
        "AUTODETECT_JSON_STRINGS": "NO",
    }
    if crs is None:
        options["RFC7946"] = "YES"  # which has no `crs` member
    elif code := crs.to_authority(min_confidence=100):
        crs = CRS.from_authority(*code)
    else:  # GDAL names only a CRS that has a code, but reads one in WKT too
        members["crs"] = {"type": "name", "properties": {"name": crs.to_wkt()}}
    options["FOREIGN_MEMBERS_COLLECTION"] = json.dumps(members, separators=(",", ":"))
    try:
        _write_with_gdal(
            path, layer.xy(crs), layer.columns, crs, driver="GeoJSON", layer=layer.name, layer_options=options
        )
    except (DataSourceError, DataLayerError) as error:
        raise OSError(f"the GeoJSON file cannot be written: {error}") from error
    with path.open("rb") as file:  # GDAL says nothing if the disk fills during its last write
        file.seek(max(path.stat().st_size - 16, 0))
        if file.read().splitlines()[-2:] != [b"]", b"}"]:
            raise OSError("the GeoJSON file cannot be written: is the disk full?")


def waypoints_gpx(
    positions: Floats, names: Iterable[str], descriptions: Iterable[str], types: Iterable[str]
) -> bytes:
    """GPX 1.1, for rows of latitude and longitude. Points with no position are left out.

    It needs pyogrio 0.13: earlier releases fill a waypoint's fixed fields by position, and not by name.
    """
    placed = np.isfinite(positions[:, 0])
    xy = positions[placed, ::-1].round(DEGREE_PLACES)
    xy[xy[:, 0] >= 180, 0] -= 360  # GPX allows -180, but not 180
    columns = {
        name: np.array([_NOT_XML.sub(" ", text) for text in texts], object)[placed]
        for name, texts in {"name": names, "desc": descriptions, "type": types}.items()
    }
    file = io.BytesIO()  # GDAL's GPX driver would not report a full disk
    options = {"CREATOR": MAKER, "LINEFORMAT": "LF"}
    _write_with_gdal(file, xy, columns, None, driver="GPX", layer="waypoints", dataset_options=options)
    return file.getvalue()


def _gpx(layer: PointLayer) -> bytes:
    forms = {layer.category: "{}"} | DESCRIPTIONS
    descriptions: list[str] = []
    for block in layer.blocks():
        facts = [
            [value and form.format(value) for value in to_python(block.columns[name])]
            for name, form in forms.items()
            if name in block.columns
        ]
        descriptions += [", ".join(filter(None, row)) for row in zip(*facts, strict=True)]
    return waypoints_gpx(layer.positions, layer.labels, descriptions, layer.columns[layer.category])


def _write_kml(file: TextIO, layer: PointLayer) -> None:
    """KML 2.2, with no description, which viewers would show as HTML.

    It is written here because pyogrio cannot give features a style, and so could not colour the points.
    """
    styles = {value: f"s{number}" for number, value in enumerate(layer.colours)}
    file.write(f'<?xml version="1.0" encoding="UTF-8"?>\n<!-- {MAKER} -->\n')
    file.write('<kml xmlns="http://www.opengis.net/kml/2.2"><Document>\n')
    for value, rgb in layer.colours.items():
        file.write(
            f'<Style id="{styles[value]}"><IconStyle><color>ff{rgb[5:]}{rgb[3:5]}{rgb[1:3]}</color>'
            "<Icon><href>https://maps.google.com/mapfiles/kml/shapes/shaded_dot.png</href></Icon></IconStyle>"
            "<LabelStyle><scale>0</scale></LabelStyle></Style>\n"
        )
    types = {"O": "string", "f": "double"}
    fields = "".join(
        f'<SimpleField name="{name}" type="{types.get(column.dtype.kind, "int")}"/>'
        for name, column in layer.columns.items()
    )
    file.write(f'<Schema name="{layer.name}" id="fields">{fields}</Schema>\n')
    file.write(f"<Folder><name>{layer.name}</name>\n")
    for block in layer.blocks():
        heads = [
            f"<Placemark><name>{label}</name><styleUrl>#{styles[value]}</styleUrl>"
            '<ExtendedData><SchemaData schemaUrl="#fields">'
            for label, value in zip(_xml_values(block.labels), block.columns[block.category], strict=True)
        ]
        data = (
            [
                "" if value is None else f'<SimpleData name="{name}">{value}</SimpleData>'
                for value in _xml_values(column)
            ]
            for name, column in block.columns.items()
        )
        tails = [
            "</SchemaData></ExtendedData>"
            + ("" if x is None else f"<Point><coordinates>{x:.8f},{y:.8f}</coordinates></Point>")
            + "</Placemark>\n"
            for x, y in zip(*map(to_python, block.xy().T), strict=True)
        ]
        file.writelines(map("".join, zip(heads, *data, tails, strict=True)))
    file.write("</Folder></Document></kml>\n")


def _xml_values(column: NDArray[Any]) -> Sequence[object]:
    """Escapes a column's text. Most columns need none, which one search finds."""
    values = to_python(column)
    if column.dtype == object and _NEEDS_ESCAPE.search("".join(filter(None, values))):
        return [text and html.escape(_NOT_XML.sub(" ", text), quote=False) for text in values]
    return values


def _write_geopackage(path: Path, layer: PointLayer, crs: CRS | None) -> None:
    """With a style in `layer_styles`, the table from which QGIS takes a layer's default."""
    style = {
        "f_table_catalog": "",
        "f_table_schema": "",
        "f_table_name": layer.name,
        "f_geometry_column": "geom",
        "styleName": layer.category,
        "styleQML": _qgis_style(layer),
        "styleSLD": "",
        "useAsDefault": True,
        "description": f"By {layer.category}",
        "owner": "",
        "ui": "",
        "update_time": np.datetime64("now", "ms"),
    }
    try:
        _write_with_gdal(
            path,
            layer.xy(crs),
            layer.columns,
            crs,
            layer=layer.name,
            dataset_options={"VERSION": GEOPACKAGE_VERSION},
            layer_options={"DESCRIPTION": MAKER},
        )
        columns = [np.array([value], object if isinstance(value, str) else None) for value in style.values()]
        pyogrio.raw.write(path, None, columns, list(style), layer="layer_styles")
    except (DataSourceError, DataLayerError) as error:
        raise OSError(f"the GeoPackage cannot be written: {error}") from error


def _is_unedited_geopackage(path: Path, layer_name: str) -> bool:
    """Whether it is an export in which nobody has added a layer or a style, or edited a tree."""
    query = """SELECT layer.table_name, layer.description, (SELECT count(*) FROM layer_styles),
            layer.last_change <= styles.last_change
        FROM gpkg_contents layer JOIN gpkg_contents styles ON styles.table_name = 'layer_styles'
        WHERE layer.table_name != 'layer_styles'"""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            return database.execute(query).fetchall() == [(layer_name, MAKER, 1, True)]
    except sqlite3.DatabaseError:
        return False


def _qgis_style(layer: PointLayer) -> str:
    """QML that colours each point by its category."""
    add = ElementTree.SubElement
    root = ElementTree.Element("qgis", version="3.22.0", styleCategories="Symbology")
    renderer = add(root, "renderer-v2", type="categorizedSymbol", attr=layer.category)
    categories, symbols = add(renderer, "categories"), add(renderer, "symbols")
    for number, (category, colour) in enumerate(layer.colours.items()):
        add(categories, "category", value=category, label=category, symbol=str(number), render="true")
        symbol = add(symbols, "symbol", type="marker", name=str(number), alpha="1")
        options = add(add(symbol, "layer", {"class": "SimpleMarker", "enabled": "1"}), "Option", type="Map")
        marker = {
            "name": "circle",
            "color": "{},{},{},255".format(*bytes.fromhex(colour[1:])),
            "outline_color": "255,255,255,255",
            "size": "2.4",
            "size_unit": "MM",
        }
        for name, value in marker.items():
            add(options, "Option", type="QString", name=name, value=value)
    return ElementTree.tostring(root, encoding="unicode")
