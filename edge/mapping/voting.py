"""Finds the shift that most pairs agree on, when it is not yet known which pairs are true."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edge.arrays import Floats
from edge.geometry.motion import ImageMotion
from edge.geometry.rotations import about_vertical
from edge.mapping.views import View

FEWEST_VOTES = 4.0
CLEAR_LEAD = 1.6  # times the votes of the best shift elsewhere; planted rows put near ties a tree away
SIZE_AGREEMENT = 0.3  # the log ratio within which two boxes may be one crown
VOTERS = 60  # boxes of the newer frame that vote: enough for a clear peak, few enough to try every turn
TURN_STEP_DEG = 3.0
MOTION_BLUR = 0.012  # in camera heights: a box's jitter plus the parallax of tall and short trees


@dataclass(frozen=True)
class Peak:
    shift: Floats
    votes: float
    runner_up: float

    @property
    def clear(self) -> bool:
        return self.votes >= max(FEWEST_VOTES, CLEAR_LEAD * self.runner_up)


def densest(shifts: Floats, blur: float, reach: float) -> Peak:
    """Among two-dimensional shifts no longer than `reach` on either axis."""
    half = math.ceil(reach / blur)
    shifts = shifts[(abs(shifts) < reach).all(1)]
    cell, side = np.rint(shifts / blur).astype(int) + half, 2 * half + 1
    counts = (
        np.bincount(cell[:, 0] * side + cell[:, 1], minlength=side * side)
        .astype(np.float32)
        .reshape(side, side)
    )
    kernel = np.array([0.6, 1.0, 0.6], np.float32)
    grid = cv2.sepFilter2D(counts, -1, kernel, kernel, borderType=cv2.BORDER_CONSTANT)
    x, y = divmod(int(grid.argmax()), side)
    votes, shift = float(grid[x, y]), (np.array([x, y]) - half) * blur
    grid[max(x - 4, 0) : x + 5, max(y - 4, 0) : y + 5] = 0
    near = shifts[(abs(shifts - shift) < 2 * blur).all(1)]
    return Peak(near.mean(0) if len(near) else shift, votes, float(grid.max()))


def box_motion(before: View, after: View) -> ImageMotion | None:
    """The motion between two aerial frames, from the pattern of their crowns alone."""
    (old, old_size), (new, new_size) = _on_the_level(before), _on_the_level(after)
    voters = np.argsort((new * new).sum(1), kind="stable")[:VOTERS]
    a, b = np.nonzero(abs(np.log(old_size[:, None] / new_size[voters])) < SIZE_AGREEMENT)
    if len(a) < FEWEST_VOTES:
        return None
    paired, reach = new[voters[b]], float(min(abs(old).max() + abs(new).max(), 1.5))

    def vote(turn_deg: float) -> Peak:
        return densest(old[a] @ about_vertical(turn_deg)[:2, :2] - paired, MOTION_BLUR, reach)

    logged = (after.shot.pose.yaw_deg or 0.0) - (before.shot.pose.yaw_deg or 0.0)
    for turns in (logged + np.array([0, -1.5, 1.5]), np.arange(0, 360, TURN_STEP_DEG)):
        peaks = [vote(turn) for turn in turns]
        best = int(np.argmax([peak.votes for peak in peaks]))
        if peaks[best].clear and math.hypot(*peaks[best].shift) > 3 * MOTION_BLUR:
            right, forward = peaks[best].shift.tolist()
            return ImageMotion(float(turns[best]), right, forward)
    return None


def _on_the_level(view: View) -> tuple[Floats, Floats]:
    """Right and forward of each whole box, and its size, on a plane one unit below the camera."""
    edges = view.edges[~view.edges.partial & (view.edges.ray[:, 2] < -0.3)]
    dip = -edges.ray[:, 2:]
    east_north = edges.ray[:, :2] / dip
    return east_north @ about_vertical(view.shot.pose.yaw_deg or 0.0)[:2, :2], edges.half_size_rad.mean(
        1
    ) / dip[:, 0]
