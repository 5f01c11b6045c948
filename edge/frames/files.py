"""Finding a recording's files, and the sidecars that belong to them."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from edge.errors import InputError

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp")
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".avi", ".ts", ".mts", ".webm")
DRAWN_MARKER = ".treescout-drawn"  # a folder with this file holds our own annotated copies


def is_photos(source: Path) -> bool:
    """Anything else is tried as a video."""
    if not source.exists():
        raise InputError(source, "no such file or folder")
    return source.is_dir() or source.suffix.lower() in PHOTO_SUFFIXES


def find_photos(source: Path) -> dict[str, Path]:
    """By their path inside the folder, in counting order: 9 before 10."""
    if not source.is_dir():
        return {printable(source.name): source}
    files = []
    for folder, folders, names in os.walk(source, onerror=_refuse):
        if DRAWN_MARKER in names and Path(folder) != source:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith((".", "$", "System Volume"))]
        files += [Path(folder, name) for name in names if not name.startswith(".")]
    photos = {
        printable(path.relative_to(source).as_posix()): path
        for path in files
        if path.suffix.lower() in PHOTO_SUFFIXES
    }
    if not photos:
        video = min((path for path in files if path.suffix.lower() in VIDEO_SUFFIXES), default=None)
        fix = f": give one video at a time, such as {video}" if video else ""
        raise InputError(source, f"no photos ({', '.join(PHOTO_SUFFIXES)}) in it{fix}")
    return dict(sorted(photos.items(), key=lambda item: _counting_order(item[0])))


def sibling(video: Path, suffix: str) -> Path | None:
    """The file of the same name, in any letter case."""
    name = (video.stem + suffix).casefold()
    return min((path for path in video.parent.iterdir() if path.name.casefold() == name), default=None)


def lone_sidecar(source: Path, suits: Callable[[Path], bool]) -> Path | None:
    """The only suitable file in a folder, or else the only one beside the source."""
    source = Path(os.path.normpath(source.absolute()))
    for folder in (source, source.parent) if source.is_dir() else (source.parent,):
        if not os.access(folder, os.R_OK):
            continue
        found = [p for p in folder.iterdir() if not p.name.startswith(".") and p.is_file() and suits(p)]
        if found:
            return found[0] if len(found) == 1 else None
    return None


def _refuse(error: OSError) -> None:
    if Path(error.filename).name != "lost+found":
        raise InputError(error.filename, f"cannot be listed: {error.strerror}") from error


def printable(name: str) -> str:
    """A name that is not valid Unicode could not be stored in a log or a table."""
    return name.encode(errors="backslashreplace").decode()


def _counting_order(name: str) -> list[str | int]:
    parts = re.split(r"([0-9]+)", name.casefold())
    return [*(int(part) if n % 2 else part for n, part in enumerate(parts)), -1, name]
