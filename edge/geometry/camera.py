"""A camera: the lens that turns pixels into directions, and how it is mounted."""

import math
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from edge.arrays import Floats
from edge.geometry.rotations import mount_rotation

# OpenCV's default of five rounds leaves pixels of error in a wide lens's corners.
UNDISTORT_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-8)
DISTORTION_TERMS = {"pinhole": (0, 4, 5, 8), "fisheye": (0, 4), "equirectangular": (0,)}
FISHEYE_ROUNDS = 8  # Newton's method has converged on any real lens by then
FISHEYE_MIN_SLOPE = 0.1  # no lens squeezes its edge tenfold: that is a polynomial about to fold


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
        flat = (pixels.reshape(-1, 2) - (self.cx, self.cy)) / (self.fx, self.fy)
        rays = np.ones((len(flat), 3))
        if self.model == "equirectangular":
            across, down = flat.T
            level = np.cos(down)
            rays[:] = np.column_stack([level * np.sin(across), np.sin(down), level * np.cos(across)])
        elif self.model == "fisheye":
            bent = np.maximum(np.hypot(*flat.T), 1e-12)
            angle = self._fisheye_angle(bent)
            rays[:, :2], rays[:, 2] = flat * (np.sin(angle) / bent)[:, None], np.cos(angle)
        elif self.distortion and len(flat):
            terms = np.array(self.distortion)
            rays[:, :2] = cv2.undistortImagePoints(
                flat[:, None], np.eye(3), terms, None, UNDISTORT_UNTIL
            ).reshape(-1, 2)
        else:
            rays[:, :2] = flat
        rays /= np.sqrt((rays * rays).sum(1))[:, None]
        return rays.reshape(*pixels.shape[:-1], 3)

    def project(self, directions: Floats) -> Floats:
        """Pixels for rows of directions in the camera's frame; NaN behind a pinhole."""
        x, y, z = directions.T
        if self.model == "equirectangular":
            flat = np.column_stack([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))])
        elif self.model == "fisheye":
            off_axis = np.maximum(np.hypot(x, y), 1e-12)
            flat = directions[:, :2] * (self._fisheye_bent(np.arctan2(off_axis, z)) / off_axis)[:, None]
        else:
            flat = directions[:, :2] / np.where(z > 1e-9, z, np.nan)[:, None]
            if self.distortion and len(flat):
                flat = self._distorted(flat)
        pixels: Floats = flat * (self.fx, self.fy) + (self.cx, self.cy)
        return pixels

    def _distorted(self, flat: Floats) -> Floats:
        points, still = np.column_stack([flat, np.ones(len(flat))]), np.zeros(3)
        bent = cv2.projectPoints(points, still, still, np.eye(3), np.array(self.distortion))[0].reshape(-1, 2)
        # Far outside the picture the polynomial folds back into it.
        corners = self.unproject(np.array([[0.0, 0.0], [self.width, self.height]]))
        widest = 1.2 * (np.hypot(*corners[:, :2].T) / corners[:, 2]).max()
        return np.where((np.hypot(*flat.T) < widest)[:, None], bent, flat)

    def _fisheye_bent(self, angle: Floats) -> Floats:
        bend, widest = _fisheye_bend(self.distortion)
        bent: Floats = bend(np.minimum(angle, widest)) + np.maximum(angle - widest, 0)
        return bent

    def _fisheye_angle(self, bent: Floats) -> Floats:
        """OpenCV's own inverse stops at 90° from the axis, which a fisheye sees past."""
        bend, widest = _fisheye_bend(self.distortion)
        slope, angle = bend.deriv(), np.minimum(bent, widest)
        for _ in range(FISHEYE_ROUNDS if self.distortion else 0):
            angle = np.clip(angle - (bend(angle) - bent) / slope(angle), 0, widest)
        unbent: Floats = np.minimum(angle + np.maximum(bent - bend(widest), 0), np.pi)
        return unbent


@lru_cache
def _fisheye_bend(distortion: tuple[float, ...]) -> tuple[np.polynomial.Polynomial, float]:
    """The polynomial, and the angle past which it would fold back and is continued by a straight line."""
    k1, k2, k3, k4 = distortion or (0.0,) * 4
    bend = np.polynomial.Polynomial([0, 1, 0, k1, 0, k2, 0, k3, 0, k4])
    angles = np.radians(np.arange(181))
    rising = np.logical_and.accumulate(bend.deriv()(angles) > FISHEYE_MIN_SLOPE)
    return bend, float(angles[rising][-1])
