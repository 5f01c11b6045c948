"""What the pose solver takes and gives: a frame's tie points, and its solved pose and lens."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from edge.arrays import Floats, Ints
from edge.geometry.camera import Camera, Mount
from edge.geometry.rotations import about_vertical
from edge.reconstruction.bundle import corrected
from edge.reconstruction.features import XY_SCALE, Similarity, image_points, on_level_ground

SHALLOWEST_DIP = 0.35  # the sine of 20°: nearer the horizon, crowns hide one another
_BORDER = np.array([[0, 0], [0.5, 0], [1, 0], [1, 0.5], [1, 1], [0.5, 1], [0, 1], [0, 0.5]])


@dataclass(frozen=True)
class Ties:
    """The tie points of which one frame is the anchor."""

    partners: tuple[int, ...]
    """Earlier keyframes, by their place in the survey."""
    xy: Ints
    """(1 + partners, points, 2): in the anchor and then in each partner, as `Features.xy`. Zero where a
    partner does not show the point."""
    pixel: float
    """A pixel of the picture in which they were found, as a share of its width."""
    gain: tuple[float, ...] = (1.0, 1.0, 1.0)
    """What the anchor's blue, green and red must be multiplied by to match its partners'."""


NO_TIES = Ties((), np.zeros((1, 0, 2), np.uint16), 0.0)


@dataclass(frozen=True)
class Placement:
    """Where a camera is, and how far below it the scene lies."""

    position_m: Floats
    world_from_camera: Floats
    drop_m: float

    @property
    def centre_m(self) -> Floats:
        return centres_m(self.position_m, self.world_from_camera, np.array(self.drop_m))

    def on_ground(self, points: Floats, level_m: float | None = None) -> Floats:
        """Where image points' rays meet level ground. NaN near the horizon."""
        drop_m = self.drop_m if level_m is None else self.position_m[2] - level_m
        level = on_level_ground(points, self.world_from_camera)
        ground: Floats = self.position_m + drop_m * np.column_stack([level, np.full(len(level), -1)])
        return ground

    def fitted_to(self, other: "Placement", similarity: Similarity) -> "Placement":
        """As the pictures alone place it. The similarity takes its points on level ground to the other's."""
        position_m = other.position_m + other.drop_m * np.append(similarity.shift, similarity.scale - 1)
        rotation = about_vertical(-math.degrees(similarity.turn_rad)) @ self.world_from_camera
        return Placement(position_m, rotation, other.drop_m * similarity.scale)


def centres_m(position_m: Floats, world_from_camera: Floats, drop_m: Floats) -> Floats:
    """East and north of where each camera's axis meets the scene."""
    axis = world_from_camera[..., 2]
    reach_m = drop_m[..., None] / np.maximum(-axis[..., 2:], SHALLOWEST_DIP)
    centres: Floats = position_m[..., :2] + axis[..., :2] * reach_m
    return centres


@dataclass(frozen=True)
class SolvedFrame:
    placement: Placement
    camera: Camera
    """With the measured lens, and no mount."""
    tied: bool
    """False if it matched no other frame, and keeps its logged pose."""
    ranged: bool
    """Whether parallax gave its height above the scene. In a hover it does not."""
    error_m: float
    """The standard error, on each axis, of the ground that it shows."""

    @property
    def bounds_m(self) -> Floats:
        """West, south, east and north of that ground."""
        placement = self.placement
        rays = _border_rays(self.camera) @ placement.world_from_camera.T
        reach_m = placement.drop_m * rays[:, :2] / np.maximum(-rays[:, 2:], SHALLOWEST_DIP)
        ground_m = placement.position_m[:2] + reach_m
        return np.concatenate([ground_m.min(0), ground_m.max(0)])


@lru_cache(8)
def _border_rays(camera: Camera) -> Floats:
    return camera.unproject(_BORDER * (camera.width, camera.height))


@lru_cache(8)
def measured_camera(stated: Camera, lens_terms: tuple[float, ...]) -> Camera:
    """The stated lens with the calibration's change, fitted to the same model, and with no mount."""
    scale, second, fourth, stretch, right, down = lens_terms
    fisheye = stated.model == "fisheye"
    tangential = (0.0, 0.0) if fisheye or not stated.distortion else stated.distortion[2:4]
    radial = stated
    if any(tangential):
        radial = stated.model_copy(
            update={"distortion": (*stated.distortion[:2], 0, 0, *stated.distortion[4:])}
        )

    # Each radius in the picture, out to its corner, against the corrected direction's.
    bent = np.linspace(0.02, 1, 30) * math.hypot(stated.width / stated.fx, stated.height / stated.fy) / 2
    pixels = np.column_stack([stated.cx + bent * stated.fx, np.full(len(bent), stated.cy)])
    points = image_points(pixels / (stated.width, stated.height) * XY_SCALE, radial)
    known = np.isfinite(points[:, 0])
    radius = corrected(points[known].T, np.array([scale, second, fourth, 0, 0, 0]))[0]
    powers = (np.arctan(radius) if fisheye else radius)[:, None] ** np.array([1, 3, 5, 7])
    fit = np.linalg.lstsq(powers, bent[known], rcond=None)[0]

    k1, k2, k3 = (fit[1:] / fit[0]).tolist()
    fx = float(stated.fx * fit[0])
    fy = float(stated.fy * fit[0] * (1 + scale) / (1 + scale + stretch))
    lens = {"fx": fx, "fy": fy, "cx": float(stated.cx - fx * right), "cy": float(stated.cy - fy * down)}
    distortion = (k1, k2, k3, 0.0) if fisheye else (k1, k2, *tangential, k3)
    return stated.model_copy(update={**lens, "distortion": distortion, "mount": Mount()})
