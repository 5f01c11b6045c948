"""One survey being added to a log: each frame is recorded and mapped, and committed within a second."""

import math
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from edge.arrays import Floats, Mask
from edge.frames.frame import Shot
from edge.inference.manifest import Label
from edge.log.database import commit, writing
from edge.log.map_tables import MapTables
from edge.log.record import Record
from edge.log.trees import health_counts
from edge.mapping.sighted import Sighted
from edge.settings import Settings
from edge.survey.solving import new_mapper, open_ground, replay, solve_again, terrain_faults
from edge.survey.summary import Summary, Tally

COMMIT_S = 0.7  # leaves the frame in hand time to finish within the promised second

CloserLook = Callable[[Mask], tuple[Floats, Mapping[int, bytes]]]
"""Given the sightings that are worth it, returns every sighting's votes, and photos by place in the frame."""


@dataclass(frozen=True)
class Plan:
    """A survey, before it starts."""

    key: str
    source: Path
    sensor: str
    labels: Sequence[Label]
    """What each column of the sightings' votes means."""
    settings: Settings
    models: Mapping[str, object]

    @property
    def details(self) -> dict[str, object]:
        terrain = self.settings.terrain
        return {
            "settings": self.settings.model_dump(mode="json", exclude_defaults=True),
            "terrain": terrain and str(terrain.resolve()),
            "models": self.models,
        }


class Surveyor:
    def __init__(self, log: Path, database: sqlite3.Connection, plan: Plan) -> None:
        self._log, self._database, self._record = log, database, Record(database)
        self.tally, self._terrain = Tally(), plan.settings.terrain
        self._trees_before = sum(health_counts(database).values())
        surveys = self._record.surveys()
        known = next((survey for survey in surveys if survey.key == plan.key), None)
        self.repeated = known is not None and known.complete
        """The log already holds all of this recording."""
        others = [survey for survey in surveys if survey is not known or self.repeated]
        if len(others) < len(surveys) or any(survey.solved_by != "map" for survey in others):
            solve_again(database, others)
        self._survey = known or self._record.add_survey(plan.key, str(plan.source), plan.sensor, plan.details)
        if known and _effective(known.details["settings"]) != _effective(plan.details["settings"]):
            self.tally.faults.append(
                f"{log}: its frames of this recording keep the options that they were logged with. To change "
                "them, use a new --log; or run locate on the log for --camera and --terrain"
            )
        if self.repeated:
            return
        self._record.add_labels(plan.labels)
        labels = self._record.labels()
        self._to_log_labels = np.eye(len(labels), dtype=np.float32)[
            [labels.index(label) for label in plan.labels]
        ]
        self._tables = MapTables(database)
        self._mapper = new_mapper(self._tables, self._survey)
        replay(self._record, self._survey, self._mapper)
        self._next_sighting, self._committed_at = self._record.next_sighting(), time.monotonic()
        self._unsaved, self._logged_until_s = known is not None, self._record.last_time_s(self._survey)

    def holds(self, shot: Shot) -> bool:
        return self._record.shot(shot.key) is not None

    def add(self, shot: Shot, sighted: Sighted, closer_look: CloserLook | None = None) -> None:
        if shot.pose.time_s is not None and shot.pose.time_s < self._logged_until_s:
            self._logged_until_s = -math.inf
            self.tally.faults.append(
                f"{self._log}: frames that fill an earlier run's gaps are mapped apart from the rest, "
                "and add few trees. For the whole map, use a new --log"
            )
        self._mapper.match(shot, sighted, self._next_sighting)
        votes, photos = closer_look(self._mapper.choose_crops()) if closer_look else (sighted.votes, {})
        sighted = replace(sighted, votes=votes.astype(np.float32) @ self._to_log_labels)
        photographed = np.zeros(len(sighted), bool)
        photographed[list(photos)] = True
        self._record.add_frame(self._survey, shot, sighted, self._next_sighting, photos)
        self._mapper.update(sighted.votes, photographed)
        self._next_sighting += len(sighted)
        self.tally.used += 1
        self._unsaved = True

    def commit_if_due(self) -> None:
        if self._unsaved and time.monotonic() - self._committed_at >= COMMIT_S:
            self._tables.preview(self._mapper.in_view())
            commit(self._database)
            self._committed_at, self._unsaved = time.monotonic(), False

    def finish(self, started: float) -> Summary:
        """`started` is on the monotonic clock."""
        lost = 0
        if not self.repeated:
            self._mapper.finish()
            self._tables.preview(None)
            self._tables.drop_spare_photos(self._survey.first_sighting)
            self._record.mark(self._survey, complete=self.tally.whole, solved_by="map")
            lost = self._mapper.lost_frames
        trees, tally = health_counts(self._database), self.tally
        return Summary(
            log=self._log,
            trees=trees,
            new_trees=sum(trees.values()) - self._trees_before,
            frames_used=tally.used,
            frames_skipped=dict(tally.skipped),
            frames_lost=lost,
            faults=tally.faults + ([] if self.repeated else terrain_faults(self._database, self._terrain)),
            elapsed_s=time.monotonic() - started,
        )


def _effective(settings: Any) -> dict[str, object]:
    """Sidecars may have moved with the recording, so only their names count."""
    return {
        key: Path(value).name if key in ("telemetry", "camera", "terrain") else value
        for key, value in settings.items()
    }


@contextmanager
def surveying(log: Path, plan: Plan) -> Iterator[Surveyor]:
    open_ground(plan.settings.terrain)  # a bad file is refused before a log is made
    # The mapper's matrices are small: a second BLAS thread would only spin, on the core that decodes.
    with writing(log) as database, threadpool_limits(1, "blas"):
        yield Surveyor(log, database, plan)
