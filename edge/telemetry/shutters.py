"""Pairing photos with the moments at which an autopilot says that they were taken. There is no I/O here.

A camera can miss a trigger and a link can lose a message, so the two are never paired by counting.
"""

import math

import numpy as np

from edge.arrays import Floats

SLOWEST_S = 30.0  # from the shutter to the whole file, for the slowest tethered camera
SURPRISE_S = 6.0  # a trigger that is this much older than expected is one that the camera slept through
MOST_LOST = 5  # messages in a row; a larger step in their numbers is a new count

STAMP_ERROR_S = 0.75  # of a photo's time in whole seconds, with the camera's uneven lag
FEWEST_PHOTOS, LEAST_PAIRED = 5, 0.8  # with fewer photos, or a smaller share paired, a fit may be chance


class ShutterLog:
    """The recent shutter moments of a live link. One thread adds to it, and any thread may read it."""

    def __init__(self) -> None:
        self.moments_s: tuple[float, ...] = ()
        self._number = 0

    def add(self, moment_s: float, number: int) -> None:
        """The moments of lost messages are filled in, evenly spaced."""
        steps, self._number = number - self._number, number
        recent = [each for each in self.moments_s if moment_s - SLOWEST_S < each < moment_s]
        if recent and 1 < steps <= MOST_LOST + 1:
            recent += np.linspace(recent[-1], moment_s, steps + 1)[1:-1].tolist()
        self.moments_s = (*recent, moment_s)

    def count_since(self, moment_s: float) -> int:
        return sum(each > moment_s for each in self.moments_s)


class ShutterMatcher:
    """Finds the shutter moment of each photo that a tethered camera hands over.

    The photos come in order, and each about as late as the one before, which may be after the next shutter.
    """

    def __init__(self, shutters: ShutterLog, delay_s: float | None) -> None:
        """`delay_s` is the camera's usual delay, if it was measured or given."""
        self._shutters, self._delay_s = shutters, delay_s
        self._last_s = -math.inf

    def match(self, seen_s: float, arrived_s: float) -> float | None:
        """Call it for each photo in turn. `seen_s` is its moment by the camera's stamp, or its arrival."""
        expected_s = seen_s - (self._delay_s or 0.0)
        earliest_s = max(self._last_s, expected_s - SURPRISE_S)
        unused = [each for each in self._shutters.moments_s if earliest_s < each <= arrived_s]
        if self._delay_s is None:
            moment_s = min(unused, default=None)
        else:
            guess_s = expected_s if math.isfinite(self._last_s) else None  # its message was lost
            moment_s = min(unused, key=lambda each: abs(each - expected_s), default=guess_s)
        if moment_s is not None:
            self._last_s, self._delay_s = moment_s, seen_s - moment_s
        return moment_s


def shutter_times_s(photos_s: Floats, shutters_s: Floats) -> Floats | None:
    """Each photo's time on the shutters' clock, however wrong the camera's own is.

    The pauses between strips, and the first and last photo, show how the two series lie against each other.
    None unless one answer stands out.
    """
    timed_s, shutters_s = np.sort(photos_s[np.isfinite(photos_s)]), np.sort(shutters_s)
    if min(len(timed_s), len(shutters_s)) < FEWEST_PHOTOS:
        return None
    midpoints_s = (shutters_s[1:] + shutters_s[:-1]) / 2

    def to_nearest_s(times_s: Floats) -> Floats:
        apart_s: Floats = shutters_s[np.searchsorted(midpoints_s, times_s)] - times_s
        return apart_s

    def fit(shift_s: float) -> tuple[float, float]:
        """About how many photos the refined shift leaves without a shutter, and that shift."""
        shift_s += np.median(to_nearest_s(timed_s + shift_s))
        errors = np.abs(to_nearest_s(timed_s + shift_s)) / STAMP_ERROR_S
        return (np.minimum(errors, 1) ** 4).sum(), shift_s

    anchors_s = timed_s[[len(timed_s) // 3, 2 * len(timed_s) // 3]]
    unpaired, shifts_s = np.transpose([fit(each) for each in (shutters_s - anchors_s[:, None]).ravel()])
    shift_s = shifts_s[unpaired.argmin()]
    rivals = unpaired[np.abs(shifts_s - shift_s) > STAMP_ERROR_S]
    if unpaired.min() > (1 - LEAST_PAIRED) * len(timed_s) or (rivals < unpaired.min() + 0.5).any():
        return None
    apart_s = to_nearest_s(photos_s + shift_s)
    taken_s: Floats = photos_s + shift_s + np.where(np.abs(apart_s) <= STAMP_ERROR_S, apart_s, 0)
    return taken_s
