"""Corrects a finished street survey's clocks and positions by what it saw, and makes the map again.

The estimators are in `mapping.clock_recovery` and `mapping.pass_alignment`. A sound survey is only read.
"""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np

from edge.arrays import Floats
from edge.geometry.geodesy import positions_at
from edge.geometry.pose import PosedFrame
from edge.log.map_tables import MapTables
from edge.log.observations import Record, Survey, numbers_of, sort_frames
from edge.log.solving import solve_again
from edge.mapping.clock_recovery import LoggedTurns, SeenTurns, clock_offset_s, turns_from_boxes, within
from edge.mapping.measurement import Observation, Trajectory
from edge.mapping.pass_alignment import (
    Drive,
    Stretch,
    clock_offset_between_passes,
    shifts_onto_earlier_passes_m,
    stretches,
)
from edge.mapping.sensors import BEARINGS, STREET
from edge.telemetry.clocks import shift_by_positions, shifted_frames
from edge.telemetry.track import FIELDS, Track

SKEW_RANGE_S = (0.3, 120.0)  # less does no harm, and more is another drive along the same route
SHORTEST_STEP_M = 1.0  # between frames whose boxes are compared: closer ones hardly turn


@dataclass
class Alignment:
    notes: list[str] = field(default_factory=list)
    """What was corrected."""
    faults: list[str] = field(default_factory=list)
    """What could not be."""


def align_street_surveys(database: sqlite3.Connection, surveys: Sequence[Survey]) -> Alignment:
    """Does nothing to a flight or an orthomosaic."""
    result = Alignment()
    for survey in surveys:
        if survey.sensor in (STREET.name, BEARINGS.name) and Record(database).frame_count(survey) > 1:
            _Aligner(database, survey, result).align()
    return result


class _Aligner:
    def __init__(self, database: sqlite3.Connection, survey: Survey, result: Alignment) -> None:
        self._database, self._record, self._survey = database, Record(database), survey
        self._result, self._changed = result, False
        self._read()

    def align(self) -> None:
        unsure: list[int] = []
        if np.isfinite(self._drive.track.time_s).all():
            self._remove_skew()
            unsure = [camera for camera in self._unset_clocks() if not self._time_by_corners(camera)]
        parts = self._stretches()
        for camera in unsure:
            sure = [each for each in range(len(self._names)) if each < camera or each not in unsure]
            if offset_s := clock_offset_between_passes(self._drive, parts, camera, sure):
                self._shift_clock(camera, offset_s, "the trees that it saw twice")
                parts = self._stretches()
        shifts_m = shifts_onto_earlier_passes_m(self._drive, parts)
        if shifts_m.any():
            self._shift_positions(shifts_m)
            parts = self._stretches()
        self._report_doubles(parts)

    def _read(self) -> None:
        where = f"FROM frames WHERE survey = {self._survey.number} ORDER BY frame"
        columns = f"frame, first_sighting, first_sighting + sightings, {', '.join(FIELDS)}"
        rows = numbers_of(self._database.execute(f"SELECT {columns} {where}"))
        names = [name for (name,) in self._database.execute(f"SELECT camera_name {where}")]
        self._names, camera = np.unique(names, return_inverse=True)
        self._numbers, first, end = rows[:, :3].astype(int).T
        self._drive = Drive(Track.from_rows(rows[:, 3:], True), camera, first, end)

    def _stretches(self) -> list[Stretch]:
        """Of the map as it is with all the corrections so far."""
        if self._changed:
            if np.isfinite(self._drive.track.time_s).all():
                sort_frames(self._database, self._survey)
            solve_again(self._database)
            self._changed = False
            self._read()
        return list(stretches(self._drive, MapTables(self._database).passes_near))

    def _unset_clocks(self) -> list[int]:
        """The cameras whose offset nobody has given or measured."""
        if self._survey.details.get("settings", {}).get("clock_offset") is not None:
            return []
        known = {name for name, lens in self._record.cameras(self._survey) if lens.mount.clock_offset}
        return [camera for camera, name in enumerate(self._names) if name not in known]

    def _track(self, camera: int) -> Track:
        return self._drive.track.take(self._drive.camera == camera)

    def _frames(self, camera: int) -> dict[int, PosedFrame]:
        frames = self._record.posed_frames(self._survey)
        return {n: frame for n, frame in frames.items() if frame.camera_name == self._names[camera]}

    def _replace(self, frames: dict[int, PosedFrame]) -> None:
        for number, frame in frames.items():
            self._record.replace_pose_and_camera(number, frame)
        self._changed = True
        self._read()

    def _note_clock(self, camera: int, offset_s: float, evidence: str) -> None:
        whose = f"the clock of camera {self._names[camera]}" if self._names[camera] else "the camera's clock"
        self._result.notes.append(f"{offset_s:+.1f} s was added to {whose}, as measured by {evidence}")

    def _remove_skew(self) -> None:
        """Cameras of a rig that are in one place at different times disagree on the time."""
        for camera in range(1, len(self._names)):
            skew_s = shift_by_positions(self._track(camera), self._track(0)) or 0.0
            if SKEW_RANGE_S[0] < abs(skew_s) < SKEW_RANGE_S[1]:
                frames = self._frames(camera)
                for n, frame in frames.items():
                    frames[n] = replace(
                        frame, pose=replace(frame.pose, time_s=(frame.pose.time_s or 0) + skew_s)
                    )
                self._replace(frames)
                self._note_clock(camera, skew_s, "its positions against the other cameras'")

    def _time_by_corners(self, camera: int) -> bool:
        """Whether the corners told how far its clock is out, which is then corrected."""
        if self._survey.sensor != STREET.name:
            return False
        logged = LoggedTurns.of(self._track(camera))
        offset_s = clock_offset_s(logged, partial(self._seen_turns, camera, logged))
        if offset_s:
            self._shift_clock(camera, offset_s, "its corners")
        return offset_s is not None

    def _seen_turns(self, camera: int, logged: LoggedTurns, spans_s: Floats) -> SeenTurns | None:
        inside = within(self._drive.track.time_s, spans_s)
        runs: dict[tuple[int, int], list[Observation]] = {}
        for start, end in np.flatnonzero(np.diff(np.r_[False, inside, False])).reshape(-1, 2).tolist():
            trajectory, view, last_s = Trajectory(STREET), 0, None
            for stored in islice(
                self._record.frames(self._survey, int(self._numbers[start]) - 1), end - start
            ):
                if stored.frame.camera_name != self._names[camera]:
                    continue
                # Frames that share a time are a panorama's views.
                view = view + 1 if stored.frame.pose.time_s == last_s else 0
                last_s = stored.frame.pose.time_s
                seen = trajectory.observe(stored.frame, stored.sightings, stored.first_sighting)
                run = runs.setdefault((start, view), [])
                if not run or seen.travelled_m - run[-1].travelled_m >= SHORTEST_STEP_M:
                    run.append(seen)
        return turns_from_boxes(list(runs.values()), logged)

    def _shift_clock(self, camera: int, offset_s: float, evidence: str) -> None:
        """The offset is kept in the camera's mount, so that `locate --camera` can replace it."""
        frames = self._frames(camera)
        shifted = shifted_frames(list(frames.values()), {self._names[camera]: offset_s})
        for n, frame in zip(frames, shifted, strict=True):
            lens = frame.camera
            if lens:
                mount = lens.mount.model_copy(update={"clock_offset": lens.mount.clock_offset + offset_s})
                lens = lens.model_copy(update={"mount": mount})
            frames[n] = replace(frame, camera=lens)
        self._replace(frames)
        self._note_clock(camera, offset_s, evidence)

    def _shift_positions(self, shifts_m: Floats) -> None:
        moved = {}
        frames = self._record.posed_frames(self._survey)
        for (n, frame), shift_m in zip(frames.items(), shifts_m, strict=True):
            if shift_m.any():
                pose = frame.pose
                latitude, longitude = positions_at((pose.latitude, pose.longitude), shift_m[None])[0]
                moved[n] = replace(frame, pose=replace(pose, latitude=latitude, longitude=longitude))
        self._replace(moved)
        self._result.notes.append(
            f"{len(moved)} frames lay up to {np.hypot(*shifts_m.T).max():.0f} m from an earlier pass along "
            "the same street, and were moved onto it. If that pass was wrong, the trees are as far out"
        )

    def _report_doubles(self, parts: list[Stretch]) -> None:
        if doubled := [part for part in parts if part.doubled]:
            pose = self._drive.track.pose(doubled[0].frames.start)
            self._result.faults.append(
                f"the passes do not align from {pose.latitude:.5f}, {pose.longitude:.5f} on, so about "
                f"{sum(part.doubled for part in doubled)} trees may be logged twice. Check the camera's "
                "clock (--clock-offset), or survey into a new log"
            )
