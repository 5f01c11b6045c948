"""Trees as a file for a GIS, a spreadsheet or a GPS receiver: the name picks the format.

Only an earlier export that nobody has changed is ever replaced.
"""

import csv
import html
import io
import json
import re
import sqlite3
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain, count, product
from pathlib import Path
from typing import Any, TextIO, cast
from xml.etree import ElementTree

import click
import numpy as np
import pyogrio
import shapely
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from edge.arrays import Floats, Mask
from edge.errors import InputError, TreeScoutError
from edge.files.atomic import free_name, probe_disk, written_whole
from edge.files.cells import guarded
from edge.files.gis import LONGITUDE_LATITUDE, parse_crs, read_area
from edge.inference.verdicts import HEALTHS, Health
from edge.log.database import beside, reading, sqlite_uri
from office.comparisons import register_columns
from office.earlier_exports import checksum, record_checksum, recorded_checksum
from office.inventory import Inventory, read_inventory
from office.points import DEGREE_PLACES, NOT_XML, PointLayer, to_python

Box = tuple[float, float, float, float]
"""West, south, east and north, in degrees."""

SUFFIXES = (".gpkg", ".geojson", ".shp", ".csv", ".xlsx", ".gpx", ".kml")
SHAPEFILE_PARTS, SHAPEFILE_INDEXES = (".shp", ".shx", ".dbf", ".prj", ".cpg"), (".qix", ".sbn", ".sbx")
DBF_NAME_BYTES, DBF_TEXT_BYTES, DBF_COLUMNS = 10, 254, 255
SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 1_048_576, 16_384, 32_767  # Excel's limits
# Cut to ten letters, these would be hard to tell apart.
SHORT_NAMES = {
    "health_confidence": "confidence",
    "top_altitude_m": "top_alt_m",
    "register_line": "reg_line",
    "tree_id_after": "id_after",
    "health_before": "health_old",
    "health_after": "health_new",
    "health_confidence_before": "conf_old",
    "health_confidence_after": "conf_new",
    "last_seen_before": "seen_old",
    "last_seen_after": "seen_new",
}
# They differ in lightness too, for those who confuse red and green.
HEALTH_COLOURS = {"healthy": "#1b7f4b", "damaged": "#ee7d11", "dead": "#33303a", "unrated": "#2563c9"}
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
_NEEDS_ESCAPE = re.compile("[&<>" + NOT_XML.pattern.removeprefix("["))
_WKB_POINT = np.dtype([("little_endian", "u1"), ("type", "<u4"), ("xy", "<f8", 2)])


def export_trees(
    log: Path,
    out: Path | None,
    crs: str | None = None,
    health: Collection[str] = (),
    min_confidence: float | None = None,
    area: Path | Box | None = None,
) -> tuple[dict[Health, int], list[str]]:
    """Writes the trees that pass the filters. Returns their counts, and any warnings."""
    system = parse_crs(crs) if crs else None
    if unknown := set(health) - set(HEALTHS):
        raise TreeScoutError(f"--health: {min(unknown)!r} is not one of {', '.join(HEALTHS)}")
    check_target(out, system, [log, area if isinstance(area, Path) else None])
    outline = None
    if area is not None:
        outline = read_area(area) if isinstance(area, Path) else _box(*area)
    with reading(log) as database:
        trees = read_inventory(database)
        own = register_columns(database, trees.tree_id)
    kept: Mask = np.isin(trees.health, list(health or HEALTHS))
    if min_confidence:
        kept &= trees.health_confidence >= min_confidence
    if outline is not None:
        shapely.prepare(outline)
        kept &= shapely.intersects_xy(outline, trees.longitude, trees.latitude)
    trees = trees[kept]
    layer = _tree_layer(trees).with_own((name, column[kept]) for name, column in own.items())
    return trees.counts, write_layer(out, layer, system)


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
    files = filter(Path.exists, _files_of(out))
    if any(path and path.exists() and file.samefile(path) for file, path in product(files, inputs)):
        raise InputError(out, "is also an input: choose another --out")


def write_layer(out: Path | None, layer: PointLayer, crs: CRS | None = None) -> list[str]:
    """With no file, prints CSV. Returns any warnings."""
    if out is None:
        with click.open_file("-", "w", encoding="utf-8") as standard_output:
            _write_csv(cast(TextIO, standard_output), layer, crs)
        return []
    files = _files_of(out)
    unverified = _check_replaceable(out, layer)
    with ExitStack() as stack:
        partials = [stack.enter_context(written_whole(each)) for each in files]
        try:
            notes = _write_file(out, partials[0], layer, crs)
        except (DataSourceError, DataLayerError) as error:
            probe_disk(partials[0])
            raise InputError(out, f"cannot be written: {str(error).splitlines()[0]}") from error
        digest = checksum(partials)
        if unverified and checksum(files) != digest:
            kept = out.rename(free_name(out.with_stem(f"{out.stem}-old")))
            notes.append(f"{out} may have been edited, so it was kept as {kept.name}")
    if len(files) > 1:
        for suffix in SHAPEFILE_INDEXES:  # a GIS made them of the earlier points
            out.with_suffix(suffix).unlink(missing_ok=True)
    record_checksum(out, digest)
    return notes


def _files_of(out: Path) -> list[Path]:
    return [out.with_suffix(each) for each in SHAPEFILE_PARTS] if out.suffix.lower() == ".shp" else [out]


def _write_file(out: Path, path: Path, layer: PointLayer, crs: CRS | None) -> list[str]:
    """Writes to `path` what is to become `out`."""
    match out.suffix.lower():
        case ".shp":
            return _write_shapefile(out, path, layer, crs)
        case ".xlsx":
            return _write_workbook(out, path, layer, crs)
        case ".gpkg":
            _write_geopackage(path, layer, crs)
        case ".geojson":
            _write_geojson(path, layer, crs)
        case ".gpx":
            path.write_bytes(_gpx(layer))
        case ".kml":
            with path.open("w", encoding="utf-8", newline="") as file:
                _write_kml(file, layer)
        case _:
            with path.open("w", encoding=_csv_encoding(layer), newline="") as file:
                _write_csv(file, layer, crs)
    return []


def _check_replaceable(out: Path, layer: PointLayer) -> bool:
    """Refuses a file that is somebody's work. True for an export with no checksum, which must be kept."""
    files = _files_of(out)
    if not any(each.exists() and each.stat().st_size for each in files):
        return False
    if beside(out, "-wal").exists():  # it may hold edits, and would damage the new file
        raise InputError(out, "is open in another program: close it there, or choose another --out")
    recorded = recorded_checksum(out)
    if recorded == checksum(files):
        return False
    if recorded:
        raise InputError(out, "has been changed since TreeScout wrote it: choose another --out, or delete it")
    if not _looks_exported(out, layer):
        raise InputError(
            out, f"exists, and is not an unchanged export of TreeScout's {layer.name}: choose another --out"
        )
    return True


def _looks_exported(out: Path, layer: PointLayer) -> bool:
    """As an export does that was made by an earlier release, or on another computer."""
    suffix = out.suffix.lower()
    if suffix == ".gpkg":
        return _is_unedited_geopackage(out, layer.name)
    if suffix in (".shp", ".xlsx"):
        return False
    with out.open(encoding="utf-8-sig", errors="replace") as file:
        head = file.read(_HEAD_CHARACTERS)
    if suffix == ".csv":
        usual = [name for name in _table(layer[:0], None) if name not in layer.own]
        return head.replace(",x,y,", ",", 1).startswith(",".join(usual))
    return any(mark in head for mark in _MARKS)


def _csv_encoding(layer: PointLayer) -> str:
    """Excel needs a byte order mark to read UTF-8. Other programs stumble on it, so ASCII goes without."""
    texts = (column for column in layer.columns.values() if column.dtype == object)
    plain = all("".join(filter(None, column)).isascii() for column in (layer.own, *texts))
    return "utf-8" if plain else "utf-8-sig"


def _table(layer: PointLayer, crs: CRS | None) -> dict[str, NDArray[Any]]:
    """The columns for a spreadsheet, with the coordinates after the first."""
    first, *rest = layer.columns.items()
    longitude, latitude = layer.xy().T
    projected = zip("xy", layer.xy(crs).T, strict=True) if crs else ()
    return dict([first, ("latitude", latitude), ("longitude", longitude), *projected, *rest])


def _write_csv(file: TextIO, layer: PointLayer, crs: CRS | None) -> None:
    writer, numbers = csv.writer(file, lineterminator="\n"), layer.own_numbers()
    writer.writerow(map(guarded, _table(layer[:0], crs)))
    for block in layer.blocks():
        cells = (
            [text and guarded(text) for text in column]
            if column.dtype == object and name not in numbers
            else to_python(column)
            for name, column in _table(block, crs).items()
        )
        writer.writerows(zip(*cells, strict=True))


def _typed(layer: PointLayer) -> PointLayer:
    """With the register's numbers as numbers, for the formats that tell them from text."""
    columns = dict(layer.columns)
    for name in layer.own_numbers():
        texts = columns[name]
        known = texts.astype(bool)
        whole = "." not in "".join(texts[known])
        numbers = np.where(known, texts, "0").astype(np.int64 if whole else float)
        columns[name] = np.ma.masked_array(numbers, ~known)
    return replace(layer, columns=columns, own=())


def _write_with_gdal(
    target: Path | io.BytesIO,
    xy: Floats | None,
    columns: Mapping[str, NDArray[Any]],
    crs: CRS | None,
    **options: Any,
) -> None:
    """A row of NaN in `xy` is a feature with no geometry."""
    wkb = None
    if xy is not None:
        packed = np.ones(len(xy), _WKB_POINT)
        packed["xy"] = xy
        wkb = packed.view(f"V{_WKB_POINT.itemsize}").astype(object)
        wkb[np.isnan(xy[:, 0])] = None
        options |= {"geometry_type": "Point", "crs": (crs or LONGITUDE_LATITUDE).to_wkt()}
    values = [np.asarray(column) for column in columns.values()]
    unknown = [getattr(column, "mask", None) for column in columns.values()]
    pyogrio.raw.write(target, wkb, values, list(columns), field_mask=unknown, **options)


def _write_workbook(out: Path, path: Path, layer: PointLayer, crs: CRS | None) -> list[str]:
    """GDAL stores all text as text, so no cell can be a formula."""
    columns = _table(_typed(layer), crs)
    if len(layer.positions) >= SHEET_ROWS or len(columns) > SHEET_COLUMNS:
        limit = f"{SHEET_ROWS - 1:,} rows and {SHEET_COLUMNS:,} columns"
        raise InputError(out, f"a worksheet holds {limit}: write a .csv or .gpkg")
    notes = _cut_texts(out, columns, CELL_CHARACTERS)
    file = io.BytesIO()  # GDAL would not report a full disk
    _write_with_gdal(file, None, columns, None, driver="XLSX", layer=layer.name)
    path.write_bytes(file.getbuffer())
    return notes


def _write_shapefile(out: Path, path: Path, layer: PointLayer, crs: CRS | None) -> list[str]:
    if len(layer.columns) > DBF_COLUMNS:
        raise InputError(out, f"a shapefile holds {DBF_COLUMNS} columns: write a .gpkg")
    columns = dict(_typed(layer).columns)
    notes = _cut_texts(out, columns, DBF_TEXT_BYTES)
    short: dict[str, str] = {}  # by its folded case
    for name in columns:
        plain = re.sub(r"\W+", "_", SHORT_NAMES.get(name, name))
        endings = chain([""], (f"_{n}" for n in count(2)))
        choices = (_cut(plain, DBF_NAME_BYTES - len(ending)) + ending for ending in endings)
        chosen = next(each for each in choices if each.casefold() not in short)
        short[chosen.casefold()] = chosen
    # A fixed date, so that the same trees give the same file.
    options = {"RESIZE": "YES", "DBF_DATE_LAST_UPDATE": "2000-01-01"}
    renamed = dict(zip(short.values(), columns.values(), strict=True))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # GDAL's, of a number with more places than its field
        _write_with_gdal(path, layer.xy(crs), renamed, crs, encoding="UTF-8", layer_options=options)
    probe_disk(path.with_suffix(".dbf"))  # GDAL says nothing if the disk fills during its last write
    return notes


def _cut_texts(out: Path, columns: dict[str, NDArray[Any]], most_bytes: int) -> list[str]:
    """Makes the columns' text fit the format, in place. Returns a warning if any had to be cut."""
    too_long = []
    for name, column in columns.items():
        if column.dtype != object:
            continue
        if max(map(len, map(str.encode, filter(None, column))), default=0) > most_bytes:
            too_long.append(name)
        elif not NOT_XML.search("".join(filter(None, column))):
            continue
        columns[name] = np.array(
            [text and _cut(NOT_XML.sub(" ", text), most_bytes) for text in column], object
        )
    cut = f"{out}: text in {', '.join(too_long)} was cut to {most_bytes:,} bytes. A .gpkg holds all of it"
    return [cut] if too_long else []


def _cut(text: str, most_bytes: int) -> str:
    return text.encode()[:most_bytes].decode(errors="ignore")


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
    columns = _typed(layer).columns
    _write_with_gdal(
        path, layer.xy(crs), columns, crs, driver="GeoJSON", layer=layer.name, layer_options=options
    )
    with path.open("rb") as file:  # GDAL says nothing if the disk fills during its last write
        file.seek(max(path.stat().st_size - 16, 0))
        if file.read().splitlines()[-2:] != [b"]", b"}"]:
            raise DataLayerError("its end is missing")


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
        name: np.array([NOT_XML.sub(" ", text) for text in texts], object)[placed]
        for name, texts in {"name": names, "desc": descriptions, "type": types}.items()
    }
    file = io.BytesIO()  # GDAL's GPX driver would not report a full disk
    options = {"CREATOR": MAKER, "LINEFORMAT": "LF"}
    _write_with_gdal(file, xy, columns, None, driver="GPX", layer="waypoints", dataset_options=options)
    return file.getvalue()


def _gpx(layer: PointLayer) -> bytes:
    forms = {layer.category: "{}"} | DESCRIPTIONS
    forms |= {name: name.replace("{", "{{").replace("}", "}}") + ": {}" for name in layer.own}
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
    names = {name: html.escape(name) for name in layer.columns}
    types = {"O": "string", "f": "double"}
    fields = "".join(
        f'<SimpleField name="{names[name]}" type="{types.get(column.dtype.kind, "int")}"/>'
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
                "" if value is None else f'<SimpleData name="{names[name]}">{value}</SimpleData>'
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
        return [text and html.escape(NOT_XML.sub(" ", text), quote=False) for text in values]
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
    _write_with_gdal(
        path,
        layer.xy(crs),
        _typed(layer).columns,
        crs,
        layer=layer.name,
        dataset_options={"VERSION": GEOPACKAGE_VERSION},
        layer_options={"DESCRIPTION": MAKER},
    )
    columns = [np.array([value], object if isinstance(value, str) else None) for value in style.values()]
    pyogrio.raw.write(path, None, columns, list(style), layer="layer_styles")


def _is_unedited_geopackage(path: Path, layer_name: str) -> bool:
    """Whether it is an export in which nobody has added a layer or a style, or edited a tree."""
    query = """SELECT layer.table_name, layer.description, (SELECT count(*) FROM layer_styles),
            layer.last_change <= styles.last_change
        FROM gpkg_contents layer JOIN gpkg_contents styles ON styles.table_name = 'layer_styles'
        WHERE layer.table_name != 'layer_styles'"""
    try:
        with closing(sqlite3.connect(sqlite_uri(path, "mode=ro"), uri=True)) as database:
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
