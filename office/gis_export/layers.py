"""GeoPackage, shapefile and GeoJSON, which GDAL writes."""

import io
import json
import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyogrio
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError
from pyproj import CRS

from edge.arrays import Floats
from edge.errors import InputError
from edge.files.atomic import probe_disk
from edge.files.gis import LONGITUDE_LATITUDE
from office.points import DEGREE_PLACES, NOT_XML, PointLayer

MAKER = "TreeScout"
GEOPACKAGE_VERSION = "1.3"  # GDAL before 3.7 warns of any later one
DBF_NAME_BYTES, DBF_TEXT_BYTES, DBF_COLUMNS = 10, 254, 255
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
_WKB_POINT = np.dtype([("little_endian", "u1"), ("type", "<u4"), ("xy", "<f8", 2)])


def write_with_gdal(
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


def typed(layer: PointLayer) -> PointLayer:
    """With the register's numbers as numbers, for the formats that tell them from text."""
    columns = dict(layer.columns)
    for name in layer.own_numbers():
        texts = columns[name]
        known = texts.astype(bool)
        whole = "." not in "".join(texts[known])
        numbers = np.where(known, texts, "0").astype(np.int64 if whole else float)
        columns[name] = np.ma.masked_array(numbers, ~known)
    return replace(layer, columns=columns, own=())


def cut_texts(out: Path, columns: dict[str, NDArray[Any]], most_bytes: int) -> list[str]:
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


def write_shapefile(out: Path, path: Path, layer: PointLayer, crs: CRS | None) -> list[str]:
    if len(layer.columns) > DBF_COLUMNS:
        raise InputError(out, f"a shapefile holds {DBF_COLUMNS} columns: write a .gpkg")
    columns = dict(typed(layer).columns)
    notes = cut_texts(out, columns, DBF_TEXT_BYTES)
    short: dict[str, str] = {}  # by its folded case
    for name in columns:
        plain = re.sub(r"\W+", "_", SHORT_NAMES.get(name, name).replace("register_", "r_"))
        endings = chain([""], (f"_{n}" for n in count(2)))
        choices = (_cut(plain, DBF_NAME_BYTES - len(ending)) + ending for ending in endings)
        chosen = next(each for each in choices if each.casefold() not in short)
        short[chosen.casefold()] = chosen
    # A fixed date, so that the same trees give the same file.
    options = {"RESIZE": "YES", "DBF_DATE_LAST_UPDATE": "2000-01-01"}
    renamed = dict(zip(short.values(), columns.values(), strict=True))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # GDAL's, of a number with more places than its field
        write_with_gdal(path, layer.xy(crs), renamed, crs, encoding="UTF-8", layer_options=options)
    probe_disk(path.with_suffix(".dbf"))  # GDAL says nothing if the disk fills during its last write
    return notes


def write_geojson(path: Path, layer: PointLayer, crs: CRS | None) -> None:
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
    columns = typed(layer).columns
    write_with_gdal(
        path, layer.xy(crs), columns, crs, driver="GeoJSON", layer=layer.name, layer_options=options
    )
    with path.open("rb") as file:  # GDAL says nothing if the disk fills during its last write
        file.seek(max(path.stat().st_size - 16, 0))
        if file.read().splitlines()[-2:] != [b"]", b"}"]:
            raise DataLayerError("its end is missing")


def write_geopackage(path: Path, layer: PointLayer, crs: CRS | None) -> None:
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
    write_with_gdal(
        path,
        layer.xy(crs),
        typed(layer).columns,
        crs,
        layer=layer.name,
        dataset_options={"VERSION": GEOPACKAGE_VERSION},
        layer_options={"DESCRIPTION": MAKER},
    )
    columns = [np.array([value], object if isinstance(value, str) else None) for value in style.values()]
    pyogrio.raw.write(path, None, columns, list(style), layer="layer_styles")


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
