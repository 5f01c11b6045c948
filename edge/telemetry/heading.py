"""The direction of travel, for recorders that log no yaw."""

import math

import numpy as np

from edge.arrays import Floats
from edge.telemetry.track import Track

LEG_M = 3.0  # over less, a receiver's jitter is many degrees of heading
LEG_ACCURACIES = 2.0  # a receiver that admits to being worse needs longer legs,
LONGEST_LEG_M = 10.0  # but most of its error is common to both ends
CREEP_M_S = 0.2  # a parked receiver wanders more slowly than this
CORNER_DEG = 30.0  # a sharper bend between two legs is the end of a strip, not a curve


def headings_deg(track: Track) -> Floats:
    """For rows in time order: held through a standstill, and NaN if the track never moves."""
    headings = np.full(len(track), np.nan)
    fixes = track.take(track.placed)
    if len(fixes) < 2:
        return headings
    path = fixes.path_m()
    leg_m = min(max(LEG_M, LEG_ACCURACIES * np.median(np.nan_to_num(fixes.accuracy_m))), LONGEST_LEG_M)
    marks = _marks(path, leg_m)
    if len(marks) < 2:
        return headings
    legs = np.diff(path[marks], axis=0)
    length_m = np.hypot(*legs.T)
    moving = ~(length_m < CREEP_M_S * np.diff(fixes.time_s[marks]))
    if not moving.any():
        return headings
    held = np.maximum.accumulate(np.where(moving, np.arange(len(legs)), moving.argmax()))
    course = np.unwrap(np.degrees(np.arctan2(*legs.T))[held], period=360)
    at_marks = _at_marks(course)
    leg = np.minimum(np.searchsorted(marks, np.arange(len(path)), "right") - 1, len(legs) - 1)
    share = ((path - path[marks][leg]) * legs[leg]).sum(1) / length_m[leg] ** 2
    headings[track.placed] = (at_marks[leg] + share.clip(0, 1) * np.diff(at_marks)[leg]) % 360
    return headings


def _marks(path_m: Floats, leg_m: float) -> list[int]:
    marks, last = [0], path_m[0].tolist()
    for row, point in enumerate(path_m.tolist()):
        if math.dist(point, last) >= leg_m:
            marks.append(row)
            last = point
    return marks


def _at_marks(course_deg: Floats) -> Floats:
    """The mean of the legs on either side; at a corner, the one that is part of a straight line."""
    arriving, leaving = np.r_[course_deg[0], course_deg], np.r_[course_deg, course_deg[-1]]
    bend = np.abs(leaving - arriving)
    straighter = np.where(np.r_[0, bend[:-1]] <= np.r_[bend[1:], 0], arriving, leaving)
    return np.where(bend > CORNER_DEG, straighter, (arriving + leaving) / 2)
