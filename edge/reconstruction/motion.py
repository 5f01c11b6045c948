"""Measures how the scene moved between two aerial pictures, from matched ORB features."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edge.arrays import Floats, Image
from edge.geometry.camera import Camera
from edge.geometry.pose import ImageMotion
from edge.inference.scaling import Size

GREY_PIXELS = 100_000  # 420×240: motion to a few parts in a thousand, in a few milliseconds
# A video's keyframes share three quarters of their view; photos may not.
PHOTO_FEATURES, VIDEO_FEATURES = 800, 400
PYRAMID_LEVELS = 2  # consecutive frames differ little in scale
CORNER_CONTRAST = 8  # low, since a shrunken canopy is soft
BORDER_PX = 16  # the overlap of sparse photos is at their edges
STEEP_ENOUGH = math.sin(math.radians(20))  # flatter rays meet the ground too far off to be placed
MATCH_RATIO = 0.9  # Lowe's ratio test: a match must be this much nearer than the runner-up
PLANE_PX = 3.0  # how far a feature of the scene's main level may be from its predicted place
LEAST_ON_ONE_LEVEL = 6  # in woodland no level holds many
LEAST_AGREEING = 12  # on all levels together: more than unrelated pictures reach by chance
MOST_TIES = 32  # kept for the mapper, spread across the picture
HEIGHT_RATIO = 1.6  # a greater change of height between two frames is a mismatch
PARALLAX_RATIO = 2.0  # crowns move at most this much faster than the ground


@dataclass(frozen=True)
class Features:
    """One picture's corners, as parallel arrays."""

    level: Floats
    """Right and forward of the point under the camera, in units of its height above each feature."""
    pixels: Floats
    """At the recording's own size."""
    descriptors: Floats
    pixel: float
    """The size of a pixel at the picture's centre, in those units."""


def grey_size(camera: Camera) -> Size:
    """The size of the grey picture in which features are found."""
    factor = min(math.sqrt(GREY_PIXELS / (camera.width * camera.height)), 1)
    return max(round(camera.width * factor), 1), max(round(camera.height * factor), 1)


def find_features(
    grey: Image, camera: Camera, level_from_camera: Floats, count: int = PHOTO_FEATURES
) -> Features:
    """`level_from_camera` is the camera's attitude with a yaw of zero."""
    enlarge = camera.width / grey.shape[1], camera.height / grey.shape[0]
    finder = cv2.ORB.create(
        count, nlevels=PYRAMID_LEVELS, edgeThreshold=BORDER_PX, fastThreshold=CORNER_CONTRAST
    )
    large_enough = min(grey.shape) > 2 * BORDER_PX
    corners, descriptors = finder.detectAndCompute(grey, None) if large_enough else ((), None)
    if descriptors is None:
        return Features(np.empty((0, 2)), np.empty((0, 2)), np.empty((0, 0), np.uint8), 1.0)
    pixels = (np.array([corner.pt for corner in corners]) + 0.5) * enlarge
    rays = camera.unproject(pixels) @ level_from_camera.T
    steep = -rays[:, 2] > STEEP_ENOUGH
    pixel = enlarge[0] / camera.fx / max(-level_from_camera[2, 2], STEEP_ENOUGH)
    return Features(rays[steep, :2] / -rays[steep, 2:], pixels[steep], descriptors[steep], pixel)


def measure_motion(before: Features, after: Features) -> ImageMotion | None:
    """None unless the pictures clearly overlap."""
    if min(len(before.level), len(after.level)) < LEAST_AGREEING:
        return None
    candidates = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(before.descriptors, after.descriptors, k=2)
    # Keyed by the second picture's feature, so that many cannot agree by all matching one.
    pairs = {
        best.trainIdx: best.queryIdx
        for best, other in candidates
        if best.distance < MATCH_RATIO * other.distance
    }
    if len(pairs) < LEAST_AGREEING:
        return None
    was, now = before.level[list(pairs.values())], after.level[list(pairs)]
    tolerance = PLANE_PX * after.pixel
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
    if agreeing.sum() < LEAST_AGREEING:
        return None
    ties = np.hstack([before.pixels[list(pairs.values())], after.pixels[list(pairs)]])[agreeing.ravel() > 0]
    ties = ties[np.argsort(ties[:, 0], kind="stable")][:: math.ceil(len(ties) / MOST_TIES)].round(1)
    turn_deg = math.degrees(math.atan2(sin, cos))
    return ImageMotion(turn_deg, float(travel[0]), float(travel[1]), tuple(map(tuple, ties.tolist())))
