"""The positions, tilt, lens and colour profile that a GoPro writes into its videos.

They are in GPMF, GoPro's metadata format: nested items of a four-letter key, a type, a size and a count.
"""

import math
import struct
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from edge.arrays import Floats
from edge.errors import InputError
from edge.geometry.camera import Camera
from edge.telemetry.clocks import YEAR_2000_S
from edge.telemetry.track import NO_FIX, STEADY_CLOCK_S, Cues, NoPositionError, PoseTable, Track

MAX_RAW_BYTES = 500_000_000  # some fifteen hours
LEAST_FIX, WORST_DILUTION = 2, 50.0  # short of these it repeats its last position, even from another day
STEEP_DEG = 60.0  # nearer the vertical, gravity says little about roll

HEADER = struct.Struct(">4scBH")
NESTED, STRUCTURE = b"\0", b"?"
NUMBERS = dict(
    zip(b"bBsSlLjJfd", ("i1", "u1", ">i2", ">u2", ">i4", ">u4", ">i8", ">u8", ">f4", ">f8"), strict=True)
)


class GpmfItem(NamedTuple):
    type: bytes
    size: int
    """Of one sample."""
    data: bytes


GpmfItems: TypeAlias = dict[bytes, GpmfItem]


def read_gopro(path: Path, payloads: Iterable[tuple[float, float, bytes]], settings: GpmfItems) -> Cues:
    """From the metadata track's payloads, each with its start and length in seconds of the video."""
    fixes, tilts = [np.empty((0, 5))], [np.empty((0, 4))]
    for start_s, length_s, payload in payloads:
        streams = list(gpmf_streams(payload))
        fixes.append(_timed(_fixes(streams, length_s), start_s, length_s))
        tilts.append(_timed(_gravity(streams), start_s, length_s))
    video_s, clock_s, *place = np.concatenate(fixes).T
    tilt = np.concatenate(tilts)
    if not len(video_s):  # a model with no receiver still has its tilt
        video_s, (clock_s, *place) = tilt[:, 0], np.full((4, len(tilt)), np.nan)
    lead_s = _lead_s(video_s, clock_s - video_s)
    track = _track(video_s, place, lead_s is not None)
    if len(tilt):
        pitch_deg, roll_deg = (np.interp(video_s, tilt[:, 0], angle) for angle in _tilt_deg(tilt[:, 1:]))
        track = replace(track, pitch_deg=pitch_deg, roll_deg=roll_deg)
    colour = _text(settings, b"PTCL")
    flat = f"GoPro {colour.title()}" if "FLAT" in colour.upper() or "LOG" in colour.upper() else None
    return Cues(path, track, np.zeros(len(track)) if lead_s is None else lead_s, flat, clock_s)


def read_gpmf(path: Path) -> PoseTable:
    """A metadata track that was saved by itself, which has only the receiver's clock."""
    if path.stat().st_size > MAX_RAW_BYTES:
        raise InputError(path, f"larger than {MAX_RAW_BYTES:,} bytes: give the video itself")
    streams = [each for each in gpmf_streams(path.read_bytes()) if b"GPS5" in each or b"GPS9" in each]
    streams = [each for each in streams if b"GPS9" in each] or streams
    spans_s = np.diff([_stamp_s(each) for each in streams], append=np.nan)
    parts = [
        _fixes([each], min(span_s, 1.1) if span_s > 0 else 1.0)
        for each, span_s in zip(streams, spans_s[: len(streams)], strict=True)
    ]
    clock_s, *place = np.concatenate([np.empty((0, 4)), *parts]).T
    track = _track(clock_s, place, True)
    if not track.placed.any():
        raise NoPositionError(path, NO_FIX)
    return PoseTable.of(track)


def gopro_lens(settings: GpmfItems, size: tuple[int, int]) -> Camera | None:
    """From the diagonal field of view. SuperView and HyperView are stretched, and fit no lens model."""
    half = math.radians(_number(settings, b"ZFOV")) / 2
    style, (width, height) = _text(settings, b"VFOV"), size
    if style not in ("L", "W") or not 0.1 < half < (1.4 if style == "L" else 2):
        return None
    focal = math.hypot(width, height) / 2 / (math.tan(half) if style == "L" else half)
    lens = Camera(width=width, height=height, fx=focal, fy=focal, cx=width / 2, cy=height / 2)
    return lens if style == "L" else lens.model_copy(update={"model": "fisheye"})


def _timed(samples: Floats, start_s: float, length_s: float) -> Floats:
    """Puts a column of times before a payload's samples, which are spread evenly over it."""
    return np.column_stack([start_s + length_s * np.arange(len(samples)) / len(samples), samples])


def _track(time_s: Floats, place: list[Floats], utc: bool) -> Track:
    return Track.from_columns(time_s, utc, latitude=place[0], longitude=place[1], altitude_m=place[2])


def _having(streams: list[GpmfItems], key: bytes) -> GpmfItems:
    return next((stream for stream in streams if key in stream), {})


def _fixes(streams: list[GpmfItems], length_s: float) -> Floats:
    """Rows of UTC, latitude, longitude and altitude, all NaN without a lock."""
    if len(rows := _samples(_having(streams, b"GPS9"), b"GPS9", 9)):
        clock_s, dilution, fix = YEAR_2000_S + rows[:, 5] * 86400 + rows[:, 6], rows[:, 7], rows[:, 8]
    else:
        stream = _having(streams, b"GPS5")
        rows = _samples(stream, b"GPS5", 5)
        clock_s = _stamp_s(stream) + length_s * np.arange(len(rows)) / len(rows)
        dilution, fix = np.array([[_number(stream, b"GPSP") / 100], [_number(stream, b"GPSF")]])
    locked = (fix >= LEAST_FIX) & ~(dilution > WORST_DILUTION)
    return np.where(locked[:, None], np.column_stack([clock_s, rows[:, :3]]), np.nan)


def _stamp_s(stream: GpmfItems) -> float:
    try:
        stamp = datetime.strptime(_text(stream, b"GPSU"), "%y%m%d%H%M%S.%f")
    except ValueError:
        return math.nan
    return stamp.replace(tzinfo=timezone.utc).timestamp()


def _lead_s(video_s: Floats, leads_s: Floats) -> Floats | None:
    """How far the clock is ahead of the video: the median, since stamps jitter, except in a time-lapse."""
    dated = np.isfinite(leads_s)
    if not dated.any():
        return None
    usual_s = np.median(leads_s[dated])
    if np.percentile(np.abs(leads_s[dated] - usual_s), 75) < STEADY_CLOCK_S:
        return np.full(len(video_s), usual_s)
    return np.interp(video_s, video_s[dated], leads_s[dated])


def _gravity(streams: list[GpmfItems]) -> Floats:
    """Gravity along the picture's right, down and forward. Stabilisation turns those from the body's axes."""
    gravity = _samples(_having(streams, b"GRAV"), b"GRAV", 3)
    turns = _samples(_having(streams, b"IORI"), b"IORI", 4)
    if len(turns) == len(gravity) and (np.abs(turns) <= 1.01).all() and (np.abs(gravity) <= 2).all():
        twice = 2 * np.cross(turns[:, 1:], gravity)
        gravity = gravity + turns[:, :1] * twice + np.cross(turns[:, 1:], twice)
    length = np.linalg.norm(gravity.clip(-9, 9), axis=1)
    known: Floats = gravity[(length > 0.5) & (length < 2)]  # some firmware writes only zeros
    return known


def _tilt_deg(gravity: Floats) -> tuple[Floats, Floats]:
    right, down, forward = gravity.T
    pitch = -np.degrees(np.arctan2(forward, np.hypot(right, down)))
    # A camera on its side or upside down sets its own picture upright.
    roll = (np.degrees(np.arctan2(right, down)) + 45) % 90 - 45
    return pitch, np.where(np.abs(pitch) > STEEP_DEG, 0.0, roll)


def gpmf_streams(payload: bytes) -> Iterator[GpmfItems]:
    """The items of each device, and of each of its streams. Damage ends the level that it is in."""
    for key, device in _items(payload):
        if key == b"DEVC":
            inside = list(_items(device.data))
            yield dict(inside)
            yield from (dict(_items(item.data)) for key, item in inside if key == b"STRM")


def _text(items: GpmfItems, key: bytes) -> str:
    return items[key].data.decode("latin-1").strip("\0 ") if key in items else ""


def _number(items: GpmfItems, key: bytes) -> float:
    """NaN where there is none."""
    values = _values(items, key).ravel()
    return float(values[0]) if len(values) else np.nan


def _samples(items: GpmfItems, key: bytes, width: int) -> Floats:
    """A row for each sample, scaled. No rows if the item is missing, or has fewer than `width` values."""
    values, scale = _values(items, key), _values(items, b"SCAL").ravel()
    if values.shape[1] < width or len(scale) not in (1, values.shape[1]) or not scale.all():
        return np.empty((0, width))
    with np.errstate(all="ignore"):
        return (values / scale)[:, :width]


def _items(data: bytes) -> Iterator[tuple[bytes, GpmfItem]]:
    at = 0
    while at + HEADER.size <= len(data):
        key, kind, size, count = HEADER.unpack_from(data, at)
        at += HEADER.size
        if not key.isalnum() or (at + size * count > len(data) and kind != NESTED):
            return
        yield key, GpmfItem(kind, size, data[at : at + size * count])
        at += (size * count + 3) & ~3


def _values(items: GpmfItems, key: bytes) -> Floats:
    item = items.get(key)
    letters = b"" if item is None else _text(items, b"TYPE").encode() if item.type == STRUCTURE else item.type
    if item and item.size and letters and all(letter in NUMBERS for letter in letters):
        layout = np.dtype(",".join(NUMBERS[letter] for letter in letters))
        if item.size % layout.itemsize == 0:
            values = np.frombuffer(item.data, layout)
            columns = np.column_stack([values[name] for name in layout.names]) if layout.names else values
            with np.errstate(invalid="ignore"):
                return columns.astype(float).reshape(-1, item.size // layout.itemsize * len(letters))
    return np.empty((0, 0))
