"""GeoPackage, with a style in the table that QGIS reads a layer's default from."""

import sqlite3
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from edge.gis import LONGITUDE_LATITUDE
from office.points.table import MAKER, Points

VERSION = "1.3"  # GDAL before 3.7 warns of any later one
_WKB_POINT = np.dtype([("little_endian", "u1"), ("type", "<u4"), ("xy", "<f8", 2)])


def write_geopackage(path: Path, points: Points, crs: CRS | None = None) -> None:
    packed = np.ones(len(points.positions), _WKB_POINT)
    packed["xy"] = points.xy(crs)
    wkb = packed.view(f"V{_WKB_POINT.itemsize}").astype(object)
    wkb[np.isnan(packed["xy"][:, 0])] = None
    style = {
        "f_table_catalog": "",
        "f_table_schema": "",
        "f_table_name": points.layer,
        "f_geometry_column": "geom",
        "styleName": points.kind,
        "styleQML": _qml(points),
        "styleSLD": "",
        "useAsDefault": True,
        "description": f"By {points.kind}",
        "owner": "",
        "ui": "",
        "update_time": np.datetime64("now", "ms"),
    }
    try:
        pyogrio.raw.write(
            path,
            wkb,
            list(points.columns.values()),
            list(points.columns),
            layer=points.layer,
            geometry_type="Point",
            crs=(crs or LONGITUDE_LATITUDE).to_wkt(),
            dataset_options={"VERSION": VERSION},
            layer_options={"DESCRIPTION": MAKER},
        )
        columns = [np.array([value], object if isinstance(value, str) else None) for value in style.values()]
        pyogrio.raw.write(path, None, columns, list(style), layer="layer_styles")
    except (DataSourceError, DataLayerError) as error:
        raise OSError(f"the GeoPackage cannot be written: {error}") from error


def holds_only(path: Path, layer: str) -> bool:
    """Whether it is one of ours, in which nobody has added a layer or a style, or edited a tree."""
    query = """SELECT layer.table_name, layer.description, (SELECT count(*) FROM layer_styles),
            layer.last_change <= styles.last_change
        FROM gpkg_contents layer JOIN gpkg_contents styles ON styles.table_name = 'layer_styles'
        WHERE layer.table_name != 'layer_styles'"""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            return database.execute(query).fetchall() == [(layer, MAKER, 1, True)]
    except sqlite3.DatabaseError:
        return False


def _qml(points: Points) -> str:
    add = ElementTree.SubElement
    root = ElementTree.Element("qgis", version="3.22.0", styleCategories="Symbology")
    renderer = add(root, "renderer-v2", type="categorizedSymbol", attr=points.kind)
    categories, symbols = add(renderer, "categories"), add(renderer, "symbols")
    for number, (kind, colour) in enumerate(points.colours.items()):
        add(categories, "category", value=kind, label=kind, symbol=str(number), render="true")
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
