"""The GPS that dashcams and 360° cameras write inside their videos, as ExifTool reads it.

They use over a hundred layouts. ExifTool is a separate program, and is used if it is installed.
"""

import json
import math
import shutil
import subprocess
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from edge.arrays import Floats
from edge.errors import InputError
from edge.files.cells import EARLIEST_DATE_S, parse_time
from edge.telemetry.clocks import WIDEST_ZONE_S, ZONE_STEP_S
from edge.telemetry.track import Cues, Track

INSTALL = "If the camera logs GPS inside its videos, as dashcams do, install ExifTool (exiftool.org)"
TAGS = ("SampleTime", "GPSDateTime", "GPSLatitude", "GPSLongitude", "GPSAltitude", "GPSMeasureMode")
# No settings file, all timed samples, plain numbers, and each tag named with its source and its sample.
OPTIONS = ("-config", "", "-ee", "-n", "-json", "-a", "-G0:3", "-api", "LargeFileSupport=1")
LONGEST_RUN_S = 600.0  # it reads an hour of fixes in seconds
ENDS_SLACK_S = 2.5  # a fix a second, and a creation time in whole seconds
TIME_LAPSE = 1.5  # fixes that span this many times a video's length are a time-lapse's


def is_installed() -> bool:
    return shutil.which("exiftool") is not None


def read_embedded(path: Path, played_s: float, start_s: float | None, utc: bool) -> Cues | None:
    """None if there is no fix in the video. `start_s` and `utc` are what the video's own clock says."""
    rows = np.array([_row(sample) for sample in _samples(path)]).reshape(-1, len(TAGS))
    rows = rows[np.isfinite(rows[:, 2] + rows[:, 3]) & (rows[:, -1] != 0)]  # mode 0 is no fix
    if not len(rows):
        return None
    video_s, clock_s = rows[:, 0], rows[:, 1]
    if np.isnan(video_s).all():
        video_s = _timed_by_clock(path, clock_s, played_s, start_s)
    else:
        video_s = _within_samples(video_s, clock_s)
    kept = np.flatnonzero(np.isfinite(video_s))
    kept = kept[np.argsort(video_s[kept], kind="stable")]
    video_s, (_, clock_s, latitude, longitude, altitude_m, _) = video_s[kept], rows[kept].T
    dated = np.isfinite(clock_s)
    if dated.any():
        lead_s = np.interp(video_s, video_s[dated], (clock_s - video_s)[dated])
    else:
        lead_s = np.full(len(video_s), start_s or 0.0)
    place = {"latitude": latitude, "longitude": longitude, "altitude_m": altitude_m}
    return Cues(path, Track.from_columns(video_s, bool(dated.any()) or utc, **place), lead_s)


def _samples(path: Path) -> list[dict[str, object]]:
    """The tags of each timed sample. A time that ExifTool only estimated is left out."""
    command = [shutil.which("exiftool") or "exiftool", *OPTIONS, *(f"-{tag}" for tag in TAGS)]
    try:
        done = subprocess.run(
            [*command, path.absolute()], stdin=subprocess.DEVNULL, capture_output=True, timeout=LONGEST_RUN_S
        )
        (tags,) = json.loads(done.stdout.decode(errors="replace"))
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(path, f"ExifTool could not be run on it: {error}") from error
    except ValueError as error:
        cause = done.stderr.decode(errors="replace").strip()[:200] or "it printed nothing"
        raise InputError(path, f"ExifTool could not read it: {cause}") from error
    samples: dict[str, dict[str, object]] = defaultdict(dict)
    for key, value in tags.items():
        *groups, tag = key.split(":")
        if groups and groups[-1].startswith("Doc") and (groups[0], tag) != ("Composite", "GPSDateTime"):
            samples[groups[-1]].setdefault(tag, value)
    return list(samples.values())


def _row(sample: dict[str, object]) -> list[float]:
    row = [math.nan] * len(TAGS)
    for column, tag in enumerate(TAGS):
        text = str(sample.get(tag, "nan"))
        with suppress(ValueError):
            row[column] = parse_time(text.replace(":", "-", 2))[0] if tag == "GPSDateTime" else float(text)
    row[1] = row[1] if row[1] >= EARLIEST_DATE_S else math.nan
    return row


def _within_samples(video_s: Floats, clock_s: Floats) -> Floats:
    """Where a sample holds several fixes, only the first has its time. The others follow by the clock."""
    first = np.maximum.accumulate(np.where(np.isfinite(video_s), np.arange(len(video_s)), 0))
    return np.where(np.isfinite(video_s), video_s, video_s[first] + clock_s - clock_s[first])


def _timed_by_clock(path: Path, clock_s: Floats, played_s: float, start_s: float | None) -> Floats:
    """Each fix's second in the video, where the camera logs only the GPS's time."""
    if np.isfinite(clock_s).any():
        first_s, last_s = np.nanmin(clock_s), np.nanmax(clock_s)
        span_s = last_s - first_s
        if abs(span_s - played_s) <= ENDS_SLACK_S:
            return clock_s - first_s  # type: ignore[no-any-return]
        if span_s > TIME_LAPSE * played_s:
            # The last fix lasts as long as the others.
            step_s = span_s / (len(np.unique(clock_s[np.isfinite(clock_s)])) - 1)
            return (clock_s - first_s) * played_s / (span_s + step_s)  # type: ignore[no-any-return]
        if start_s is not None:  # the receiver had no lock for a part of the video
            zone_s = round((first_s + span_s / 2 - start_s - played_s / 2) / ZONE_STEP_S) * ZONE_STEP_S
            video_s: Floats = clock_s - start_s - zone_s
            inside = np.nanmin(video_s) > -ENDS_SLACK_S and np.nanmax(video_s) < played_s + ENDS_SLACK_S
            if inside and abs(zone_s) <= WIDEST_ZONE_S:
                return video_s
    cause = "nothing says at which second of it each of its GPS fixes was taken"
    raise InputError(path, f"{cause}: set the camera's clock, or give --telemetry and --clock-offset")
