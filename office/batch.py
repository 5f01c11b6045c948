"""A season's recordings become one log each, and then one merged log.

They are surveyed in processes on this computer, or on a Dask cluster.
"""

import os
import re
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass, replace
from multiprocessing import get_context, parent_process
from pathlib import Path
from threading import Thread
from typing import Any, TypeAlias

from edge.errors import InputError, TreeScoutError
from edge.files.atomic import written_whole
from edge.files.fingerprint import key_of
from edge.log.database import copy_log
from edge.log.summary import Summary
from office.merge import Merged, check_mergeable, merge

Job: TypeAlias = Callable[[Path], Summary]
"""Surveys one recording into a log. It is pickled."""

ATTEMPTS = 3  # a recording that takes down this many workers is the cause
CORES_A_JOB = 2  # one decodes while one detects
CLUSTER_JOBS = 256  # handed out at once: more than a season's cluster has threads
CONNECT_S = 20.0
WORKER_DIED = "its worker died, again and again: the recording may need more memory"

NAME_LETTERS, KEY_LETTERS = 60, 8


@dataclass(frozen=True)
class Workers:
    """Where jobs run."""

    at_once: int
    survey: Callable[[Job, Path], Summary]
    """Runs a job and waits for it. It is called from `at_once` threads."""


@contextmanager
def local_workers(count: int | None) -> Iterator[Workers]:
    """Each worker is a process with a pool to itself, so that its crash stops no other.

    It takes one job after another, since starting a process costs about a second.
    """
    idle: list[ProcessPoolExecutor] = []

    def survey(job: Job, log: Path) -> Summary:
        for _ in range(ATTEMPTS):  # each resumes the log
            try:
                process = idle.pop()
            except IndexError:
                process = ProcessPoolExecutor(1, get_context("spawn"), _start_worker)
            try:
                summary = process.submit(_interruptibly, job, log).result()
            except BrokenProcessPool:
                continue
            except BaseException:
                process.shutdown()  # the failure may have left it in any state
                raise
            idle.append(process)
            return summary
        raise TreeScoutError(WORKER_DIED)

    try:
        yield Workers(count or max((os.cpu_count() or 1) // CORES_A_JOB, 1), survey)
    finally:
        for process in idle:
            process.shutdown()


def _interruptibly(job: Job, log: Path) -> Summary:
    """Ctrl-C stops a job, but draws no traceback from a worker that is waiting for one."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return job(log)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def _start_worker() -> None:
    """It exits when the batch is killed, so that no orphan holds its log. A log survives a sudden exit."""

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    Thread(target=watch, daemon=True).start()


@contextmanager
def cluster_workers(scheduler: str, count: int | None) -> Iterator[Workers]:
    """The scheduler hands a lost worker's recordings to the others."""
    import distributed

    dask: Any = distributed  # which has few annotations
    try:
        client = dask.Client(scheduler, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TreeScoutError(f"--scheduler: no Dask scheduler answers at {scheduler}") from error

    def survey(job: Job, log: Path) -> Summary:
        try:
            summary, content = client.submit(_survey_on_worker, job, _log_bytes(log), pure=False).result()
        except dask.KilledWorker as error:
            raise TreeScoutError(WORKER_DIED) from error
        with written_whole(log) as partial:
            partial.write_bytes(content)
        moved: Summary = replace(summary, log=log)
        return moved

    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_S)
        except dask.TimeoutError as error:
            raise TreeScoutError(f"--scheduler: {scheduler} has no workers") from error
        yield Workers(count or CLUSTER_JOBS, survey)


def _survey_on_worker(job: Job, earlier_log: bytes) -> tuple[Summary, bytes]:
    """Surveys into a log on the worker's own disk, and returns the log's bytes.

    SQLite is unsafe on a shared disk, and a worker that seems to be lost may still be writing.
    """
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "survey.db")
        log.write_bytes(earlier_log)
        return job(log), _log_bytes(log)


def _log_bytes(log: Path) -> bytes:
    if not log.exists() or not log.stat().st_size:
        return b""
    with tempfile.TemporaryDirectory() as folder:
        copy_log(log, Path(folder, "copy.db"))
        return Path(folder, "copy.db").read_bytes()


@dataclass(frozen=True)
class BatchResult:
    surveyed: dict[Path, Summary]
    failed: dict[Path, str]
    """Each recording that gave no log, with a line that names it and the cause."""
    merged: Merged | None
    """None if every recording failed."""
    elapsed_s: float


def batch(
    jobs: Mapping[Path, Job],
    log: Path,
    folder: Path,
    workers: Workers,
    report: Callable[[Path, Summary | str], None],
) -> BatchResult:
    """Surveys each recording into a log in `folder`, and merges them into `log`.

    `jobs` are keyed by their recordings' first files, the longest first. One that fails stops no other.
    """
    started = time.monotonic()
    check_mergeable(log)
    folder.mkdir(parents=True, exist_ok=True)
    surveyed: dict[Path, Summary] = {}
    failed: dict[Path, str] = {}
    threads = ThreadPoolExecutor(workers.at_once)
    try:
        running = {
            threads.submit(workers.survey, job, folder / _log_name(path)): path for path, job in jobs.items()
        }
        for done in as_completed(running):
            path, error = running[done], done.exception()
            if error is None:
                surveyed[path] = done.result()
            else:
                failed[path] = _fault_line(path, error)
            report(path, failed.get(path) or surveyed[path])
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
    logs = sorted(summary.log for summary in surveyed.values())
    merged = merge(logs, log) if logs else None
    return BatchResult(surveyed, failed, merged, time.monotonic() - started)


def _log_name(recording: Path) -> str:
    """A name that any system allows, with a hash of the whole path since cards repeat file names."""
    name = re.sub(r"[^A-Za-z0-9_]+", "-", f"{recording.parent.name}-{recording.stem}")[-NAME_LETTERS:]
    return f"{name.strip('-')}-{key_of([bytes(recording)])[:KEY_LETTERS]}.db"


def _fault_line(path: Path, error: BaseException) -> str:
    if isinstance(error, InputError) and error.path in (path, *path.parents):
        return str(error)
    cause = str(error) if isinstance(error, TreeScoutError | OSError) else repr(error)
    return f"{path}: {cause}"
