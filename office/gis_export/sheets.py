"""CSV and Excel, in which no text may become a formula."""

import csv
import io
from pathlib import Path
from typing import Any, TextIO

from numpy.typing import NDArray
from pyproj import CRS

from edge.errors import InputError
from edge.files.cells import guarded
from office.gis_export.layers import cut_texts, typed, write_with_gdal
from office.points import PointLayer, to_python

SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 1_048_576, 16_384, 32_767  # Excel's limits


def sheet_columns(layer: PointLayer, crs: CRS | None) -> dict[str, NDArray[Any]]:
    """The columns for a spreadsheet, with the coordinates after the first."""
    first, *rest = layer.columns.items()
    longitude, latitude = layer.xy().T
    projected = zip("xy", layer.xy(crs).T, strict=True) if crs else ()
    return dict([first, ("latitude", latitude), ("longitude", longitude), *projected, *rest])


def csv_encoding(layer: PointLayer) -> str:
    """Excel needs a byte order mark to read UTF-8. Other programs stumble on it, so ASCII goes without."""
    texts = (column for column in layer.columns.values() if column.dtype == object)
    plain = all("".join(filter(None, column)).isascii() for column in (layer.own, *texts))
    return "utf-8" if plain else "utf-8-sig"


def write_csv(file: TextIO, layer: PointLayer, crs: CRS | None) -> None:
    writer, numbers = csv.writer(file, lineterminator="\n"), layer.own_numbers()
    writer.writerow(map(guarded, sheet_columns(layer[:0], crs)))
    for block in layer.blocks():
        cells = (
            [text and guarded(text) for text in column]
            if column.dtype == object and name not in numbers
            else to_python(column)
            for name, column in sheet_columns(block, crs).items()
        )
        writer.writerows(zip(*cells, strict=True))


def write_workbook(out: Path, path: Path, layer: PointLayer, crs: CRS | None) -> list[str]:
    """GDAL stores all text as text, so no cell can be a formula."""
    columns = sheet_columns(typed(layer), crs)
    if len(layer.positions) >= SHEET_ROWS or len(columns) > SHEET_COLUMNS:
        limit = f"{SHEET_ROWS - 1:,} rows and {SHEET_COLUMNS:,} columns"
        raise InputError(out, f"a worksheet holds {limit}: write a .csv or .gpkg")
    notes = cut_texts(out, columns, CELL_CHARACTERS)
    file = io.BytesIO()  # GDAL would not report a full disk
    write_with_gdal(file, None, columns, None, driver="XLSX", layer=layer.name)
    path.write_bytes(file.getbuffer())
    return notes
