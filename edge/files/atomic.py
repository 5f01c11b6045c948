"""Writing files without losing any: atomic replacement, and names that are not yet taken."""

import itertools
import os
import platform
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from edge.errors import WRITE_FAULTS, InputError, TreeScoutError

# Names in a folder that no user means: hidden ones, and the operating systems' own, such as waste baskets.
SYSTEM_NAME = re.compile(
    r"\..*|[$#@]recycle(\.bin)?|@eaDir|System Volume Information|lost\+found|__MACOSX|Thumbs\.db",
    re.IGNORECASE,
)
# A file that is being written. Its name says by which computer and process, since a folder may be shared.
_PARTIAL = re.compile(r"\..*\.(?:(?P<host>[0-9a-f]{8})-)?(?P<process>\d{1,9})\.partial(\.[\w-]+)?")
_HOST = f"{zlib.crc32(platform.node().encode(errors='replace')):08x}"
ABANDONED_S = 86_400.0  # no job leaves its file untouched for this long
PROBE_BYTES = 1 << 20  # more than a full disk has to spare


@contextmanager
def written_whole(target: Path, partial: Path | None = None) -> Iterator[Path]:
    """Yields a temporary path with the target's suffix, which replaces the target unless the block raises.

    The target appears whole or not at all, even across a power cut. What a killed run left in the folder is
    cleared away. A caller that holds a lock can choose the `partial` path, and so clear its own.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(target.parent.absolute(), int(time.monotonic()))
    partial = partial or _partial_name(target)
    try:
        with writes_to(target, partial):
            partial.touch()  # a library's own words for a read-only disk are seldom clear
            partial.unlink()
            try:
                yield partial
            except (OSError, TreeScoutError):
                raise
            except Exception:
                probe_disk(partial)
                raise
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(target)
        sync_folder(target.parent)
    finally:
        for ending in ("", "-journal"):  # SQLite's, of a GeoPackage
            with suppress(OSError):
                Path(f"{partial}{ending}").unlink()


@contextmanager
def writes_to(target: Path, stand_in: Path | None = None) -> Iterator[None]:
    """Makes a full or read-only disk's error name the target. A failed write names no file by itself."""
    try:
        yield
    except OSError as error:
        if error.errno in WRITE_FAULTS and error.filename in (None, str(stand_in)):
            raise OSError(error.errno, error.strerror, str(target)) from error
        raise


def probe_disk(path: Path) -> None:
    """After a library has failed to write this file, raises the system's error if the disk is the cause."""
    scratch = _partial_name(path.with_name("probe"))
    try:
        with writes_to(path, scratch), scratch.open("wb") as file:
            file.seek(path.stat().st_size if path.exists() else 0)  # it may be as large as a file can be
            file.write(os.urandom(PROBE_BYTES))
            file.flush()
            os.fsync(file.fileno())
    finally:
        with suppress(OSError):
            scratch.unlink()


def _partial_name(target: Path) -> Path:
    return target.with_name(f".{target.stem}.{_HOST}-{os.getpid()}.partial{target.suffix}")


@lru_cache(maxsize=64)
def _clear_abandoned(folder: Path, second: int) -> None:
    """It is cached by the second, so that a job that writes thousands of files seldom lists their folder."""
    for path in folder.glob(".*.partial*"):
        if named := _PARTIAL.fullmatch(path.name):
            with suppress(OSError):
                ended = named["host"] in (None, _HOST) and _has_ended(int(named["process"]))
                if ended or time.time() - path.stat().st_mtime > ABANDONED_S:
                    path.unlink()


def _has_ended(process: int) -> bool:
    if os.name != "posix":  # on Windows, os.kill would end it
        return False
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return True
    return False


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
