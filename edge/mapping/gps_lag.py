"""The lag of a drone's fixes behind its frames, measured from boxes, for flights that have no pictures.

A late fix moves every tree back along the track, so strips that were flown in opposite directions disagree.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np

from edge.arrays import Floats
from edge.geometry.geodesy import positions_at, step_m
from edge.geometry.pose import Pose
from edge.mapping.measurement import UNTIMED_SPEED_M_S
from edge.mapping.tracking import TrackBatch

LONGEST_LAG_S, STEP_S = 1.5, 0.02
REMEMBERED, VOTERS = 6000, 30  # tracks: enough to reach the last strip, and a batch's share of the vote
OPPOSED_M_S = 4.0  # velocities that differ by less say little of the lag
FARTHEST_M = 25.0  # between two strips' places for one tree
DRIFT_M = 1.0  # by which two strips disagree in any case
CLEAR_LEAD, FEWEST_VOTES = 1.3, 30  # over no lag at all. In a plantation, the next row gets as many votes
CORNER_DEG = 30.0  # a sharper bend is the end of a strip, where the fix is on one leg or the other
_LAGS_S = np.arange(-LONGEST_LAG_S, LONGEST_LAG_S + STEP_S / 2, STEP_S)


class LagEstimator:
    """Each pair of tracks that may be one tree votes for the lag that would bring them together."""

    def __init__(self) -> None:
        self._earlier = np.zeros((0, 2), np.complex64)  # each track's place and its camera's velocity
        self._votes = np.zeros(len(_LAGS_S))

    def add(self, batch: TrackBatch) -> None:
        tracks, observations = batch.tracks[batch.tracks.views > 2], [f.observation for f in batch.frames]
        if not len(tracks):
            return
        path_m = np.array([complex(*each.antenna_m[:2]) for each in observations])
        velocities = _velocities(np.diff(path_m), np.diff([each.clock_s for each in observations]))
        seen = np.array([np.isin(tracks.track, each.track) for each in batch.frames])
        new = np.column_stack([tracks.state[:, :2] @ (1, 1j), velocities @ seen / seen.sum(0)])
        new = new.astype(np.complex64)
        voters = new[:: len(new) // VOTERS + 1]
        voter, other = np.nonzero(abs(voters[:, None, 0] - self._earlier[:, 0]) < FARTHEST_M)
        gap_m, faster = (self._earlier[other] - voters[voter]).T
        gap_m, faster = (each[abs(faster) > OPPOSED_M_S] for each in (gap_m, faster))
        lag_s = -gap_m / faster
        lag_s = lag_s.real[abs(lag_s.imag * faster) < 1.5 * DRIFT_M]
        self._votes += np.histogram(lag_s, np.append(_LAGS_S, LONGEST_LAG_S + STEP_S) - STEP_S / 2)[0]
        self._earlier = np.concatenate([self._earlier, new])[-REMEMBERED:]

    @property
    def lag_s(self) -> float:
        """Zero unless the vote is clear."""
        votes = cv2.GaussianBlur(self._votes[None], (0, 0), DRIFT_M / (2 * UNTIMED_SPEED_M_S) / STEP_S)[0]
        clear = votes.max() > CLEAR_LEAD * votes[len(votes) // 2] and self._votes.sum() >= FEWEST_VOTES
        return float(_LAGS_S[votes.argmax()]) if clear else 0.0


def without_lag(poses: Sequence[Pose], lag_s: float) -> list[Pose]:
    """Each pose, moved on to where its frame was taken."""
    pairs = pairwise(poses)
    steps_m = np.array([complex(*step_m(a.latitude, a.longitude, b.latitude, b.longitude)) for a, b in pairs])
    times_s = np.array([pose.time_s for pose in poses], float)
    waits_s = np.nan_to_num(abs(np.diff(times_s)))
    velocities = _velocities(steps_m, np.where(waits_s > 0, waits_s, abs(steps_m) / UNTIMED_SPEED_M_S))
    moved = []
    for pose, ahead_m in zip(poses, (lag_s * velocities).tolist(), strict=True):
        (position,) = positions_at((pose.latitude, pose.longitude), np.array([[ahead_m.real, ahead_m.imag]]))
        moved.append(replace(pose, latitude=float(position[0]), longitude=float(position[1])))
    return moved


def _velocities(steps_m: Floats, waits_s: Floats) -> Floats:
    """At each fix, as complex numbers. At a corner it is that of the leg which is part of a straight line."""
    legs = steps_m / np.maximum(waits_s, 0.01)
    arriving, leaving = np.r_[legs[:1], legs], np.r_[legs, legs[-1:]]
    bend_deg = abs(np.angle(leaving * arriving.conj(), deg=True))
    straighter = np.where(np.r_[0, bend_deg[:-1]] <= np.r_[bend_deg[1:], 0], arriving, leaving)
    return np.where(bend_deg > CORNER_DEG, straighter, (arriving + leaving) / 2)
