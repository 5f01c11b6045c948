"""Telling an export that nobody has touched, which may be replaced, from a file that somebody worked on.

A CSV file has no room for a checksum. So each export's is kept in the user's settings folder, by its path.
"""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

SQLITE_HEADER_BYTES = 100  # QGIS changes them by only opening a GeoPackage
_BLOCK_BYTES = 1 << 20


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
