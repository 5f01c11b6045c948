"""A unit's cameras and its receiver of poses: opening them, giving each frame a pose, and their state."""

import math
import statistics
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Generic, TypeVar

from edge.errors import InputError, TreeScoutError
from edge.geometry.camera import Camera, Mount, Rig, read_rig
from edge.geometry.pose import Pose, View
from edge.inference.model_folder import find_model
from edge.inference.scaling import Size
from edge.sources.connection import CameraFeed, Connection, FrameInfo
from edge.sources.live_config import CameraConfig, LiveConfig
from edge.sources.preparation import ViewGeometry
from edge.sources.reader import NO_LENS, chosen_lens
from edge.sources.receiver import Receiver, pose_of
from edge.sources.state import CameraState, DetectedFrame, FixState, Snapshot
from edge.sources.stream import GstreamerStream, RtspStream, V4l2Stream
from edge.sources.watched_folder import WatchedFolder
from edge.telemetry.attitude import AERIAL_PITCH_DEG, NO_PITCH, on_airframe, view_of
from edge.telemetry.live_track import CourseFilter, Fix
from edge.telemetry.shutters import ShutterMatcher

NO_POSITION = "no position"
CLOCK_OFFSETS_S = (-30.0, 1.0)  # from the slowest tethered camera to the slowest receiver
TIMED_FRAMES = 9  # the detector's pace is their median, so that one slow frame does not count

Config = TypeVar("Config", bound=LiveConfig)


@dataclass(frozen=True, slots=True)
class Posed:
    """A live frame's pose and lens."""

    pose: Pose
    camera: Camera
    final: bool
    """Otherwise it is a forecast, which the next fix will replace."""

    def view(self, aerial: bool) -> ViewGeometry:
        return ViewGeometry(self.camera, self.pose.pitch_deg or 0.0, self.pose.roll_deg or 0.0, aerial)

    @property
    def looks_down(self) -> bool:
        return view_of(self.view(aerial=True).axis_pitch_deg) == "aerial"


@dataclass(frozen=True, slots=True)
class Unposed:
    """Why a live frame has no pose or lens."""

    reason: str
    fault: str | None = None
    """Where the cause is this camera's, and someone must mend it."""


class Georeferencer:
    """Gives one camera's frames their lens and pose, from whatever the unit has. It reads only camera.toml.

    The angles come from a gimbal, from the airframe and the camera's mount on it, or, for a level vehicle,
    from the direction of travel and --pitch. Without a receiver, photos bring their own poses.
    """

    def __init__(self, name: str, config: CameraConfig, receiver: Receiver | None, has_angles: bool) -> None:
        self._settings, self._receiver, self._course = config.settings, receiver, CourseFilter()
        self._mounting = config.mounting if has_angles else "level"
        self._rig, self.calibrated = None, None
        if path := self._settings.camera:
            if not path.is_file():
                raise InputError(path, "no such file")
            self.calibrated = read_rig(path).camera(name)
            self._rig = Rig(path, {"": self.calibrated})
        mount = self.calibrated.mount if self.calibrated else Mount()
        given_s = self._settings.clock_offset
        self._offset_s = mount.clock_offset + (given_s or 0.0)
        self.delay_known = given_s is not None or "clock_offset" in mount.model_fields_set
        delay_s = -self._offset_s if self._offset_s < 0 else None
        self._shutters = ShutterMatcher(receiver.shutters, delay_s) if receiver else None
        # The log keeps the offset that was applied, which a later calibration starts from.
        self._mount = mount.model_copy(update={"clock_offset": self._offset_s})
        self._on_airframe = on_airframe(self._mount, self._settings)
        self._lens = lru_cache(8)(self._fitted_lens)
        if fault := self._settings_fault(config):
            raise TreeScoutError(f"{name or config.source}: {fault}")

    def _settings_fault(self, config: CameraConfig) -> str:
        earliest_s, latest_s = CLOCK_OFFSETS_S
        if not earliest_s <= self._offset_s <= latest_s:
            limits = f"from {earliest_s:g} to {latest_s:g} s"
            return f"a live camera's clock offset is minus its delay: {limits}, not {self._offset_s:g}"
        lacking = []
        lacks_pitch = {"level": self._settings.pitch is None, "airframe": self._on_airframe is None}
        if self._receiver is not None and lacks_pitch.get(self._mounting):
            lacking.append(NO_PITCH)
        if config.source.kind != "watch" and not self._rig and self._settings.fov is None:
            lacking.append(NO_LENS)
        return "; and ".join(lacking)

    @property
    def view(self) -> View | None:
        """By the settings alone. None where only a gimbal or the photos will tell."""
        pitch_given = self._settings.pitch is not None
        steep_mount = abs(self._mount.pitch) > -AERIAL_PITCH_DEG
        if self._mounting == "level" and self._settings.pitch is not None:
            pitch_deg, mount = self._settings.pitch, self._mount
        elif self._on_airframe and (pitch_given or steep_mount or self._mounting == "airframe"):
            pitch_deg, mount = 0.0, self._on_airframe
        else:
            return None
        return view_of(mount.axis_pitch_deg(pitch_deg, 0))

    def moment_s(self, capture: FrameInfo) -> float:
        """When the frame was taken, on the monotonic clock."""
        return capture.moment_s + self._applied_offset_s(capture)

    def _applied_offset_s(self, capture: FrameInfo) -> float:
        """After a shutter message, only the camera's lag behind its trigger is left to correct."""
        return max(self._offset_s, 0.0) if capture.at_shutter else self._offset_s

    def lens(self, capture: FrameInfo) -> Camera | Unposed:
        return self._lens(capture.size, capture.quarter_turns, capture.lens)

    def pose(self, capture: FrameInfo, now_s: float) -> Posed | Unposed:
        """As well as is known now. Ask again until the answer is final."""
        posed = self._pose(capture, now_s)
        if isinstance(posed, Unposed) or not capture.at_shutter:
            return posed
        mount = posed.camera.mount.model_copy(update={"clock_offset": self._applied_offset_s(capture)})
        return replace(posed, camera=posed.camera.model_copy(update={"mount": mount}))

    def _pose(self, capture: FrameInfo, now_s: float) -> Posed | Unposed:
        camera = self.lens(capture)
        if isinstance(camera, Unposed):
            return camera
        if self._receiver:
            return self._from_receiver(self._receiver, self.moment_s(capture), now_s, camera)
        if capture.pose:
            return self._completed(capture.pose, camera, final=True)
        return Unposed(NO_POSITION, "its photos have no GPS position: give --telemetry")

    def in_sequence(self, capture: FrameInfo) -> FrameInfo:
        """Call it for each frame in turn. It adds what a photo's place in the series tells.

        That is its shutter's moment or, for one with a position but no yaw, the way that it came.
        """
        if self._shutters and capture.file:
            moment_s = self._shutters.match(capture.moment_s, capture.arrived_s)
            if moment_s is not None:
                self.delay_known = True
                return replace(capture, moment_s=moment_s, at_shutter=True)
        pose = capture.pose
        if self._receiver or pose is None or pose.yaw_deg is not None:
            return capture
        heading_deg = self._course.update(Fix(capture.moment_s, pose.latitude, pose.longitude)).heading_deg
        yaw_deg = None if math.isnan(heading_deg) else (heading_deg + (self._settings.facing or 0)) % 360
        return replace(capture, pose=replace(pose, yaw_deg=yaw_deg))

    def _from_receiver(
        self, receiver: Receiver, moment_s: float, now_s: float, camera: Camera
    ) -> Posed | Unposed:
        fix, final = receiver.fixes.at(moment_s, now_s)
        if fix is None:
            return Unposed(NO_POSITION)
        time_s = receiver.utc_s(moment_s)
        aims = receiver.airframe if self._mounting == "airframe" else receiver.aims
        if self._mounting == "level" or (self._mounting == "auto" and aims.latest is None):
            yaw_deg = fix.heading_deg + (self._settings.facing or 0)
            return self._completed(pose_of(fix, time_s, yaw_deg), camera, final)
        aim, aim_final = aims.at(moment_s, now_s)
        if aim is None or (aim.airframe and self._mounting == "gimbal"):
            silent = "airframe's attitude" if aims.latest and aims.latest.airframe and not aim else "gimbal"
            return Unposed("no angles", f"no reports of the {silent}")
        pose = pose_of(fix, time_s, aim.yaw_deg, aim.pitch_deg, aim.roll_deg)
        if not aim.airframe:
            return self._completed(pose, camera, final and aim_final)
        if self._on_airframe is None:
            return Unposed("no pitch", f"no gimbal reports, so {NO_PITCH}")
        return Posed(pose, camera.model_copy(update={"mount": self._on_airframe}), final and aim_final)

    def _completed(self, pose: Pose, camera: Camera, final: bool) -> Posed | Unposed:
        """--pitch overrides the pose's own, and an unknown roll is zero."""
        pitch_deg = pose.pitch_deg if self._settings.pitch is None else self._settings.pitch
        if pitch_deg is None:
            return Unposed("no pitch", NO_PITCH)
        if pose.yaw_deg is None:
            return Unposed("no heading")
        return Posed(replace(pose, pitch_deg=pitch_deg, roll_deg=pose.roll_deg or 0.0), camera, final)

    def _fitted_lens(self, size: Size, quarter_turns: int, own: Camera | None) -> Camera | Unposed:
        try:
            lens = chosen_lens(size, quarter_turns, own, self._rig, self._settings)
        except InputError as error:
            return Unposed("no lens", str(error))
        return lens.model_copy(update={"mount": self._mount}) if lens else Unposed("no lens", NO_LENS)


@dataclass
class LiveCamera:
    name: str
    feed: CameraFeed
    georeferencer: Georeferencer
    used: int = 0
    last_detected: DetectedFrame | None = None
    detect_s: deque[float] = field(default_factory=lambda: deque(maxlen=TIMED_FRAMES))
    """How long the latest frames took to scale and detect."""

    def state(self, now_s: float, aerial: bool) -> CameraState:
        feed, newest, fault = self.feed, self.feed.newest, self.feed.failure
        state = CameraState(
            self.name,
            feed.name,
            feed.count,
            feed.rate_hz,
            feed.age_s,
            used=self.used,
            last_detected=self.last_detected,
            unreadable=feed.unreadable,
            detect_s=statistics.median_low(self.detect_s.copy()) if self.detect_s else None,
        )
        if newest:
            capture, picture = newest
            lens = self.georeferencer.lens(capture)
            # The newest photo may be minutes old, and the state is of the camera as it is now.
            posed = self.georeferencer.pose(
                replace(capture, moment_s=now_s) if capture.file else capture, now_s
            )
            if isinstance(posed, Unposed):
                fault = fault or posed.fault
            else:
                state = replace(state, pose=posed.pose, looks_ahead=aerial and not posed.looks_down)
                lens = posed.camera
            known_lens = None if isinstance(lens, Unposed) else lens
            state = replace(state, size=capture.size, picture=picture, lens=known_lens)
        return replace(state, fault=fault and f"{self.name or feed.name}: {fault}")


class Devices(Generic[Config]):
    """The cameras and the receiver of a configuration. Nothing is connected until they are `running`.

    Making it refuses what can be refused without connecting.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.frame_arrived = threading.Event()
        """Set whenever a camera delivers a frame."""
        self.receiver = _receiver(config)
        has_angles = config.telemetry is None or config.telemetry.kind == "mavlink"
        self.cameras = []
        for name, camera in config.cameras.items():
            georeferencer = Georeferencer(name, camera, self.receiver, has_angles)
            feed = _feed(camera, georeferencer.calibrated, self.frame_arrived)
            self.cameras.append(LiveCamera(name, feed, georeferencer))
        self.view = self._view()
        self.started_s = time.monotonic()
        # A survey fills in the rest, for its snapshots.
        self.model: str | None = None
        self.progress_s: dict[str, float] = {}
        """When each of its threads last came round."""
        self.disk_fault: str | None = None
        self.keeping_fault: str | None = None
        self.skipped: Counter[str] = Counter()

    @property
    def connections(self) -> list[Connection]:
        return [*(camera.feed for camera in self.cameras), *filter(None, [self.receiver])]

    def snapshot(self) -> Snapshot:
        """Cheap, and safe in any thread."""
        now_s, receiver = time.monotonic(), self.receiver
        cameras = tuple(camera.state(now_s, self.view == "aerial") for camera in self.cameras)
        fix = receiver.state() if receiver else FixState("the photos", cameras[0].pose, cameras[0].age_s)
        faults = *(camera.fault for camera in cameras), fix.fault, self.disk_fault, self.keeping_fault
        return Snapshot(
            cameras,
            fix,
            utc_s=receiver.utc_s(now_s) if receiver else None,
            faults=tuple(filter(None, faults)),
            started_s=self.started_s,
            progress_s=min(self.progress_s.copy().values(), default=now_s),
            model=self.model,
            skipped=dict(self.skipped),
            keeping_fault=self.keeping_fault,
        )

    def refuse_missing(self) -> None:
        """For a run that may give up: a device or folder that is not there needs no waiting for."""
        for camera in self.config.cameras.values():
            what = {"v4l2": "device", "watch": "folder"}.get(camera.source.kind)
            if what and not Path(camera.source.target).exists():
                raise InputError(camera.source.target, f"no such {what}")

    def never_worked(self) -> str | None:
        """The fault of a device that has been of no use since the start. Waiting for a fix is no fault."""
        now_s, receiver = time.monotonic(), self.receiver
        for camera in self.cameras:
            newest = camera.feed.newest
            posed = newest and camera.georeferencer.pose(newest[0], now_s)
            misconfigured = isinstance(posed, Unposed) and posed.reason in ("no lens", "no pitch")
            if (
                (misconfigured or not newest)
                and not camera.used
                and (fault := camera.state(now_s, False).fault)
            ):
                return fault
        return receiver.state().fault if receiver and not receiver.answered else None

    def _view(self) -> View:
        """A drone's gimbal looks ahead until it is over the site, so only --model makes one a rover's."""
        views = {view for camera in self.cameras if (view := camera.georeferencer.view)}
        if len(views) > 1:
            raise TreeScoutError("one camera looks down and another ahead: run them apart, with a log each")
        if views:
            return views.pop()
        model = self.config.settings.model
        return find_model(model).manifest.view if model else "aerial"


@contextmanager
def running(devices: Devices[Config]) -> Iterator[Devices[Config]]:
    """Connects each device in a thread of its own, which goes on trying while it is absent."""
    devices.started_s = time.monotonic()
    for connection in devices.connections:
        connection.start()
    try:
        yield devices
    finally:
        for connection in devices.connections:
            connection.close()
        for connection in devices.connections:
            connection.join()


def _receiver(config: LiveConfig) -> Receiver | None:
    if config.telemetry is None:
        return None
    if config.telemetry.kind == "gpsd":
        from edge.sources.gpsd import Gpsd

        return Gpsd(config.telemetry)
    from edge.sources.autopilot import Autopilot  # pymavlink takes a noticeable time to load

    return Autopilot(config.telemetry)


def _feed(config: CameraConfig, lens: Camera | None, frame_arrived: threading.Event) -> CameraFeed:
    if config.source.kind == "v4l2":
        return V4l2Stream(config, frame_arrived, (lens.width, lens.height) if lens else None)
    if config.source.kind == "watch":
        return WatchedFolder(config, frame_arrived)
    return (
        RtspStream(config, frame_arrived)
        if config.source.kind == "rtsp"
        else GstreamerStream(config, frame_arrived)
    )
