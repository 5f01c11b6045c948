"""Telling an export that nobody has touched, which may be replaced, from a file that somebody worked on.

A CSV file has no room for a checksum. So each export's is kept in the user's settings folder, by its path.
"""

import hashlib
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import click

from edge.errors import InputError
from edge.log.database import beside, sqlite_uri
from office.gis_export.layers import MAKER
from office.gis_export.sheets import sheet_columns
from office.points import PointLayer

SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
SQLITE_HEADER_BYTES = 100  # QGIS changes them by only opening a GeoPackage
_BLOCK_BYTES = 1 << 20
# An export has one of these near its start. A GIS that saves a GeoJSON file again spaces its mark otherwise.
_MARKS = (
    f'"generator":"{MAKER}",',
    f'"generator": "{MAKER}", "name": ',  # in GeoJSON from earlier releases
    f'creator="{MAKER}"',
    f"<!-- {MAKER} -->",
)
_HEAD_CHARACTERS = 1000


def files_of(out: Path) -> list[Path]:
    return [out.with_suffix(each) for each in SHAPEFILE_PARTS] if out.suffix.lower() == ".shp" else [out]


def check_replaceable(out: Path, layer: PointLayer) -> bool:
    """Refuses a file that is somebody's work. True for an export with no checksum, which must be kept."""
    files = files_of(out)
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
        usual = [name for name in sheet_columns(layer[:0], None) if name not in layer.own]
        return head.replace(",x,y,", ",", 1).startswith(",".join(usual))
    return any(mark in head for mark in _MARKS)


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


def checksum(files: Sequence[Path]) -> str:
    """Of those that exist, of an export's files."""
    digest = hashlib.sha256()
    for path in filter(Path.exists, files):
        with path.open("rb") as file:
            if path.suffix.lower() == ".gpkg":
                file.seek(SQLITE_HEADER_BYTES)
            while block := file.read(_BLOCK_BYTES):
                digest.update(block)
    return digest.hexdigest()


def recorded_checksum(out: Path) -> str | None:
    """That of the last export to this path, if this user made one."""
    try:
        return _record(out).read_text("ascii", "replace") or None
    except OSError:
        return None


def record_checksum(out: Path, digest: str) -> None:
    with suppress(OSError):  # without it, the next export keeps this one or refuses
        _record(out).parent.mkdir(parents=True, exist_ok=True)
        _record(out).write_text(digest, "ascii")


def _record(out: Path) -> Path:
    name = hashlib.sha256(os.fsencode(out.resolve())).hexdigest()[:32]
    return Path(click.get_app_dir("treescout"), "exports", name)
