"""The log's record of surveys, frames and sightings, from which the map can always be made again."""

import json
import platform
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import repeat
from typing import Any

import numpy as np

from edge.arrays import Floats, Mask
from edge.frames.frame import Shot
from edge.geometry.camera import Camera
from edge.geometry.motion import ImageMotion
from edge.geometry.pose import Pose
from edge.inference.manifest import Label
from edge.mapping.sighted import Sighted

_POSE = "latitude, longitude, time_s, utc, altitude_m, height_m, yaw_deg, pitch_deg, roll_deg, accuracy_m"
_SHOT = (
    f"key, name, camera, camera_name, drop_m, spaced, turn_deg, motion_right, motion_forward, ties, {_POSE}"
)


@dataclass(frozen=True)
class Survey:
    number: int
    key: str
    sensor: str
    first_sighting: int
    details: dict[str, Any]
    complete: bool
    solved_by: str | None


@dataclass(frozen=True)
class Recorded:
    shot: Shot
    sighted: Sighted
    first_sighting: int
    photographed: Mask


class Record:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._camera_ids: dict[Camera, int] = {}
        self._cameras: dict[int, Camera] = {}

    def surveys(self) -> list[Survey]:
        rows = self._database.execute(
            "SELECT survey, key, sensor, first_sighting, details, complete, solved_by FROM surveys ORDER BY 1"
        )
        return [
            Survey(n, key, sensor, first, json.loads(text), bool(done), by)
            for n, key, sensor, first, text, done, by in rows
        ]

    def add_survey(self, key: str, source: str, sensor: str, details: Mapping[str, object]) -> Survey:
        started = _moment(time.time())
        self._database.execute(
            "INSERT INTO surveys (key, source, sensor, first_sighting, started, device, details)"
            " VALUES (?,?,?,?,?,?,?)",
            (key, source, sensor, self.next_sighting(), started, platform.node(), json.dumps(details)),
        )
        return self.surveys()[-1]

    def drop_survey(self, survey: Survey) -> None:
        """One that has no frames."""
        self._database.execute("DELETE FROM surveys WHERE survey = ?", (survey.number,))

    def mark(self, survey: Survey, complete: bool, solved_by: str | None) -> None:
        self._database.execute(
            "UPDATE surveys SET complete = ?, solved_by = ? WHERE survey = ?",
            (complete, solved_by, survey.number),
        )

    def set_started(self, survey: Survey, time_s: float) -> None:
        self._database.execute(
            "UPDATE surveys SET started = ? WHERE survey = ?", (_moment(time_s), survey.number)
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
        return int(
            self._database.execute("SELECT coalesce(max(sighting), 0) + 1 FROM sightings").fetchone()[0]
        )

    def last_frame(self) -> int:
        return int(self._database.execute("SELECT coalesce(max(frame), 0) FROM frames").fetchone()[0])

    def add_frame(
        self, survey: Survey, shot: Shot, sighted: Sighted, first_sighting: int, photos: Mapping[int, bytes]
    ) -> None:
        """`photos` are by the sighting's place in the frame."""
        count, motion = len(sighted), shot.motion
        moved = (
            (motion.turn_deg, motion.right, motion.forward, json.dumps(motion.ties))
            if motion
            else (None,) * 4
        )
        named = (shot.key, shot.name, self._camera_id(shot.camera), shot.camera_name)
        frame = self._database.execute(
            f"INSERT INTO frames (survey, first_sighting, sightings, {_SHOT}) VALUES (?{',?' * 22})",
            (
                survey.number,
                first_sighting,
                count,
                *named,
                shot.drop_m,
                shot.spaced,
                *moved,
                *_pose_row(shot.pose),
            ),
        ).lastrowid
        # Only the columns that it has, and bytearrays: sqlite3 looks for an adapter for each None or bytes.
        seen = {"score": sighted.score, "bearing_deg": sighted.bearing_deg, "range_m": sighted.range_m}
        if sighted.xyxy is not None:
            seen |= dict(zip(('"left"', "top", '"right"', "bottom"), sighted.xyxy.T, strict=True))
        columns = {name: values.tolist() for name, values in seen.items() if values is not None}
        ids = range(first_sighting, first_sighting + count)
        self._database.executemany(
            f"INSERT INTO sightings (sighting, frame, votes, {', '.join(columns)}) "
            f"VALUES (?,?,?{',?' * len(columns)})",
            zip(ids, repeat(frame), map(bytearray, sighted.votes.astype("<f4")), *columns.values()),
        )
        if photos:
            self._database.executemany(
                "INSERT INTO photos VALUES (?,?)", [(ids[n], jpeg) for n, jpeg in photos.items()]
            )

    def replace_shot(self, frame: int, shot: Shot) -> None:
        """After a calibration, which changes the camera and, through its clock, the pose."""
        self._database.execute(
            f"UPDATE frames SET (camera, {_POSE}) = (?{',?' * 10}) WHERE frame = ?",
            (self._camera_id(shot.camera), *_pose_row(shot.pose), frame),
        )

    def shot(self, key: str) -> Shot | None:
        row = self._database.execute(f"SELECT {_SHOT} FROM frames WHERE key = ?", (key,)).fetchone()
        return self._shot(row) if row else None

    def shots(self, survey: Survey) -> dict[int, Shot]:
        rows = self._database.execute(
            f"SELECT frame, {_SHOT} FROM frames WHERE survey = ? ORDER BY frame", (survey.number,)
        )
        return {row[0]: self._shot(row[1:]) for row in rows}

    def cameras(self, survey: Survey) -> list[tuple[str, Camera]]:
        rows = self._database.execute(
            "SELECT DISTINCT camera_name, lens FROM frames JOIN cameras USING (camera) WHERE survey = ?",
            (survey.number,),
        )
        return [(name, Camera.model_validate_json(lens)) for name, lens in rows]

    def last_time_s(self, survey: Survey) -> float:
        (last,) = self._database.execute(
            "SELECT max(time_s) FROM frames WHERE survey = ?", (survey.number,)
        ).fetchone()
        return -np.inf if last is None else float(last)

    def frame_count(self, survey: Survey) -> int:
        return int(
            self._database.execute(
                "SELECT count(*) FROM frames WHERE survey = ?", (survey.number,)
            ).fetchone()[0]
        )

    def frames(self, survey: Survey, after: int = 0) -> Iterator[Recorded]:
        """Those whose number is above `after`."""
        labels = len(self.labels())
        frames = self._database.execute(
            f"SELECT first_sighting, sightings, {_SHOT} FROM frames"
            " WHERE survey = ? AND frame > ? ORDER BY frame",
            (survey.number, after),
        )
        for first, count, *rest in frames:
            rows = self._database.execute(
                """SELECT score, "left", top, "right", bottom, bearing_deg, range_m, jpeg NOT NULL, votes
                FROM sightings LEFT JOIN photos USING (sighting)
                WHERE sighting >= ? AND sighting < ? ORDER BY sighting""",
                (first, first + count),
            ).fetchall()
            numbers, shot = np.array([row[:-1] for row in rows], float).reshape(count, 8), self._shot(rest)
            packed = b"".join(row[-1].ljust(4 * labels, b"\0") for row in rows)
            votes: Floats = np.frombuffer(packed, "<f4").reshape(count, labels)
            if shot.camera:
                sighted = Sighted(numbers[:, 0], votes, xyxy=numbers[:, 1:5])
            else:
                sighted = Sighted(numbers[:, 0], votes, bearing_deg=numbers[:, 5], range_m=numbers[:, 6])
            yield Recorded(shot, sighted, first, numbers[:, 7] > 0)

    def _shot(self, row: Sequence[Any]) -> Shot:
        key, name, camera, camera_name, drop_m, spaced, turn, right, forward, ties = row[:10]
        latitude, longitude, time_s, utc, *rest = row[10:]
        if camera is not None and camera not in self._cameras:
            (lens,) = self._database.execute(
                "SELECT lens FROM cameras WHERE camera = ?", (camera,)
            ).fetchone()
            self._cameras[camera] = Camera.model_validate_json(lens)
        pose = Pose(latitude, longitude, time_s, bool(utc), *rest)
        motion = (
            None if turn is None else ImageMotion(turn, right, forward, tuple(map(tuple, json.loads(ties))))
        )
        return Shot(
            key,
            name,
            pose,
            self._cameras.get(camera),
            camera_name,
            motion,
            drop_m,
            None if spaced is None else bool(spaced),
        )

    def _camera_id(self, camera: Camera | None) -> int | None:
        if camera is None:
            return None
        if camera not in self._camera_ids:
            lens = (camera.model_dump_json(),)
            self._database.execute("INSERT OR IGNORE INTO cameras (lens) VALUES (?)", lens)
            (self._camera_ids[camera],) = self._database.execute(
                "SELECT camera FROM cameras WHERE lens = ?", lens
            ).fetchone()
        return self._camera_ids[camera]


def _moment(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, timezone.utc).isoformat(timespec="seconds")


def _pose_row(pose: Pose) -> list[object]:
    return [getattr(pose, name) for name in _POSE.split(", ")]
