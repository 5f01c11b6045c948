"""Finds the pictures that labels name, which have seldom stayed where the labelling tool saw them."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePosixPath

from edge.errors import InputError
from edge.frames.files import PHOTO_SUFFIXES
from edge.telemetry.table import folded

SPLIT_FOLDERS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
PICTURE_FOLDERS = ("images", "JPEGImages")


class Names:
    """Matches a path to the known one that ends most like it, whatever its slashes, case and suffix."""

    def __init__(self, known: Iterable[str]) -> None:
        self._by_stem: dict[str, list[tuple[str, list[str], str]]] = defaultdict(list)
        for name in known:
            parts, suffix = _parts(name)
            self._by_stem[parts[0]].append((name, parts, suffix))

    def closest(self, name: str) -> list[str]:
        """More than one if nothing tells them apart."""
        parts, suffix = _parts(name)
        fits = {
            known: (
                len(list(takewhile(bool, map(eq, parts, its_parts)))),
                suffix == its_suffix,
                -len(its_parts),
            )
            for known, its_parts, its_suffix in self._by_stem.get(parts[0], [])
        }
        best = max(fits.values(), default=None)
        return [known for known, fit in fits.items() if fit == best]


class ImageFiles:
    def __init__(self, source: Path, images: Path | None) -> None:
        self._source = source
        home = source.resolve() if source.is_dir() else source.resolve().parent
        # COCO keeps annotations/instances_val2017.json beside val2017/.
        part = source.stem.rpartition("_")[2].strip(".") or "images"
        beside = [home / part, *(home.parent / name for name in (f"images/{part}", *PICTURE_FOLDERS, part))]
        self._folders = [images] if images else [home, home / "images", *beside]  # any may be a link

    def find(self, name: str) -> Path | None:
        for folder in self._folders:
            if (folder / name).is_file():
                return folder / name
        found = self._names.closest(name)
        if len(found) > 1:
            raise InputError(self._source, f"{name} could be {found[0]} or {found[1]}: see --images")
        return Path(found[0]) if found else None

    @cached_property
    def _names(self) -> Names:
        files = (path for folder in self._folders for path in folder.rglob("*"))
        return Names({str(path) for path in files if path.suffix.lower() in PHOTO_SUFFIXES})


def split_of(path: Path) -> str:
    """The split that a path inside a data set is named after, if any."""
    words = [*path.parts[:-1], path.stem.rpartition("_")[2] if path.suffix == ".json" else ""]
    return next(filter(None, (SPLIT_FOLDERS.get(word.casefold().rstrip("0123456789")) for word in words)), "")


def _parts(name: str) -> tuple[list[str], str]:
    """The stem and then the folders, innermost first; and the suffix."""
    path = PurePosixPath(folded(name.strip()).replace("\\", "/"))
    suffix = path.suffix if path.suffix in PHOTO_SUFFIXES else ""
    return [path.name.removesuffix(suffix), *path.parts[-2::-1]], suffix
