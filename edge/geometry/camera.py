"""A camera: the lens that turns pixels into directions, how it is mounted, and its camera.toml."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from edge.arrays import Floats
from edge.errors import InputError, first_fault
from edge.files.toml import parse_toml, read_toml_text
from edge.geometry.rotations import mount_rotation

# OpenCV's default of five rounds leaves pixels of error in a wide lens's corners.
UNDISTORT_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-8)
DISTORTION_TERMS = {"pinhole": (0, 4, 5, 8), "fisheye": (0, 4), "equirectangular": (0,)}
FISHEYE_ROUNDS = 8  # Newton's method has converged on any real lens by then
FISHEYE_MIN_SLOPE = 0.1  # no lens squeezes its edge tenfold: that is a polynomial about to fold
ROUNDING_PX = 1.5  # scaling rounds each side to a whole, often even, number of pixels

# Past these, a camera.toml has its numbers in the wrong unit.
SHORTEST_FOCAL = 0.04  # of the picture's width: 171° across a pinhole
LONGEST_ARM_M = 20.0  # an articulated bus: a larger number is in centimetres
CORNER = 0.05  # of the picture's sides: no lens has its axis this near two of them


class Mount(BaseModel):
    """How the camera differs from the pose that is logged for it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    yaw: float = 0.0
    pitch: float = 0.0
    roll: float = 0.0
    """Degrees, applied in this order about the logged pose's own axes."""
    lever_arm: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """Metres from the antenna to the camera: right, forward and up of the logged yaw."""
    clock_offset: float = 0.0
    """Seconds to add to a frame's time to get the GPS time of its exposure."""

    @property
    def rotation(self) -> Floats:
        """`logged_from_camera`."""
        return mount_rotation(self.yaw, self.pitch, self.roll)

    def axis_pitch_deg(self, pitch_deg: Floats | float, roll_deg: Floats | float) -> Floats:
        """The pitch of the lens's axis, at each logged pitch and roll."""
        right, down, forward = self.rotation[:, 2]
        pitch, roll = np.radians(pitch_deg), np.radians(roll_deg)
        up = forward * np.sin(pitch) - np.cos(pitch) * (right * np.sin(roll) + down * np.cos(roll))
        degrees: Floats = np.degrees(np.arcsin(np.clip(up, -1, 1)))
        return degrees


class Camera(BaseModel):
    """Distortion is in OpenCV's order: k1 k2 p1 p2 [k3 [k4 k5 k6]], or k1 k2 k3 k4 for a fisheye."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    width: int = Field(gt=0, lt=2**31)
    height: int = Field(gt=0, lt=2**31)
    fx: float = Field(gt=0)
    fy: float = Field(gt=0)
    cx: float
    cy: float
    model: Literal["pinhole", "fisheye", "equirectangular"] = "pinhole"
    distortion: tuple[float, ...] = ()
    mount: Mount = Mount()

    @model_validator(mode="before")
    @classmethod
    def _whole_sphere_by_default(cls, fields: object) -> object:
        if isinstance(fields, dict) and fields.get("model") == "equirectangular":
            width, height = fields.get("width"), fields.get("height")
            if isinstance(width, int | float) and isinstance(height, int | float):
                sphere = {"fx": width / math.tau, "fy": height / math.pi, "cx": width / 2, "cy": height / 2}
                return sphere | fields
        return fields

    @model_validator(mode="after")
    def _distortion_suits_model(self) -> "Camera":
        if len(self.distortion) not in DISTORTION_TERMS[self.model]:
            counts = " or ".join(map(str, DISTORTION_TERMS[self.model]))
            raise ValueError(f"distortion: a {self.model} lens takes {counts} numbers")
        return self

    @classmethod
    def from_fov(cls, width: int, height: int, horizontal_deg: float) -> "Camera":
        """An ideal pinhole, or a full panorama for 360."""
        if horizontal_deg == 360:
            return cls.model_validate({"width": width, "height": height, "model": "equirectangular"})
        focal = width / 2 / math.tan(math.radians(horizontal_deg) / 2)
        return cls(width=width, height=height, fx=focal, fy=focal, cx=width / 2, cy=height / 2)

    def resized(self, width: int, height: int) -> "Camera":
        """The same lens, for its pictures scaled to another size."""
        x, y = width / self.width, height / self.height
        lens = {"fx": self.fx * x, "fy": self.fy * y, "cx": self.cx * x, "cy": self.cy * y}
        return self.model_copy(update={"width": width, "height": height, **lens})

    def unproject(self, pixels: Floats) -> Floats:
        """Unit directions in the camera's frame, for an array of pixels of any shape."""
        normalised = (pixels.reshape(-1, 2) - (self.cx, self.cy)) / (self.fx, self.fy)
        rays = np.ones((len(normalised), 3))
        if self.model == "equirectangular":
            across, down = normalised.T
            level = np.cos(down)
            rays[:] = np.column_stack([level * np.sin(across), np.sin(down), level * np.cos(across)])
        elif self.model == "fisheye":
            radius = np.maximum(np.hypot(*normalised.T), 1e-12)
            angle = self._fisheye_angle(radius)
            rays[:, :2], rays[:, 2] = normalised * (np.sin(angle) / radius)[:, None], np.cos(angle)
        elif self.distortion and len(normalised):
            terms = np.array(self.distortion)
            rays[:, :2] = cv2.undistortImagePoints(
                normalised[:, None], np.eye(3), terms, None, UNDISTORT_UNTIL
            ).reshape(-1, 2)
        else:
            rays[:, :2] = normalised
        rays /= np.sqrt((rays * rays).sum(1))[:, None]
        return rays.reshape(*pixels.shape[:-1], 3)

    def project(self, directions: Floats) -> Floats:
        """Pixels for rows of directions in the camera's frame; NaN behind a pinhole."""
        x, y, z = directions.T
        if self.model == "equirectangular":
            normalised = np.column_stack([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))])
        elif self.model == "fisheye":
            off_axis = np.maximum(np.hypot(x, y), 1e-12)
            normalised = (
                directions[:, :2] * (self._fisheye_radius(np.arctan2(off_axis, z)) / off_axis)[:, None]
            )
        else:
            normalised = directions[:, :2] / np.where(z > 1e-9, z, np.nan)[:, None]
            if self.distortion and len(normalised):
                normalised = self._distorted(normalised)
        pixels: Floats = normalised * (self.fx, self.fy) + (self.cx, self.cy)
        return pixels

    def _distorted(self, normalised: Floats) -> Floats:
        points, zero = np.column_stack([normalised, np.ones(len(normalised))]), np.zeros(3)
        moved = cv2.projectPoints(points, zero, zero, np.eye(3), np.array(self.distortion))[0].reshape(-1, 2)
        # Far outside the picture the polynomial folds back into it.
        corners = self.unproject(np.array([[0.0, 0.0], [self.width, self.height]]))
        widest = 1.2 * (np.hypot(*corners[:, :2].T) / corners[:, 2]).max()
        return np.where((np.hypot(*normalised.T) < widest)[:, None], moved, normalised)

    def _fisheye_radius(self, angle: Floats) -> Floats:
        """How far from the centre, in focal lengths, a ray at this angle to the axis is imaged."""
        polynomial, widest = _fisheye_polynomial(self.distortion)
        radius: Floats = polynomial(np.minimum(angle, widest)) + np.maximum(angle - widest, 0)
        return radius

    def _fisheye_angle(self, radius: Floats) -> Floats:
        """The inverse of `_fisheye_radius`. OpenCV's stops at 90° from the axis, and a fisheye sees more."""
        polynomial, widest = _fisheye_polynomial(self.distortion)
        slope, angle = polynomial.deriv(), np.minimum(radius, widest)
        for _ in range(FISHEYE_ROUNDS if self.distortion else 0):
            angle = np.clip(angle - (polynomial(angle) - radius) / slope(angle), 0, widest)
        angles: Floats = np.minimum(angle + np.maximum(radius - polynomial(widest), 0), np.pi)
        return angles


@lru_cache
def _fisheye_polynomial(distortion: tuple[float, ...]) -> tuple[np.polynomial.Polynomial, float]:
    """Radius by angle, and the angle past which it would fold back and so goes on as a straight line."""
    k1, k2, k3, k4 = distortion or (0.0,) * 4
    polynomial = np.polynomial.Polynomial([0, 1, 0, k1, 0, k2, 0, k3, 0, k4])
    angles = np.radians(np.arange(181))
    rising = np.logical_and.accumulate(polynomial.deriv()(angles) > FISHEYE_MIN_SLOPE)
    return polynomial, float(angles[rising][-1])


def turned_lens(camera: Camera, quarter_turns: int) -> Camera:
    """The lens of its pictures once they are turned clockwise."""
    for _ in range(quarter_turns % 4):
        terms = camera.distortion
        if camera.model == "pinhole" and terms:
            terms = (*terms[:2], terms[3], -terms[2], *terms[4:])
        size = {"width": camera.height, "height": camera.width}
        lens = {"fx": camera.fy, "fy": camera.fx, "cx": camera.height - camera.cy, "cy": camera.cx}
        camera = camera.model_copy(update={**size, **lens, "distortion": terms})
    return camera


def fitted_lens(camera: Camera, size: tuple[int, int], quarter_turns: int) -> Camera | None:
    """The lens for upright pictures of this size, stored with these turns. None if their shape differs."""
    width, height = size
    for lens in (camera, turned_lens(camera, quarter_turns)):
        slack = ROUNDING_PX * max(width, height, lens.width, lens.height)
        if abs(width * lens.height - height * lens.width) <= slack:
            return lens.resized(width, height)
    return None


@dataclass(frozen=True)
class Rig:
    """The cameras of one camera.toml.

    The file describes one camera at its top level, whose name here is the empty string, or several as
    `[cameras.NAME]` tables that add to the top level.
    """

    path: Path
    cameras: dict[str, Camera]

    def camera(self, name: str = "") -> Camera:
        if name in self.cameras:
            return self.cameras[name]
        if len(self.cameras) == 1 and (not name or "" in self.cameras):
            return next(iter(self.cameras.values()))
        wanted = f"no camera named {name!r}" if name else "no camera at its top level"
        raise InputError(self.path, f"{wanted}; it has {', '.join(filter(None, self.cameras))}")


def read_rig(path: Path) -> Rig:
    return parse_rig(path, read_toml_text(path))


def parse_rig(path: Path, text: str) -> Rig:
    shared = parse_toml(path, text)
    tables = {name: _merged_tables(shared, own) for name, own in shared.pop("cameras", {}).items()} or {
        "": shared
    }
    return Rig(path, {name: _checked_camera(path, name, table) for name, table in tables.items()})


def _merged_tables(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A camera that sets its own yaw keeps the rig's lever arm and clock offset."""
    table = shared | own
    if isinstance(shared.get("mount"), dict) and isinstance(own.get("mount"), dict):
        table["mount"] = shared["mount"] | own["mount"]
    return table


def _checked_camera(path: Path, name: str, table: dict[str, Any]) -> Camera:
    place = f"cameras.{name}." if name else ""
    if isinstance(table.get("model"), str):
        table = table | {"model": table["model"].strip().lower()}
    try:
        camera = Camera.model_validate(table)
    except ValidationError as error:
        raise InputError(path, f"{place}{first_fault(error)}") from error
    if cause := _wrong_units(camera):
        raise InputError(path, f"{place}{cause}")
    return camera


def _wrong_units(camera: Camera) -> str | None:
    """Data sheets give millimetres, and other programs shares of the picture or offsets from its middle."""
    if min(camera.fx, camera.fy) < SHORTEST_FOCAL * camera.width:
        return "fx and fy: too small. They are in pixels: focal length / sensor's width * picture's width"
    if min(abs(camera.cx / camera.width - 0.5), abs(camera.cy / camera.height - 0.5)) > 0.5 - CORNER:
        middle = f"{camera.width / 2:g} and {camera.height / 2:g}"
        return f"cx and cy: should be pixels from the top left corner, near {middle} for this size"
    if max(map(abs, camera.mount.lever_arm)) > LONGEST_ARM_M:
        return f"mount.lever_arm: should be in metres, up to {LONGEST_ARM_M:g}"
    return None
