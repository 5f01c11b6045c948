"""The log's record of surveys, frames and sightings, from which the map can always be made again."""

import json
import platform
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from itertools import repeat
from typing import Any

import numpy as np

from edge.arrays import Floats, Mask
from edge.geometry.camera import Camera
from edge.geometry.map_window import ORTHOMOSAIC, PIXEL_M, MapWindow
from edge.geometry.pose import ImageMotion, Pose, PosedFrame
from edge.inference.detections import Sightings
from edge.inference.model_folder import Label
from edge.inference.photos import Photo
from edge.log.photos import add_photos

_POSE = "latitude, longitude, time_s, utc, altitude_m, height_m, yaw_deg, pitch_deg, roll_deg, accuracy_m"
_MOTION = "turn_deg, motion_right, motion_forward, ties"
_FRAME = f"key, name, camera, camera_name, drop_m, spaced, {_MOTION}, {_POSE}, fault"

WINDOW_DROP_M = 1000.0  # see `_window_as_stored`
BLOCK_ROWS = 8192  # as Python objects, rows take ten times the memory


@dataclass(frozen=True)
class Survey:
    """A row of `surveys`, which schema.sql describes."""

    number: int
    key: str
    sensor: str
    first_sighting: int
    details: dict[str, Any]
    complete: bool
    solved_by: str | None


@dataclass(frozen=True)
class RecordedFrame:
    frame: PosedFrame
    sightings: Sightings
    first_sighting: int
    photographed: Mask

    def rate_crops(self, chosen: Mask) -> tuple[Floats, Mask]:
        """The mapper's callback. The stored votes stand, whichever crops it chooses now."""
        return self.sightings.votes, self.photographed


class Record:
    """Reads and writes the tables `surveys`, `cameras`, `labels`, `frames`, `sightings` and `photos`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._camera_ids: dict[Camera, int] = {}
        self._cameras: dict[int, Camera] = {}

    def surveys(self) -> list[Survey]:
        rows = self._database.execute(
            "SELECT survey, key, sensor, first_sighting, details, complete, solved_by FROM surveys ORDER BY 1"
        )
        return [
            Survey(number, key, sensor, first_sighting, json.loads(details), bool(complete), solved_by)
            for number, key, sensor, first_sighting, details, complete, solved_by in rows
        ]

    def add_survey(self, key: str, source: str, sensor: str, details: Mapping[str, object]) -> Survey:
        started = _iso_time(time.time())
        self._database.execute(
            "INSERT INTO surveys (key, source, sensor, first_sighting, started, device, details)"
            " VALUES (?,?,?,?,?,?,?)",
            (key, source, sensor, self.next_sighting(), started, platform.node(), json.dumps(details)),
        )
        return self.surveys()[-1]

    def drop_survey(self, survey: Survey) -> None:
        """Only for a survey that has no frames."""
        self._database.execute("DELETE FROM surveys WHERE survey = ?", (survey.number,))

    def mark(self, survey: Survey, complete: bool, solved_by: str | None) -> None:
        self._database.execute(
            "UPDATE surveys SET complete = ?, solved_by = ? WHERE survey = ?",
            (complete, solved_by, survey.number),
        )

    def set_started(self, survey: Survey, time_s: float) -> None:
        self._database.execute(
            "UPDATE surveys SET started = ? WHERE survey = ?", (_iso_time(time_s), survey.number)
        )

    def set_details(self, survey: Survey, details: Mapping[str, object]) -> None:
        self._database.execute(
            "UPDATE surveys SET details = ? WHERE survey = ?", (json.dumps(details), survey.number)
        )

    def labels(self) -> list[Label]:
        rows = self._database.execute("SELECT name, health, species FROM labels ORDER BY label")
        return [Label(name=name, health=health, species=species) for name, health, species in rows]

    def add_labels(self, labels: Sequence[Label]) -> None:
        known = self.labels()
        new = [label for label in dict.fromkeys(labels) if label not in known]
        rows = [(n, label.name, label.health, label.species) for n, label in enumerate(new, len(known))]
        self._database.executemany("INSERT INTO labels VALUES (?,?,?,?)", rows)

    def next_sighting(self) -> int:
        return int(self._value("SELECT coalesce(max(sighting), 0) + 1 FROM sightings"))

    def last_frame(self) -> int:
        return int(self._value("SELECT coalesce(max(frame), 0) FROM frames"))

    def add_frame(
        self,
        survey: Survey,
        frame: PosedFrame,
        sightings: Sightings,
        first_sighting: int,
        photos: Mapping[int, Photo],
    ) -> None:
        """`photos` are by the sighting's place in the frame."""
        count = len(sightings)
        number = self._database.execute(
            f"INSERT INTO frames (survey, first_sighting, sightings, {_FRAME}) VALUES (?{',?' * 23})",
            (survey.number, first_sighting, count, *self._row(frame)),
        ).lastrowid
        # For speed, no None or bytes is bound: sqlite3 would look for an adapter for each one.
        seen = {"score": sightings.score, "bearing_deg": sightings.bearing_deg, "range_m": sightings.range_m}
        if sightings.xyxy is not None:
            seen |= dict(zip(('"left"', "top", '"right"', "bottom"), sightings.xyxy.T, strict=True))
        columns = {name: values.tolist() for name, values in seen.items() if values is not None}
        ids = range(first_sighting, first_sighting + count)
        self._database.executemany(
            f"INSERT INTO sightings (sighting, frame, votes, {', '.join(columns)}) "
            f"VALUES (?,?,?{',?' * len(columns)})",
            zip(ids, repeat(number), map(bytearray, sightings.votes.astype("<f4")), *columns.values()),
        )
        if photos:
            add_photos(self._database, {ids[n]: each for n, each in photos.items()}, frame.pose.time_s)

    def replace_pose_and_camera(self, number: int, frame: PosedFrame) -> None:
        """For a calibration, which changes the camera and, through its clock, the pose."""
        self._database.execute(
            f"UPDATE frames SET (camera, {_POSE}) = (?{',?' * 10}) WHERE frame = ?",
            (self.camera_id(frame.camera), *_pose_row(frame.pose), number),
        )

    def frame(self, key: str) -> PosedFrame | None:
        row = self._database.execute(f"SELECT {_FRAME} FROM frames WHERE key = ?", (key,)).fetchone()
        return self._frame(row) if row else None

    def posed_frames(self, survey: Survey, between: tuple[int, int] = (0, 2**62)) -> dict[int, PosedFrame]:
        """By their numbers, without their sightings. `between` gives the first and last number."""
        rows = self._database.execute(
            f"SELECT frame, {_FRAME} FROM frames WHERE survey = ? AND frame BETWEEN ? AND ? ORDER BY frame",
            (survey.number, *between),
        )
        return {row[0]: self._frame(row[1:]) for row in rows}

    def each_frame(self, survey: Survey) -> Iterator[PosedFrame]:
        """In order, without their sightings."""
        query = f"SELECT {_FRAME} FROM frames WHERE survey = ? ORDER BY frame"
        return map(self._frame, self._database.execute(query, (survey.number,)))

    def cameras(self, survey: Survey) -> list[tuple[str, Camera]]:
        """The names and lenses that the survey used."""
        if survey.sensor == ORTHOMOSAIC:
            return []
        rows = self._database.execute(
            "SELECT DISTINCT camera_name, lens FROM frames JOIN cameras USING (camera) WHERE survey = ?",
            (survey.number,),
        )
        return [(name, Camera.model_validate_json(lens)) for name, lens in rows]

    def last_time_s(self, survey: Survey) -> float:
        last = self._value("SELECT max(time_s) FROM frames WHERE survey = ?", survey.number)
        return -np.inf if last is None else float(last)

    def frame_count(self, survey: Survey) -> int:
        return int(self._value("SELECT count(*) FROM frames WHERE survey = ?", survey.number))

    def frames(self, survey: Survey, after: int = 0) -> Iterator[RecordedFrame]:
        """In order, with their sightings, from the first whose number is above `after`."""
        return self._recorded("survey = ? AND frame > ? ORDER BY frame", survey.number, after)

    def recorded(self, key: str) -> RecordedFrame:
        return next(self._recorded("key = ?", key))

    def _recorded(self, where: str, *parameters: object) -> Iterator[RecordedFrame]:
        (labels,) = self._database.execute("SELECT count(*) FROM labels").fetchone()
        query = f"SELECT first_sighting, sightings, {_FRAME} FROM frames WHERE {where}"
        frames = self._database.execute(query, parameters)
        for first, count, *rest in frames:
            rows = self._database.execute(
                """SELECT score, "left", top, "right", bottom, bearing_deg, range_m, jpeg NOT NULL, votes
                FROM sightings LEFT JOIN photos USING (sighting)
                WHERE sighting >= ? AND sighting < ? ORDER BY sighting""",
                (first, first + count),
            ).fetchall()
            frame = self._frame(rest)
            numbers = np.array([row[:-1] for row in rows], float).reshape(count, 8)
            votes = unpack_votes([row[-1] for row in rows], labels)
            if frame.camera or isinstance(frame, MapWindow):
                sightings = Sightings(numbers[:, 0], votes, xyxy=numbers[:, 1:5])
            else:
                sightings = Sightings(numbers[:, 0], votes, bearing_deg=numbers[:, 5], range_m=numbers[:, 6])
            yield RecordedFrame(frame, sightings, first, numbers[:, 7] > 0)

    def _row(self, frame: PosedFrame) -> tuple[object, ...]:
        """The values of the columns in _FRAME."""
        if isinstance(frame, MapWindow):
            frame = _window_as_stored(frame)
        motion: tuple[object, ...] = (None,) * 4
        if moved := frame.motion:
            motion = (moved.turn_deg, moved.right, moved.forward, json.dumps(moved.ties))
        names = (frame.key, frame.name, self.camera_id(frame.camera), frame.camera_name)
        return (*names, frame.drop_m, frame.keyframe, *motion, *_pose_row(frame.pose), frame.fault)

    def _frame(self, row: Sequence[Any]) -> PosedFrame:
        """The inverse of `_row`."""
        key, name, camera_id, camera_name, drop_m, keyframe, turn_deg, right, forward, ties = row[:10]
        latitude, longitude, time_s, utc, *rest, fault = row[10:]
        pose, camera = Pose(latitude, longitude, time_s, bool(utc), *rest), self._camera(camera_id)
        if camera and camera_name == ORTHOMOSAIC and drop_m == WINDOW_DROP_M:
            centre = Pose(latitude, longitude, yaw_deg=pose.yaw_deg)
            size_px = camera.width, camera.height
            return MapWindow(key, name, centre, None, ORTHOMOSAIC, fault=fault, size_px=size_px)
        motion = None
        if turn_deg is not None:
            motion = ImageMotion(turn_deg, right, forward, tuple(map(tuple, json.loads(ties))))
        keyframe = None if keyframe is None else bool(keyframe)
        return PosedFrame(key, name, pose, camera, camera_name, motion, drop_m, keyframe, fault)

    def _value(self, query: str, *parameters: object) -> Any:
        return self._database.execute(query, parameters).fetchone()[0]

    def _camera(self, camera_id: int | None) -> Camera | None:
        if camera_id is None:
            return None
        if camera_id not in self._cameras:
            lens = self._value("SELECT lens FROM cameras WHERE camera = ?", camera_id)
            self._cameras[camera_id] = Camera.model_validate_json(lens)
        return self._cameras[camera_id]

    def camera_id(self, camera: Camera | None) -> int | None:
        if camera is None:
            return None
        if camera not in self._camera_ids:
            lens = camera.model_dump_json()
            self._database.execute("INSERT OR IGNORE INTO cameras (lens) VALUES (?)", (lens,))
            self._camera_ids[camera] = self._value("SELECT camera FROM cameras WHERE lens = ?", lens)
        return self._camera_ids[camera]


def _window_as_stored(window: MapWindow) -> PosedFrame:
    """Format 2 has no columns for a mosaic's window, so it holds the downward view with the same pixels."""
    (width, height), focal = window.size_px, WINDOW_DROP_M / PIXEL_M
    camera = Camera(width=width, height=height, fx=focal, fy=focal, cx=width / 2, cy=height / 2)
    pose = replace(window.pose, pitch_deg=-90.0, roll_deg=0.0)
    return PosedFrame(
        window.key, window.name, pose, camera, ORTHOMOSAIC, None, WINDOW_DROP_M, True, window.fault
    )


def unpack_votes(stored: Sequence[bytes], labels: int) -> Floats:
    """From the column `votes`. A label that was added after a sighting was stored gets no vote."""
    packed = b"".join(each.ljust(4 * labels, b"\0") for each in stored)
    return np.frombuffer(packed, "<f4").reshape(len(stored), labels)


def _iso_time(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, timezone.utc).isoformat(timespec="seconds")


def _pose_row(pose: Pose) -> list[object]:
    return [getattr(pose, name) for name in _POSE.split(", ")]


def sort_frames(database: sqlite3.Connection, survey: Survey) -> None:
    """Puts a survey's frames in time order, after a later run has filled its gaps.

    The mapper needs ids that rise with time, so frames and sightings get new ones. Solve the log again next.
    """
    frames = database.execute(
        "SELECT frame, first_sighting, sightings, spaced IS NOT 0 FROM frames WHERE survey = ?"
        " ORDER BY time_s, frame",
        (survey.number,),
    ).fetchall()
    if frames == sorted(frames):
        return
    record = Record(database)
    new_frame, new_first, latest = record.last_frame(), record.next_sighting(), 0
    database.execute("CREATE TEMP TABLE moves (old INTEGER PRIMARY KEY, new INTEGER)")
    for frame, first, count, keyframe in frames:
        new_frame += 1
        if keyframe and frame < latest:  # its motion was measured from the frame before the gap
            database.execute(
                "UPDATE frames SET (turn_deg, motion_right, motion_forward, ties) = (NULL, NULL, NULL, NULL)"
                " WHERE frame = ?",
                (frame,),
            )
        latest = frame if keyframe else latest
        database.execute(
            "UPDATE frames SET frame = ?, first_sighting = ? WHERE frame = ?", (new_frame, new_first, frame)
        )
        database.execute(
            "UPDATE sightings SET frame = ?, sighting = sighting + ? WHERE sighting >= ? AND sighting < ?",
            (new_frame, new_first - first, first, first + count),
        )
        database.executemany(
            "INSERT INTO moves VALUES (?,?)", [(first + n, new_first + n) for n in range(count)]
        )
        new_first += count
    for table in ("photos", "wide_photos", "members"):
        database.execute(
            f"UPDATE {table} SET sighting = (SELECT new FROM moves WHERE old = sighting)"
            " WHERE sighting IN (SELECT old FROM moves)"
        )
    database.execute("DROP TABLE moves")


def numbers_of(rows: sqlite3.Cursor) -> Floats:
    """A long query's result as an array of rows by columns, with NaN for NULL."""
    blocks = [np.array(block, float) for block in iter(lambda: rows.fetchmany(BLOCK_ROWS), [])]
    return np.concatenate([np.empty((0, len(rows.description))), *blocks])
