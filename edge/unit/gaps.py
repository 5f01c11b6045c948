"""Gaps: what a survey was meant to cover and has not. All lies on a plane, in metres, and there is no I/O.

The unit does not know the flight plan. From the air, the ground that was meant lies along the strips and
between parallel ones, so turns and the way to the site make no gap. On a street it is the whole route.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import shapely

from edge.arrays import Floats
from edge.geometry.geodesy import distances_along_m, step_lengths_m

# From the air. Lengths are in widths: the shorter side of the ground that a frame usually shows.
STRAIGHT_WIDTHS = 0.15  # a leg strays no further from its line
PARALLEL_DEG, PARALLEL_WIDTHS = 10.0, 0.3  # two strips' directions and their spacing change by less
SPACING_WIDTHS = (0.1, 3.0)  # nearer legs are one line flown twice, and further ones belong to two sites
SHORTEST_WIDTHS = 0.3  # of a strip
JUMP_WIDTHS = 3.0  # a longer step at a leg's end is the way to a strip, or from it
STRIP_WIDTHS = 0.4  # the middle of a strip, which its own frames must cover
RUN_IN_WIDTHS = 1.0  # a drone may fly this far along a strip before the site, and the photos, begin
HOVER_WIDTHS = 0.05  # frames this near together are one point of the path
NARROWEST_M, SMALLEST_M2 = 4.0, 50.0  # a smaller gap hides no whole crown

# On a street.
SAMPLE_M = 5.0  # between the points of the route that are tried
REACH_M = 12.0  # a frame this near shows the same roadside trees
HEADING_M = 10.0  # weighs the direction of travel, so that the other lane's frames are out of reach


def aerial_gaps(
    covered: shapely.Geometry,
    frame_paths: Sequence[Floats],
    routes: Sequence[Floats],
    width_m: float,
    ahead_m: float = 0.0,
) -> list[shapely.Polygon]:
    """`frame_paths` are each camera's positions in turn, with those of lost frames. `routes` may be empty.

    `ahead_m` is how far from a tilted camera the middle of its picture lies.
    """
    with_frames = _legs(frame_paths, width_m, ahead_m)
    flown = _legs(routes, width_m, RUN_IN_WIDTHS * width_m)
    between = _between_strips(np.vstack([with_frames, flown]), width_m)
    along = shapely.buffer(shapely.linestrings(with_frames), STRIP_WIDTHS * width_m / 2, cap_style="flat")
    # With no strips to say where the site is, all ground that was flown around belongs to it.
    enclosed = shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(covered)))
    meant = np.concatenate([along, between if len(between) else enclosed])
    shapely.prepare(covered)
    missed = shapely.union_all(meant[~shapely.contains(covered, meant)]).difference(covered)
    opened = missed.buffer(-NARROWEST_M / 2, quad_segs=2).buffer(NARROWEST_M / 2, quad_segs=2)
    return [gap for gap in shapely.get_parts(opened) if gap.area >= SMALLEST_M2]


def _legs(paths: Sequence[Floats], width_m: float, trim_m: float) -> Floats:
    """The straight parts of the paths, as (legs, 2, 2), with `trim_m` taken off each end."""
    legs = []
    for whole_path in paths:
        path = _without_hovering(whole_path, HOVER_WIDTHS * width_m)
        is_jump = step_lengths_m(path) > JUMP_WIDTHS * width_m
        for start, end in pairwise(_turns(path, STRAIGHT_WIDTHS * width_m)):
            first, last = start + is_jump[start], end - is_jump[end - 1]
            along = path[last] - path[first]
            if last - first >= 2 and math.hypot(*along) >= SHORTEST_WIDTHS * width_m + 2 * trim_m:
                trim = along / math.hypot(*along) * trim_m
                legs.append([path[first] + trim, path[last] - trim])
    return np.reshape(legs, (-1, 2, 2))


def _without_hovering(path: Floats, step_m: float) -> Floats:
    kept = path[:1].tolist()
    for point in path.tolist():
        if math.dist(point, kept[-1]) >= step_m:
            kept.append(point)
    return np.reshape(kept, (-1, 2))


def _turns(path: Floats, tolerance_m: float) -> list[int]:
    """The rows at which the path begins, turns and ends."""
    if len(path) < 2:
        return []
    numbered = shapely.LineString(np.column_stack([path, np.arange(len(path))]))
    corners = shapely.get_coordinates(numbered.simplify(tolerance_m, preserve_topology=False), include_z=True)
    rows = [0]  # simplifying also keeps some points in the middle of a leg
    for row, following in pairwise(corners[1:, 2].astype(int).tolist()):
        if shapely.LineString(path[[rows[-1], following]]).distance(shapely.Point(path[row])) > tolerance_m:
            rows.append(row)
    return [*rows, len(path) - 1]


def _between_strips(legs: Floats, width_m: float) -> Floats:
    """A quadrilateral for each two legs that run side by side, over the stretch that they share."""
    ends = legs @ (1, 1j)  # as complex numbers, dividing by a direction turns it to the x axis
    quadrilaterals = [np.empty((0, 4), complex)]
    for number, (start, end) in enumerate(ends):
        length_m = abs(end - start)
        direction = (end - start) / length_m
        near, far = np.sort((ends[number + 1 :] - start) / direction).T
        slope = (far - near).imag / np.maximum((far - near).real, 1e-9)
        along_m = np.clip([near.real, far.real], 0, length_m)
        aside_m = near.imag + slope * (along_m - near.real)
        beside = (
            (abs(slope) < math.tan(math.radians(PARALLEL_DEG)))
            & (np.ptp(along_m, axis=0) > SHORTEST_WIDTHS * width_m)
            & (np.ptp(aside_m, axis=0) < PARALLEL_WIDTHS * width_m)
            & (abs(aside_m).min(0) > SPACING_WIDTHS[0] * width_m)
            & (abs(aside_m).max(0) < SPACING_WIDTHS[1] * width_m)
            & (aside_m[0] * aside_m[1] > 0)
        )
        corners = np.vstack([along_m, (along_m + 1j * aside_m)[::-1]]).T[beside]
        quadrilaterals.append(start + corners * direction)
    corners = np.vstack(quadrilaterals)
    return np.asarray(shapely.polygons(np.stack([corners.real, corners.imag], -1)))


def street_gaps(routes: Sequence[Floats], frame_paths: Sequence[Floats]) -> list[shapely.LineString]:
    """The stretches of the routes where a camera has no frame in that direction of travel.

    `frame_paths` are each camera's positions in turn, without those of unusable frames.
    """
    from scipy.spatial import cKDTree  # slow to load, and a unit must start quickly

    cameras = [cKDTree(_with_heading(path)) for path in frame_paths]
    gaps = []
    for route in routes:
        along_m = distances_along_m(route)
        samples_m = np.arange(0, along_m[-1], SAMPLE_M)
        points = np.column_stack([np.interp(samples_m, along_m, column) for column in route.T])
        tried = _with_heading(points)
        seen = [np.isfinite(camera.query(tried, distance_upper_bound=REACH_M)[0]) for camera in cameras]
        runs = np.flatnonzero(np.diff(np.r_[True, np.all(seen, axis=0), True])).reshape(-1, 2)
        runs = runs[runs[:, 1] - runs[:, 0] > 1]  # at a corner, one point can face neither way
        gaps += [shapely.LineString(points[max(first - 1, 0) : end + 1]) for first, end in runs]
    return gaps


def _with_heading(path: Floats) -> Floats:
    """Each point's direction is that of the shorter step beside it, since the longer may cross a gap."""
    if len(path) < 2:
        return np.empty((0, 4))
    steps = np.diff(path, axis=0) @ (1, 1j)
    before, after = np.r_[steps[:1], steps], np.r_[steps, steps[-1:]]
    heading = HEADING_M * np.exp(1j * np.angle(np.where(abs(before) < abs(after), before, after)))
    return np.column_stack([path, heading.real, heading.imag])
