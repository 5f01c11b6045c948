"""`locate`: places trees from sightings that are already made, in a Sightings CSV or in a log."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Literal, TypeAlias, get_args

import numpy as np
from threadpoolctl import threadpool_limits

from edge.errors import InputError, TreeScoutError
from edge.geometry.camera import Rig, read_rig
from edge.inference.model_folder import GRADES, Grade, Label
from edge.log.aligning import Alignment, align_street_surveys
from edge.log.database import copy_log, is_sqlite, writing
from edge.log.lost_frames import read_losses, why_no_trees
from edge.log.observations import Record
from edge.log.solving import (
    open_ground,
    recalibrate_log,
    refuse_merged,
    solve_again,
    solve_by_baseline,
    terrain_faults,
)
from edge.log.summary import ALREADY_LOGGED, Progress, Skipped, Summary
from edge.log.trees import health_counts
from edge.log.writer import SurveyPlan, writing_survey
from edge.mapping.sensors import BEARINGS
from edge.settings import Settings
from edge.sources.sightings import read_sightings
from edge.threads import STOP

Method: TypeAlias = Literal["map", "bearings"]
DEFAULT_LOG = Path("survey.db")
USUAL_SCORE = 0.65  # the median that the mapper expects: another detector's lower scores are scaled up to it


def locate(source: Path, log: Path | None, method: Method, settings: Settings, progress: Progress) -> Summary:
    started = time.monotonic()
    if method not in get_args(Method):
        raise TreeScoutError(f"--method: should be one of {', '.join(get_args(Method))}")
    rig = read_rig(settings.camera) if settings.camera else None
    stored = is_sqlite(source)
    log = log or (source if stored else DEFAULT_LOG)
    if method == "bearings" and log.exists():
        raise InputError(log, "the baseline would replace its trees: give --log a new file")
    if stored:
        return _from_log(source, log, method, rig, settings, progress, started)
    return _from_csv(source, log, method, rig, settings, progress, started)


def _from_csv(
    source: Path,
    log: Path,
    method: Method,
    rig: Rig | None,
    settings: Settings,
    progress: Progress,
    started: float,
) -> Summary:
    table = read_sightings(source, rig, settings)
    sensor = table.view if next(iter(table))[0].camera else BEARINGS.name
    boost = max(USUAL_SCORE / max(table.usual_score, 1e-6), 1)
    grades: dict[str, Grade] = {grade: grade for grade in GRADES}
    labels = [Label(name=name, health=grades.get(name)) for name in table.labels]
    with writing_survey(log, SurveyPlan(table.key, source, sensor, labels, settings, {})) as writer:
        writer.tally.skip(Skipped("no position", table.unplaced))
        writer.tally.faults += table.faults
        for done, (frame, sightings) in enumerate(table, 1):
            if writer.repeated or writer.holds(frame):
                writer.tally.skip(Skipped(ALREADY_LOGGED))
            else:
                writer.add(frame, replace(sightings, score=np.minimum(sightings.score * boost, 1)))
                writer.commit_if_due()
            progress(done, len(table))
            if writer.stopped:
                break
        summary = writer.finish(started)
    if method == "map" or summary.stopped:
        return summary
    baseline = _from_log(log, log, method, None, Settings(), progress, started)
    return replace(baseline, new_trees=sum(baseline.trees.values()), frames_skipped=summary.frames_skipped)


def _from_log(
    source: Path,
    log: Path,
    method: Method,
    rig: Rig | None,
    settings: Settings,
    progress: Progress,
    started: float,
) -> Summary:
    if settings.pitch is not None or settings.facing is not None:
        raise InputError(source, "its frames already have angles: correct them with a mount in --camera")
    open_ground(settings.terrain)
    with _working_on(source, log) as database, threadpool_limits(1, "blas"):
        refuse_merged(source, database)
        record, before = Record(database), sum(health_counts(database).values())
        if rig:
            recalibrate_log(record, rig)
        if settings.terrain:
            for survey in record.surveys():
                record.set_details(survey, survey.details | {"terrain": str(settings.terrain.resolve())})
        frames, done = sum(map(record.frame_count, record.surveys())), count(1)

        def step() -> None:
            if STOP.is_set():
                raise InputError(source, "stopped before it was solved again, and left as it was")
            progress(next(done), frames)

        alignment = Alignment()
        if method == "map":
            solve_again(database, step)
            alignment = align_street_surveys(database, record.surveys())
        else:
            solve_by_baseline(database)
        trees, faults = health_counts(database), alignment.faults + terrain_faults(database, settings.terrain)
        losses, no_trees = read_losses(database), why_no_trees(database)
    new_trees, elapsed_s = sum(trees.values()) - before, time.monotonic() - started
    summary = Summary(log, trees, new_trees, frames, {}, losses, faults, elapsed_s, why_no_trees=no_trees)
    return replace(summary, notes=tuple(alignment.notes))


@contextmanager
def _working_on(source: Path, log: Path) -> Iterator[sqlite3.Connection]:
    """Opens the source itself, or a copy of it that is deleted again if anything fails."""
    in_place = log.exists() and log.samefile(source)
    if not in_place:
        copy_log(source, log)
    try:
        with writing(log) as database:
            yield database
    except BaseException:
        if not in_place:
            log.unlink()
        raise
