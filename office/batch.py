"""A season's recordings become one log each, and then one merged log."""

import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from edge.errors import InputError, TreeScoutError
from edge.survey.summary import Summary
from edge.telemetry.fingerprint import key_of
from office.merge import Merged, check_mergeable, merge
from office.workers import Job, Workers

NAME_LETTERS, KEY_LETTERS = 60, 8


@dataclass(frozen=True)
class Batch:
    surveyed: dict[Path, Summary]
    failed: dict[Path, str]
    """Each recording that gave no log, with a line that names it and the cause."""
    merged: Merged | None
    """None if every one failed."""
    elapsed_s: float


def batch(
    jobs: Mapping[Path, Job],
    log: Path,
    folder: Path,
    workers: Workers,
    report: Callable[[Path, Summary | str], None],
) -> Batch:
    """`jobs` are by their recordings' first files, the longest first. One that fails stops no other."""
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
                failed[path] = _told(path, error)
            report(path, failed.get(path) or surveyed[path])
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
    logs = sorted(summary.log for summary in surveyed.values())
    merged = merge(logs, log) if logs else None
    return Batch(surveyed, failed, merged, time.monotonic() - started)


def _log_name(recording: Path) -> str:
    """Cards repeat file names, and computers differ in which names they allow."""
    name = re.sub(r"[^A-Za-z0-9_]+", "-", f"{recording.parent.name}-{recording.stem}")[-NAME_LETTERS:]
    return f"{name.strip('-')}-{key_of([bytes(recording)])[:KEY_LETTERS]}.db"


def _told(path: Path, error: BaseException) -> str:
    if isinstance(error, InputError) and error.path in (path, *path.parents):
        return str(error)
    cause = str(error) if isinstance(error, TreeScoutError | OSError) else repr(error)
    return f"{path}: {cause}"
