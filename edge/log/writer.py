"""Writes one survey into a log: each frame is recorded and mapped, and committed within a second."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from threadpoolctl import ThreadpoolController

from edge.arrays import Floats, Image, Mask
from edge.geometry.pose import Pose, PosedFrame
from edge.inference.detections import Sightings
from edge.inference.model_folder import Label
from edge.inference.photos import Photo
from edge.log.aligning import align_street_surveys
from edge.log.database import Disk, commit, reading
from edge.log.flights import has_pictures
from edge.log.lost_frames import Losses, read_losses, why_no_trees
from edge.log.map_tables import Bookmark, MapTables, drop_bookmark, save_bookmark
from edge.log.observations import Record, sort_frames
from edge.log.placements import adopt_added_trees
from edge.log.resuming import close_cut_surveys, sound_log, unsolved_flight_faults
from edge.log.solving import (
    new_flight,
    new_mapper,
    open_ground,
    replay,
    solve_again,
    solve_flight,
    terrain_faults,
    undone_if_no_time,
)
from edge.log.summary import ALREADY_LOGGED, Summary, Tally
from edge.log.tiles import Patch, paint_over
from edge.log.trees import Tree, all_trees, health_counts
from edge.reconstruction.imagery import Imagery, evened
from edge.settings import Settings
from edge.threads import STOP

COMMIT_S = 0.7  # leaves the frame in hand time to finish within the promised second
CLOCK_SKEW_S = 0.3  # between a rig's cameras: a frame that is earlier still fills a gap
FILE_SETTINGS = ("telemetry", "camera", "terrain", "area")
# Found now: listing the libraries while a camera's thread loads one deadlocks.
THREAD_POOLS = ThreadpoolController()

Rate: TypeAlias = Callable[[Mask], tuple[Floats, Mapping[int, Photo]]]
"""Rates the sightings that the mapper chose. Returns every sighting's votes, and photos by index."""
LoggedFrames: TypeAlias = Callable[[str], PosedFrame | None]
"""Finds the frame that the log holds under a key."""


@dataclass(frozen=True)
class SurveyPlan:
    """What the log records of a survey before its first frame."""

    key: str
    """Made from the content of the source, so that running it again goes on with the same survey."""
    source: Path | str
    sensor: str
    labels: Sequence[Label]
    """What each column of the sightings' votes means."""
    settings: Settings
    models: Mapping[str, object]
    live: bool = False
    """Its frames will not come again: it cannot wait, and is not resumed."""
    pitch_from_pictures: bool = False
    area: bytes | None = None
    """The WKB of the only ground whose trees are wanted."""

    @property
    def details(self) -> dict[str, object]:
        terrain = self.settings.terrain
        return {
            "settings": self.settings.model_dump(mode="json", exclude_defaults=True),
            "terrain": terrain and str(terrain.resolve()),
            "models": self.models,
            "live": self.live,
            "pitch_from_pictures": self.pitch_from_pictures,
            "path": None if self.live else str(Path(self.source).absolute()),
        }


@dataclass(frozen=True)
class RatedFrame:
    """A frame whose sightings were rated before the mapper saw them."""

    posed: PosedFrame
    sightings: Sightings
    photos: Mapping[int, Photo]

    def rate(self, chosen: Mask) -> tuple[Floats, Mapping[int, Photo]]:
        return self.sightings.votes, self.photos


@dataclass(frozen=True)
class OpenLog:
    """A log that this program holds for writing."""

    path: Path
    """A live survey goes to another file than the one asked for if a program holds that open."""
    database: sqlite3.Connection
    disk: Disk
    faults: Sequence[str]
    """What the user should know of how it was opened."""


@contextmanager
def open_log(path: Path, terrain: Path | None, live: bool) -> Iterator[OpenLog]:
    """Holds the log for any number of surveys, so that no other program gets in between them."""
    open_ground(terrain)  # a bad file is refused before a log is made
    disk = Disk(path)
    disk.check()
    # The mapper's matrices are small: a second BLAS thread would only spin, on the core that decodes.
    with sound_log(path, live) as (path, database, faults), THREAD_POOLS.limit(limits=1, user_api="blas"):
        yield OpenLog(path, database, disk, faults)


@contextmanager
def writing_survey(path: Path, plan: SurveyPlan) -> Iterator["SurveyWriter"]:
    """Opens the log for a single survey."""
    with open_log(path, plan.settings.terrain, plan.live) as log:
        yield SurveyWriter(log, plan)


class SurveyWriter:
    """Begins a survey, or resumes one that was cut short. Call `add` and `commit_if_due`, then `finish`."""

    def __init__(self, log: OpenLog, plan: SurveyPlan) -> None:
        log.disk.check()
        self.log, self.disk, self.tally = log.path, log.disk, Tally()
        self.on_trees: Callable[[list[Tree]], None] | None = None
        """Is shown the trees that each commit added or changed."""
        self.stopped = False
        """A signal has asked for a recording to stop: leave the loop, and `finish`."""
        self._database, self._record, self._plan = log.database, Record(log.database), plan
        self._trees_before = sum(health_counts(self._database).values())

        known = next((survey for survey in self._record.surveys() if survey.key == plan.key), None)
        self.repeated = known is not None and known.complete
        """The log already holds all of this recording."""
        bookmark = close_cut_surveys(self._database, known, plan.live)
        self.tally.faults += unsolved_flight_faults(self.log, self._database)
        self._survey = known or self._record.add_survey(plan.key, str(plan.source), plan.sensor, plan.details)
        if plan.area and not known:
            self._database.execute("INSERT INTO areas VALUES (?,?)", (self._survey.number, plan.area))
        if known and _comparable(known.details["settings"]) != _comparable(plan.details["settings"]):
            self.tally.faults.append(
                f"{self.log}: its frames of this recording keep the options that they were logged with. To "
                "change them, use a new --log; or run locate on the log for --camera and --terrain"
            )
        self.tally.faults += log.faults
        if not self.repeated:
            self._start_mapper(bookmark, is_new=known is None)

    def _start_mapper(self, bookmark: Bookmark | None, is_new: bool) -> None:
        """From a bookmark, the mapper is brought to where it stood by replaying the logged frames."""
        record = self._record
        record.add_labels(self._plan.labels)
        labels = record.labels()
        columns = [labels.index(label) for label in self._plan.labels]
        self._to_log_labels = np.eye(len(labels), dtype=np.float32)[columns]
        self._tables = MapTables(self._database)
        self._mapper = new_mapper(self._tables, self._survey)
        self._bookmark = bookmark or Bookmark(record.last_frame(), memory=self._mapper.memory)
        self._flight = flight = new_flight(self._database, self._survey)
        if flight:
            for frame in record.posed_frames(self._survey, (0, self._bookmark.after_frame)).values():
                flight.replay(frame)
        if bookmark:
            frames = record.frames(self._survey, bookmark.after_frame)
            if flight:
                frames = (replace(each, frame=flight.replay(each.frame)) for each in frames)
            with self._mapper.catching_up(bookmark.memory):
                replay(frames, self._mapper)
            self._tables.previewed = set(bookmark.in_view.members[:, 0].tolist() if bookmark.in_view else ())
        elif is_new:
            save_bookmark(self._database, self._survey, self._bookmark)
        self._tables.published = set()
        if flight:
            self._tables.begin_provisional(self._survey)
        self._next_sighting, self._solved_frames = record.next_sighting(), 0
        self._logged_until_s = record.last_time_s(self._survey)
        self._mapper_lacks_earlier_frames = not is_new and bookmark is None
        self._committed_s, self._unsaved = time.monotonic(), False

    @contextmanager
    def earlier_frames(self) -> Iterator[LoggedFrames]:
        """Lets another thread look up committed frames, through a connection of its own."""
        if self._plan.live:
            yield lambda key: None
        else:
            with reading(self.log) as database:
                yield Record(database).frame

    def holds(self, frame: PosedFrame) -> bool:
        return self._record.frame(frame.key) is not None

    def add(
        self,
        frame: PosedFrame,
        sightings: Sightings,
        rate: Rate | None = None,
        imagery: Imagery | None = None,
    ) -> None:
        """Records and maps a frame. Without `rate`, its sightings keep their votes and get no photos."""
        solved = frame
        if self._flight and has_pictures(frame):
            solved = self._flight.add(frame, imagery, self.disk.room_for_photos)
        self._add(frame, sightings, rate, solved)
        if self._flight and has_pictures(frame) and frame.keyframe:
            self._flight.save_newest_pose()
        self.tally.recent_faults.append(frame.fault)
        self.tally.used += 1

    def evened(self, picture: Image) -> Image:
        """For `rate`: the frame in hand, with the exposure and white balance of those that it overlaps."""
        return evened(picture, self._flight.newest_gain) if self._flight else picture

    def add_window(self, parts: Sequence[RatedFrame], patches: Sequence[Patch]) -> None:
        """Adds the frames that one window of an orthomosaic gave. The summary counts them as one."""
        for part in parts:
            self._add(part.posed, part.sightings, part.rate, part.posed)
        if self.disk.room_for_photos:
            for patch in patches:
                paint_over(self._database, self._survey.number, patch)
        self.tally.used += 1

    def add_route_point(self, pose: Pose) -> None:
        """Records where a live unit has been, whether or not it took a frame there."""
        row = self._survey.number, pose.latitude, pose.longitude, pose.time_s
        self._database.execute("INSERT INTO route_points VALUES (NULL,?,?,?,?)", row)
        self._unsaved = True

    def _add(self, frame: PosedFrame, sightings: Sightings, rate: Rate | None, solved: PosedFrame) -> None:
        """The log keeps `frame` as it came, and the mapper is given it with its `solved` pose."""
        time_s = frame.pose.time_s
        fills_gap = time_s is not None and time_s < self._logged_until_s - CLOCK_SKEW_S
        if fills_gap or self._mapper_lacks_earlier_frames:
            self._bookmark = replace(self._bookmark, apart=True)  # `finish` then solves the log again
        if self._plan.live and not self.tally.used and frame.pose.utc and time_s is not None:
            self._record.set_started(self._survey, time_s)  # a unit's own clock may be years out

        def rate_and_record(chosen: Mask) -> tuple[Floats, Mask]:
            votes, photos = rate(chosen) if rate else (sightings.votes, {})
            photos = self._if_room(photos)
            rated = replace(sightings, votes=votes.astype(np.float32) @ self._to_log_labels)
            self._record.add_frame(self._survey, frame, rated, self._next_sighting, photos)
            photographed = np.zeros(len(rated), bool)
            photographed[list(photos)] = True
            return rated.votes, photographed

        self._mapper.add(
            solved, sightings, self._next_sighting, rate_and_record, has_picture=rate is not None
        )
        self._next_sighting += len(sightings)
        self._unsaved = True

    def _if_room(self, photos: Mapping[int, Photo]) -> Mapping[int, Photo]:
        if not photos or self.disk.room_for_photos:
            return photos
        fault = f"{self.log}: the disk is nearly full, so later trees have no photo"
        if fault not in self.tally.faults:
            self.tally.faults.append(fault)
        return {}

    def commit_if_due(self) -> None:
        """Also saves a bookmark to resume from, and shows the trees that are still in view."""
        self.stopped = STOP.is_set() and not self._plan.live
        if self._unsaved and (self.stopped or time.monotonic() - self._committed_s >= COMMIT_S):
            in_view = self._mapper.in_view()
            self._tables.preview(in_view)
            bookmark = replace(self._bookmark, memory=self._mapper.memory, in_view=in_view)
            save_bookmark(self._database, self._survey, bookmark)
            self._record.mark(self._survey, complete=False, solved_by=None)
            self._commit()
            self.disk.check()

    def land(self, heartbeat: Callable[[], None]) -> None:
        """Solves a live flight that has stopped moving, since the power may go next. It can still fly on.

        `heartbeat` is called every so often, and may raise NoTimeError to leave the map as it was.
        """
        flight = self._flight
        if not flight or len(flight.solver) == self._solved_frames:
            return
        self._mapper.finish()
        self._tables.preview(None)
        save_bookmark(self._database, self._survey, replace(self._bookmark, in_view=None))
        self._commit()
        flight.heartbeat, idle = heartbeat, flight.heartbeat
        with undone_if_no_time(self._database):
            solve_flight(self._database, flight, self._survey, published=self._tables.published)
            drop_bookmark(self._database, self._survey)
            self._record.mark(self._survey, complete=False, solved_by="map")
            self._solved_frames = len(flight.solver)
        flight.heartbeat = idle
        self._commit()

    def finish(self, started_s: float) -> Summary:
        """Completes the map, unless the survey was stopped. `started_s` is on the monotonic clock."""
        losses, no_trees, notes = Losses(), None, list[str]()
        if not (self.repeated or self.stopped):
            notes = self._finish_map()
            losses = read_losses(self._database, [self._survey.key])
            if self.tally.used or not self.tally.skipped[ALREADY_LOGGED]:
                no_trees = why_no_trees(self._database, [self._survey.key])
        trees, tally = health_counts(self._database), self.tally
        terrain = None if self.repeated else self._plan.settings.terrain
        return Summary(
            log=self.log,
            trees=trees,
            new_trees=sum(trees.values()) - self._trees_before,
            frames_used=tally.used,
            frames_skipped=dict(tally.skipped),
            losses=losses,
            faults=tally.faults + terrain_faults(self._database, terrain),
            elapsed_s=time.monotonic() - started_s,
            stopped=self.stopped,
            notes=tuple(notes),
            why_no_trees=no_trees,
        )

    def _finish_map(self) -> list[str]:
        """Returns notes on what was corrected."""
        self._mapper.finish()
        self._tables.preview(None)
        drop_bookmark(self._database, self._survey)
        self._record.mark(self._survey, complete=self.tally.complete, solved_by="map")
        flight = self._flight
        if self._bookmark.apart:
            sort_frames(self._database, self._survey)
            solve_again(self._database, sorted_survey=self._survey)
        elif flight:
            solved_on_landing = self._solved_frames > 0 and self._solved_frames == len(flight.solver)
            if not solved_on_landing:
                lag_s = self._mapper.gps_lag.lag_s
                solve_flight(self._database, flight, self._survey, lag_s, self._tables.published)
            self._tables.keep_provisional()
            self._tables.drop_spare_photos(0)  # it may have better ones of earlier surveys' trees
        if flight and (self.tally.complete or self._plan.live):  # or else a later run may add frames
            flight.drop_imagery()
        if self._plan.live:  # aligning may take longer than the unit has left
            self._commit()
        alignment = align_street_surveys(self._database, [self._survey])
        self.tally.faults += alignment.faults
        adopt_added_trees(self._database)
        self._tables.drop_spare_photos(self._survey.first_sighting)
        if self.tally.skipped[ALREADY_LOGGED] and not self._record.frame_count(self._survey):
            self._record.drop_survey(self._survey)  # its frames were logged as parts of other recordings
        self._commit()
        return alignment.notes

    def _commit(self) -> None:
        commit(self._database)
        self._committed_s, self._unsaved = time.monotonic(), False
        if self.on_trees and self._tables.published:
            self.on_trees(all_trees(self._database, self._tables.published))
        self._tables.published = set()


def _comparable(settings: Any) -> dict[str, object]:
    """Sidecars may have moved with the recording, so only their names count."""
    return {key: Path(value).name if key in FILE_SETTINGS else value for key, value in settings.items()}
