"""When a video started and how fast it plays, by its tags and its name.

The standard does not say which moment an MP4's creation time marks. Most cameras write the start. Android and
some dashcams write the end, and put the start in the file's name.
"""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from av.container import InputContainer

from edge.files.cells import EARLIEST_DATE_S, parse_time
from edge.telemetry.clocks import WIDEST_ZONE_S, ZONE_STEP_S

NAMED_TIME = re.compile(r"(20\d\d)\D?(\d\d)\D?(\d\d)\D{0,4}(\d\d)\D?(\d\d)\D?(\d\d)")
NAME_SLACK_S = 4.0  # a file is named before its first frame, and stamped after its last
SPEED_SLACK = 0.05  # a time-lapse's speed is a round figure
# A phone varies its frame rate with the light. Beyond these multiples, it changed the speed on purpose.
SLOW_MOTION, TIME_LAPSE = 0.3, 1.8


@dataclass(frozen=True)
class VideoClock:
    stamp_s: float | None = None
    """The creation time, read as UTC. None if it is absent or the clock was unset."""
    utc: bool = False
    """Whether the stamp is known to be UTC. Against the standard, many cameras write local time."""
    android: bool = False
    named_s: float | None = None
    """The time in the file's name, in an unknown zone."""
    played_s: float = 0.0
    speed: float | None = None
    """How many times faster than life it plays, if a tag or the user says."""
    silent: bool = False
    """It has no sound, as no time-lapse has."""

    @property
    def length_s(self) -> float:
        """How long it took to record."""
        return self.played_s * (self.speed or 1)

    @property
    def start_s(self) -> float | None:
        """None if there is no stamp, or if its name and its stamp are further apart than it lasts."""
        if self.stamp_s is None:
            return None
        from_end_s = self.stamp_s - self.length_s
        if self.named_s is None or abs(self.stamp_s - self.named_s) > WIDEST_ZONE_S + self.length_s:
            return from_end_s if self.android else self.stamp_s
        late_s = math.remainder(from_end_s - self.named_s, ZONE_STEP_S)
        marks_end = abs(late_s) <= NAME_SLACK_S + (SPEED_SLACK * self.length_s if self.speed else 0)
        marks_start = abs(math.remainder(self.stamp_s - self.named_s, ZONE_STEP_S)) <= NAME_SLACK_S
        if marks_end and (self.android or not marks_start):
            return from_end_s - late_s if abs(late_s) < 1 or self.speed else from_end_s
        return None if self.android and not marks_start else self.stamp_s


def read_clock(path: Path, container: InputContainer) -> VideoClock:
    # Newer FFmpeg joins the values of a repeated tag with semicolons, where older kept the last.
    tags = {name.casefold(): value.rpartition(";")[2] for name, value in container.metadata.items()}
    android, apple = (any(name.startswith(f"com.{os}.") for name in tags) for os in ("android", "apple"))
    # An iPhone sets the creation time anew when it exports a video, and keeps the start in a tag of its own.
    stamp_s = _seconds(tags.get("com.apple.quicktime.creationdate", "")) if not android else None
    named = NAMED_TIME.search(path.stem)
    stream, silent = container.streams.video[0], not container.streams.audio
    if stream.duration and stream.time_base:
        played_s = float(stream.duration * stream.time_base)
    else:
        played_s = (container.duration or 0) / 1e6
    speed = None
    with suppress(ValueError, ZeroDivisionError):
        ratio = float(stream.average_rate or 0) / float(tags.get("com.android.capture.fps", ""))
        if 0 < ratio < SLOW_MOTION or (silent and TIME_LAPSE < ratio < math.inf):
            speed = ratio
    return VideoClock(
        stamp_s=stamp_s or _seconds(tags.get("creation_time", "")),
        utc=android or apple or tags.get("encoder", "").startswith(("Lavf", "DJI")),
        android=android,
        named_s=_seconds("{}-{}-{}T{}:{}:{}".format(*named.groups())) if named else None,
        played_s=played_s,
        speed=speed,
        silent=silent,
    )


def _seconds(text: str) -> float | None:
    with suppress(ValueError):
        seconds, _ = parse_time(text)
        return seconds if seconds >= EARLIEST_DATE_S else None
    return None
