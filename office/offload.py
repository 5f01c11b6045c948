"""Getting logs off a unit: only what is new, and nothing removed until its copy has been read back."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from edge.errors import InputError
from edge.log.database import reading
from edge.log.faults import DamagedLogError, LogInUseError, named_faults
from edge.log.identity import check_is_log
from edge.log.lock import being_written, sole_writer
from edge.whole_files import sync_folder
from office.folders import files_under
from office.offload_drive import Drive, log_files, opened_drive
from office.offload_manifest import MANIFEST, Entry, read_manifest, sha256

# A folder of kept frames holds hundreds of thousands of these, which need not be opened.
_NEVER_LOGS = (".jpg", ".jpeg", ".png", ".mp4", ".zip", "-wal", "-shm", "-journal", "-lock", "-new")


@dataclass(frozen=True)
class Offloaded:
    log: Path
    copy: Path
    trees: int | None
    """None for a damaged log, whose copy is a zip of its files."""
    new: bool
    removed: bool


@dataclass
class Offload:
    logs: list[Offloaded] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """One for each log that has no sound copy. The others were still copied."""


def offload(sources: Sequence[Path], to: Path, unit: str | None = None, remove: bool = False) -> Offload:
    """Copies logs, and those in folders, to the folder of this `unit` in `to`."""
    logs = list(dict.fromkeys(log for source in sources for log in _logs_in(source, to.resolve())))
    result = Offload()
    with opened_drive(to, unit or platform.node()) as drive:
        for log in logs:
            try:
                result.logs.append(done := _offload_one(log, drive, remove))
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


def _offload_one(log: Path, drive: Drive, remove: bool) -> Offloaded:
    with suppress(DamagedLogError), reading(log):
        pass  # makes one file of a log that was cut off, which would otherwise change its hash under us
    source_sha256 = None if being_written(log) else sha256(*log_files(log))
    held = drive.holding(source_sha256) if source_sha256 else None
    entry, new = (held, False) if held else drive.take(log, source_sha256)
    removed = remove and not drive.absent and entry.trees is not None and _remove(log, entry, drive)
    return Offloaded(log, drive.root / entry.file, entry.trees, new, removed)


def _remove(log: Path, entry: Entry, drive: Drive) -> bool:
    """Under the writer's lock, so that no survey can add to the log between the last look and its end."""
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
