"""Attitudes as matrices."""

import math
from typing import TypeVar

import cv2
import numpy as np

from edge.arrays import Floats

Angles = TypeVar("Angles", float, Floats)

VERTICAL_RAD = 1e-7  # nearer the vertical than this, rounding decides the forward axis's bearing


def world_from_camera(yaw_deg: float, pitch_deg: float, roll_deg: float) -> Floats:
    """Its columns are the camera's right, down and forward, in east, north and up."""
    yaw, pitch, roll = map(math.radians, (yaw_deg, pitch_deg, roll_deg))
    sy, cy, sp, cp = math.sin(yaw), math.cos(yaw), math.sin(pitch), math.cos(pitch)
    sr, cr = math.sin(roll), math.cos(roll)
    unrolled = np.array([[cy, sy * sp, sy * cp], [-sy, cy * sp, cy * cp], [0.0, -cp, sp]])
    rotation: Floats = unrolled @ np.array([[cr, -sr, 0.0], [sr, cr, 0.0], [0.0, 0.0, 1.0]])
    return rotation


def yaw_pitch_roll(rotation: Floats) -> tuple[float, float, float]:
    """The inverse of `world_from_camera`. Straight up or down, where yaw and roll are one, roll is 0."""
    right, down, forward = rotation.T
    level = math.hypot(forward[0], forward[1])
    if level < VERTICAL_RAD:
        return math.degrees(math.atan2(-right[1], right[0])), math.copysign(90.0, forward[2]), 0.0
    return (
        math.degrees(math.atan2(forward[0], forward[1])),
        math.degrees(math.atan2(forward[2], level)),
        math.degrees(math.atan2(-right[2], -down[2])),
    )


_LEVEL_NORTH = world_from_camera(0, 0, 0)


def mount_rotation(yaw_deg: float, pitch_deg: float, roll_deg: float) -> Floats:
    """`logged_from_camera`, for a camera turned by these angles about its logged pose's own axes."""
    rotation: Floats = _LEVEL_NORTH.T @ world_from_camera(yaw_deg, pitch_deg, roll_deg)
    return rotation


def mount_angles(logged_from_camera: Floats) -> tuple[float, float, float]:
    """The inverse of `mount_rotation`."""
    return yaw_pitch_roll(_LEVEL_NORTH @ logged_from_camera)


def about_vertical(yaw_deg: float) -> Floats:
    """Turns a world vector clockwise, as seen from above."""
    sin, cos = math.sin(math.radians(yaw_deg)), math.cos(math.radians(yaw_deg))
    return np.array([[cos, sin, 0.0], [-sin, cos, 0.0], [0.0, 0.0, 1.0]])


_CROSS = np.array(
    [[0, 0, 0, 0, 0, -1, 0, 1, 0], [0, 0, 1, 0, 0, 0, -1, 0, 0], [0, -1, 0, 1, 0, 0, 0, 0, 0]], float
)
_IDENTITY = np.eye(3)


def cross_matrices(vectors: Floats) -> Floats:
    """For each `v`, the matrix that gives `cross(v, x)` when applied to `x`."""
    matrices: Floats = (vectors @ _CROSS).reshape(*vectors.shape, 3)
    return matrices


def from_rotation_vectors(radians: Floats) -> Floats:
    """Rodrigues' formula. OpenCV's takes only one, and importing SciPy's would slow every start."""
    if radians.ndim == 1:
        return cv2.Rodrigues(radians)[0]
    angle = np.sqrt((radians * radians).sum(-1) + 1e-24)[..., None, None]
    axis = cross_matrices(radians) / angle
    rotations: Floats = _IDENTITY + np.sin(angle) * axis + (1 - np.cos(angle)) * (axis @ axis)
    return rotations


def wrap_deg(angle_deg: Angles) -> Angles:
    """Into [-180, 180)."""
    return (angle_deg + 180.0) % 360.0 - 180.0
