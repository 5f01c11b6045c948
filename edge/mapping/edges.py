"""A sighting as four planes through the camera, each touching the tree.

A tree's state is its centre's east, north and up, its half-height and its radius. Its distance from
a plane is linear in those five, whatever the lens, so boxes from the air, boxes from the street and
bare bearings all reach the solver in one form.
"""

from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats, Mask
from edge.columns import Columns
from edge.geometry.camera import Camera
from edge.geometry.rotations import cross_matrices

EDGE_NOISE = 0.055  # of a box's size: a detector's jitter on each edge
PIXEL_NOISE = 1.0  # pixels: the floor under it
CUT_MARGIN = 0.05  # of a box's size: detectors stop this short of the frame's border
CUT_NOISE = 1.4  # a crown that is partly out of frame is boxed this much worse on its other edges
BEARING_NOISE_RAD = np.radians(2.0)  # a start; the adjustment measures the real figure
RANGE_NOISE = 0.45  # of a rough range; sharp bearings scale all noise down, and this then comes to a quarter
POSITION_NOISE_M = 0.08  # the fix's jitter, which is all that is left of the error on a tiny, near box
SMALL_ERROR_RAD = 0.08  # past this, a tree is probably at quite another range than its state says
WIDEST_ABOVE_CENTRE = 0.24  # of a street tree's half-height: where its crown touches the box's sides
OPPOSITE_EDGE = [2, 3, 0, 1]

# Two points close to the middle of the left, top, right and bottom edges, clockwise, then the centre.
_SAMPLES = np.array(
    [[0, 0.45], [0, 0.35], [0.45, 0], [0.55, 0], [1, 0.35], [1, 0.45], [0.55, 1], [0.45, 1], [0.5, 0.5]]
)


@dataclass
class Edges(Columns):
    plane: Floats
    """(N, 4, 5): dotted with a tree's state, less the camera's position, it gives `reach_m`.
    The first three terms are the unit normal, which points into the box."""
    reach_m: Floats
    """(N, 4): zero, but for a range."""
    noise_rad: Floats
    """(N, 4): infinite for an edge that a bearing lacks."""
    cut: Mask
    """(N, 4): the frame's border made this edge, so the tree may reach past it."""
    ray: Floats
    """(N, 3): towards the middle."""
    half_size_rad: Floats
    """(N, 2): half the height and half the width."""

    @property
    def partial(self) -> Mask:
        """Cut on any side."""
        return np.asarray(self.cut.any(1))

    def turned(self, rotation: Floats) -> "Edges":
        """For one rotation, or one a sighting."""
        plane, inverse = self.plane.copy(), np.swapaxes(rotation, -1, -2)
        plane[..., :3] = self.plane[..., :3] @ inverse
        ray = (self.ray[:, None] @ inverse)[:, 0]
        return Edges(plane, self.reach_m, self.noise_rad, self.cut, ray, self.half_size_rad)


def box_edges(xyxy: Floats, camera: Camera, world_from_camera: Floats, aerial: bool) -> Edges:
    size = xyxy[:, 2:] - xyxy[:, :2]
    rays = camera.unproject(xyxy[:, None, :2] + _SAMPLES * size[:, None]) @ world_from_camera.T
    normal = (cross_matrices(rays[:, 0:8:2]) @ rays[:, 1:8:2, :, None])[..., 0]
    normal /= np.sqrt((normal * normal).sum(2, keepdims=True)) + 1e-15
    ray = rays[:, 8]
    inset = (normal @ ray[:, :, None])[..., 0]
    half = (inset[:, :2] + inset[:, 2:]) / 2
    margin = 2 + CUT_MARGIN * size
    cut = np.concatenate([xyxy[:, :2] < margin, xyxy[:, 2:] > (camera.width, camera.height) - margin], 1)
    noise = np.hypot(2 * EDGE_NOISE * half, PIXEL_NOISE / camera.fx)[:, [0, 1, 0, 1]]
    noise[cut.any(1)] *= CUT_NOISE

    plane, up = np.zeros((len(xyxy), 4, 5)), normal[..., 2]
    plane[..., :3] = normal
    if aerial:  # a spheroid, to first order about a sphere
        plane[..., 3], plane[..., 4] = -up * up, up * up - 1
        return Edges(plane, np.zeros(cut.shape), noise, cut, ray, half[:, ::-1])
    on_its_side = abs(world_from_camera[2, 0]) > abs(world_from_camera[2, 1])
    sides, ends = np.s_[int(on_its_side) :: 2], np.s_[1 - int(on_its_side) :: 2]
    plane[:, sides, 3] = WIDEST_ABOVE_CENTRE * up[:, sides]
    plane[:, sides, 4] = -np.hypot(normal[:, sides, 0], normal[:, sides, 1])
    plane[:, ends, 3] = -abs(up[:, ends])
    return Edges(plane, np.zeros(cut.shape), noise, cut, ray, half if on_its_side else half[:, ::-1])


def bearing_edges(bearing_deg: Floats, range_m: Floats) -> Edges:
    count, bearing = len(bearing_deg), np.radians(bearing_deg)
    plane, reach, noise = np.zeros((count, 4, 5)), np.zeros((count, 4)), np.full((count, 4), np.inf)
    plane[:, 0, 0], plane[:, 0, 1] = np.cos(bearing), -np.sin(bearing)
    plane[:, 1, 0], plane[:, 1, 1] = np.sin(bearing), np.cos(bearing)
    ranged = range_m > 0
    noise[:, 0], noise[ranged, 1], reach[ranged, 1] = BEARING_NOISE_RAD, RANGE_NOISE, range_m[ranged]
    return Edges(plane, reach, noise, np.zeros((count, 4), bool), plane[:, 1, :3], np.zeros((count, 2)))


def misfit(edges: Edges, state: Floats, origin_m: Floats, noise_scale: float) -> tuple[Floats, Floats]:
    """Each edge's error in standard deviations (N, 4), and its slopes (N, 4, 8).

    The slopes are by the tree's state, then by a small turn of the camera about the world's axes. Those
    by the camera's position are the first three, negated.
    """
    relative = state.copy()
    relative[:, :3] -= origin_m
    towards = relative[:, :3]
    distance2 = (towards * towards).sum(1, keepdims=True) + 1.0
    error = (edges.plane @ relative[:, :, None])[..., 0] - edges.reach_m
    weight = (edges.noise_rad**2 * (distance2 * noise_scale**2) + POSITION_NOISE_M**2) ** -0.5
    weight[edges.cut & (error < 0)] = 0.0
    slope = np.concatenate([edges.plane, edges.plane[..., :3] @ cross_matrices(towards)], 2)
    # In metres, a tree could lessen its errors by shrinking towards the camera, so small ones count as
    # angles. Large ones keep the slopes in metres, which hold however wrong the state is.
    angular = towards / (
        distance2 + (error * error * (weight > 0)).sum(1, keepdims=True) / SMALL_ERROR_RAD**2
    )
    slope[..., :3] -= error[..., None] * angular[:, None]
    return error * weight, slope * weight[..., None]
