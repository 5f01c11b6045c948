"""How the scene moved between two aerial keyframes.

That gives the height above the canopy, which a frame needs for its scale before its pose is solved.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edge.arrays import Floats
from edge.geometry.camera import Camera
from edge.geometry.pose import ImageMotion
from edge.reconstruction.features import (
    FEWEST_MATCHES,
    HEIGHT_RATIO,
    STEEP_ENOUGH,
    Features,
    image_points,
    match_anywhere,
    on_level_ground,
)

STRONGEST = 800  # features: enough for consecutive frames, at half the cost of all
PLANE_SHARE = 0.007  # of the picture's width: how far a feature of the scene's main level may be misplaced
LEAST_ON_ONE_LEVEL = 6  # in woodland no level holds many
PARALLAX_RATIO = 2.0  # crowns move at most this much faster than the ground


@dataclass(frozen=True)
class LevelFeatures:
    features: Features
    camera: Camera
    level_from_camera: Floats
    """The camera's attitude with a yaw of zero."""

    def on_level_ground(self, rows: Floats) -> Floats:
        """Right and forward of the point under the camera, in units of its height above each feature."""
        return on_level_ground(image_points(self.features.xy[rows], self.camera), self.level_from_camera)


def measure_motion(before: LevelFeatures, after: LevelFeatures) -> ImageMotion | None:
    """None unless the pictures clearly overlap."""
    earlier, later = match_anywhere(before.features[:STRONGEST], after.features[:STRONGEST])
    was, now = before.on_level_ground(earlier), after.on_level_ground(later)
    steep = np.isfinite(was[:, 0] + now[:, 0])
    if steep.sum() < FEWEST_MATCHES:
        return None
    was, now, camera = was[steep], now[steep], after.camera
    dip = max(-after.level_from_camera[2, 2], STEEP_ENOUGH)
    tolerance = PLANE_SHARE * max(camera.width, camera.height) / camera.fx / dip
    # RANSAC is seeded afresh in each call, so the result repeats.
    similarity, agreeing = cv2.estimateAffinePartial2D(was, now, ransacReprojThreshold=tolerance)
    if similarity is None or agreeing.sum() < LEAST_ON_ONE_LEVEL:
        return None
    cos, sin = similarity[:, 0]
    if not 1 / HEIGHT_RATIO < math.hypot(cos, sin) < HEIGHT_RATIO:
        return None
    travel = -similarity[:, 2]
    shifts = was @ similarity[:, :2].T - now
    length = math.hypot(*travel)
    if length > tolerance:
        # That level may be a lawn among taller trees. Other levels move the same way, by other amounts.
        right, forward = travel / length
        ratio, aside = shifts @ (right, forward) / length, shifts @ (forward, -right)
        agreeing = (np.abs(aside) < tolerance) & (ratio > 1 / PARALLAX_RATIO) & (ratio < PARALLAX_RATIO)
        travel = travel * (np.median(ratio[agreeing]) if agreeing.any() else 1)
    if agreeing.sum() < FEWEST_MATCHES:
        return None
    return ImageMotion(math.degrees(math.atan2(sin, cos)), float(travel[0]), float(travel[1]))
