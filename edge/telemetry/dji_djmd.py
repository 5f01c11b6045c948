"""The positions and gimbal angles that newer DJI cameras write into a video's `djmd` track.

Each sample is a Protocol Buffers message whose schema DJI does not publish. The field numbers are those that
ExifTool's tag tables list. ExifTool itself reads nothing from a copy that was trimmed or remuxed.
"""

import math
import struct
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from edge.telemetry.attitude import without_stuck_gimbal
from edge.telemetry.track import FIELDS, Cues, Track

FieldPath = tuple[int, ...]
VARINT, DOUBLE, NESTED, FLOAT = 0, 1, 2, 5  # wire types


@dataclass(frozen=True)
class Layout:
    """Where one family of cameras keeps each message. An empty path is one that it lacks."""

    gps: FieldPath
    """Its field 1 holds the unit, the latitude and the longitude; its field 2 the altitude in millimetres."""
    height: FieldPath = ()
    airframe: FieldPath = ()
    """Roll, pitch and yaw, in tenths of a degree."""
    gimbal: FieldPath = ()
    """Pitch, roll and yaw, in tenths of a degree."""


LAYOUTS = (
    Layout((3, 3, 4), height=(3, 3, 5), airframe=(3, 3, 3), gimbal=(3, 4, 3)),  # Mavic, Air, Mini, Matrice
    Layout((3, 4, 4), height=(3, 4, 5)),  # Avata, Neo
    Layout((3, 4, 2)),  # Osmo
)


def read_djmd(path: Path, samples: Iterable[tuple[float, float, bytes]], start_s: float | None) -> Cues:
    """Samples come with their start and length. The clock is the video's, since the track's has no zone."""
    rows = np.array([(video_s, *_row(_Message(sample))) for video_s, _, sample in samples])
    rows = rows.reshape(-1, len(FIELDS) + 1)
    track = without_stuck_gimbal(Track.from_rows(rows[:, :-1], start_s is not None), rows[:, -1])
    return Cues(path, track, np.full(len(track), start_s or 0.0))


class _Message:
    """Reads fields by their numbers. A damaged message has none."""

    def __init__(self, data: bytes = b"") -> None:
        self._fields: dict[tuple[int, int], Any] = {}
        self._children: dict[int, _Message] = {}
        with suppress(DecodeError):
            fields = UnknownFieldSet(Empty.FromString(data))
            self._fields = {(field.field_number, field.wire_type): field.data for field in fields}

    def __bool__(self) -> bool:
        return bool(self._fields)

    def at(self, path: FieldPath) -> "_Message":
        if not path:
            return _Message()
        if path[0] not in self._children:
            self._children[path[0]] = _Message(self._fields.get((path[0], NESTED), b""))
        return self._children[path[0]].at(path[1:]) if path[1:] else self._children[path[0]]

    def integer(self, number: int) -> float:
        """A writer leaves out a field that is zero. NaN if the whole message is missing."""
        value = self._fields.get((number, VARINT), 0)
        return float(value - (value >> 63 << 64)) if self else math.nan

    def real(self, number: int, wire_type: int) -> float:
        if (number, wire_type) not in self._fields:
            return math.nan
        bits, value = ("<Q", "<d") if wire_type == DOUBLE else ("<I", "<f")
        return float(struct.unpack(value, struct.pack(bits, self._fields[number, wire_type]))[0])


def _row(sample: _Message) -> list[float]:
    """A Track's fields after the time, and then the airframe's yaw."""
    for layout in LAYOUTS:
        place = sample.at((*layout.gps, 1))
        degrees = 1.0 if place.integer(1) else math.degrees(1)  # its first field is 0 for radians
        latitude, longitude = place.real(2, DOUBLE) * degrees, place.real(3, DOUBLE) * degrees
        if math.isfinite(latitude + longitude):
            pitch, roll, yaw = (sample.at(layout.gimbal).integer(number) / 10 for number in (1, 2, 3))
            altitude_m = sample.at(layout.gps).integer(2) / 1000
            height_m = sample.at(layout.height).real(1, FLOAT) / 1000
            airframe_yaw = sample.at(layout.airframe).integer(3) / 10
            return [latitude, longitude, altitude_m, height_m, yaw, pitch, roll, math.nan, airframe_yaw]
    return [math.nan] * len(FIELDS)
