"""A track's poses at other moments than its own."""

from dataclasses import replace

import numpy as np

from edge.arrays import Floats, Mask
from edge.telemetry.track import FIELDS, Track

SHORT_GAP_S = 5.0  # always bridged: a vehicle's path bends little in this time
LONG_GAP_S = 30.0  # never bridged, however slowly the track was logged
GAP_INTERVALS = 2.5  # between those, a slow logger may miss one fix
SAME_MOMENT_S = 0.002  # subtitles and tables round their times to a millisecond
STALE_S = 1.2  # receivers update at least once a second: a value that lasts longer is a standstill
FLIP_DEG = 90.0  # a larger step between two rows is a gimbal flipping or a new strip, not a turn
COARSE_DEG = 1e-4  # some recorders round positions to this, which is 11 m
COARSE_ERROR_M = 4.0  # that rounding, with an ordinary receiver's error
COARSE_WINDOW_S = 2.0  # averaging this long each way spans a few such steps and cuts corners little
ATTITUDE = ("yaw_deg", "roll_deg")


def poses_at(track: Track, times_s: Floats, reach_s: float = 0.0) -> Track:
    """NaN inside a long gap and beyond the ends, except within `reach_s` of a fix, which is extrapolated."""
    timed = np.flatnonzero(np.isfinite(track.time_s))
    timed = timed[np.argsort(~track.placed[timed], kind="stable")]  # of two rows at one time, a fix wins
    track = track.take(timed[np.unique(track.time_s[timed], return_index=True)[1]])
    usual_s = float(np.median(np.diff(track.time_s))) if len(track) > 1 else 0.0
    gap_s = min(max(SHORT_GAP_S, GAP_INTERVALS * usual_s), LONG_GAP_S)
    fresh_fix = _fresh(track.time_s, track.latitude + 1j * track.longitude)
    turned = np.abs(_wrapped(np.diff(track.yaw_deg))) > FLIP_DEG
    corners_s = (track.time_s[1:] + track.time_s[:-1])[turned] / 2
    columns = {}
    for field in FIELDS[1:]:
        values = getattr(track, field)
        known = fresh_fix if field in ("latitude", "longitude") else _fresh(track.time_s, values)
        columns[field] = _along(field, track.time_s[known], values[known], times_s, gap_s, reach_s, corners_s)
    return Track(times_s, **columns, utc=track.utc)


def smoothed_if_coarse(track: Track) -> Track:
    """Turns the staircase of positions rounded to four decimals back into a path. Rows are in time order."""
    fixes = track.take(track.placed)
    steps = np.r_[fixes.latitude, fixes.longitude] / COARSE_DEG
    if len(fixes) < 3 or not np.isfinite(fixes.time_s).all() or np.abs(steps - steps.round()).max() > 1e-4:
        return track
    time_s = fixes.time_s - fixes.time_s[0]
    rows = np.arange(len(fixes))
    before = rows - np.searchsorted(time_s, time_s - COARSE_WINDOW_S - SAME_MOMENT_S)
    after = np.searchsorted(time_s, time_s + COARSE_WINDOW_S + SAME_MOMENT_S) - 1 - rows
    half = np.minimum(before, after)  # a lopsided window would drag the ends inwards
    columns = {}
    for field in ("latitude", "longitude"):
        values = np.unwrap(getattr(fixes, field), period=360)
        sums = np.r_[0, (values - values[0]).cumsum()]
        columns[field] = np.full(len(track), np.nan)
        mean = values[0] + (sums[rows + half + 1] - sums[rows - half]) / (2 * half + 1)
        columns[field][track.placed] = _wrapped(mean)
    accuracy_m = np.fmax(track.accuracy_m, COARSE_ERROR_M)
    return replace(track, latitude=columns["latitude"], longitude=columns["longitude"], accuracy_m=accuracy_m)


def _fresh(time_s: Floats, values: Floats) -> Mask:
    """Leaves out unknown values, and those that a fast logger repeated while it waited for the sensor."""
    known: Mask = np.isfinite(values)
    if not known.any():
        return known
    changed = np.r_[True, values[1:] != values[:-1]]
    lasts_s = np.diff(time_s[changed], append=np.inf)
    lasts_s[:-1][~known[changed][1:]] = np.inf  # nothing follows to interpolate towards
    known &= changed | (lasts_s[changed.cumsum() - 1] > STALE_S)
    return known


def _along(
    field: str, knots_s: Floats, values: Floats, at_s: Floats, gap_s: float, reach_s: float, corners_s: Floats
) -> Floats:
    if not len(knots_s):
        return np.full(len(at_s), np.nan)
    circular = field == "longitude" or field in ATTITUDE
    steps, spans_s = np.diff(values), np.diff(knots_s)
    if circular:
        steps = _wrapped(steps)
    # Segment n ends at knot n; the two beyond the ends are gaps.
    bridged = np.r_[False, spans_s <= gap_s, False]
    rate = np.r_[0, steps / spans_s, 0] * bridged
    if field in ATTITUDE:
        rate[1:-1][np.abs(steps) > FLIP_DEG] = 0
    segment = np.searchsorted(knots_s, at_s)
    before, after = np.maximum(segment - 1, 0), np.minimum(segment, len(knots_s) - 1)
    nearest = np.where(at_s - knots_s[before] <= knots_s[after] - at_s, before, after)
    ahead_s = at_s - knots_s[nearest]
    inside = bridged[segment]
    straight = bridged.copy()
    if field in ("latitude", "longitude"):  # between two strips, a photo lies on its own strip's line
        straight[np.searchsorted(knots_s, corners_s)] = False
    slope = np.where(
        straight[segment], rate[segment], rate[nearest + (nearest == segment)] * (field != "accuracy_m")
    )
    result = values[nearest] + slope * ahead_s
    result[~(inside | (np.abs(ahead_s) <= reach_s + SAME_MOMENT_S))] = np.nan
    return _wrapped(result) if circular else result


def _wrapped(degrees: Floats) -> Floats:
    """Into [-180, 180], leaving the digits of what is there already."""
    return np.where(np.abs(degrees) <= 180, degrees, (degrees + 180) % 360 - 180)
