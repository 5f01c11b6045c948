"""Logs of many units and days become one inventory."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from threadpoolctl import threadpool_limits

from edge.errors import InputError, TreeScoutError
from edge.inference.verdicts import Health
from edge.log.database import reading, writing
from edge.log.faults import DiskFullError
from edge.log.trees import health_counts
from edge.survey.summary import Progress
from office.folders import files_under
from office.intake import Intake
from office.merged import become_merged, gone_count, is_merged
from office.rebuild import rebuild


@dataclass(frozen=True)
class Merged:
    log: Path
    trees: dict[Health, int]
    """All that the log now holds, by health."""
    new_trees: int
    gone: int
    """Trees that a later survey would have found, and did not. They are not among `trees`."""
    seen_again: int
    """Trees of one log that turned out to be another's."""
    logs: int
    logs_known: int
    """Of those, how many held no survey that was not there already."""
    surveys: int
    elapsed_s: float


def merge(inputs: Sequence[Path], log: Path, progress: Progress | None = None) -> Merged:
    """All or nothing. A folder stands for the logs in it, at any depth."""
    started, new = time.monotonic(), not log.exists() or log.stat().st_size == 0
    check_mergeable(log)
    paths = [path for path in _logs(inputs) if new or not path.samefile(log)]
    begun, done = False, count(1)

    def step(total: int) -> None:
        if progress:
            progress(next(done), total)

    try:
        with writing(log) as database, threadpool_limits(1, "blas"):
            begun = True
            if not is_merged(database):
                become_merged(database)
            before, changes = sum(health_counts(database).values()), database.total_changes
            intake, known = Intake(database), 0
            for path in paths:
                with reading(path) as source:
                    known += not intake.take(source, path.stat().st_mtime)
                step(2 * len(paths))
            sources, surveys = database.execute(
                "SELECT (SELECT count(*) FROM sources), (SELECT count(*) FROM surveys)"
            ).fetchone()
            if database.total_changes > changes:
                rebuild(database, lambda: step(len(paths) + sources))
            (again,) = database.execute(
                "SELECT (SELECT count(*) FROM observations) - (SELECT count(DISTINCT landmark) FROM history)"
            ).fetchone()
            trees, gone = health_counts(database), gone_count(database)
    except BaseException as error:
        if new and begun:
            log.unlink(missing_ok=True)
        if isinstance(error, DiskFullError):  # which an input's reader takes for its own
            raise InputError(log, "the disk is full, so nothing was merged") from error
        raise
    added = sum(trees.values()) - before
    return Merged(log, trees, added, gone, again, len(paths), known, surveys, time.monotonic() - started)


def check_mergeable(log: Path) -> None:
    if log.exists() and log.stat().st_size:
        with reading(log) as database:
            held = database.execute("SELECT 1 FROM surveys UNION ALL SELECT 1 FROM mapped_trees").fetchone()
            if held and not is_merged(database):
                raise InputError(
                    log, "is a survey's own log, which merging never changes: give --log a new file"
                )


def _logs(inputs: Sequence[Path]) -> list[Path]:
    if not inputs:
        raise TreeScoutError("there are no logs to merge")
    paths = []
    for path in inputs:
        found = (
            [each for each in files_under(path) if each.suffix.lower() == ".db"] if path.is_dir() else [path]
        )
        if not found:
            raise InputError(path, "holds no logs: their names end in .db")
        paths += found
    for path in paths:  # a bad one is refused before any work is done
        with reading(path):
            pass
    return paths
