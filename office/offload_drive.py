"""A drive or folder that takes snapshots of logs. Only a log's own later snapshot ever replaces a file."""

import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path

from edge.errors import InputError
from edge.free_names import free_name
from edge.log.database import copy_log, reading
from edge.log.faults import DamagedLogError, LogInUseError
from edge.log.lock import beside, sole_writer
from edge.whole_files import sync_folder, written_whole
from office.offload_manifest import (
    MANIFEST,
    Entry,
    Manifest,
    read_manifest,
    sha256,
    stored_sha256,
    write_manifest,
)

INCOMING = ".treescout-incoming"
DRIVE_FOLDERS = (Path("/media"), Path("/run/media"), Path("/Volumes"))
FAT32_MOST_BYTES = 2**32 - 1
MOST_NAME_CHARACTERS = 60  # at four bytes each, with a number and a suffix, within any system's 255
# What a log only ever gains.
_RECORD = ("SELECT key, started FROM surveys", "SELECT key FROM frames", "SELECT correction FROM corrections")


def log_files(log: Path) -> list[Path]:
    """All that holds its data: after a cut, or while it is written, that is more than the one file."""
    return [path for ending in ("", "-wal", "-journal") if (path := beside(log, ending)).exists()]


class Drive:
    def __init__(self, root: Path, unit: str) -> None:
        self.root, self._folder = root, root / _portable(unit)
        self.notes: list[str] = []
        self.absent = _unmounted(root)
        """Copies here would be hidden once the drive is plugged in."""
        if self.absent:
            self.notes.append(
                f"{root}: is on this computer's own disk, so no log is removed. Is the drive in?"
            )
        self._manifest = self._read_or_begin()

    def holding(self, source_sha256: str) -> Entry | None:
        """The copy of a log with that hash, if it is still as it was written."""
        for entry in self._manifest.logs:
            if entry.source_sha256 == source_sha256 and self._intact(entry):
                return entry
        return None

    def take(self, log: Path, source_sha256: str | None) -> tuple[Entry, bool]:
        """The log's entry, and whether its snapshot was new to the drive."""
        try:
            snapshot, trees = self._snapshot(log)
            digest, size = sha256(snapshot), snapshot.stat().st_size
            if stored_sha256(snapshot) != digest:
                raise InputError(self.root, "does not give back what is written to it: use another drive")
            twin = self._twin(digest, size)
            target = twin or self._place(log, snapshot, whole=trees is not None)
        finally:
            shutil.rmtree(self.root / INCOMING, ignore_errors=True)
        entry = Entry(
            file=f"{self._folder.name}/{target.name}",
            sha256=digest,
            bytes=size,
            source=_text(log),
            source_sha256=source_sha256,
            copied=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            trees=trees,
        )
        others = [other for other in self._manifest.logs if other.file != entry.file]
        self._manifest = Manifest(logs=[*others, entry])
        write_manifest(self.root, self._manifest)
        return entry, twin is None

    def _read_or_begin(self) -> Manifest:
        """Without one, copies that are already there are still known, by their content."""
        path = self.root / MANIFEST
        try:
            entries = read_manifest(self.root).logs if path.exists() else []
        except InputError as error:
            aside = path.rename(free_name(path.with_suffix(".unread")))
            self.notes.append(f"{error}. It is now {aside.name}, and a new one was begun")
            entries = []
        return Manifest(logs=[entry for entry in entries if (self.root / entry.file).exists()])

    def _intact(self, entry: Entry) -> bool:
        fault = entry.fault(self.root)
        if fault and (note := f"{self.root / entry.file}: {fault}, and was left as it is") not in self.notes:
            self.notes.append(note)
        return fault is None

    def _snapshot(self, log: Path) -> tuple[Path, int | None]:
        """With its count of trees. A damaged log is packed as it is, for a repair tool."""
        size, free = sum(path.stat().st_size for path in log_files(log)), shutil.disk_usage(self.root).free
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
                    zipped.write(path, _text(path.name))
            return packed, None
        except InputError as error:
            if error.path != snapshot:
                raise
            hint = ". FAT32 holds no file over 4 GB: use exFAT" if size > FAT32_MOST_BYTES else ""
            raise InputError(log, f"could not be copied to {self.root}: {error.cause}{hint}") from error

    def _twin(self, digest: str, size: int) -> Path | None:
        for path in sorted(self._folder.glob("[!.]*")):
            likely = path.is_file() and path.stat().st_size == size and not path.is_symlink()
            if likely and stored_sha256(path) == digest:
                return path
        return None

    def _place(self, log: Path, snapshot: Path, whole: bool) -> Path:
        self._folder.mkdir(exist_ok=True)
        name = _portable(log.stem) + snapshot.suffix
        target = (self._superseded(log, snapshot) if whole else None) or free_name(self._folder / name)
        snapshot.replace(target)
        sync_folder(self._folder)
        sync_folder(self.root)
        return target

    def _superseded(self, log: Path, snapshot: Path) -> Path | None:
        """Names prove nothing: units share them, and a unit's new log takes the name of a removed one."""
        for entry in reversed(self._manifest.logs):
            earlier = self.root / entry.file
            alike = entry.source == _text(log) and earlier.parent == self._folder and entry.trees is not None
            # With a file beside it, somebody has it open, and its own bytes do not yet show their changes.
            if (
                alike
                and len(log_files(earlier)) == 1
                and self._intact(entry)
                and _holds_all(snapshot, earlier)
            ):
                return earlier
        return None


@contextmanager
def opened_drive(root: Path, unit: str) -> Iterator[Drive]:
    # Making an absent drive's folder would fill the unit's own disk.
    if not (root.exists() or (root.parent.is_dir() and not _unmounted(root))):
        raise InputError(root, "no such folder. Is the drive plugged in?")
    root.mkdir(exist_ok=True)
    (root / INCOMING).mkdir(exist_ok=True)  # names the cause if the drive cannot be written
    try:
        with sole_writer(root / MANIFEST, 0):
            shutil.rmtree(root / INCOMING, ignore_errors=True)  # what an interrupted offload left
            yield Drive(root, unit)
    except LogInUseError as error:
        raise InputError(root, "another offload is writing to it") from error


def _unmounted(root: Path) -> bool:
    """It lies where drives appear, and none is there."""
    real = root.resolve()
    device = (real if real.exists() else real.parent).stat().st_dev
    return any(each in real.parents and each.stat().st_dev == device for each in DRIVE_FOLDERS)


def _holds_all(later: Path, earlier: Path) -> bool:
    with reading(later) as new, reading(earlier) as old:
        return all(set(old.execute(query)) <= set(new.execute(query)) for query in _RECORD)


def _portable(name: str) -> str:
    """One that FAT, exFAT and Windows take."""
    return re.sub(r"[^\w .+-]", "_", name)[:MOST_NAME_CHARACTERS].strip(". ") or "_"


def _text(path: Path | str) -> str:
    """Linux names need not be Unicode."""
    return str(path).encode(errors="replace").decode()
