"""Writes points in the format that a file's name asks for, and never over a file of someone else's."""

from collections.abc import Iterable
from pathlib import Path
from typing import TextIO, cast

import click
from pyproj import CRS

from edge.errors import InputError
from edge.whole_files import written_whole
from office.points.geopackage import holds_only, write_geopackage
from office.points.markup import write_gpx, write_kml
from office.points.table import MAKER, Points
from office.points.text import csv_header, write_csv, write_geojson

SUFFIXES = (".gpkg", ".geojson", ".csv", ".gpx", ".kml")
_HEAD_CHARACTERS = 1000


def check_target(out: Path | None, crs: CRS | None, inputs: Iterable[Path | None]) -> None:
    """What can be refused before the work is done."""
    if out is None:
        return
    if out.suffix.lower() not in SUFFIXES:
        raise InputError(out, f"its name should end in one of {', '.join(SUFFIXES)}")
    if crs and crs.to_epsg() != 4326 and out.suffix.lower() in (".gpx", ".kml"):
        raise InputError(out, "this format is always in WGS 84 degrees: leave out --crs")
    if out.exists() and any(path and path.exists() and out.samefile(path) for path in inputs):
        raise InputError(out, "is also an input: choose another --out")


def write_points(out: Path | None, points: Points, crs: CRS | None = None) -> None:
    """With no file, CSV to standard output."""
    if out is None:
        with click.open_file("-", "w", encoding="utf-8") as standard_output:
            return write_csv(cast(TextIO, standard_output), points, crs)
    if out.exists() and out.stat().st_size and not _ours(out, points):
        raise InputError(
            out, f"exists, and is not an unchanged export of TreeScout's {points.layer}: choose another --out"
        )
    suffix = out.suffix.lower()
    with written_whole(out) as partial:
        if suffix == ".gpkg":
            return write_geopackage(partial, points, crs)
        # Excel takes a CSV without the mark for Windows-1252, and some other programs stumble over it.
        marked = suffix == ".csv" and not _ascii(points)
        with partial.open("w", encoding="utf-8-sig" if marked else "utf-8", newline="") as file:
            if suffix in (".gpx", ".kml"):
                return (write_gpx if suffix == ".gpx" else write_kml)(file, points)
            return (write_csv if suffix == ".csv" else write_geojson)(file, points, crs)


def _ascii(points: Points) -> bool:
    texts = (column for column in points.columns.values() if column.dtype == object)
    return all("".join(filter(None, column)).isascii() for column in texts)


def _ours(out: Path, points: Points) -> bool:
    if out.suffix.lower() == ".gpkg":
        return holds_only(out, points.layer)
    with out.open(encoding="utf-8-sig", errors="replace") as file:
        head = file.read(_HEAD_CHARACTERS)
    if out.suffix.lower() == ".csv":
        return head.partition("\n")[0].replace(",x,y,", ",") == ",".join(csv_header(points))
    marks = f'"generator": "{MAKER}", "name": ', f'creator="{MAKER}"', f"<!-- {MAKER} -->"
    return any(mark in head for mark in marks)
