"""One pass over a recording: choose a frame, decode it, measure its motion, scale it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from edge.arrays import Image
from edge.errors import InputError
from edge.frames.canopy import DROP_RANGE_M, USUAL_DROP_M, Canopy
from edge.frames.course import Course
from edge.frames.decoding import AHEAD, Decoding
from edge.frames.features import (
    PHOTO_FEATURES,
    VIDEO_FEATURES,
    Features,
    find_features,
    grey_size,
    measure_motion,
)
from edge.frames.frame import ALREADY_LOGGED, TOO_CLOSE, Frame, Shot, Skipped
from edge.frames.picture import Picture
from edge.frames.scaling import scaled_and_sharp, scaled_size, sharp_size
from edge.geometry.motion import ImageMotion
from edge.inference.manifest import DetectorSpec

Logged: TypeAlias = Callable[[str], Shot | None]
SceneScale: TypeAlias = Callable[[Image, float], float]
"""From a picture and a guess at its metres a pixel, a better value."""

OPENING_FRAMES = 6  # how many are tried for a first measurement
SEARCH_SIDE_PX = 2000  # enough of a picture's pixels to find its scale


class Playback:
    def __init__(self, course: Course, spec: DetectorSpec, every_frame: bool, logged: Logged) -> None:
        self._course, self._spec, self._every_frame, self._logged = course, spec, every_frame, logged
        self._decoding = Decoding(course.reel)
        self._features: dict[int, Features] = {}
        self._canopy = Canopy(course.up_m[0] - USUAL_DROP_M)
        self._drop_known = False
        self._last: int | None = None
        """The last spaced row that was used."""
        self._last_fault = ""

    def frames(self, scene_scale: SceneScale | None) -> Iterator[Frame | Skipped]:
        course, row = self._course, 0
        try:
            if course.aerial:
                self._find_canopy(scene_scale)
            while row < len(course):
                spaced = self._next_row(self._last, row)
                if self._every_frame:
                    yield from (self._frame(between, False) for between in range(row, spaced))
                elif spaced > row:
                    yield Skipped(TOO_CLOSE, spaced - row)
                if spaced < len(course):
                    yield self._frame(spaced, True)
                row = spaced + 1
        finally:
            self._decoding.close()

    def _frame(self, row: int, spaced: bool) -> Frame | Skipped:
        course, index = self._course, self._course.indices[row]
        self._decoding.forget_before(index)
        key = course.reel.frame_key(index)
        if shot := self._logged(key):
            if spaced:
                self._advance(row, shot.motion)
            return Skipped(ALREADY_LOGGED)
        camera = course.camera(row)
        try:
            self._expect_after(row, self._every_frame)
            picture = self._picture(row)
            motion = self._motion(self._last, row) if spaced and course.aerial else None
            if spaced:
                self._advance(row, motion)
            factor = course.vantage(row).factor(self._drop_m(row), self._spec)
            scaled, sharp = scaled_and_sharp(picture, (camera.width, camera.height), factor, spaced)
        except InputError as error:
            repeated, self._last_fault = str(error) == self._last_fault, str(error)
            return Skipped("unreadable", fault=None if repeated else str(error))
        drop_m = self._drop_m(row) if self._drop_known else None
        pose = course.track.pose(row)
        shot = Shot(key, course.reel.name(index), pose, camera, "", motion, drop_m, spaced)
        return Frame(shot, scaled, sharp)

    def _advance(self, row: int, motion: ImageMotion | None) -> None:
        if self._last is not None:
            travel_m = self._course.travel_m(self._last, row)
            self._drop_known |= self._canopy.update(motion, travel_m, self._course.up_m[row])
        self._last = row
        self._features = {each: found for each, found in self._features.items() if each >= row}

    def _next_row(self, last: int | None, start: int) -> int:
        return start if last is None else self._course.next_row(last, start, self._drop_m(last))

    def _drop_m(self, row: int) -> float:
        return float(self._canopy.drop_m(self._course.up_m[row]))

    def _motion(self, before: int | None, after: int) -> ImageMotion | None:
        """After frames that were in the log, this decodes the last of them again."""
        features = self._features_of(after)
        with suppress(InputError):
            return None if before is None else measure_motion(self._features_of(before), features)
        return None

    def _features_of(self, row: int) -> Features:
        if row not in self._features:
            camera = self._course.camera(row)
            grey = self._picture(row).grey(grey_size(camera))
            count = PHOTO_FEATURES if self._course.reel.stills else VIDEO_FEATURES
            level_from_camera = self._course.vantage(row).level_from_camera
            self._features[row] = find_features(grey, camera, level_from_camera, count)
        return self._features[row]

    def _picture(self, row: int) -> Picture:
        return self._decoding.read(self._course.indices[row], self._width(row))

    def _width(self, row: int) -> int:
        camera = self._course.camera(row)
        size = camera.width, camera.height
        scaled = scaled_size(size, self._course.vantage(row).factor(self._drop_m(row), self._spec))
        return max(sharp_size(size, scaled)[0], grey_size(camera)[0])

    def _expect_after(self, row: int, every_frame: bool) -> None:
        """Starts on the likely next frames. A key frame that others will be decoded from is left in turn."""
        course, rows = self._course, [row]
        while len(rows) < AHEAD + 2:
            following = rows[-1] + 1 if every_frame else self._next_row(rows[-1], rows[-1] + 1)
            if following == len(course):
                rows.append(following)
                break
            if not course.reel.cheap[course.indices[following]]:
                break
            rows.append(following)
        for coming in rows[1:-1]:
            if not self._logged(course.reel.frame_key(course.indices[coming])):
                self._decoding.expect(course.indices[coming], self._width(coming))

    def _find_canopy(self, scene_scale: SceneScale | None) -> None:
        """Before the first frame is scaled: from the log, parallax, the logged height or the crowns' size."""
        course = self._course
        for row in range(min(OPENING_FRAMES, len(course))):
            if shot := self._logged(course.reel.frame_key(course.indices[row])):
                self._assume(row, shot.drop_m)
                return
        heights_m = course.track.height_m
        has_height = bool((heights_m > DROP_RANGE_M[0]).any())
        first = int(np.isfinite(heights_m).argmax())
        if has_height and heights_m[first] < USUAL_DROP_M:
            self._canopy = Canopy(course.up_m[first] - heights_m[first])
        if self._measure_opening():
            self._assume(0, self._drop_m(0))
        elif has_height:
            self._assume(first, float(heights_m[first]))
        elif scene_scale:
            self._assume(0, self._searched_drop_m(scene_scale))

    def _assume(self, row: int, drop_m: float | None) -> None:
        """Keeps no more than the row's Shot will, so that a resumed pass chooses the same frames."""
        if drop_m is not None:
            self._canopy = Canopy(self._course.up_m[row] - np.clip(drop_m, *DROP_RANGE_M))
            self._drop_known = True

    def _measure_opening(self) -> bool:
        course, last, row = self._course, None, 0
        for _ in range(OPENING_FRAMES):
            row = self._next_row(last, row)
            if row == len(course):
                break
            with suppress(InputError):  # it is reported when its turn comes
                self._expect_after(row, False)
                motion = self._motion(last, row)
                if last is not None and self._canopy.update(
                    motion, course.travel_m(last, row), course.up_m[row]
                ):
                    return True
                last = row
            row += 1
        return False

    def _searched_drop_m(self, scene_scale: SceneScale) -> float | None:
        for row in range(min(OPENING_FRAMES, len(self._course))):
            camera = self._course.camera(row)
            size = camera.width, camera.height
            with suppress(InputError):
                image = self._picture(row).colour(scaled_size(size, min(SEARCH_SIDE_PX / max(size), 1)))
                guess_m = (
                    self._course.vantage(row).range_m(USUAL_DROP_M)
                    / camera.fx
                    * camera.width
                    / image.shape[1]
                )
                return float(USUAL_DROP_M * scene_scale(image, guess_m) / guess_m)
        return None
