"""The route that the unit has travelled since it started, and the stretches of it that no frame covered."""

from dataclasses import dataclass, field

import numpy as np

from edge.arrays import Floats
from edge.geometry.geodesy import step_m
from edge.geometry.keyframes import STREET_STEP_M, aerial_step_m
from edge.sources.preparation import USUAL_DROP_M
from edge.sources.state import CameraState, Snapshot

MOST_POINTS = 4000  # at this many, every other point is dropped, which a phone's screen does not show
FIRST_STEP_M = 3.0  # between points, until they are thinned
PARKED_M_S = 0.5  # a receiver's position wanders at a standstill, but its speed hardly does
STREET_GAP_STEPS = 10  # a roadside tree is in view for about this many steps between frames
AERIAL_GAP_STEPS = 2.5  # with frames this many steps apart, some crowns are in only one
WAITING_S = 2.0  # a frame is counted only once the next fix has placed it
BLIND_S = 3.0  # after this long with no fix, the stretch up to the next fix counts as a gap


@dataclass
class _LastFrame:
    """How many of a camera's frames have been used, and how far along the route the last one was."""

    used: int = 0
    used_at_m: float = 0.0


@dataclass(frozen=True)
class Route:
    points: Floats = field(default_factory=lambda: np.empty((0, 3)))
    """Latitude, longitude, and metres travelled."""
    gaps: tuple[tuple[float, float], ...] = ()
    """The start and end of each gap in metres travelled. They are in order, and do not overlap."""

    @property
    def length_m(self) -> float:
        return float(self.points[-1, 2]) if len(self.points) else 0.0

    @property
    def missed_m(self) -> float:
        return sum(end - start for start, end in self.gaps)

    def stretch(self, start_m: float, end_m: float) -> Floats:
        """The latitudes and longitudes between two distances along the route."""
        along = self.points[:, 2]
        first, last = np.searchsorted(along, start_m, "right") - 1, np.searchsorted(along, end_m)
        return self.points[max(int(first), 0) : last + 1, :2]


class RouteRecorder:
    """Builds the route from snapshots of the unit. It does no I/O."""

    def __init__(self, aerial: bool) -> None:
        self.route = Route()
        """It is replaced and never changed, so that any thread may read it."""
        self._aerial, self._step_m, self._fixed_s = aerial, FIRST_STEP_M, 0.0
        self._cameras: dict[str, _LastFrame] = {}

    def update(self, now: Snapshot, now_s: float) -> None:
        pose, points, gaps = now.fix.pose, self.route.points, self.route.gaps
        if pose is None:
            return
        blind, self._fixed_s = now_s - self._fixed_s > BLIND_S, now_s
        before_m = along_m = self.route.length_m
        last = points[-1] if len(points) else (pose.latitude, pose.longitude)
        moved_m = float(np.hypot(*step_m(last[0], last[1], pose.latitude, pose.longitude)))
        parked = not blind and now.fix.speed_m_s is not None and now.fix.speed_m_s < PARKED_M_S
        if (moved_m >= FIRST_STEP_M and not parked) or not len(points):
            along_m += moved_m
            points = self._extended(points, [pose.latitude, pose.longitude, along_m])
        waiting_m = WAITING_S * (now.fix.speed_m_s or 0)
        for state in now.cameras:
            camera = self._cameras.setdefault(state.name, _LastFrame())
            has_new_frame = state.used > camera.used
            # A frame counted now was taken somewhere since the last point.
            unseen_to_m = before_m if has_new_frame and not blind else along_m
            if unseen_to_m - camera.used_at_m > max(self._gap_m(state, pose.height_m), waiting_m):
                gaps = _with_gap(gaps, camera.used_at_m, unseen_to_m)
            if has_new_frame:
                camera.used, camera.used_at_m = state.used, along_m
        self.route = Route(points, gaps)

    def _extended(self, points: Floats, point: list[float]) -> Floats:
        """Appends a point. It replaces the last one, unless that is a full step from the one before."""
        if len(points) > 1 and points[-1, 2] - points[-2, 2] < self._step_m:
            points = points[:-1]
        if len(points) >= MOST_POINTS:
            points = points[::2]
            self._step_m = point[2] / len(points)
        return np.vstack([points, point])

    def _gap_m(self, camera: CameraState, height_m: float | None) -> float:
        """The longest distance without a frame that is not yet a gap."""
        street_m = STREET_GAP_STEPS * STREET_STEP_M
        if self._aerial and camera.lens:
            return max(AERIAL_GAP_STEPS * aerial_step_m(camera.lens, height_m or USUAL_DROP_M), street_m)
        return street_m


def _with_gap(
    gaps: tuple[tuple[float, float], ...], start: float, end: float
) -> tuple[tuple[float, float], ...]:
    """Appends a gap, merging it with those that it overlaps."""
    while gaps and gaps[-1][1] >= start:
        gaps, start, end = gaps[:-1], min(start, gaps[-1][0]), max(end, gaps[-1][1])
    return (*gaps, (start, end))
