"""Where a camera was and how it pointed, and what the log keeps of each frame."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

from edge.arrays import Floats

if TYPE_CHECKING:
    from edge.geometry.camera import Camera  # which would load OpenCV wherever a Pose is used

View: TypeAlias = Literal["aerial", "street"]
"""Whether a camera looks down from a drone or sideways from a vehicle."""


@dataclass(frozen=True, slots=True)
class Pose:
    """A camera's position and attitude. What is unknown is None. docs/camera.md defines the angles."""

    latitude: float
    longitude: float
    time_s: float | None = None
    """Seconds since 1970: UTC if `utc`, else on the recorder's own clock, whose zone is unknown."""
    utc: bool = True
    altitude_m: float | None = None
    height_m: float | None = None
    yaw_deg: float | None = None
    pitch_deg: float | None = None
    roll_deg: float | None = None
    accuracy_m: float | None = None
    """The horizontal position's standard error."""


@dataclass(frozen=True, slots=True)
class ImageMotion:
    """An aerial camera's motion since the previous keyframe, measured from the two pictures.

    Set against the GPS's travel, it gives the camera's true yaw and its height above the scene. It depends
    on the logged pitch and roll, but not on the logged yaw.
    """

    turn_deg: float
    """How far the camera's yaw grew."""
    right: float
    forward: float
    """The camera's travel along this frame's own level axes, in units of its height above the scene."""
    ties: tuple[tuple[float, ...], ...] = ()
    """Only from logs of format 2: features' pixels in the previous keyframe, and then in this one."""

    def yaw_deg(self, travel_east_north_m: Floats) -> float:
        """This frame's true yaw, given the same travel as the GPS saw it."""
        return math.degrees(math.atan2(*travel_east_north_m[:2]) - math.atan2(self.right, self.forward))

    def drop_m(self, travel_east_north_m: Floats) -> float:
        """The camera's height above the scene, given the same travel as the GPS saw it."""
        return math.hypot(*travel_east_north_m[:2]) / math.hypot(self.right, self.forward)


@dataclass(frozen=True, slots=True)
class PosedFrame:
    """All that the log keeps of a frame: its name, pose and camera, but no pixels."""

    key: str
    """Made from the content, so that a renamed or copied recording is still recognised."""
    name: str
    """For people: a photo's path inside its folder, or a video's name and the second."""
    pose: Pose
    """With the mount's clock offset applied, but not its angles or lever arm."""
    camera: "Camera | None"
    """At the recording's own size. None for sightings that are given as bearings."""
    camera_name: str = ""
    motion: ImageMotion | None = None
    drop_m: float | None = None
    """The best estimate of an aerial camera's height above the canopy."""
    keyframe: bool | None = None
    """Whether it is far enough from the last keyframe to adjust poses by. None lets the mapper decide."""
    fault: str | None = None
    """Why its picture could hide a tree, such as "too dark". Its boxes count, but not its lack of them."""
    solved: bool = False
    """Its pose and camera were solved from the pictures, and are not as logged."""
