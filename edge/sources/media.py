"""Finding photos and videos in a folder, and the sidecars that belong to them.

A sidecar is a file beside a recording that describes it: telemetry, subtitles or a camera.toml.
"""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from edge.errors import InputError
from edge.files.atomic import SYSTEM_NAME
from edge.telemetry.formats import is_telemetry
from edge.telemetry.pose_csv import is_pose_csv

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp")
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".avi", ".ts", ".mts", ".webm")
CORRECTED_POSES = "corrected-poses.csv"  # in a folder of photos, it takes precedence over their own tags
DRAWN_MARKER = ".treescout-drawn"  # a folder with this file holds our own annotated copies
# Folders to pass over: the indexes of operating systems and servers, and Sony's thumbnails and proxies.
_NOT_RECORDINGS = re.compile(r"/([$@].*|System Volume.*|THMBNL)$|M4ROOT/SUB$")


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES


def is_photos(source: Path) -> bool:
    """Whether a source is a folder or a photo. Anything else is tried as a video."""
    if not source.exists():
        raise InputError(source, "no such file or folder")
    return source.is_dir() or is_photo(source)


def find_media(source: Path) -> tuple[dict[str, Path], list[InputError]]:
    """The photos and videos by their path inside the folder, in natural order, and any listing errors."""
    if not source.is_dir():
        return {printable(source.name): source}, []
    files, errors = [], list[OSError]()
    for folder, folders, names in os.walk(source, onerror=errors.append):
        if DRAWN_MARKER in names and Path(folder) != source:
            folders.clear()
            continue
        folders[:] = [
            name
            for name in folders
            if not (SYSTEM_NAME.fullmatch(name) or _NOT_RECORDINGS.search(f"{Path(folder).name}/{name}"))
        ]
        files += [Path(folder, name) for name in names if not name.startswith(".")]
    media = {
        printable(path.relative_to(source).as_posix()): path
        for path in files
        if path.suffix.lower() in PHOTO_SUFFIXES + VIDEO_SUFFIXES
    }
    faults = [InputError(error.filename, f"cannot be listed: {error.strerror}") for error in errors]
    return dict(sorted(media.items(), key=lambda item: natural_order(item[0]))), faults


def find_photos(source: Path) -> dict[str, Path]:
    """The photos by their path inside the folder. Raises an InputError if there are none."""
    media, faults = find_media(source)
    if faults:
        raise faults[0]
    photos = {name: path for name, path in media.items() if is_photo(path) or path == source}
    if not photos:
        fix = f": give one video at a time, such as {next(iter(media.values()))}" if media else ""
        raise InputError(source, f"no photos ({', '.join(PHOTO_SUFFIXES)}) in it{fix}")
    return photos


def sibling(video: Path, suffix: str) -> Path | None:
    """The file with the video's stem and this suffix, in any letter case."""
    return next(iter(siblings(video, [suffix])), None)


def siblings(video: Path, suffixes: Sequence[str]) -> list[Path]:
    """The files with the video's stem and any of these suffixes, in the order of the suffixes."""
    wanted = {(video.stem + suffix).casefold(): n for n, suffix in enumerate(suffixes)}
    found = sorted(
        (wanted[name.casefold()], name) for name in _names_in(video.parent) if name.casefold() in wanted
    )
    return [video.with_name(name) for _, name in found]


def lone_sidecar(source: Path, suits: Callable[[Path], bool], root: Path | None = None) -> Path | None:
    """The nearest suitable file, unless it shares its folder with another."""
    found = _nearest_files(source, suits, root)
    return found[0] if len(found) == 1 else None


def lone_telemetry(source: Path, root: Path | None = None) -> Path | None:
    """The nearest telemetry file. Among several, a single CSV table wins: someone made it from the others."""
    found = _nearest_files(source, is_telemetry, root)
    found = [path for path in found if is_pose_csv(path)] or found
    return found[0] if len(found) == 1 else None


def _nearest_files(source: Path, suits: Callable[[Path], bool], root: Path | None) -> list[Path]:
    """The suitable files of the nearest folder that has any, from `source` up to `root`'s parent."""
    source, root = (Path(os.path.normpath(path.absolute())) for path in (source, root or source))
    folders = (source, *source.parents) if source.is_dir() else source.parents
    for folder in folders:
        if found := [path for path in _possible_sidecars(folder) if suits(path)]:
            return found
        if folder == root.parent:
            break
    return []


def has_sidecar(folder: Path) -> bool:
    return any(is_camera_file(path) or is_telemetry(path) for path in _possible_sidecars(folder))


def is_camera_file(path: Path) -> bool:
    return path.name.casefold() == "camera.toml"


def _possible_sidecars(folder: Path) -> list[Path]:
    """The folder's files other than photos and videos."""
    return [
        folder / name
        for name in _names_in(folder)
        if not name.lower().endswith(PHOTO_SUFFIXES + VIDEO_SUFFIXES)
    ]


def _names_in(folder: Path) -> list[str]:
    """Empty if the folder may not be listed, which `os.access` does not tell on Windows or macOS."""
    try:
        with os.scandir(folder) as entries:
            return [each.name for each in entries if not each.name.startswith(".") and each.is_file()]
    except OSError:
        return []


def printable(name: str) -> str:
    """Escapes whatever is not valid Unicode in a name, so that a log or a table can store it."""
    return name.encode(errors="backslashreplace").decode()


def natural_order(name: str) -> list[str | int]:
    """A sort key that compares runs of digits as numbers, so that 9 comes before 10."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [*(int(part) if n % 2 else part for n, part in enumerate(parts)), -1, name]
