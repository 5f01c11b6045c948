"""Live cameras as a source of frames.

A frame arrives before the fix that follows it. So it is chosen, scaled and detected at once with a forecast
pose, and handed on when its pose is final. If the mapper falls behind, new frames are dropped, so that
those which are used are never old.
"""

import secrets
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from edge.arrays import Floats, Image
from edge.errors import InputError
from edge.geometry.camera import Camera, Mount
from edge.geometry.geodesy import step_m
from edge.geometry.pose import ImageMotion, Pose, PosedFrame
from edge.inference.predictor import Predictor
from edge.log.summary import TOO_CLOSE, UNREADABLE, Skipped
from edge.log.writer import LoggedFrames
from edge.reconstruction.motion import LevelFeatures
from edge.sources.connection import FrameInfo
from edge.sources.devices import NO_POSITION, Devices, LiveCamera, Posed, Unposed, running
from edge.sources.frame import Frame, Picture, SourceInfo
from edge.sources.kept_frames import FrameKeeper
from edge.sources.media import printable
from edge.sources.preparation import DROP_RANGE_M, NOT_LOOKING_DOWN, USUAL_DROP_M, Odometer, ViewGeometry
from edge.sources.state import DetectedFrame

OVERTAKEN = "overtaken by a newer frame"
UNKNOWN_DELAY = (
    "its delay was taken as zero, and 0.1 s moves trees 1 m at 10 m/s. `treescout calibrate mount` measures "
    "it from this log, and `treescout locate` then corrects the log"
)
WAITING_BYTES = 96_000_000  # of pictures that wait for a fix: a second of 1080p at 100 km/h
BEHIND_S = 1.0  # no frame joins a queue that would take the mapper longer than this
TIMED_FRAMES = 32  # over which the mapper's pace is taken: enough to hold an adjustment
TRIAL_FRAMES = 3  # are detected even if they are skipped, so that the pace is known before setting off
FIX_POLL_S, IDLE_S = 0.02, 0.2
TALLY_S = 0.5  # skipped frames are counted up and handed on this often
LAST_FIX_S = 1.5  # how long a stop waits for the fix that places the last frames


class _CameraHistory:
    """What one camera's earlier keyframes mean for its next frame."""

    def __init__(self, camera: LiveCamera, aerial: bool) -> None:
        self.camera, self._aerial = camera, aerial
        self.last_keyframe: tuple[FrameInfo, Pose] | None = None
        """With the pose that was forecast for it."""
        self._last_features: tuple[Pose, LevelFeatures] | None = None
        self._odometer = Odometer(0.0)

    def drop_m(self, pose: Pose) -> float | None:
        """Measured if possible, or else the height above the take-off point."""
        if self._odometer.known:
            return self._odometer.drop_m(_up_m(pose))
        return pose.height_m if self._aerial and pose.height_m and pose.height_m > DROP_RANGE_M[0] else None

    def is_keyframe(self, posed: Posed, still: bool, now_s: float) -> bool:
        if self.last_keyframe is None:
            return True
        (capture, last), pose = self.last_keyframe, posed.pose
        if isinstance(again := self.camera.georeferencer.pose(capture, now_s), Posed):
            last = again.pose  # a fix that has come since moves both frames alike
        drop_m = self.drop_m(pose) or USUAL_DROP_M
        if not self._odometer.known:
            drop_m = min(drop_m, USUAL_DROP_M)  # so that the first keyframes overlap enough to measure it
        rule = posed.view(self._aerial).keyframe_rule(drop_m, still)
        return rule.is_due(_travel_m(last, pose), _angles_deg(pose) - _angles_deg(last))

    def measure_motion(self, pose: Pose, features: LevelFeatures) -> ImageMotion | None:
        """Call it for each aerial keyframe in turn, with its final pose."""
        before, self._last_features = self._last_features, (pose, features)
        if before is None:
            return None
        last_pose, last_features = before
        return self._odometer.measure(last_features, features, _travel_m(last_pose, pose), _up_m(pose))


@dataclass(frozen=True, slots=True, eq=False)
class _Waiting:
    """A detected frame that waits for its final pose."""

    history: _CameraHistory
    capture: FrameInfo
    frame: Frame
    grey: Image | None
    """If its motion is to be measured."""
    picture: Picture | None
    """If it is to be kept."""


class LiveSource:
    """A `FrameSource` that goes on until `stopping` says so. The mapper's thread must call `mapped`."""

    detects = True
    queue_length = 16  # one fix of a 1 Hz receiver releases this many frames at motorway speed

    def __init__(self, devices: Devices[Any], keep_in: Path | None, stopping: Callable[[], bool]) -> None:
        self.devices, self.view = devices, devices.view
        self.keeper: FrameKeeper | None = None
        self._keep_in, self._stopping = keep_in, stopping
        self._key, self._count = secrets.token_hex(16), 0
        self._aerial = devices.view == "aerial"
        self._histories = [_CameraHistory(camera, self._aerial) for camera in devices.cameras]
        self._waiting: deque[_Waiting] = deque()
        self._last_keyframe: PosedFrame | None = None
        self._skipped: Counter[str] = Counter()
        self._handed_s: deque[float] = deque()
        """When each frame that the mapper has yet to finish was handed on."""
        self._mapping_s = deque([0.0], maxlen=TIMED_FRAMES)

    @contextmanager
    def start(self, predictor: Predictor) -> Iterator[SourceInfo]:
        devices = self.devices
        devices.model = predictor.description
        name = ", ".join(connection.name for connection in devices.connections)
        camera_files = [each.settings.camera for each in devices.config.cameras.values()]
        sidecars = list(dict.fromkeys(filter(None, camera_files)))
        with ExitStack() as stack:
            if self._keep_in:
                self.keeper = stack.enter_context(closing(FrameKeeper(self._keep_in)))
            stack.enter_context(running(devices))
            yield SourceInfo(self._key, name, self.view, live=True, sidecars=sidecars)

    def frames(
        self, predictor: Predictor, logged: LoggedFrames
    ) -> Generator[Frame | Skipped | None, None, None]:
        """Never blocks for long."""
        frame_arrived, tallied_s = self.devices.frame_arrived, time.monotonic()
        while not self._stopping():
            frame_arrived.wait(FIX_POLL_S if self._waiting else IDLE_S)
            frame_arrived.clear()
            for history in self._histories:
                self._take_frame(history, predictor)
            yield from self._posed_frames()
            now_s = self.devices.progress_s["source"] = time.monotonic()
            if now_s - tallied_s >= TALLY_S:
                tallied_s = now_s
                yield from self._tally()
        until_s = time.monotonic() + LAST_FIX_S
        while self._waiting and time.monotonic() < until_s:
            time.sleep(FIX_POLL_S)
            yield from self._posed_frames()
        self._skipped[NO_POSITION] += len(self._waiting)
        yield from self._tally()

    def mapped(self, took_s: float) -> None:
        """The mapper has finished the oldest frame that it was handed."""
        self._mapping_s.append(took_s)
        self._handed_s.popleft()

    def delay_advice(self) -> tuple[str, ...]:
        """A note on the first camera whose frames were used although nobody knew its delay."""
        for camera in self.devices.cameras:
            known = camera.feed.DRIVER_STAMPS or camera.georeferencer.delay_known
            if camera.used and self.devices.receiver and not known:
                return (f"{camera.name or camera.feed.name}: {UNKNOWN_DELAY}",)
        return ()

    def _take_frame(self, history: _CameraHistory, predictor: Predictor) -> None:
        camera = history.camera
        taken, passed_over = camera.feed.take()
        self._skipped[OVERTAKEN] += passed_over
        if not taken:
            return
        self.devices.frame_arrived.set()  # more may wait
        capture, picture = taken
        try:
            if reason := self._detect(history, predictor, camera.georeferencer.in_sequence(capture), picture):
                self._skipped[reason] += 1
                if len(camera.detect_s) < TRIAL_FRAMES:
                    time_detector(predictor, camera, capture, picture)
        except InputError as error:
            camera.feed.refuse(error, capture.arrived_s)

    def _detect(
        self, history: _CameraHistory, predictor: Predictor, capture: FrameInfo, picture: Picture
    ) -> str | None:
        """Detects a frame and sets it waiting, or returns the reason for skipping it."""
        now_s, camera = time.monotonic(), history.camera
        posed = camera.georeferencer.pose(capture, now_s)
        if isinstance(posed, Unposed):
            return posed.reason
        if self._aerial and not posed.looks_down:
            return NOT_LOOKING_DOWN
        keyframe = history.is_keyframe(posed, capture.file is not None, now_s)
        if not (keyframe or self.devices.config.settings.every_frame):
            return TOO_CLOSE
        if self._is_behind(now_s, patience=1 if keyframe else 0.5):
            return OVERTAKEN

        view = posed.view(self._aerial)
        scaled, sharp = view.scaled(picture, predictor, history.drop_m(posed.pose) or USUAL_DROP_M, keyframe)
        sightings = predictor.detect(scaled, view.size)
        camera.detect_s.append(time.monotonic() - now_s)
        assert sightings.xyxy is not None
        shown_xyxy = sightings.xyxy * scaled.shape[1] / capture.size[0]
        camera.last_detected = DetectedFrame(
            scaled, shown_xyxy, capture.moment_s, time.monotonic() - capture.arrived_s
        )
        grey = view.grey(picture, capture.file is not None) if keyframe and self._aerial else None
        if keyframe:
            history.last_keyframe = capture, posed.pose
        self._count += 1
        key, name = f"{self._key}:{self._count}", self._frame_name(camera, capture)
        forecast = PosedFrame(key, name, posed.pose, posed.camera, camera.name, keyframe=keyframe)
        frame = Frame(forecast, scaled, sharp, sightings)
        self._waiting.append(_Waiting(history, capture, frame, grey, picture if self.keeper else None))
        return None

    def _frame_name(self, camera: LiveCamera, capture: FrameInfo) -> str:
        if capture.file:
            return printable(capture.file.name)
        return printable(f"{camera.name or 'live'}@{capture.moment_s - self.devices.started_s:.3f}")

    def _is_behind(self, now_s: float, patience: float) -> bool:
        """Whether the frames in hand would take too long to map, or too much memory."""
        handed_s, mapping_s = list(self._handed_s), list(self._mapping_s)  # the mapper's thread changes them
        work_s = (len(handed_s) + len(self._waiting)) * sum(mapping_s) / len(mapping_s)
        oldest_s = now_s - min(handed_s, default=now_s)
        if max(work_s, oldest_s) > patience * BEHIND_S:
            return True
        return sum(each.frame.sharp.nbytes for each in self._waiting) > patience * WAITING_BYTES

    def _posed_frames(self) -> Iterator[Frame]:
        """Those whose poses are final, in the order of exposure, which for a rig is not that of arrival."""
        now_s = time.monotonic()
        while self._waiting:
            waiting = min(
                self._waiting, key=lambda each: each.history.camera.georeferencer.moment_s(each.capture)
            )
            posed = waiting.history.camera.georeferencer.pose(waiting.capture, now_s)
            if isinstance(posed, Posed) and not posed.final:
                return
            self._waiting.remove(waiting)
            if isinstance(posed, Unposed):
                self._skipped[posed.reason] += 1
            else:
                self._handed_s.append(now_s)
                yield self._with_final_pose(waiting, posed)

    def _with_final_pose(self, waiting: _Waiting, posed: Posed) -> Frame:
        history, last, motion, imagery = waiting.history, self._last_keyframe, None, None
        if waiting.grey is not None:
            view, still = posed.view(aerial=True), waiting.capture.file is not None
            features = view.features(waiting.grey, still)
            motion = history.measure_motion(posed.pose, features)
            imagery = view.imagery(
                features, waiting.frame.sharp, history.drop_m(posed.pose) or USUAL_DROP_M, still
            )
        if last is None or (last.camera_name, last.camera) != (history.camera.name, posed.camera):
            motion = None  # in the log it is from the last keyframe of any camera
        drop_m = history.drop_m(posed.pose)
        final = replace(
            waiting.frame.posed, pose=posed.pose, camera=posed.camera, motion=motion, drop_m=drop_m
        )
        if final.keyframe:
            self._last_keyframe = final
        if self.keeper and waiting.picture:
            self.keeper.keep(final, waiting.picture)
        history.camera.used += 1
        return replace(waiting.frame, posed=final, imagery=imagery)

    def _tally(self) -> Iterator[Skipped | None]:
        """Hands on the skipped frames. The None at the end lets the reader's thread end a silent source."""
        skipped, self._skipped = +self._skipped, Counter()
        self.devices.skipped = self.devices.skipped + skipped  # a new counter, since other threads read it
        yield from (Skipped(reason, count) for reason, count in skipped.items())
        for camera in self.devices.cameras:
            while camera.feed.faults:
                yield Skipped(UNREADABLE, fault=camera.feed.faults.popleft())
        yield None


def time_detector(predictor: Predictor, camera: LiveCamera, capture: FrameInfo, picture: Picture) -> None:
    """Times one frame, scaled as at survey height even if the drone is on the ground."""
    aerial, lens = predictor.view == "aerial", camera.georeferencer.lens(capture)
    if isinstance(lens, Unposed):
        lens = Camera.from_fov(*capture.size, 80)
    view = ViewGeometry(lens.model_copy(update={"mount": Mount()}), -90 if aerial else 0, 0, aerial)
    started_s = time.monotonic()
    predictor.detect(view.scaled(picture, predictor, USUAL_DROP_M)[0], view.size)
    camera.detect_s.append(time.monotonic() - started_s)


def _up_m(pose: Pose) -> float:
    return (pose.altitude_m if pose.height_m is None else pose.height_m) or 0.0


def _travel_m(before: Pose, after: Pose) -> Floats:
    return step_m(before.latitude, before.longitude, after.latitude, after.longitude)


def _angles_deg(pose: Pose) -> Floats:
    return np.array([pose.yaw_deg or 0.0, pose.pitch_deg or 0.0])
