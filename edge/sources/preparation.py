"""Prepares a camera's frame for the detector and the mapper, whether it is recorded or live.

The pose says how the camera looks at the scene (`ViewGeometry`). The motion between keyframes says how far
below a drone the canopy is (`Odometer`). Together they give the scale at which the detector must see the
frame, and the distance to the next keyframe.
"""

import math
import statistics
from collections import deque
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from edge.arrays import Floats, Image
from edge.geometry.camera import Camera
from edge.geometry.keyframes import KeyframeRule, rule_for_pictures
from edge.geometry.pose import ImageMotion
from edge.geometry.rotations import world_from_camera
from edge.inference.scaling import Size, resized, scaled_size, sharp_size
from edge.reconstruction.features import find_features
from edge.reconstruction.imagery import Imagery, effort_for, take_imagery
from edge.reconstruction.motion import LevelFeatures, measure_motion
from edge.reconstruction.poses import DROP_RANGE_M as DROP_RANGE_M
from edge.reconstruction.poses import USUAL_DROP_M as USUAL_DROP_M
from edge.sources.frame import Picture

NOT_LOOKING_DOWN = "not looking down"

SHALLOWEST_DEG = 20.0  # nearer the horizon, the range to the picture's centre means little
ROADSIDE_M = 20.0  # the range at which a model that wants a ground resolution is shown a street

LEAST_PARALLAX = 0.03  # travel over height; less is mostly the gimbal's wobble
LEAST_BASELINE_M = 1.5  # less is mostly GPS jitter
LEAST_MEASUREMENTS = 3  # their median ignores one bad pair, and lags a hillside by one frame
MOST_MEASUREMENTS = 9
# One wild fix spoils two pairs running, so a change by this share of the drop needs this many.
SUDDEN_SHARE, SUDDEN_MEASUREMENTS = 0.3, 5
STEADY_BASELINE_M = 25.0  # with shorter steps, more pairs are needed to average out the GPS


class Scaler(Protocol):
    """The part of the predictor that says at what scale it wants a picture."""

    def scale_factor(self, size: Size, gsd_m: float | None, camera: Camera | None = None) -> float: ...

    def estimate_gsd_m(self, image: Image, guess_m: float) -> float: ...


def slant_m(drop_m: float, pitch_deg: float) -> float:
    """The range at the picture's centre, from a camera that is `drop_m` above the scene."""
    return drop_m / math.sin(math.radians(max(-pitch_deg, SHALLOWEST_DEG)))


def scaled_and_sharp(picture: Picture, size: Size, factor: float, crops: bool = True) -> tuple[Image, Image]:
    """The picture for the detector, and a finer one for crops. Without `crops` they are the same."""
    scaled = scaled_size(size, factor)
    sharp = picture.colour(sharp_size(size, scaled) if crops else scaled)
    return resized(sharp, scaled), sharp


@dataclass(frozen=True)
class ViewGeometry:
    """One frame's lens and tilt. Its methods' `drop_m` is a drone's height above the canopy."""

    camera: Camera
    pitch_deg: float
    roll_deg: float
    """As logged, without the mount."""
    aerial: bool

    @property
    def size(self) -> Size:
        return self.camera.width, self.camera.height

    @cached_property
    def level_from_camera(self) -> Floats:
        """The camera's attitude, mount included, with a yaw of zero."""
        return world_from_camera(0, self.pitch_deg, self.roll_deg) @ self.camera.mount.rotation

    @cached_property
    def axis_pitch_deg(self) -> float:
        return float(self.camera.mount.axis_pitch_deg(self.pitch_deg, self.roll_deg))

    def range_m(self, drop_m: float) -> float:
        return slant_m(drop_m, self.axis_pitch_deg) if self.aerial else ROADSIDE_M

    def gsd_m(self, drop_m: float) -> float:
        """Metres a pixel at the picture's centre."""
        return self.range_m(drop_m) / self.camera.fx

    def keyframe_rule(self, drop_m: float, stills: bool) -> KeyframeRule:
        return rule_for_pictures(self.camera, self.range_m(drop_m) if self.aerial else None, stills)

    def scaled(
        self, picture: Picture, scaler: Scaler, drop_m: float, keyframe: bool = True
    ) -> tuple[Image, Image]:
        """A `Frame`'s two pictures. Crops are cut only from keyframes, so others need no finer one."""
        return scaled_and_sharp(picture, self.size, self._factor(scaler, drop_m), keyframe)

    def needed_width_px(self, scaler: Scaler, drop_m: float, stills: bool) -> int:
        """How wide the frame must be decoded for `scaled` and `grey`."""
        sharp = sharp_size(self.size, scaled_size(self.size, self._factor(scaler, drop_m)))
        return max(sharp[0], effort_for(stills).size(self.camera)[0]) if self.aerial else sharp[0]

    def grey(self, picture: Picture, stills: bool = False) -> Image:
        """The small picture that `features` takes."""
        return picture.grey(effort_for(stills).size(self.camera))

    def features(self, grey: Image, stills: bool) -> LevelFeatures:
        return LevelFeatures(
            find_features(grey, effort_for(stills).features), self.camera, self.level_from_camera
        )

    def imagery(self, features: LevelFeatures, sharp: Image, drop_m: float, stills: bool) -> Imagery:
        """What the flight's reconstruction needs of a keyframe."""
        gsd_m = self.gsd_m(drop_m) * self.camera.width / sharp.shape[1]
        return take_imagery(features.features, sharp, gsd_m, stills)

    def _factor(self, scaler: Scaler, drop_m: float) -> float:
        return scaler.scale_factor(self.size, self.gsd_m(drop_m), self.camera)


class Odometer:
    """Measures the image motion between a drone's keyframes, and from its parallax the drop to the canopy.

    It follows the canopy's level rather than the drop, so a climb or descent needs no new measurement.
    `up_m` is always a camera's altitude above one fixed datum.
    """

    def __init__(self, level_m: float, known: bool = False) -> None:
        self.known = known
        """Whether the level is better than a guess."""
        self._level_m = level_m
        self._measured: deque[tuple[float, float]] = deque(maxlen=MOST_MEASUREMENTS)
        """Levels with their baselines, newest first."""

    def drop_m(self, up_m: float) -> float:
        return float(min(max(up_m - self._level_m, DROP_RANGE_M[0]), DROP_RANGE_M[1]))

    def measure(
        self, before: LevelFeatures, after: LevelFeatures, travel_m: Floats, up_m: float
    ) -> ImageMotion | None:
        """`travel_m` is east and north between the two frames by GPS, and `up_m` is the later one's."""
        motion = measure_motion(before, after)
        self.update(motion, travel_m, up_m)
        return motion

    def update(self, motion: ImageMotion | None, travel_m: Floats, up_m: float) -> None:
        """Takes a motion that is already measured. One with too little parallax changes nothing."""
        baseline_m = math.hypot(*travel_m)
        if motion is None or baseline_m < LEAST_BASELINE_M:
            return
        if math.hypot(motion.right, motion.forward) < LEAST_PARALLAX:
            return
        drop_m = motion.drop_m(travel_m)
        if not DROP_RANGE_M[0] <= drop_m <= DROP_RANGE_M[1]:
            return
        self._measured.appendleft((up_m - drop_m, baseline_m))
        levels_m, covered_m = [], 0.0
        for level_m, length_m in self._measured:
            levels_m.append(level_m)
            covered_m += length_m
            if len(levels_m) >= LEAST_MEASUREMENTS and covered_m >= STEADY_BASELINE_M:
                break
        level_m = statistics.median(levels_m)
        if abs(level_m - self._level_m) > SUDDEN_SHARE * self.drop_m(up_m):
            recent = list(self._measured)[: max(len(levels_m), SUDDEN_MEASUREMENTS)]
            level_m = statistics.median(each for each, _ in recent)
        self._level_m, self.known = level_m, True
