"""A log's file: opening it safely, telling it from other files, and what can go wrong with it.

Only a TreeScout log is ever written to, by one writer at a time, and a power cut loses nothing committed.
While it is written, a log has a write-ahead file, so that readers and the writer never wait for each other.
At rest it has none, since people copy the one file.
"""

import errno
import os
import shutil
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from edge.errors import WRITE_FAULTS, InputError
from edge.files.atomic import free_name, probe_disk, sync_folder, written_whole
from edge.log import schema

WRITER_WAIT_S = 2.0  # for a command that is only tidying up after a cut
READER_WAIT_S = 5.0  # for one that was reading before the writer came
KEPT_WAL_BYTES = 1 << 24  # a slow reader makes the write-ahead file grow; afterwards it is cut back to this
_SQLITE_ENDINGS = ("-wal", "-shm", "-journal")

APPLICATION_ID = int.from_bytes(b"TrSc", "big")
SCHEMA_WITHIN_BYTES = 1 << 18  # a new log's tables are described in its first pages

RETRY_S = 0.02  # between tries for the writer's lock

# Free space at which to stop. Each limit is the lesser of the bytes and the share of the disk.
PHOTOS_STOP = 200_000_000, 0.2  # leaves the record of some more hours
SURVEY_STOP = 20_000_000, 0.05  # a few times what a checkpoint moves


class DamagedLogError(InputError):
    """The file is a log, but SQLite cannot make sense of all of it."""


class LogInUseError(InputError):
    """Another program writes to it, or holds it open so that nothing can."""


class LogHeldError(LogInUseError):
    """What holds it is a reader, or a program that is not TreeScout."""


class DiskFullError(InputError):
    def __init__(self, path: Path | str, cause: str = "") -> None:
        super().__init__(
            path, cause or "the disk is full. What was logged is safe: free space, and run again"
        )


@contextmanager
def named_faults(path: Path, writes: bool = False) -> Iterator[None]:
    """Turns SQLite's errors into ones that name the file. Python 3.10 has no error codes, so text is used."""
    try:
        yield
    except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
        raise  # a bug in the code, and no fault of the file
    except sqlite3.DatabaseError as error:
        cause = str(error)
        if "locked" in cause:
            raise LogHeldError(path, "another program is using this log: close it there") from error
        if "is full" in cause:
            raise DiskFullError(path) from error
        if any(sign in cause for sign in ("malformed", "not a database", "unsupported file format")):
            raise DamagedLogError(path, f"is damaged: {cause}") from error
        if writes and any(sign in cause for sign in ("readonly", "unable to open", "disk I/O")):
            try:
                probe_disk(path)
            except OSError as reason:
                if reason.errno == errno.ENOSPC:
                    raise DiskFullError(path) from error
                raise InputError(path, WRITE_FAULTS.get(reason.errno or 0, cause)) from error
        if "readonly" in cause:
            raise InputError(path, "is read-only: allow writing to it, or work on a copy") from error
        raise InputError(path, cause) from error


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    check_is_log(path)
    _tidy_after_cut(path)
    uri = sqlite_uri(path, "mode=ro")
    try:
        with named_faults(path), closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as database:
            schema.read_as_current(path, database)
            yield database
    finally:
        _tidy_after_cut(path)  # if the writer ended meanwhile


@contextmanager
def writing(path: Path, reader_wait_s: float = READER_WAIT_S) -> Iterator[sqlite3.Connection]:
    """Opens or creates a log inside a transaction, which is committed unless the block raises."""
    if not _is_new(path):
        check_is_log(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with named_faults(path, writes=True), sole_writer(path, WRITER_WAIT_S):
        if _is_new(path):
            _create(path)
        with closing(sqlite3.connect(path, timeout=reader_wait_s, isolation_level=None)) as database:
            schema.upgrade(path, database)
            try:
                # NORMAL can lose commits at a power cut.
                database.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
                    f"PRAGMA journal_size_limit = {KEPT_WAL_BYTES}; BEGIN IMMEDIATE"
                )
                yield database
                database.commit()
            finally:
                database.rollback()
                _merge_write_ahead_file(database)


def commit(database: sqlite3.Connection) -> None:
    """Commits inside a `writing` block, and starts the next transaction."""
    database.commit()
    database.execute("BEGIN IMMEDIATE")


def check_sound(path: Path, database: sqlite3.Connection) -> None:
    """Reads every page, and raises DamagedLogError if one is wrong."""
    (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise DamagedLogError(path, f"is damaged: {verdict.splitlines()[-1]}")


def copy_log(source: Path, target: Path) -> None:
    """A checked snapshot, which is whole even if the source is being written or the power is cut."""
    if target.exists():
        raise InputError(target, "already exists: give --log a new file")
    with (
        reading(source) as database,
        written_whole(target) as partial,
        named_faults(target, writes=True),
        closing(sqlite3.connect(partial)) as copy,
    ):
        copy.execute("PRAGMA journal_mode = OFF")
        try:
            with named_faults(target, writes=True):
                database.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
                check_sound(source, copy)
        except DamagedLogError as error:
            raise DamagedLogError(source, error.cause) from error


def set_aside(path: Path) -> Path:
    """Gives a damaged log another name, with whatever SQLite kept beside it."""
    with named_faults(path), sole_writer(path, WRITER_WAIT_S):
        return _move_aside(path)


def _move_aside(path: Path) -> Path:
    real = path.resolve()
    aside = free_name(
        real.with_stem(f"{real.stem}.damaged"), also=f"{real.suffix}-wal" if real.suffix else None
    )
    for ending in (*_SQLITE_ENDINGS, ""):  # the log last, so that a new one never meets the old one's pages
        with suppress(FileNotFoundError):
            beside(real, ending).rename(beside(aside, ending))
    sync_folder(real.parent)
    return aside


def _is_new(path: Path) -> bool:
    return not path.exists() or (path.is_file() and path.stat().st_size == 0)


def _create(path: Path) -> None:
    if any(beside(path, ending).exists() for ending in _SQLITE_ENDINGS):  # of a log that was moved or emptied
        _move_aside(path)
    with (
        written_whole(path.resolve(), beside(path, "-new")) as partial,
        closing(sqlite3.connect(partial, isolation_level=None)) as database,
    ):
        database.execute("PRAGMA journal_mode = OFF")
        schema.create(database, APPLICATION_ID)


def _tidy_after_cut(path: Path) -> None:
    """Makes one file of a log whose writer was cut off, unless it is in use or cannot be written."""
    if any(beside(path, ending).exists() for ending in (*_SQLITE_ENDINGS, "-lock")):
        with (
            suppress(InputError, sqlite3.DatabaseError, OSError),
            sole_writer(path, 0),
            closing(sqlite3.connect(sqlite_uri(path, "mode=rw"), uri=True)) as database,
        ):
            _merge_write_ahead_file(database)
            if beside(path, "-journal").exists():  # SQLite leaves one that was cut before it mattered
                database.execute("BEGIN EXCLUSIVE")  # so that it is no other program's
                beside(path, "-journal").unlink()


def _merge_write_ahead_file(database: sqlite3.Connection) -> None:
    with suppress(sqlite3.DatabaseError):  # a reader has it open, and the last one out tidies up
        database.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint; PRAGMA journal_mode = DELETE")


def is_sqlite(path: Path) -> bool:
    return bool(path.stat().st_size) and _application_id(path) is not None


def is_log(path: Path) -> bool:
    return _application_id(path) == APPLICATION_ID


def check_is_log(path: Path) -> None:
    application_id = _application_id(path)
    if application_id is None and _was_a_log(path):
        raise DamagedLogError(path, "is damaged: its header cannot be read")
    if application_id != APPLICATION_ID:
        raise InputError(path, "not a TreeScout log, so it was left as it is")


def _application_id(path: Path) -> int | None:
    """Read through SQLite, since closing the file after any other kind of open drops this process's locks."""
    path.stat()  # names a missing file
    try:
        with closing(sqlite3.connect(sqlite_uri(path, "immutable=1"), uri=True)) as database:
            database.execute("PRAGMA writable_schema = ON")  # else a file cut in a checkpoint is too short
            return int(database.execute("PRAGMA application_id").fetchone()[0])
    except sqlite3.DatabaseError:
        return None


def _was_a_log(path: Path) -> bool:
    """Whether a file with no readable header looks like a damaged log."""
    with path.open("rb") as file:
        start = file.read(SCHEMA_WITHIN_BYTES)
    if start and not start.strip(b"\0"):  # what a card gives back of pages that it never wrote
        return True
    return b"\0" in start and any(
        b"table%s%s" % (name, name) in start and b"first_sighting" in start
        for name in (b"sightings", b"landmarks", b"frames")
    )


def beside(log: Path, ending: str) -> Path:
    """The path of a companion file such as `-wal`. SQLite keeps those beside a link's target."""
    real = log.resolve()
    return real.with_name(real.name + ending)


def sqlite_uri(path: Path, options: str) -> str:
    """SQLite refuses a host, so a Windows share's goes in the path."""
    uri = path.resolve().as_uri()
    return f"{uri if uri.startswith('file:///') else uri.replace('file://', 'file:////', 1)}?{options}"


@contextmanager
def sole_writer(log: Path, wait_s: float) -> Iterator[None]:
    """Keeps other writers out. SQLite's own lock will not do, as it is free for an instant after a commit.

    The lock is an empty database: that works on every system, between threads too, and a kill frees it.
    """
    path, deadline = beside(log, "-lock"), time.monotonic() + wait_s
    while not (held := _try_lock(path)):
        if time.monotonic() >= deadline:
            raise LogInUseError(log, "another program is writing to this log")
        time.sleep(RETRY_S)
    try:
        yield
    finally:
        try:
            with closing(held):
                path.unlink(missing_ok=True)  # while it is held, or it might be the next writer's
        except PermissionError:  # Windows removes only a file that nobody has open
            with suppress(OSError):
                path.unlink()


def being_written(log: Path) -> bool:
    path = beside(log, "-lock")
    try:
        with closing(sqlite3.connect(sqlite_uri(path, "mode=ro"), uri=True, timeout=0)) as lock:
            lock.execute("PRAGMA user_version")
    except sqlite3.OperationalError as error:
        return "locked" in str(error)
    return False


def _try_lock(path: Path) -> sqlite3.Connection | None:
    sqlite3.connect(path).close()  # makes it
    # The file's number is read before it is opened: afterwards the name may be the next holder's.
    with suppress(FileNotFoundError), _file_number(path) as opened:
        lock = sqlite3.connect(path, timeout=0, isolation_level=None)
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            if path.stat().st_ino == opened:  # the last holder has not removed it meanwhile
                return lock
        except (sqlite3.OperationalError, FileNotFoundError) as error:
            if path.exists() and isinstance(error, sqlite3.Error) and "locked" not in str(error):
                lock.close()
                raise
        lock.close()
    return None


@contextmanager
def _file_number(path: Path) -> Iterator[int]:
    """Linux gives a removed file's number to the next at once, unless it is held. O_PATH drops no locks."""
    if sys.platform == "linux":
        handle = os.open(path, os.O_PATH)
        try:
            yield os.fstat(handle).st_ino
        finally:
            os.close(handle)
    else:
        yield path.stat().st_ino


class Disk:
    """The free space where `path` is, or will be.

    As the disk fills, photos stop first, and then the survey, while there is still room to close its log.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.room_for_photos = True
        self.spare_bytes = 0
        """How much more can be written before the survey stops."""
        self.measure()

    def measure(self) -> None:
        real = self._path.resolve()
        total, _, free = shutil.disk_usage(next(each for each in (real, *real.parents) if each.exists()))
        photos, survey = (min(most, share * total) for most, share in (PHOTOS_STOP, SURVEY_STOP))
        self.room_for_photos, self.spare_bytes = free > photos, int(free - survey)

    def check(self) -> None:
        self.measure()
        if self.spare_bytes <= 0:
            raise DiskFullError(self._path)
