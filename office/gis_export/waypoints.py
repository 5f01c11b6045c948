"""GPX for receivers, and KML for Google Earth."""

import html
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from edge.arrays import Floats
from office.gis_export.layers import MAKER, write_with_gdal
from office.points import DEGREE_PLACES, NOT_XML, PointLayer, to_python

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
_NEEDS_ESCAPE = re.compile("[&<>" + NOT_XML.pattern.removeprefix("["))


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
    write_with_gdal(file, xy, columns, None, driver="GPX", layer="waypoints", dataset_options=options)
    return file.getvalue()


def layer_gpx(layer: PointLayer) -> bytes:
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


def write_kml(file: TextIO, layer: PointLayer) -> None:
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
