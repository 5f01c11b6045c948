"""Finding photos and videos in a folder, and the sidecars that belong to them.

A sidecar is a file beside a recording that describes it: telemetry, subtitles or a camera.toml.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from edge.errors import InputError
from edge.files.atomic import SYSTEM_NAME
from edge.telemetry.formats import SECOND_SUFFIXES, is_telemetry
from edge.telemetry.pose_csv import is_pose_csv

PHOTO_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".png",
    ".tif",
    ".tiff",
    ".webp",
    ".bmp",
    ".heic",
    ".heif",
    ".hif",
    ".avif",
)
VIDEO_SUFFIXES = (
    *(".mp4", ".mov", ".m4v", ".mkv", ".avi", ".ts", ".mts", ".webm"),
    *(".m2ts", ".mpg", ".mpeg", ".3gp", ".mxf", ".wmv", ".flv"),
)
MAP_SUFFIXES = (".jp2", ".vrt")  # only orthomosaics come in these
WORLD_SUFFIXES = {".jpg": (".jgw", ".jpgw"), ".jpeg": (".jgw", ".jpegw"), ".png": (".pgw", ".pngw")}
# What cameras and stitchers write and cannot be read: what it is, how to convert it, and its suffixes.
UNREAD_KINDS = (
    (
        "a raw photo",
        "convert it to JPEG with its tags, as `darktable-cli` or the maker's program does",
        ".dng .arw .cr2 .cr3 .nef .nrw .orf .raf .rw2 .pef .srw .gpr .iiq .3fr",
    ),
    (
        "a 360° camera's unstitched recording",
        "export it as a panorama from the maker's program, and give that with --fov 360",
        ".360 .insv .insp .osv .36p",
    ),
    ("a cinema camera's raw video", "export it as MP4 from the maker's program", ".braw .r3d .crm"),
    (
        "a video stream with no timestamps",
        "wrap it with `ffmpeg -r FRAMES_A_SECOND -i IN -c copy out.mp4`",
        ".h264 .h265 .264 .265 .hevc .mjpeg .mjpg",
    ),
    ("a picture in a format that is not read", "convert it to JPEG with its tags", ".jxl .psd"),
    ("a map in a format that is not read", "convert it with `gdal_translate -of COG`", ".ecw .sid .mbtiles"),
)
UNREAD = {suffix: f"{kind}: {fix}" for kind, fix, suffixes in UNREAD_KINDS for suffix in suffixes.split()}
JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"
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
    if source.is_file() and source.suffix.lower() in UNREAD:
        raise InputError(source, f"is {UNREAD[source.suffix.lower()]}")
    return source.is_dir() or is_photo(source)


@dataclass(frozen=True)
class Listing:
    """What a folder holds, with all below it."""

    media: dict[str, Path]
    """The photos and videos by their path inside the folder, in natural order."""
    maps: list[Path]
    """The files with one of MAP_SUFFIXES."""
    faults: list[InputError]
    """Folders that were not looked into."""
    unread: list[tuple[int, InputError]]
    """For each kind of picture that cannot be read, how many there are, and what to do with them."""


def find_media(source: Path) -> Listing:
    if not source.is_dir():
        if source.suffix.lower() in MAP_SUFFIXES:
            return Listing({}, [source], [], [])
        return Listing({printable(source.name): source}, [], [], [])
    links: list[Path] = []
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
        links += [path for name in folders if (path := Path(folder, name)).is_symlink()]
        files += [Path(folder, name) for name in names if not name.startswith(".")]
    media = {
        printable(path.relative_to(source).as_posix()): path
        for path in files
        if path.suffix.lower() in PHOTO_SUFFIXES + VIDEO_SUFFIXES
    }
    faults = [InputError(error.filename, f"cannot be listed: {error.strerror}") for error in errors]
    faults += [
        InputError(link, "is a link to another folder, which is not followed: give that folder by itself")
        for link in links
        if not link.resolve().is_relative_to(source.resolve())
    ]
    in_order = dict(sorted(media.items(), key=lambda item: natural_order(item[0])))
    maps = sorted(path for path in files if path.suffix.lower() in MAP_SUFFIXES)
    return Listing(in_order, maps, faults, _unread(files, media.values()))


def _unread(files: Sequence[Path], readable: Iterable[Path]) -> list[tuple[int, InputError]]:
    """A file with a readable twin of its name, such as a raw photo's JPEG, is no loss."""
    twins = {path.with_suffix("") for path in readable}
    by_cause = defaultdict(list)
    for path in sorted(path for path in files if path.suffix.lower() in UNREAD):
        if path.with_suffix("") not in twins:
            by_cause[UNREAD[path.suffix.lower()]].append(path)
    unread = []
    for cause, (first, *others) in by_cause.items():
        more = f". {len(others):,} more like it were left out" if others else ""
        unread.append((1 + len(others), InputError(first, f"is {cause}{more}")))
    return unread


def world_placed(paths: Collection[Path]) -> set[Path]:
    """The JPEGs and PNGs beside which lies a world file, or GDAL's notes, which may place them on a map."""
    pictures = [path for path in paths if path.suffix.lower() in WORLD_SUFFIXES]
    folders = {path.parent for path in pictures}
    names = {folder: {name.casefold() for name in _names_in(folder)} for folder in folders}
    return {
        path
        for path in pictures
        for suffix in (*WORLD_SUFFIXES[path.suffix.lower()], ".wld", f"{path.suffix}.aux.xml")
        if (path.stem + suffix).casefold() in names[path.parent]
    }


def find_photos(source: Path) -> tuple[dict[str, Path], list[InputError]]:
    """The photos by their path inside the folder, and what was left out. Raises an InputError if none."""
    listing = find_media(source)
    media, left_out = listing.media, listing.faults + [error for _, error in listing.unread]
    photos = {name: path for name, path in media.items() if is_photo(path) or path == source}
    if not photos and left_out:
        raise left_out[0]
    if not photos:
        fix = f": give one video at a time, such as {next(iter(media.values()))}" if media else ""
        raise InputError(source, f"no photos ({', '.join(PHOTO_SUFFIXES)}) in it{fix}")
    return photos, left_out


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
    found = [path for path in found if path.suffix.lower() not in SECOND_SUFFIXES] or found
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
    """A .MRK does not count: DJI starts a folder with one at each change of battery, in mid-flight."""
    paths = [path for path in _possible_sidecars(folder) if path.suffix.lower() != ".mrk"]
    return any(is_camera_file(path) or is_telemetry(path) for path in paths)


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
