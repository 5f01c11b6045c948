"""The subtitle files in which DJI drones log their position beside a video."""

import math
import re
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path

import numpy as np

from edge.arrays import Floats
from edge.errors import InputError
from edge.telemetry.attitude import without_stuck_gimbal
from edge.telemetry.clocks import zone_s
from edge.telemetry.interpolation import poses_at, smoothed_if_coarse
from edge.telemetry.track import FIELDS, NoPositionError, Track

MAX_FILE_BYTES = 300_000_000  # two hours at 60 cues a second, in the wordiest dialect
STEADY_CLOCK_S = 2.0  # more drift between clock and video is a joined, slowed or time-lapse recording


def _patterns(*templates: str) -> tuple[re.Pattern[str], ...]:
    """`<name>` stands for a number, and a space for any spacing."""
    numbered = (re.sub(r"<(\w+)>", r"(?P<\1>[-+]?\\d{1,9}(?:\\.\\d+)?)", each) for each in templates)
    return tuple(re.compile(each.replace(" ", r"\s*")) for each in numbered)


# A cue's dialect is the first whose first pattern it has. Every pattern ends after its number, so that a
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
_CUE_NUMBER = re.compile(r"\n\d+[ \t]*\n")
_CUE_START = re.compile(r"(\d{1,3}):(\d\d):(\d\d)[,.](\d{3}) *-->")
_CLOCK = re.compile(r"(20\d\d)[-.](\d\d?)[-.](\d\d?) (\d\d?):(\d\d):(\d\d)(?:[,.](\d{3}))?")


@dataclass(frozen=True)
class Subtitles:
    cues: Track
    """Timed in seconds of the video."""
    lead_s: Floats
    """For each cue, what to add to its time to get the clock's; zero if nothing tells the time."""

    @property
    def track(self) -> Track:
        return replace(self.cues, time_s=self.cues.time_s + self.lead_s)

    def at(self, video_s: Floats) -> Track:
        """The poses at some seconds of the video, timed by the clock."""
        cue = (np.searchsorted(self.cues.time_s, video_s, "right") - 1).clip(0)
        return replace(poses_at(self.cues, video_s), time_s=video_s + self.lead_s[cue])


def read_srt(path: Path, video_created_s: float | None = None) -> Subtitles:
    """No dialect states its time zone, but the video's creation time in UTC reveals it."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(path, f"larger than {MAX_FILE_BYTES:,} bytes, which no drone's subtitles are")
    text = path.read_text(encoding="utf-8-sig", errors="replace")  # all that is read of it is ASCII
    if "\0" in text[:100]:
        raise InputError(path, "not UTF-8 text: use the file as the drone wrote it")
    rows = np.array([_cue(cue) for cue in _CUE_NUMBER.split(f"\n{text}")])
    clock_s = rows[:, -1]
    if np.isnan(rows[:, 0]).all():
        rows[:, 0] = clock_s - np.fmin.reduce(clock_s)
    rows = rows[np.isfinite(rows[:, 0])]
    if (np.diff(rows[:, 0]) < -STEADY_CLOCK_S).any():
        raise InputError(path, "its cue times start again: give each video its own subtitle file")
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    lead_s, utc = _clock_lead(rows[:, -1] - rows[:, 0], video_created_s)
    cues = Track.from_rows(rows[:, : len(FIELDS)], utc)
    if not cues.placed.any():
        raise NoPositionError(path, "no cue has a position: the drone had no GPS fix, or does not log it")
    return Subtitles(smoothed_if_coarse(without_stuck_gimbal(cues, rows[:, -2])), lead_s)


def _cue(text: str) -> list[float]:
    """The values of FIELDS, then the airframe's yaw and the clock."""
    values: dict[str, str | float] = {}
    for position, *others in DIALECTS.values():
        if found := position.search(text):
            values.update(found.groupdict())
            for pattern in others:
                if found := pattern.search(text):
                    values.update(found.groupdict())
            break
    if start := _CUE_START.search(text):
        hours, minutes, seconds, milliseconds = map(int, start.groups())
        values["time_s"] = hours * 3600 + minutes * 60 + seconds + milliseconds / 1000
    return [*(float(values.get(field, math.nan)) for field in (*FIELDS, "airframe_yaw_deg")), _clock_s(text)]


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
