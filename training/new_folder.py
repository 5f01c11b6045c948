"""Results go where nothing can be overwritten."""

from pathlib import Path

from edge.errors import InputError


def refuse_occupied(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(folder, "already exists: give --out a new or empty folder")
