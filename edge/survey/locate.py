"""Trees from sightings that are already made: a Sightings CSV, or a log's own."""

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
from edge.frames.frame import ALREADY_LOGGED, Skipped
from edge.geometry.camera_file import Rig, read_rig
from edge.inference.manifest import GRADES, Grade, Label
from edge.log.database import copy_log, writing
from edge.log.identity import is_sqlite
from edge.log.record import Record
from edge.log.trees import health_counts
from edge.mapping.sensors import BEARINGS
from edge.settings import Settings
from edge.survey.recalibration import recalibrate_log
from edge.survey.solving import open_ground, refuse_merged, solve_again, terrain_faults
from edge.survey.stopping import STOP
from edge.survey.summary import Progress, Summary
from edge.survey.surveyor import Plan, surveying
from edge.telemetry.sightings_csv import read_sightings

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
    sightings = read_sightings(source, rig, settings)
    sensor = sightings.view if next(iter(sightings))[0].camera else BEARINGS.name
    boost = max(USUAL_SCORE / max(sightings.usual_score, 1e-6), 1)
    grades: dict[str, Grade] = {grade: grade for grade in GRADES}
    labels = [Label(name=name, health=grades.get(name)) for name in sightings.labels]
    with surveying(log, Plan(sightings.key, source, sensor, labels, settings, {})) as surveyor:
        surveyor.tally.skip(Skipped("no position", sightings.unplaced))
        surveyor.tally.faults += sightings.faults
        for done, (shot, sighted) in enumerate(sightings, 1):
            if surveyor.repeated or surveyor.holds(shot):
                surveyor.tally.skip(Skipped(ALREADY_LOGGED))
            else:
                surveyor.add(shot, replace(sighted, score=np.minimum(sighted.score * boost, 1)))
                surveyor.commit_if_due()
            progress(done, len(sightings))
            if surveyor.stopped:
                break
        summary = surveyor.finish(started)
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
        record, before, lost = Record(database), sum(health_counts(database).values()), 0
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

        if method == "map":
            lost = solve_again(database, step)
        else:
            from edge.survey.baseline import solve_by_baseline

            solve_by_baseline(database)
        trees, faults = health_counts(database), terrain_faults(database, settings.terrain)
    return Summary(
        log, trees, sum(trees.values()) - before, frames, {}, lost, faults, time.monotonic() - started
    )


@contextmanager
def _working_on(source: Path, log: Path) -> Iterator[sqlite3.Connection]:
    """The source itself, or a copy that is left behind only if all goes well."""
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
