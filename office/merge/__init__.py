"""Logs of many units and days become one inventory.

`sources` copies each log's map into the merged log. `fusion` then finds which of those maps' trees are the
same, `gone` which of them a later survey lacked, and `rebuild` writes the result.
"""

import sqlite3
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from threadpoolctl import threadpool_limits

from edge.errors import InputError, TreeScoutError
from edge.inference.verdicts import Health
from edge.log.database import DiskFullError, reading, writing
from edge.log.summary import Progress
from edge.log.trees import health_counts
from office.absence import merge_warnings
from office.inventory import gone_count, is_merged
from office.merge.rebuild import rebuild
from office.merge.sources import Importer
from office.offload import files_under

SCHEMA = Path(__file__).with_name("schema.sql")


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
    """How many of those logs held no survey that was not there already."""
    surveys: int
    warnings: list[str]
    elapsed_s: float = 0.0


def merge(inputs: Sequence[Path], log: Path, progress: Progress | None = None) -> Merged:
    """Merges all of the inputs into `log`, or none. A folder stands for the logs in it, at any depth."""
    started = time.monotonic()
    is_new = not log.exists() or log.stat().st_size == 0
    check_mergeable(log)
    paths = [path for path in _find_logs(inputs) if is_new or not path.samefile(log)]
    steps = count(1)

    def step(total: int) -> None:
        if progress:
            progress(next(steps), total)

    opened = False
    try:
        with writing(log) as database, threadpool_limits(1, "blas"):
            opened = True
            merged = _merge_into(database, log, paths, step)
    except BaseException as error:
        if is_new and opened:
            log.unlink(missing_ok=True)
        if isinstance(error, DiskFullError):  # it may name the input that was being read at the time
            raise InputError(log, "the disk is full, so nothing was merged") from error
        raise
    return replace(merged, elapsed_s=time.monotonic() - started)


def _merge_into(
    database: sqlite3.Connection, log: Path, paths: list[Path], step: Callable[[int], None]
) -> Merged:
    def rows_in(table: str) -> int:
        return int(database.execute(f"SELECT count(*) FROM {table}").fetchone()[0])

    if not is_merged(database):
        # A statement at a time, since `executescript` would commit the open transaction.
        for statement in SCHEMA.read_text(encoding="utf-8").split(";\n"):
            database.execute(statement)
    trees_before = sum(health_counts(database).values())
    changes_before = database.total_changes
    importer = Importer(database)
    known = 0
    for path in paths:
        with reading(path) as source:
            if not importer.add_log(source, path.stat().st_mtime):
                known += 1
        step(2 * len(paths))
    if database.total_changes > changes_before:
        total = len(paths) + rows_in("sources")
        rebuild(database, lambda: step(total))

    trees = health_counts(database)
    return Merged(
        log=log,
        trees=trees,
        new_trees=sum(trees.values()) - trees_before,
        gone=gone_count(database),
        seen_again=rows_in("observations") - rows_in("(SELECT DISTINCT landmark FROM history)"),
        logs=len(paths),
        logs_known=known,
        surveys=rows_in("surveys"),
        warnings=merge_warnings(database),
    )


def check_mergeable(log: Path) -> None:
    """Refuses a target that is neither new nor a merged log."""
    if log.exists() and log.stat().st_size:
        with reading(log) as database:
            held = database.execute("SELECT 1 FROM surveys UNION ALL SELECT 1 FROM mapped_trees").fetchone()
            if held and not is_merged(database):
                raise InputError(
                    log, "is a survey's own log, which merging never changes: give --log a new file"
                )


def _find_logs(inputs: Sequence[Path]) -> list[Path]:
    if not inputs:
        raise TreeScoutError("there are no logs to merge")
    paths = []
    for path in inputs:
        if not path.is_dir():
            paths.append(path)
            continue
        found = [each for each in files_under(path) if each.suffix.lower() == ".db"]
        if not found:
            raise InputError(path, "holds no logs: their names end in .db")
        paths += found
    for path in paths:  # a bad one is refused before any work is done
        with reading(path):
            pass
    return paths
