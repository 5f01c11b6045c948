"""The pitch of a drone's camera that logs none, from how the ground moves between pairs of its pictures.

At the true pitch, level ground moves as one rigid sheet. The pose solver refines the answer.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edge.arrays import Floats
from edge.geometry.camera import Camera
from edge.geometry.rotations import world_from_camera
from edge.reconstruction.features import (
    FEWEST_MATCHES,
    SIMILARITY_SLACK,
    Features,
    image_points,
    match_anywhere,
    on_level_ground,
)

PITCHES_DEG = np.arange(-90.0, 6.0, 5.0)  # up to level, so that a vehicle's camera finds its own
SHALLOWEST_DEG = -30.0
CLEAR_LEAD, RIVAL_STEPS = 1.5, 5  # over a pitch 25° shallower. A street's far end fits any pitch alike
MISFIT_RAD = 0.01  # at which a match counts for half
LOWEST_M = 18.0  # a hedge that passes a side window also moves as one sheet, but is nearer
LEAST_SPAN = 0.65  # of the picture's height that the sheet fills: a far wood has sky above and road below


@dataclass(frozen=True)
class PicturePair:
    before: Features
    after: Features
    camera: Camera
    base_m: float
    """Between the two, by GPS."""


@dataclass(frozen=True)
class _RigidFit:
    support: float = 0.0
    drop_m: float = 0.0
    rows: Floats | None = None
    """How far down the picture the fitting matches lie in both, in normalised coordinates."""


def measure_pitch_deg(pairs: Sequence[PicturePair]) -> float | None:
    """None unless the pairs clearly show the ground from the air."""
    fits = []
    for pair in pairs:
        earlier, later = match_anywhere(pair.before, pair.after)
        was = image_points(pair.before.xy[earlier], pair.camera)
        now = image_points(pair.after.xy[later], pair.camera)
        row = [_rigid_fit(was, now, pitch_deg, pair.base_m) for pitch_deg in PITCHES_DEG]
        if max(fit.support for fit in row) >= FEWEST_MATCHES:
            fits.append(row)
    if 3 * len(fits) < max(len(pairs), 1):
        return None
    support = np.array([[fit.support for fit in row] for row in fits])
    votes = (support / np.sqrt(support.max(1, keepdims=True))).sum(0)
    best = int(votes.argmax())
    if PITCHES_DEG[best] > SHALLOWEST_DEG or votes[best] < CLEAR_LEAD * votes[best + RIVAL_STEPS]:
        return None
    rows = np.concatenate([row[best].rows for row in fits if row[best].rows is not None])
    span = np.ptp(np.percentile(rows, [2, 98])) * pairs[0].camera.fy / pairs[0].camera.height
    aerial = np.median([row[best].drop_m for row in fits]) >= LOWEST_M and span >= LEAST_SPAN
    return float(PITCHES_DEG[best]) if aerial else None


def _rigid_fit(was: Floats, now: Floats, pitch_deg: float, base_m: float) -> _RigidFit:
    rotation = world_from_camera(0, pitch_deg, 0)
    before, after = on_level_ground(was, rotation), on_level_ground(now, rotation)
    steep = np.isfinite(before[:, 0] + after[:, 0])
    if steep.sum() < FEWEST_MATCHES:
        return _RigidFit()
    before, after, was, now = before[steep], after[steep], was[steep], now[steep]
    slack = SIMILARITY_SLACK / max(-math.sin(math.radians(pitch_deg)), 0.3)
    matrix, inliers = cv2.estimateAffinePartial2D(before, after, ransacReprojThreshold=slack)
    if matrix is None or inliers.sum() < FEWEST_MATCHES:
        return _RigidFit()
    # A change of scale would hide much of a wrong pitch, and a surveying drone holds its height.
    turned = before @ matrix[:, :2].T / math.hypot(*matrix[:, 0])
    shift = np.median((after - turned)[inliers.ravel() > 0], 0)
    rays = np.column_stack([turned + shift, np.full(len(turned), -1.0)]) @ rotation
    misfit = np.linalg.norm(rays[:, :2] / np.maximum(rays[:, 2:], 1e-3) - now, axis=1) / MISFIT_RAD
    drop_m = base_m / max(math.hypot(*shift), 1e-3)
    return _RigidFit(
        float((1 / (1 + misfit**2)).sum()), drop_m, np.r_[was[misfit < 3, 1], now[misfit < 3, 1]]
    )
