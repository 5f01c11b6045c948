"""What a live unit does between frames: it logs its route, warns of faults, and announces sick trees."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from edge.errors import TreeScoutError
from edge.geometry.geodesy import step_m
from edge.geometry.pose import Pose
from edge.log.solving import NoTimeError
from edge.log.summary import MOST_FAULTS, Progress
from edge.log.writer import SurveyWriter
from edge.sources.frame import Frame, Item, SourceInfo
from edge.sources.live import LiveSource
from edge.sources.state import FixState
from edge.unit.alerts import Announcer
from edge.unit.config import UnitConfig
from edge.unit.status import Observer

REVIEW_S = 0.25  # how often the devices' faults are looked at
LASTING_S = 2.0  # a briefer fault, such as a source that is still connecting, is not worth a line
LANDED_S = 10.0  # with no new keyframe, after which a drone's flight is solved
ROUTE_STEP_M = 5.0
PARKED_M_S = 0.5  # a receiver's position wanders at a standstill, but its speed hardly does
ROUTE_DELAY_S = 3.0  # the frames of a stretch are logged first, so that it never looks like a gap

_log = logging.getLogger("treescout")


class RouteRecorder:
    """Chooses the points of the route from the receiver's fixes. It does no I/O."""

    def __init__(self) -> None:
        self._last: Pose | None = None
        self._waiting: deque[tuple[float, Pose]] = deque()

    def due(self, fix: FixState, now_s: float) -> list[Pose]:
        """Takes in the present fix, and returns the points that are to be logged now."""
        if fix.pose and self._has_moved(fix.pose, fix.speed_m_s):
            self._last = fix.pose
            self._waiting.append((now_s + ROUTE_DELAY_S, fix.pose))
        count = sum(due_s <= now_s for due_s, _ in self._waiting)
        return [self._waiting.popleft()[1] for _ in range(count)]

    def _has_moved(self, pose: Pose, speed_m_s: float | None) -> bool:
        if (last := self._last) is None:
            return True
        moved_m = math.hypot(*step_m(last.latitude, last.longitude, pose.latitude, pose.longitude))
        return moved_m >= ROUTE_STEP_M and (speed_m_s is None or speed_m_s >= PARKED_M_S)


class Supervisor:
    """The pipeline's `Monitor` for a live survey. It runs in the mapper's thread."""

    def __init__(
        self, source: LiveSource, config: UnitConfig, observers: Sequence[Observer], progress: Progress | None
    ) -> None:
        self._source, self._devices, self._config = source, source.devices, config
        self._observers, self._progress = observers, progress
        self._announcer, self._route, self._reviewed_s = Announcer(), RouteRecorder(), 0.0
        self._mapped_s = math.inf
        self._fault_since_s: dict[str, float] = {}
        self._reported: set[str] = set()

    @contextmanager
    def watching(self, writer: SurveyWriter, info: SourceInfo) -> Iterator[None]:
        self._writer = writer
        # The page must read the log that is written, which is another if a program holds the first.
        self._devices.config = self._config.model_copy(update={"log": writer.log})
        with ExitStack() as stack:
            for observer in self._observers:
                stack.enter_context(observer(self._devices))
            for fault in writer.tally.faults:
                _log.warning("Warning: %s", fault)
            if self._config.announce:
                writer.on_trees = self._announcer.note
            yield

    def after(self, item: Item, took_s: float) -> None:
        if isinstance(item, Frame):
            self._source.mapped(took_s)
            self._mapped_s = time.monotonic()
        elif time.monotonic() - self._mapped_s > LANDED_S:
            self._writer.land(partial(self._while_landed, self._frames_taken()))
        now_s = self._devices.progress_s["mapper"] = time.monotonic()
        receiver = self._devices.receiver
        if receiver and (text := self._announcer.due(now_s)):
            receiver.announce(text)
        if now_s - self._reviewed_s >= REVIEW_S:
            self._reviewed_s = now_s
            self._review(now_s)
            if receiver:
                for pose in self._route.due(receiver.state(), now_s):
                    self._writer.add_route_point(pose)
            if self._progress:
                self._progress(self._writer.tally.done, 0)

    def _frames_taken(self) -> int:
        return sum(camera.used for camera in self._devices.cameras)

    def _while_landed(self, frames_taken: int) -> None:
        self._devices.progress_s["mapper"] = time.monotonic()
        if self._frames_taken() > frames_taken:
            raise NoTimeError

    def _review(self, now_s: float) -> None:
        """Raises if a device's thread has crashed, or if a run that may give up has waited long enough."""
        devices, keeper, give_up_s = self._devices, self._source.keeper, self._config.give_up_s
        for connection in devices.connections:
            if connection.crash:
                raise connection.crash
        full = None if self._writer.disk.room_for_photos else "the disk is nearly full: trees get no photo"
        devices.disk_fault, devices.keeping_fault = full, keeper.fault if keeper else None
        self._report(devices.snapshot().faults, now_s)
        if give_up_s and now_s - devices.started_s > give_up_s and (fault := devices.never_worked()):
            raise TreeScoutError(fault)

    def _report(self, faults: Sequence[str], now_s: float) -> None:
        """Warns once of each fault that lasts, and keeps it for the summary."""
        self._fault_since_s = {fault: self._fault_since_s.get(fault, now_s) for fault in faults}
        in_summary = self._writer.tally.faults
        for fault, since_s in self._fault_since_s.items():
            if now_s - since_s >= LASTING_S and fault not in self._reported:
                self._reported.add(fault)
                _log.warning("Warning: %s", fault)
                if fault not in in_summary and len(in_summary) < MOST_FAULTS:
                    in_summary.append(fault)
        if self._reported and not faults:
            self._reported.clear()
            _log.warning("All sources are working again")
