"""Which of a unit's frames are worth a look. They are detected at once, and then wait for their poses."""

import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from edge.arrays import Image
from edge.errors import InputError
from edge.frames.canopy import DROP_RANGE_M, USUAL_DROP_M, Canopy
from edge.frames.features import (
    PHOTO_FEATURES,
    VIDEO_FEATURES,
    Features,
    find_features,
    grey_size,
    measure_motion,
)
from edge.frames.files import printable
from edge.frames.frame import TOO_CLOSE, Frame, Shot, Skipped
from edge.frames.picture import Picture
from edge.frames.scaling import scaled_and_sharp
from edge.frames.spacing import photo_steps, steps_apart
from edge.geometry.earth import step_m
from edge.geometry.motion import ImageMotion
from edge.geometry.pose import Pose
from edge.live.feed import Exposure
from edge.live.placing import NO_POSITION, Placed, Unplaced
from edge.live.sources import LiveCamera, Sources
from edge.live.state import Look
from edge.survey.spotter import Spotter
from edge.telemetry.attitude import AERIAL_PITCH_DEG

OVERTAKEN = "overtaken by a newer frame"
WAITING_BYTES = 96_000_000  # of pictures that wait for a fix: a second of 1080p at 100 km/h
BEHIND_S = 1.0  # no frame joins a queue that would take the mapper longer than this
COSTED_FRAMES = 32  # over which the mapper's pace is taken: enough to hold an adjustment
FIX_POLL_S, IDLE_S = 0.02, 0.2
TALLY_S = 0.5  # skipped frames are counted up and handed on this often
LAST_FIX_S = 1.5  # how long a stop waits for the fix that places the last frames

Keep = Callable[[Shot, Picture], None]


@dataclass(frozen=True, slots=True, eq=False)
class _Waiting:
    eye: "_Eye"
    exposure: Exposure
    frame: Frame
    """With a forecast pose."""
    grey: Image | None
    picture: Picture | None
    """If it is to be kept."""


class _Eye:
    """What one camera's earlier frames mean for its next."""

    def __init__(self, camera: LiveCamera, aerial: bool) -> None:
        self.camera, self._aerial = camera, aerial
        self.chosen: tuple[Exposure, Pose] | None = None
        """The last spaced frame, whether or not it is placed yet."""
        self._before: tuple[Pose, Features] | None = None
        self._canopy, self._measured = Canopy(0.0), False

    def drop_m(self, pose: Pose) -> float | None:
        if self._measured:
            return self._canopy.drop_m(_up_m(pose))
        return pose.height_m if self._aerial and pose.height_m and pose.height_m > DROP_RANGE_M[0] else None

    def is_spaced(self, placed: Placed, still: bool, now_s: float) -> bool:
        if self.chosen is None:
            return True
        (exposure, last), pose = self.chosen, placed.pose
        if isinstance(again := self.camera.placer.place(exposure, now_s), Placed):
            last = again.pose  # a fix that has come since moves both frames alike
        drop_m = self.drop_m(pose) or USUAL_DROP_M
        step = placed.vantage(self._aerial).step_m(drop_m if self._measured else min(drop_m, USUAL_DROP_M))
        turned_deg = np.diff([(each.yaw_deg or 0, each.pitch_deg or 0) for each in (last, pose)], axis=0)[0]
        steps = steps_apart(
            step_m(last.latitude, last.longitude, pose.latitude, pose.longitude),
            turned_deg,
            step,
            self._aerial,
        )
        return bool(steps >= (photo_steps(self._aerial) if still else 1))

    def motion(self, placed: Placed, grey: Image, still: bool) -> ImageMotion | None:
        pose, level_from_camera = placed.pose, placed.vantage(True).level_from_camera
        features = find_features(
            grey, placed.camera, level_from_camera, PHOTO_FEATURES if still else VIDEO_FEATURES
        )
        before, self._before = self._before, (pose, features)
        if before is None:
            return None
        motion = measure_motion(before[1], features)
        travel_m = step_m(before[0].latitude, before[0].longitude, pose.latitude, pose.longitude)
        self._measured |= self._canopy.update(motion, travel_m, _up_m(pose))
        return motion


class Lookout:
    def __init__(self, sources: Sources, spotter: Spotter, key: str, keep: Keep | None) -> None:
        self._costs_s = deque([0.0], maxlen=COSTED_FRAMES)
        self._handed_s: deque[float] = deque()
        self._sources, self._spotter, self._key, self._keep = sources, spotter, key, keep
        self._aerial = sources.view == "aerial"
        self._eyes = [_Eye(camera, self._aerial) for camera in sources.cameras]
        self._waiting: deque[_Waiting] = deque()
        self._skipped: Counter[str] = Counter()
        self._count = 0
        self._last_spaced: Shot | None = None

    def frames(self, stopping: Callable[[], bool]) -> Generator[Frame | Skipped | None, None, None]:
        """Never blocks for long: None means that nothing has happened."""
        news = self._sources.news
        tallied_s = time.monotonic()
        while not stopping():
            news.wait(FIX_POLL_S if self._waiting else IDLE_S)
            news.clear()
            for eye in self._eyes:
                self._look(eye)
            yield from self._placed()
            now_s = self._sources.progress_s["lookout"] = time.monotonic()
            if now_s - tallied_s >= TALLY_S:
                tallied_s = now_s
                yield from self._tally()
        until_s = time.monotonic() + LAST_FIX_S
        while self._waiting and time.monotonic() < until_s:
            time.sleep(FIX_POLL_S)
            yield from self._placed()
        self._skipped[NO_POSITION] += len(self._waiting)
        yield from self._tally()

    def paced(self, frames: Iterable[Frame | Skipped | None]) -> Iterator[Frame | Skipped | None]:
        """The same frames, in the mapper's thread, which thereby tells how it keeps up."""
        for frame in frames:
            began_s = time.monotonic()
            yield frame
            if isinstance(frame, Frame):
                self._costs_s.append(time.monotonic() - began_s)
                self._handed_s.popleft()

    def _look(self, eye: _Eye) -> None:
        capture, passed_over = eye.camera.feed.take()
        self._skipped[OVERTAKEN] += passed_over
        if capture:
            self._sources.news.set()  # more may wait
            try:
                reason = self._detect(eye, eye.camera.placer.steered(capture[0]), capture[1])
            except InputError as error:
                eye.camera.feed.faults.append(str(error))
            else:
                self._skipped.update(filter(None, [reason]))

    def _detect(self, eye: _Eye, exposure: Exposure, picture: Picture) -> str | None:
        """Returns why not, if it does not."""
        now_s, camera = time.monotonic(), eye.camera
        placed = camera.placer.place(exposure, now_s)
        if isinstance(placed, Unplaced):
            return placed.reason
        vantage = placed.vantage(self._aerial)
        if self._aerial and vantage.axis_pitch_deg >= AERIAL_PITCH_DEG:
            return "not looking down"
        spaced = eye.is_spaced(placed, exposure.file is not None, now_s)
        if not (spaced or self._sources.config.settings.every_frame):
            return TOO_CLOSE
        if self._behind(now_s, 1 if spaced else 0.5):
            return OVERTAKEN
        factor = vantage.factor(eye.drop_m(placed.pose) or USUAL_DROP_M, self._spotter.spec)
        self._count += 1
        name = (
            exposure.file.name
            if exposure.file
            else f"{camera.name or 'live'}@{exposure.moment_s - self._sources.started_s:.3f}"
        )
        shot = Shot(
            f"{self._key}:{self._count}",
            printable(name),
            placed.pose,
            placed.camera,
            camera.name,
            spaced=spaced,
        )
        frame = Frame(shot, *scaled_and_sharp(picture, exposure.size, factor, spaced))
        sighted = self._spotter.detect(frame)
        assert sighted.xyxy is not None
        xyxy = sighted.xyxy * frame.scaled.shape[1] / exposure.size[0]
        camera.look = Look(frame.scaled, xyxy, exposure.moment_s, time.monotonic() - exposure.arrived_s)
        grey = picture.grey(grey_size(placed.camera)) if spaced and self._aerial else None
        if spaced:
            eye.chosen = exposure, placed.pose
        self._waiting.append(
            _Waiting(eye, exposure, replace(frame, sighted=sighted), grey, picture if self._keep else None)
        )
        return None

    def _behind(self, now_s: float, patience: float) -> bool:
        """Frames that are not spaced give way first."""
        handed_s, costs_s = list(self._handed_s), list(self._costs_s)
        work_s = (len(handed_s) + len(self._waiting)) * sum(costs_s) / len(costs_s)
        if max(work_s, now_s - min(handed_s, default=now_s)) > patience * BEHIND_S:
            return True
        return sum(each.frame.sharp.nbytes for each in self._waiting) > patience * WAITING_BYTES

    def _placed(self) -> Iterator[Frame]:
        """In the order of their exposure, which for a rig is not the order of their arrival."""
        now_s = time.monotonic()
        while self._waiting:
            waiting = min(self._waiting, key=lambda each: each.eye.camera.placer.moment_s(each.exposure))
            placed = waiting.eye.camera.placer.place(waiting.exposure, now_s)
            if isinstance(placed, Placed) and not placed.final:
                return
            self._waiting.remove(waiting)
            if isinstance(placed, Unplaced):
                self._skipped[placed.reason] += 1
            else:
                self._handed_s.append(now_s)
                yield self._finished(waiting, placed)

    def _finished(self, waiting: _Waiting, placed: Placed) -> Frame:
        eye, shot, last = waiting.eye, waiting.frame.shot, self._last_spaced
        motion = (
            None
            if waiting.grey is None
            else eye.motion(placed, waiting.grey, waiting.exposure.file is not None)
        )
        if last is None or (last.camera_name, last.camera) != (shot.camera_name, placed.camera):
            motion = None  # the mapper takes it to be from the frame before
        shot = replace(
            shot, pose=placed.pose, camera=placed.camera, motion=motion, drop_m=eye.drop_m(placed.pose)
        )
        if shot.spaced:
            self._last_spaced = shot
        if self._keep and waiting.picture:
            self._keep(shot, waiting.picture)
        eye.camera.used += 1
        return replace(waiting.frame, shot=shot)

    def _tally(self) -> Iterator[Skipped | None]:
        skipped, self._skipped = +self._skipped, Counter()
        self._sources.skipped = self._sources.skipped + skipped
        yield from (Skipped(reason, count) for reason, count in skipped.items())
        for eye in self._eyes:
            while eye.camera.feed.faults:
                yield Skipped("unreadable", fault=eye.camera.feed.faults.popleft())
        yield None


def _up_m(pose: Pose) -> float:
    return (pose.altitude_m if pose.height_m is None else pose.height_m) or 0.0
