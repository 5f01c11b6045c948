"""What live cameras and receivers share: a thread that reconnects, a clock offset, and a queue of frames.

A "moment" is a time on this computer's monotonic clock, which is the only clock that cannot jump.
"""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from edge.errors import InputError, TreeScoutError
from edge.geometry.camera import Camera
from edge.geometry.pose import Pose
from edge.inference.scaling import Size
from edge.sources.frame import Picture
from edge.sources.state import Unreadable

SILENCE_S = 3.0  # a source that sends nothing for this long has frozen
RETRY_S = 0.5  # between attempts to connect
RATE_WINDOW_S = 3.0  # the rate of arrivals is measured over this long
DRIFT = 0.002  # how fast two clocks may part: a camera that calls 29.97 Hz 30 is at half of this
BACKWARDS_S = 0.5  # messages and frames are reordered by less; more is a restart
STEP_S, STEP_LASTS_S = 0.25, 5.0  # a delay this large that lasts this long is a clock step, not a queue


class SourceError(TreeScoutError):
    """Why a connection failed, with no password in it."""


class Connection(ABC):
    """A source that is read in a thread of its own, and connected again whenever it fails."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.crash: Exception | None = None
        """An unexpected exception in the reading thread, for the main thread to raise."""
        self.count = 0
        """Frames or fixes so far."""
        self._failure = "no answer yet"
        self._arrivals_s: deque[float] = deque(maxlen=512)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._read_until_closed, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()

    def join(self) -> None:
        """Waits briefly for the thread. A read from a frozen source is left to time out by itself."""
        self._thread.join(2 * RETRY_S)

    @property
    def age_s(self) -> float | None:
        """The time since the last frame or fix arrived."""
        return time.monotonic() - self._arrivals_s[-1] if self._arrivals_s else None

    @property
    def rate_hz(self) -> float:
        since_s = time.monotonic() - RATE_WINDOW_S
        recent = [each for each in list(self._arrivals_s) if each > since_s]
        return (len(recent) - 1) / (recent[-1] - recent[0]) if len(set(recent)) > 1 else 0.0

    @property
    def failure(self) -> str | None:
        """Why the source is not working now, if it is not."""
        return self._failure or None

    @abstractmethod
    def _read(self) -> None:
        """Connects, and reads until the source ends or the connection is closing."""

    def _count_arrival(self, arrived_s: float) -> None:
        self._arrivals_s.append(arrived_s)
        self.count += 1
        self._failure = ""

    def _read_until_closed(self) -> None:
        while not self._closing.is_set():
            try:
                self._read()
                if not self._closing.is_set():
                    self._failure = "the connection ended"
            except TimeoutError:
                self._failure = "no answer"
            except OSError as error:
                self._failure = error.strerror or str(error).partition("\n")[0]
            except TreeScoutError as error:
                self._failure = str(error)
            except Exception as error:  # noqa: BLE001 - raised again in the run's thread
                self.crash = error
                return
            self._closing.wait(RETRY_S)


class ClockSync:
    """Estimates the offset from a source's clock to the monotonic clock, with a minimum-delay filter.

    The message that arrives soonest after its timestamp was delayed least, so it sets the offset. Messages
    that queue up during a stall therefore do not move it.
    """

    def __init__(self) -> None:
        self._offset_s = math.inf
        self._source_s = -math.inf
        self._late_since_s = self._least_late_s = math.inf
        self._arrived_s = 0.0

    def update(self, source_s: float, arrived_s: float) -> float:
        """Takes in one message's timestamp and arrival. Returns the timestamp as a moment."""
        offset_s = arrived_s - source_s
        if source_s < self._source_s - BACKWARDS_S:
            self._offset_s, self._source_s = offset_s, source_s
        elif source_s > self._source_s:  # a source that repeats itself stays in the past
            self._offset_s = min(self._offset_s + DRIFT * (source_s - self._source_s), offset_s)
            self._source_s = source_s
            self._follow_step(offset_s, arrived_s)
        return min(self.moment_s(source_s), arrived_s)

    def moment_s(self, source_s: float) -> float:
        return source_s + self._offset_s

    def _follow_step(self, offset_s: float, arrived_s: float) -> None:
        """Adopts a later offset once messages have come steadily, and all late, for STEP_LASTS_S."""
        silence_s, self._arrived_s = arrived_s - self._arrived_s, arrived_s
        if offset_s - self._offset_s < STEP_S or silence_s > STEP_LASTS_S / 2:
            self._late_since_s = self._least_late_s = math.inf
            return
        self._late_since_s = min(self._late_since_s, arrived_s)
        self._least_late_s = min(self._least_late_s, offset_s)
        if arrived_s - self._late_since_s >= STEP_LASTS_S:
            self._offset_s = self._least_late_s
            self._late_since_s = self._least_late_s = math.inf


@dataclass(frozen=True, slots=True)
class FrameInfo:
    """Everything about a live frame except its pixels."""

    size: Size
    moment_s: float
    """When it was taken, not yet corrected for the camera's fixed delay (its mount's `clock_offset`)."""
    arrived_s: float
    quarter_turns: int = 0
    file: Path | None = None
    lens: Camera | None = None
    pose: Pose | None = None
    """`file`, `lens` and `pose` are known only for a photo in a watched folder."""
    at_shutter: bool = False
    """`moment_s` is that of the autopilot's shutter message, so the time that the file took is not in it."""


Capture: TypeAlias = tuple[FrameInfo, Picture]


class CameraFeed(Connection):
    """A live camera. It keeps only the newest frames, so that a slow survey never falls behind."""

    WAITING = 1
    """How many frames may wait. A newer one pushes out the oldest."""
    DRIVER_STAMPS = False
    """Whether its timestamps are usually the kernel's monotonic time of capture."""

    def __init__(self, name: str, frame_arrived: threading.Event) -> None:
        """`frame_arrived` is set whenever a frame arrives."""
        super().__init__(name)
        self.newest: Capture | None = None
        self.faults: deque[str] = deque(maxlen=100)
        """A message for each unreadable frame. The survey removes those that it has reported."""
        self._unreadable: Unreadable | None = None
        self._waiting: deque[Capture] = deque()
        self._dropped = 0
        self._frame_arrived, self._lock = frame_arrived, threading.Lock()

    @property
    def unreadable(self) -> Unreadable | None:
        return self._unreadable

    def refuse(self, error: InputError, arrived_s: float) -> None:
        """Counts a frame that cannot be read."""
        self.faults.append(str(error))
        self._unreadable = self._with_one_more(error, arrived_s)

    def _with_one_more(self, error: InputError, arrived_s: float) -> Unreadable:
        count = self._unreadable.count if self._unreadable else 0
        return Unreadable(count + 1, f"{Path(error.path).name}: {error.cause}", arrived_s)

    def take(self) -> tuple[Capture | None, int]:
        """The oldest waiting frame, if there is one, and how many were dropped since the last call."""
        with self._lock:
            dropped, self._dropped = self._dropped, 0
            return self._waiting.popleft() if self._waiting else None, dropped

    def _enqueue(self, info: FrameInfo, picture: Picture) -> None:
        with self._lock:
            self._waiting.append((info, picture))
            if len(self._waiting) > self.WAITING:
                self._waiting.popleft()
                self._dropped += 1
        self.newest = info, picture
        self._count_arrival(info.arrived_s)
        self._frame_arrived.set()

    def _count_dropped(self, count: int) -> None:
        with self._lock:
            self._dropped += count
