"""A unit's cameras and its source of poses, open and running."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from edge.errors import InputError, TreeScoutError
from edge.inference.manifest import View
from edge.inference.models import find_model
from edge.live.config import CameraConfig, UnitConfig
from edge.live.connection import Connection
from edge.live.feed import Feed
from edge.live.placing import Placed, Placer, Unplaced
from edge.live.receiver import Receiver
from edge.live.state import LOOKS_AHEAD, CameraState, FixState, Look, Snapshot
from edge.live.video_inputs import Gstreamer, Rtsp, V4l2
from edge.live.watched_folder import WatchedFolder
from edge.telemetry.attitude import AERIAL_PITCH_DEG


@dataclass
class LiveCamera:
    name: str
    feed: Feed
    placer: Placer
    used: int = 0
    look: Look | None = None

    def state(self, now_s: float, aerial: bool) -> CameraState:
        feed, capture, fault = self.feed, self.feed.newest, self.feed.failure
        state = CameraState(
            self.name, feed.name, feed.count, feed.rate_hz, feed.age_s, used=self.used, look=self.look
        )
        if capture:
            newest, picture = capture
            lens = self.placer.lens(newest)
            placed = self.placer.place(replace(newest, moment_s=now_s) if newest.file else newest, now_s)
            if isinstance(placed, Placed):
                state, lens = replace(state, pose=placed.pose), placed.camera
                if aerial and placed.vantage(aerial).axis_pitch_deg >= AERIAL_PITCH_DEG:
                    fault = fault or LOOKS_AHEAD
            else:
                fault = fault or placed.fault
            state = replace(
                state, size=newest.size, picture=picture, lens=None if isinstance(lens, Unplaced) else lens
            )
        return replace(state, fault=fault and f"{self.name or feed.name}: {fault}")


class Sources:
    """A Unit. Making it refuses what can be refused without connecting."""

    def __init__(self, config: UnitConfig) -> None:
        self.config, self.news = config, threading.Event()
        self.receiver = _receiver(config)
        has_angles = config.telemetry is None or config.telemetry.kind == "mavlink"
        self.cameras = []
        for name, camera in config.cameras.items():
            placer = Placer(name, camera, self.receiver, has_angles)
            self.cameras.append(LiveCamera(name, _feed(camera, placer, self.news), placer))
        self.view = self._view()
        self.started_s = time.monotonic()
        # What a run adds.
        self.model: str | None = None
        self.progress_s: dict[str, float] = {}
        self.other_faults: tuple[str, ...] = ()
        self.skipped: Counter[str] = Counter()

    @property
    def connections(self) -> list[Connection]:
        return [*(camera.feed for camera in self.cameras), *filter(None, [self.receiver])]

    def snapshot(self) -> Snapshot:
        now_s, receiver = time.monotonic(), self.receiver
        cameras = tuple(camera.state(now_s, self.view == "aerial") for camera in self.cameras)
        fix = receiver.state() if receiver else FixState("the photos", cameras[0].pose, cameras[0].age_s)
        faults = *(camera.fault for camera in cameras), fix.fault, *self.other_faults
        return Snapshot(
            cameras,
            fix,
            utc_s=receiver.utc_s(now_s) if receiver else None,
            faults=tuple(filter(None, faults)),
            started_s=self.started_s,
            progress_s=min(self.progress_s.copy().values(), default=now_s),
            model=self.model,
            skipped=dict(self.skipped),
        )

    def never_worked(self) -> str | None:
        """The fault of a source that has been of no use since the start. Waiting for a fix is none."""
        now_s, receiver = time.monotonic(), self.receiver
        for camera in self.cameras:
            newest = camera.feed.newest
            placed = newest and camera.placer.place(newest[0], now_s)
            useless = not newest or (
                isinstance(placed, Unplaced) and placed.reason in ("no lens", "no pitch")
            )
            if useless and not camera.used and (fault := camera.state(now_s, False).fault):
                return fault
        return receiver.state().fault if receiver and not receiver.answered else None

    def _view(self) -> View:
        """A drone's gimbal looks ahead until it is over the site, so only --model makes one a rover's."""
        views = {view for camera in self.cameras if (view := camera.placer.view)}
        if len(views) > 1:
            raise TreeScoutError("one camera looks down and another ahead: run them apart, with a log each")
        model = self.config.settings.model
        return views.pop() if views else find_model(model).manifest.view if model else "aerial"


@contextmanager
def running(sources: Sources) -> Iterator[Sources]:
    sources.started_s = time.monotonic()
    for connection in sources.connections:
        connection.start()
    try:
        yield sources
    finally:
        for connection in sources.connections:
            connection.close()
        for connection in sources.connections:
            connection.join()


def _receiver(config: UnitConfig) -> Receiver | None:
    if config.telemetry is None:
        return None
    if config.telemetry.kind == "gpsd":
        from edge.live.gpsd import Gpsd

        return Gpsd(config.telemetry)
    from edge.live.autopilot import Autopilot  # pymavlink takes a noticeable time to load

    return Autopilot(config.telemetry)


def _feed(config: CameraConfig, placer: Placer, news: threading.Event) -> Feed:
    if config.source.kind == "v4l2":
        lens = placer.calibrated
        return V4l2(config, news, (lens.width, lens.height) if lens else None)
    if config.source.kind == "watch":
        return WatchedFolder(config, news)
    return Rtsp(config, news) if config.source.kind == "rtsp" else Gstreamer(config, news)


def refuse_missing(config: UnitConfig) -> None:
    """For a run that may give up: a device or folder that is not there needs no waiting for."""
    for camera in config.cameras.values():
        if camera.source.kind in ("v4l2", "watch") and not Path(camera.source.target).exists():
            raise InputError(
                camera.source.target, f"no such {'folder' if camera.source.kind == 'watch' else 'device'}"
            )
