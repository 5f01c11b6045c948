"""Writing files without losing any: atomic replacement, and names that are not yet taken."""

import itertools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edge.errors import InputError

# Names in a folder that no user means: hidden ones, and the operating systems' own, such as waste baskets.
SYSTEM_NAME = re.compile(
    r"\..*|[$#@]recycle(\.bin)?|@eaDir|System Volume Information|lost\+found|__MACOSX|Thumbs\.db",
    re.IGNORECASE,
)


@contextmanager
def written_whole(target: Path, partial: Path | None = None) -> Iterator[Path]:
    """Yields a temporary path with the target's suffix, which replaces the target unless the block raises.

    The target appears whole or not at all, even across a power cut. A caller that holds a lock can choose
    the `partial` path, so that the next run clears away a file that a power cut left behind.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = partial or target.with_name(f".{target.stem}.{os.getpid()}.partial{target.suffix}")
    partial.unlink(missing_ok=True)
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(target)
        sync_folder(target.parent)
    finally:
        partial.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Makes renames in the folder survive a power cut."""
    with suppress(OSError):  # Windows cannot open a folder, and some file systems cannot sync one
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def free_name(wanted: Path, also: str | None = None) -> Path:
    """The first of NAME, NAME-2 and so on that is free, both as it is and with the suffix `also`."""
    name = wanted
    numbers = itertools.count(2)
    while os.path.lexists(name) or (also is not None and os.path.lexists(name.with_suffix(also))):
        name = wanted.with_stem(f"{wanted.stem}-{next(numbers)}")
    return name


def refuse_occupied(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(folder, "already exists: give --out a new or empty folder")
