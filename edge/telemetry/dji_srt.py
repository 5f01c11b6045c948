"""The subtitle files in which DJI drones log their position beside a video."""

import math
import re
from array import array
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from pathlib import Path

import numpy as np

from edge.arrays import Floats
from edge.errors import InputError
from edge.files.text import refuse_huge
from edge.telemetry.attitude import without_stuck_gimbal
from edge.telemetry.clocks import zone_s
from edge.telemetry.track import FIELDS, STEADY_CLOCK_S, Cues, Track, smoothed_if_coarse

COLUMNS = (*FIELDS, "airframe_yaw_deg", "clock_s")


def _patterns(*templates: str) -> tuple[re.Pattern[str], ...]:
    """`<name>` stands for a number, and a space for any spacing."""
    numbered = (re.sub(r"<(\w+)>", r"(?P<\1>[-+]?\\d{1,9}(?:\\.\\d+)?)", each) for each in templates)
    return tuple(re.compile(each.replace(" ", r"\s*")) for each in numbered)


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
_BEFORE_CUE = re.compile(r"\n(?=\d+[ \t]*\n)")
_CUE_START = re.compile(r"(\d{1,3}):(\d\d):(\d\d[,.]\d{3}) *-->")
_CLOCK = re.compile(r"(20\d\d)[-.](\d\d?)[-.](\d\d?) (\d\d?):(\d\d):(\d\d)(?:[,.](\d{3}))?")
_FLAT_COLOUR = re.compile(r"color_md ?: ?([\w-]{0,9}(?:log|cinelike|hlg)[\w-]{0,9})", re.IGNORECASE)


def read_srt(path: Path, video_created_s: float | None = None) -> Cues:
    return parse_subtitles(path, _paragraphs(path), video_created_s)


def parse_subtitles(path: Path, texts: Iterable[str], video_created_s: float | None) -> Cues:
    """Each text holds whole cues. No dialect states its zone, but the video's creation time reveals it."""
    values, flat_colour = array("d"), None
    for text in texts:
        # The profile cannot change during a recording, so the first cues are enough.
        if len(values) < 10 * len(COLUMNS) and (found := _FLAT_COLOUR.search(text, 0, 2000)):
            flat_colour = found[1]
        for cue in _BEFORE_CUE.split(text):
            values.extend(_cue_row(cue))
    rows = np.array(values).reshape(-1, len(COLUMNS))
    if len(rows) and np.isnan(rows[:, 0]).all():  # no cue has its start, so the clock stands in
        rows[:, 0] = rows[:, -1] - np.fmin.reduce(rows[:, -1])
    rows = rows[np.isfinite(rows[:, 0])]
    if (np.diff(rows[:, 0]) < -STEADY_CLOCK_S).any():
        raise InputError(path, "its cue times start again: give each video its own subtitle file")
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    video_s, *_, airframe_yaw_deg, clock_s = rows.T
    lead_s, utc = _clock_lead(clock_s - video_s, video_created_s)
    cues = without_stuck_gimbal(Track.from_rows(rows[:, : len(FIELDS)], utc), airframe_yaw_deg)
    return Cues(path, smoothed_if_coarse(cues), lead_s, flat_colour)


def _paragraphs(path: Path) -> Iterator[str]:
    """The file's text, cut before each cue's number."""
    refuse_huge(path)
    lines: list[str] = []
    with path.open(encoding="ascii", errors="ignore") as file:  # all that is read of it is ASCII
        if "\0" in file.read(100):
            raise InputError(path, "not UTF-8 text: use the file as the drone wrote it")
        file.seek(0)
        for line in file:
            if lines and line.rstrip().isdecimal():
                yield "".join(lines)
                lines = []
            lines.append(line)
    yield "".join(lines)


def _cue_row(cue: str) -> list[float]:
    """A value for each of COLUMNS, or NaN."""
    values = {"clock_s": _clock_s(cue)}
    if start := _CUE_START.search(cue):
        values["time_s"] = int(start[1]) * 3600 + int(start[2]) * 60 + float(start[3].replace(",", "."))
    dialect = next((patterns for patterns in DIALECTS.values() if patterns[0].search(cue)), ())
    for pattern in dialect:
        if found := pattern.search(cue):
            values |= {name: float(number) for name, number in found.groupdict().items()}
    return [values.get(name, math.nan) for name in COLUMNS]


def _clock_s(text: str) -> float:
    if not (found := _CLOCK.search(text)):
        return math.nan
    year, month, day, hour, minute, second, milliseconds = map(int, found.groups("0"))
    try:
        return datetime(year, month, day, hour, minute, second, milliseconds * 1000, timezone.utc).timestamp()
    except ValueError:
        return math.nan


def _clock_lead(lead_s: Floats, created_s: float | None) -> tuple[Floats, bool]:
    """What to add to each cue's start to get the clock's time, and whether that is UTC."""
    dated = np.flatnonzero(np.isfinite(lead_s))
    if not len(dated):
        return np.full(len(lead_s), created_s or 0.0), created_s is not None
    if abs(lead_s[dated[-1]] - lead_s[dated[0]]) < STEADY_CLOCK_S:  # the clock keeps step with the video
        dated = dated[:1]
    lead_s = lead_s[dated[(np.searchsorted(dated, np.arange(len(lead_s)), "right") - 1).clip(0)]]
    zone = None if created_s is None else zone_s(lead_s[0], created_s)
    return lead_s - (zone or 0), zone is not None
