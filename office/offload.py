"""Copies logs off a unit to a drive. Only what is new is copied, and a log is removed only once its copy
has been read back.

A manifest on the drive lists each copy with its hash. A file there is replaced only by a later snapshot of
the same log.
"""

import hashlib
import os
import platform
import re
import shutil
import sys
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from edge.errors import InputError, first_fault
from edge.files.atomic import SYSTEM_NAME, free_name, sync_folder, written_whole
from edge.log.database import (
    DamagedLogError,
    LogInUseError,
    being_written,
    beside,
    check_is_log,
    copy_log,
    named_faults,
    reading,
    sole_writer,
)
from edge.log.trees import CORRECTION_TABLES

MANIFEST = "treescout-manifest.json"
MOST_MANIFEST_BYTES = 50_000_000  # some 100,000 logs
CHUNK_BYTES = 1 << 20

INCOMING = ".treescout-incoming"
DRIVE_FOLDERS = (Path("/media"), Path("/run/media"), Path("/Volumes"))
FAT32_MOST_BYTES = 2**32 - 1
MOST_NAME_CHARACTERS = 60  # at four bytes each, with a number and a suffix, within any system's 255
# A log only ever gains these rows, so a later snapshot holds all of an earlier one's.
_APPEND_ONLY = (
    "SELECT key, started FROM surveys",
    "SELECT key FROM frames",
    *(f"SELECT correction FROM {table}" for table in CORRECTION_TABLES),
)

# A folder of kept frames holds hundreds of thousands of these, which need not be opened.
_NEVER_LOGS = (".jpg", ".jpeg", ".png", ".mp4", ".zip", "-wal", "-shm", "-journal", "-lock", "-new")


class ManifestEntry(BaseModel):
    file: str = Field(pattern=r"^[^./\\:][^/\\:]*/[^./\\:][^/\\:]*$")
    """UNIT/NAME, so that no manifest can point off the drive."""
    sha256: str
    bytes: int
    source: str
    source_sha256: str | None
    """The hash of the log's own file when it was copied. None if a survey was writing to it."""
    copied: str
    trees: int | None
    """None for a damaged log."""

    def fault(self, drive: Path) -> str | None:
        """What is wrong with the copy, or None if it still matches its hash."""
        path = drive / self.file
        if not path.is_file():
            return "is missing"
        if path.stat().st_size != self.bytes or stored_sha256(path) != self.sha256:
            return "was changed or damaged after it was copied"
        return None


class DriveManifest(BaseModel):
    version: Literal[1] = 1
    logs: list[ManifestEntry] = []


def read_manifest(drive: Path) -> DriveManifest:
    path = drive / MANIFEST
    if path.stat().st_size > MOST_MANIFEST_BYTES:
        raise InputError(path, f"is larger than {MOST_MANIFEST_BYTES:,} bytes")
    try:
        return DriveManifest.model_validate_json(path.read_text("utf-8-sig", "replace"))
    except ValidationError as error:
        raise InputError(path, f"cannot be read: {first_fault(error)}") from error


def write_manifest(drive: Path, manifest: DriveManifest) -> None:
    with written_whole(drive / MANIFEST, drive / f".{MANIFEST}") as partial:
        partial.write_text(manifest.model_dump_json(indent=2) + "\n", "utf-8")


def sha256(*paths: Path) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                digest.update(chunk)
    return digest.hexdigest()


def stored_sha256(path: Path) -> str:
    """The hash of a synced file. On Linux it is read from the drive itself, and not from the page cache."""
    if sys.platform == "linux":
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return sha256(path)


def log_files(log: Path) -> list[Path]:
    """The log's file, and the journals that lie beside it while it is written or after a power cut."""
    return [path for ending in ("", "-wal", "-journal") if (path := beside(log, ending)).exists()]


class OffloadDrive:
    """A drive or folder that holds snapshots of logs, in a sub-folder for each unit."""

    def __init__(self, root: Path, unit: str) -> None:
        self.root, self._folder = root, root / _portable_name(unit)
        self.notes: list[str] = []
        self.absent = _is_unmounted(root)
        """No drive is mounted here, so copies would be hidden once one is plugged in."""
        if self.absent:
            self.notes.append(
                f"{root}: is on this computer's own disk, so no log is removed. Is the drive in?"
            )
        self._manifest = self._load_manifest()

    def find_copy(self, source_sha256: str) -> ManifestEntry | None:
        """The copy of a log with that hash, if it is still as it was written."""
        for entry in self._manifest.logs:
            if entry.source_sha256 == source_sha256 and self._intact(entry):
                return entry
        return None

    def add(self, log: Path, source_sha256: str | None) -> tuple[ManifestEntry, bool]:
        """Copies a log. Returns its entry, and whether its snapshot was new to the drive."""
        try:
            snapshot, trees = self._snapshot(log)
            digest, size = sha256(snapshot), snapshot.stat().st_size
            if stored_sha256(snapshot) != digest:
                raise InputError(self.root, "does not give back what is written to it: use another drive")
            identical = self._identical_file(digest, size)
            target = identical or self._move_into_place(log, snapshot, whole=trees is not None)
        finally:
            shutil.rmtree(self.root / INCOMING, ignore_errors=True)
        entry = ManifestEntry(
            file=f"{self._folder.name}/{target.name}",
            sha256=digest,
            bytes=size,
            source=_unicode(log),
            source_sha256=source_sha256,
            copied=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            trees=trees,
        )
        others = [other for other in self._manifest.logs if other.file != entry.file]
        self._manifest = DriveManifest(logs=[*others, entry])
        write_manifest(self.root, self._manifest)
        return entry, identical is None

    def _load_manifest(self) -> DriveManifest:
        """Starts a new one if it is missing or unreadable. Copies are then recognised by their content."""
        path = self.root / MANIFEST
        try:
            entries = read_manifest(self.root).logs if path.exists() else []
        except InputError as error:
            aside = path.rename(free_name(path.with_suffix(".unread")))
            self.notes.append(f"{error}. It is now {aside.name}, and a new one was begun")
            entries = []
        return DriveManifest(logs=[entry for entry in entries if (self.root / entry.file).exists()])

    def _intact(self, entry: ManifestEntry) -> bool:
        fault = entry.fault(self.root)
        if fault is None:
            return True
        note = f"{self.root / entry.file}: {fault}, and was left as it is"
        if note not in self.notes:
            self.notes.append(note)
        return False

    def _snapshot(self, log: Path) -> tuple[Path, int | None]:
        """A temporary copy and its count of trees. A damaged log is zipped as it is, for a repair tool."""
        size = sum(path.stat().st_size for path in log_files(log))
        free = shutil.disk_usage(self.root).free
        if size > free:
            raise InputError(
                log, f"needs {size / 1e6:,.1f} MB, and {self.root} has {free / 1e6:,.1f} MB free"
            )
        snapshot = self.root / INCOMING / "snapshot.db"
        try:
            copy_log(log, snapshot)
            with reading(snapshot) as database:
                return snapshot, database.execute("SELECT count(*) FROM trees").fetchone()[0]
        except DamagedLogError:
            packed = snapshot.with_suffix(".zip")
            with (
                written_whole(packed) as partial,
                zipfile.ZipFile(partial, "w", strict_timestamps=False) as zipped,
            ):
                for path in log_files(log):
                    zipped.write(path, _unicode(path.name))
            return packed, None
        except InputError as error:
            if error.path != snapshot:
                raise
            hint = ". FAT32 holds no file over 4 GB: use exFAT" if size > FAT32_MOST_BYTES else ""
            raise InputError(log, f"could not be copied to {self.root}: {error.cause}{hint}") from error

    def _identical_file(self, digest: str, size: int) -> Path | None:
        for path in sorted(self._folder.glob("[!.]*")):
            likely = path.is_file() and path.stat().st_size == size and not path.is_symlink()
            if likely and stored_sha256(path) == digest:
                return path
        return None

    def _move_into_place(self, log: Path, snapshot: Path, whole: bool) -> Path:
        self._folder.mkdir(exist_ok=True)
        name = _portable_name(log.stem) + snapshot.suffix
        earlier = self._superseded(log, snapshot) if whole else None
        target = earlier or free_name(self._folder / name)
        snapshot.replace(target)
        sync_folder(self._folder)
        sync_folder(self.root)
        return target

    def _superseded(self, log: Path, snapshot: Path) -> Path | None:
        """The earlier copy that this snapshot may replace, if there is one.

        It is told by content. Units share file names, and a new log takes the name of a removed one.
        """
        for entry in reversed(self._manifest.logs):
            earlier = self.root / entry.file
            alike = (
                entry.source == _unicode(log) and earlier.parent == self._folder and entry.trees is not None
            )
            # A journal beside a copy means that somebody has it open, with changes that its hash misses.
            if (
                alike
                and len(log_files(earlier)) == 1
                and self._intact(entry)
                and _holds_all(snapshot, earlier)
            ):
                return earlier
        return None


@contextmanager
def opened_drive(root: Path, unit: str) -> Iterator[OffloadDrive]:
    """Locks the drive against a second offload."""
    # Making an absent drive's folder would fill the unit's own disk.
    if not (root.exists() or (root.parent.is_dir() and not _is_unmounted(root))):
        raise InputError(root, "no such folder. Is the drive plugged in?")
    root.mkdir(exist_ok=True)
    (root / INCOMING).mkdir(exist_ok=True)  # names the cause if the drive cannot be written
    try:
        with sole_writer(root / MANIFEST, 0):
            shutil.rmtree(root / INCOMING, ignore_errors=True)  # what an interrupted offload left
            yield OffloadDrive(root, unit)
    except LogInUseError as error:
        raise InputError(root, "another offload is writing to it") from error


def _is_unmounted(root: Path) -> bool:
    """Whether the folder lies where drives are mounted, but on this computer's own disk."""
    real = root.resolve()
    device = (real if real.exists() else real.parent).stat().st_dev
    return any(each in real.parents and each.stat().st_dev == device for each in DRIVE_FOLDERS)


def _holds_all(later: Path, earlier: Path) -> bool:
    with reading(later) as new, reading(earlier) as old:
        return all(set(old.execute(query)) <= set(new.execute(query)) for query in _APPEND_ONLY)


def _portable_name(name: str) -> str:
    """A file name that FAT, exFAT and Windows accept."""
    return re.sub(r"[^\w .+-]", "_", name)[:MOST_NAME_CHARACTERS].strip(". ") or "_"


def _unicode(path: Path | str) -> str:
    """A path as valid Unicode, which a name on Linux need not be."""
    return str(path).encode(errors="replace").decode()


@dataclass(frozen=True)
class OffloadedLog:
    log: Path
    copy: Path
    trees: int | None
    """None for a damaged log, whose copy is a zip of its files."""
    new: bool
    removed: bool


@dataclass
class OffloadResult:
    logs: list[OffloadedLog] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """One for each log that has no sound copy. The others were still copied."""


def offload(
    sources: Sequence[Path], to: Path, unit: str | None = None, remove: bool = False
) -> OffloadResult:
    """Copies logs, and those in folders, to the folder of this `unit` in `to`."""
    logs = list(dict.fromkeys(log for source in sources for log in _logs_in(source, to.resolve())))
    result = OffloadResult()
    with opened_drive(to, unit or platform.node()) as drive:
        for log in logs:
            try:
                done = _offload_one(log, drive, remove)
                result.logs.append(done)
                if done.new and done.trees is None:
                    result.faults.append(f"{log}: is damaged. It was packed as it is, and stays on the unit")
            except InputError as error:
                result.faults.append(str(error))
            except OSError as error:
                result.faults.append(f"{log}: {error.strerror}: {error.filename or to}")
        result.notes = drive.notes
    return result


def verify(drive: Path) -> dict[Path, str | None]:
    """What is wrong with each copy on a drive, or None."""
    if not (drive / MANIFEST).is_file():
        raise InputError(drive, f"has no {MANIFEST}: nothing was offloaded to it")
    return {drive / entry.file: entry.fault(drive) for entry in read_manifest(drive).logs}


def _offload_one(log: Path, drive: OffloadDrive, remove: bool) -> OffloadedLog:
    with suppress(DamagedLogError), reading(log):
        pass  # folds in the journal that a power cut left, which would otherwise change the hash later
    source_sha256 = None if being_written(log) else sha256(*log_files(log))
    held = drive.find_copy(source_sha256) if source_sha256 else None
    entry, new = (held, False) if held else drive.add(log, source_sha256)
    removed = False
    if remove and not drive.absent and entry.trees is not None:
        removed = _remove(log, entry, drive)
    return OffloadedLog(log, drive.root / entry.file, entry.trees, new, removed)


def _remove(log: Path, entry: ManifestEntry, drive: OffloadDrive) -> bool:
    """Holds the writer's lock, so that no survey can add to the log between the last check and removal."""
    with suppress(LogInUseError), named_faults(log), sole_writer(log, 0):
        unchanged = log_files(log) == [log] and sha256(log) == entry.source_sha256
        if unchanged and not log.samefile(drive.root / entry.file):
            if fault := entry.fault(drive.root):
                raise InputError(drive.root / entry.file, f"{fault}, so {log} was not removed")
            log.unlink()
            sync_folder(log.parent)
            return True
    drive.notes.append(f"{log}: is in use, so it was not removed. Stop the survey first")
    return False


def _logs_in(source: Path, drive: Path) -> Iterator[Path]:
    real = source.resolve(strict=True)
    if real.is_relative_to(drive):
        raise InputError(source, f"is already in {drive}: give --to another folder")
    if not real.is_dir():
        with suppress(DamagedLogError):
            check_is_log(source)
        yield real
        return
    yield from filter(_is_log, files_under(real, without=drive))


def _is_log(path: Path) -> bool:
    if path.name.lower().endswith(_NEVER_LOGS) or path.is_symlink() or not path.is_file():
        return False
    try:
        check_is_log(path)
    except InputError as error:
        return isinstance(error, DamagedLogError)
    return True


def files_under(folder: Path, without: Path | None = None) -> Iterator[Path]:
    """The files at any depth, sorted, but for the system's own. An unreadable sub-folder raises OSError."""
    for each, subfolders, names in os.walk(folder, onerror=_raise):
        subfolders[:] = [name for name in _user_names(subfolders) if Path(each, name) != without]
        yield from (Path(each, name) for name in _user_names(names))


def _user_names(names: list[str]) -> list[str]:
    return sorted(name for name in names if not SYSTEM_NAME.fullmatch(name))


def _raise(error: OSError) -> None:
    raise error
