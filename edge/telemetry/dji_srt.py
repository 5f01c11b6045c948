"""The subtitle files in which DJI drones log their position beside a video.

Cues that differ only in their digits have one shape, with each number in the same place. So the patterns are
matched once a shape, and NumPy reads the digits of all cues at once.
"""

import math
import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from functools import lru_cache
from pathlib import Path

import numpy as np

from edge.arrays import Floats, Ints
from edge.errors import InputError
from edge.telemetry.attitude import without_stuck_gimbal
from edge.telemetry.blocks import blocks
from edge.telemetry.clocks import zone_s
from edge.telemetry.cues import STEADY_CLOCK_S, Cues
from edge.telemetry.digits import numbers_at
from edge.telemetry.interpolation import smoothed_if_coarse
from edge.telemetry.track import FIELDS, Track

COLUMNS = (*FIELDS, "airframe_yaw_deg", "clock_s")
NUMBERS = (*COLUMNS, "hours", "minutes")  # of a cue's start, whose seconds are its time_s at first


def _patterns(*templates: str) -> tuple[re.Pattern[bytes], ...]:
    """`<name>` stands for a number, and a space for any spacing."""
    numbered = (re.sub(r"<(\w+)>", r"(?P<\1>[-+]?\\d{1,9}(?:\\.\\d+)?)", each) for each in templates)
    return tuple(re.compile(each.replace(" ", r"\s*").encode()) for each in numbered)


# A cue's dialect is the one whose first pattern it has. Every pattern ends after its number, so that a
# file cut in the middle of one gives nothing rather than a wrong value.
DIALECTS = {
    "Mavic 2 and later, Air, Mini, Neo, Avata": _patterns(
        r"\[latitude : <latitude> \] \[longt?itude : <longitude> \]",
        r"\[rel_alt : <height_m> abs_alt : <altitude_m> \]",
        r"\[altitude : <altitude_m> \]",
        r"\[gb_yaw : <yaw_deg> gb_pitch : <pitch_deg> gb_roll : <roll_deg> \]",
    ),
    "Matrice 300": _patterns(
        r"GPS \( <latitude> , <longitude> , [-+.\d]+ M \)",
        r"BAROMETER : <height_m> M",
    ),
    "Phantom, Mavic Pro, Mini 2": _patterns(
        r"(?:GPS|RTK) \( <longitude> , <latitude> , [-+.\d]+ \)",
        r"(?:BAROMETER|Hb) : <height_m>\s",
        r", H <height_m> m",
        r"F\.PRY \([^,]*,[^,]*, <airframe_yaw_deg>[^\d,)]*\)",
        r"G\.PRY \( <pitch_deg>[^\d,]*, <roll_deg>[^\d,]*, <yaw_deg>[^\d,)]*\)",
    ),
}
_SHAPE = bytes.maketrans(b"123456789", b"000000000")
_BEFORE_CUE = re.compile(rb"\n(?=0+[ \t]*\n)")
_CUE_START = re.compile(rb"(?P<hours>0{1,3}):(?P<minutes>00):(?P<time_s>00[,.]000) *-->")
_CLOCK = re.compile(r"(20\d\d)[-.](\d\d?)[-.](\d\d?) (\d\d?):(\d\d):(\d\d)(?:[,.](\d{3}))?")
_FLAT_COLOUR = re.compile(r"color_md ?: ?([\w-]{0,9}(?:log|cinelike|hlg)[\w-]{0,9})", re.IGNORECASE)


def read_srt(path: Path, video_created_s: float | None = None) -> Cues:
    return parse_subtitles(path, _texts(path), video_created_s)


def parse_subtitles(path: Path, texts: Iterable[str], video_created_s: float | None) -> Cues:
    """No dialect states its time zone, but the video's creation time in UTC reveals it."""
    parts, flat = [np.empty((0, len(COLUMNS)))], None
    for text in texts:
        flat = flat or _FLAT_COLOUR.search(text, 0, 2000)  # the profile cannot change while it records
        parts.append(_rows(text))
    rows = np.concatenate(parts)
    clock_s = rows[:, -1]
    if len(rows) and np.isnan(rows[:, 0]).all():
        rows[:, 0] = clock_s - np.fmin.reduce(clock_s)
    rows = rows[np.isfinite(rows[:, 0])]
    if (np.diff(rows[:, 0]) < -STEADY_CLOCK_S).any():
        raise InputError(path, "its cue times start again: give each video its own subtitle file")
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    lead_s, utc = _clock_lead(rows[:, -1] - rows[:, 0], video_created_s)
    cues = Track.from_rows(rows[:, : len(FIELDS)], utc)
    return Cues(
        path, smoothed_if_coarse(without_stuck_gimbal(cues, rows[:, -2])), lead_s, flat[1] if flat else None
    )


def _texts(path: Path) -> Iterator[str]:
    """Whole cues, some thousands at a time."""
    for n, block in enumerate(blocks(path, (b"\n\n", b"\n\r\n", b"\r\r"))):
        if n == 0 and b"\0" in block[:100]:
            raise InputError(path, "not UTF-8 text: use the file as the drone wrote it")
        text = block.decode("ascii", "ignore")  # all that is read of it is ASCII
        yield text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _rows(text: str) -> Floats:
    """A row of COLUMNS for each cue."""
    data = text.encode("ascii", "replace")
    shapes = _BEFORE_CUE.split(data.translate(_SHAPE))
    bounds = np.r_[0, (np.fromiter(map(len, shapes), int) + 1).cumsum()]
    distinct: dict[bytes, int] = {}
    shape_of = np.array([distinct.setdefault(shape, len(distinct)) for shape in shapes])
    layouts = np.array(list(map(_layout, distinct)))
    numbers = np.full((len(NUMBERS), len(shapes)), np.nan)
    for column in np.flatnonzero(layouts[..., 1].any(0)):
        start, length = layouts[:, column].T[:, shape_of]
        numbers[column] = numbers_at(np.frombuffer(data, np.uint8), bounds[:-1] + start, length)
    numbers[0] += numbers[-2] * 3600 + numbers[-1] * 60
    rows = numbers[: len(COLUMNS)].T

    def read_clocks(cues: Ints) -> None:
        rows[cues, -1] = [_clock_s(text[bounds[n] : bounds[n + 1]]) for n in cues.tolist()]

    # A clock that keeps step with the video at both ends is not worth reading in between.
    timed = np.flatnonzero(np.isfinite(rows[:, 0]))
    read_clocks(ends := np.r_[timed[:1], timed[-1:]])
    if not (len(ends) and np.ptp(rows[ends, -1] - rows[ends, 0]) < STEADY_CLOCK_S):
        read_clocks(np.arange(len(rows)))
    return rows


@lru_cache(maxsize=4096)
def _layout(shape: bytes) -> Ints:
    """For each of NUMBERS, where it starts, and its length or 0."""
    layout = np.zeros((len(NUMBERS), 2), int)
    dialect = next((patterns for patterns in DIALECTS.values() if patterns[0].search(shape)), ())
    for found in filter(None, (pattern.search(shape) for pattern in (_CUE_START, *dialect))):
        for name, number in found.groupdict().items():
            layout[NUMBERS.index(name)] = found.start(name), len(number)
    return layout


def _clock_s(text: str) -> float:
    if not (found := _CLOCK.search(text)):
        return math.nan
    year, month, day, hour, minute, second, milliseconds = map(int, found.groups("0"))
    try:
        return datetime(year, month, day, hour, minute, second, milliseconds * 1000, timezone.utc).timestamp()
    except ValueError:
        return math.nan


def _clock_lead(lead_s: Floats, created_s: float | None) -> tuple[Floats, bool]:
    dated = np.flatnonzero(np.isfinite(lead_s))
    if not len(dated):
        return np.full(len(lead_s), created_s or 0.0), created_s is not None
    if np.ptp(lead_s[dated]) < STEADY_CLOCK_S:
        dated = dated[:1]
    lead_s = lead_s[dated[(np.searchsorted(dated, np.arange(len(lead_s)), "right") - 1).clip(0)]]
    zone = None if created_s is None else zone_s(lead_s[0], created_s)
    return lead_s - (zone or 0), zone is not None
