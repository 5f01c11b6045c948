"""Visual odometry on a street: how a camera turned and which way it moved, from pairs of its pictures.

The way that it moves gives its tilt and facing. A chain of pairs gives the shape of a walk, which a phone's
receiver and compass do not. "Up" is square to the road, as it is for the mapper.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from edge.arrays import Floats, Image, Ints
from edge.geometry.camera import Camera
from edge.geometry.geodesy import step_lengths_m
from edge.geometry.rotations import world_from_camera
from edge.reconstruction.features import XY_SCALE, image_points

# SIFT, since a house grows by half between two photos, and ORB then loses it.
FEATURES, FEATURE_CONTRAST, DISTINCT = 1200, 0.02, 0.8
EPIPOLAR_PX = 1.0
STILL_PX = 0.7  # what moves less is the bonnet, a caption or the horizon
FEWEST_MATCHES = 20
FARTHEST_STEPS = 100.0  # a point that is further off than this many steps has no depth
FEWEST_SHARED = 6  # points that three pictures show, to compare the two steps' lengths

# What is assumed of a camera's tilt where its travel cannot show it, against the travel's own scatter.
CLIMB_SIGMA_DEG, ROLL_SIGMA_DEG, PITCH_SIGMA_DEG = 1.5, 4.0, 20.0
TILT_STEPS = 3.0  # over which a walk's road is taken to be one plane
HEADING_M = 50.0  # over which a walk's heading is taken from the GPS: a phone's error is then a few degrees
ASIDE_SHARE, LENGTH_SHARE = 0.02, 0.06  # of a step: the errors of its direction and its length
PHONE_GPS_M = 4.0
STALE_GPS_M = 50.0  # a fix that repeats the last one, although the pictures have moved on


@dataclass(frozen=True)
class Keypoints:
    points: Floats
    """In normalised coordinates."""
    descriptors: Floats
    pixel: float
    """The size of one, in those coordinates."""
    half_view_rad: float


def find_keypoints(grey: Image, camera: Camera) -> Keypoints:
    found, descriptors = cv2.SIFT.create(FEATURES, contrastThreshold=FEATURE_CONTRAST).detectAndCompute(
        grey, None
    )
    pixel, half_view_rad = camera.width / grey.shape[1] / camera.fx, math.atan(camera.width / 2 / camera.fx)
    if not found:
        return Keypoints(np.zeros((0, 2)), np.zeros((0, 128), np.float32), pixel, half_view_rad)
    points = image_points((np.array([each.pt for each in found]) + 0.5) / grey.shape[::-1] * XY_SCALE, camera)
    known = np.isfinite(points[:, 0])
    return Keypoints(points[known], descriptors[known], pixel, half_view_rad)


@dataclass(frozen=True)
class Step:
    """From one picture to the next. Lengths are in units of the step itself."""

    before_from_after: Floats
    direction: Floats
    """Of travel, in the earlier camera's axes."""
    rows: Ints
    """(2, N): the keypoints that both show."""
    ranges: Floats
    """(2, N): their distances from the two cameras."""

    @property
    def direction_after(self) -> Floats:
        return self.direction @ self.before_from_after

    def turn_rad(self, up: Floats) -> float:
        """Clockwise. `up` is in the earlier camera's axes."""
        return float(-cv2.Rodrigues(self.before_from_after)[0].ravel() @ up)


def measure_step(before: Keypoints, after: Keypoints) -> Step | None:
    """None unless the pictures clearly show one scene from two places."""
    if min(len(before.points), len(after.points)) < FEWEST_MATCHES:
        return None
    nearest = cv2.BFMatcher().knnMatch(before.descriptors, after.descriptors, k=2)
    pairs = {
        best.trainIdx: best.queryIdx for best, other in nearest if best.distance < DISTINCT * other.distance
    }
    rows = np.array([list(pairs.values()), list(pairs)], int)
    rows = rows[:, np.hypot(*(before.points[rows[0]] - after.points[rows[1]]).T) > STILL_PX * before.pixel]
    if rows.shape[1] < FEWEST_MATCHES:
        return None
    was, now = before.points[rows[0]], after.points[rows[1]]
    # A flat scene has a second, false solution. The two methods draw different samples.
    for method in (cv2.USAC_ACCURATE, cv2.RANSAC):
        essential, fits = cv2.findEssentialMat(was, now, np.eye(3), method, 0.999, EPIPOLAR_PX * before.pixel)
        if essential is None:
            continue
        count, rotation, shift, fits, points = cv2.recoverPose(
            essential[:3], was, now, np.eye(3), distanceThresh=FARTHEST_STEPS, mask=fits
        )
        if (
            count >= FEWEST_MATCHES
            and np.linalg.norm(cv2.Rodrigues(rotation)[0]) < 1.5 * before.half_view_rad
        ):
            kept, direction = fits.ravel() > 0, -shift.ravel() @ rotation
            at = (points[:3, kept] / points[3, kept]).T
            return Step(rotation.T, direction, rows[:, kept], np.linalg.norm([at, at - direction], axis=2))
    return None


def tilt_deg(up: Floats) -> tuple[float, float]:
    """The pitch and roll of a camera in whose axes this is up."""
    return math.degrees(math.asin(np.clip(up[2], -1, 1))), math.degrees(math.atan2(-up[0], -up[1]))


def _tilt_information(travel: Floats, axes: Floats) -> Floats:
    """(N, 3, 3). Up is square to the travel, and less surely to the camera's right and forward."""
    level = np.stack(
        [travel / CLIMB_SIGMA_DEG, axes[..., 0] / ROLL_SIGMA_DEG, axes[..., 2] / PITCH_SIGMA_DEG], 1
    )
    information: Floats = level.swapaxes(1, 2) @ level
    return information


def _up(information: Floats, axes: Floats) -> Floats:
    """(N, 3), in each camera's own axes."""
    up = (np.linalg.eigh(information)[1][:, None, :, 0] @ axes)[:, 0]
    return np.asarray(up * np.where(up[:, 1:2] > 0, -1, 1))


def mount_deg(travel: Floats) -> tuple[float, float, float]:
    """The facing, pitch and roll of a fixed camera in whose axes the vehicle travels this way."""
    pitch, roll = tilt_deg(_up(_tilt_information(travel[None], np.eye(3)[None]), np.eye(3))[0])
    east, north, _ = world_from_camera(0, pitch, roll) @ travel
    return -math.degrees(math.atan2(east, north)), pitch, roll


@dataclass(frozen=True)
class Walk:
    path_m: Floats
    angles_deg: Floats
    """Yaw, pitch and roll."""
    gps_error_m: float
    """How far the fixes lay from the path."""


def solve_walk(steps: Sequence[Step], fixes_m: Floats) -> Walk:
    """An unbroken chain of steps, laid along its fixes. There is one fix more than there are steps."""
    from scipy.ndimage import gaussian_filter1d  # slow to import, and only walks need it

    axes = [np.eye(3)]
    for step in steps:
        axes.append(axes[-1] @ step.before_from_after)
    travel = np.array([each @ step.direction for each, step in zip(axes, steps, strict=False)])
    information = _tilt_information(np.vstack([travel, travel[-1:]]), np.array(axes))
    up = _up(gaussian_filter1d(information, TILT_STEPS, axis=0), np.array(axes))
    tilts_deg = np.array([tilt_deg(each) for each in up])
    yaw_rad = np.cumsum([0, *(step.turn_rad(each) for step, each in zip(steps, up, strict=False))])

    # As north + east * 1j, a direction's angle is its bearing.
    own = [world_from_camera(0, *tilt) @ step.direction for tilt, step in zip(tilts_deg, steps, strict=False)]
    course = np.exp(1j * (yaw_rad[:-1] + np.angle(np.array(own)[:, :2] @ (1j, 1))))
    moved = np.diff(fixes_m @ (1j, 1))
    span = min(HEADING_M / max(abs(moved).mean(), 0.1), len(steps))
    north_rad = np.angle(gaussian_filter1d(moved / course, span))
    course *= np.exp(1j * north_rad)
    yaw_deg = np.degrees(yaw_rad + np.r_[north_rad, north_rad[-1]]) % 360
    ratios = np.array([_length_ratio(*pair) for pair in pairwise(steps)])
    path_m = _fitted_path_m(fixes_m, np.column_stack([course.imag, course.real]), ratios)
    error_m = float(np.sqrt(((path_m - fixes_m)[np.r_[True, moved != 0]] ** 2).mean()))
    return Walk(path_m, np.column_stack([yaw_deg, tilts_deg]), error_m)


def _length_ratio(first: Step, second: Step) -> float:
    """The second's length over the first's, or NaN."""
    _, old, new = np.intersect1d(first.rows[1], second.rows[0], return_indices=True)
    if len(old) < FEWEST_SHARED:
        return math.nan
    # The nearer half of the points have the surest ranges.
    near = np.argsort(first.ranges[1, old])[: max(len(old) // 2, FEWEST_SHARED)]
    return float(np.median((first.ranges[1, old] / second.ranges[0, new])[near]))


def _fitted_path_m(fixes_m: Floats, course: Floats, ratios: Floats) -> Floats:
    """Least squares: near the fixes, with each step along its course and in its ratio to the last."""
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    count, moved_m = len(course), step_lengths_m(fixes_m)
    usual_m = max(float(moved_m.mean()), 1.0)
    east, north = (
        sparse.kron(sparse.eye(count, count + 1, 1) - sparse.eye(count, count + 1), [axis])
        for axis in np.eye(2)
    )
    along = sparse.diags(course[:, 0]) @ east + sparse.diags(course[:, 1]) @ north
    aside = sparse.diags(course[:, 1]) @ east - sparse.diags(course[:, 0]) @ north
    # Where the pictures give no ratio, a walker's steps are still roughly alike.
    weight = np.where(np.isnan(ratios), 1, 1 / LENGTH_SHARE) / usual_m
    lengthening = sparse.diags(weight) @ (along[1:] - sparse.diags(np.nan_to_num(ratios, nan=1)) @ along[:-1])
    gps_weight = np.repeat(np.where(np.r_[True, moved_m > 0], PHONE_GPS_M, STALE_GPS_M) ** -2, 2)
    shape = sparse.vstack([aside / (ASIDE_SHARE * usual_m), lengthening])
    system = (shape.T @ shape + sparse.diags(gps_weight)).tocsc()
    return np.asarray(spsolve(system, gps_weight * fixes_m.ravel())).reshape(-1, 2)
