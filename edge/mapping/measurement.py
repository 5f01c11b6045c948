"""The measurement model: a sighting is four planes through the camera, each touching the tree.

A tree's state is its centre's east, north and up, its half-height and its radius. Its distance from
a plane is linear in those five, whatever the lens, so boxes from the air, boxes from the street and
bare bearings all reach the solver in one form.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from edge.arrays import Columns, Floats, Ints, Mask
from edge.geometry.camera import Camera
from edge.geometry.geodesy import positions_at, step_m
from edge.geometry.pose import PosedFrame
from edge.geometry.rotations import about_vertical, cross_matrices, from_rotation_vectors, world_from_camera
from edge.inference.detections import Sightings
from edge.mapping.sensors import AERIAL, STREET, Sensor

EDGE_NOISE = 0.055  # of a box's size: a detector's jitter on each edge
PIXEL_NOISE = 1.0  # pixels: the floor under it
CUT_MARGIN = 0.05  # of a box's size: detectors stop this short of the frame's border
CUT_NOISE = 1.4  # a crown that is partly out of frame is boxed this much worse on its other edges
BEARING_NOISE_RAD = np.radians(2.0)  # a start; the adjustment measures the real figure
RANGE_NOISE = 0.3  # of a range that is guessed from one picture
STATION_NOISE_M = 0.5  # of each panorama's own fix: at a known range, it widens a bearing by a known angle
POSITION_NOISE_M = 0.08  # the fix's jitter, which is all that is left of the error on a tiny, near box
SMALL_ERROR_RAD = 0.08  # past this, a tree is probably at quite another range than its state says,
SMALL_ERROR_SIGMAS = 12.0  # unless its boxes are so rough that such errors are usual
SIZE_RATIOS = (0.6, 3.0)  # of a tree to its box, within which the tree's size is believed for the box's noise
WIDEST_ABOVE_CENTRE = 0.1  # of a street tree's half-height: where its crown touches the box's sides
TRUE_SIZE_RANGE_M = 20.0  # at which a street tree is whole in the picture, and its box is taken to be right
OPPOSITE_EDGE = [2, 3, 0, 1]

# Two points close to the middle of the left, top, right and bottom edges, clockwise, then the centre.
_SAMPLES = np.array(
    [[0, 0.45], [0, 0.35], [0.45, 0], [0.55, 0], [1, 0.35], [1, 0.45], [0.55, 1], [0.45, 1], [0.5, 0.5]]
)
INSET = 0.1  # of a box's size
_STREET_SAMPLES = np.vstack([_SAMPLES, [[INSET, 0.4], [0.5, INSET], [1 - INSET, 0.4], [0.5, 1 - INSET]]])

STREET_CAMERA_HEIGHT_M = 2.0  # where none is logged: between a windscreen and a van's roof
UNTIMED_SPEED_M_S = 8.0  # stands in for a clock in judging how far errors have drifted
SAME_STATION_M = 0.05  # frames this close were taken together, as a rig's or a panorama's are


@dataclass
class Edges(Columns):
    """The left, top, right and bottom edges of N boxes, in the survey's east-north-up frame."""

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

    @property
    def top_seen(self) -> Mask:
        """Whether the uppermost edge is the tree's own, whichever way up the camera is."""
        return np.asarray(~self.cut[np.arange(len(self)), self.plane[..., 2].argmin(1)])

    def with_size_bias(self, state: Floats, origin_m: Floats, power: float) -> "Edges":
        """For a detector that draws a tree too large by its range to this power."""
        if not power:
            return self
        range_m = np.linalg.norm(state[:, :3] - origin_m, axis=1).clip(1)
        plane = self.plane.copy()
        plane[..., 3:] *= (range_m[:, None, None] / TRUE_SIZE_RANGE_M) ** power
        return replace(self, plane=plane)

    def sized_by(self, state: Floats, origin_m: Floats) -> "Edges":
        """With the noise of a box round the whole tree, or else a box drawn too small would count most."""
        distance_m = np.linalg.norm(state[:, :3] - origin_m, axis=1, keepdims=True)
        half_rad = np.sin(np.arctan2(state[:, 3:], distance_m))
        height, width = np.hsplit((half_rad / np.maximum(self.half_size_rad, 1e-3)).clip(*SIZE_RATIOS), 2)
        return replace(self, noise_rad=self.noise_rad * np.where(self.plane[..., 4] == 0, height, width))

    def rotated(self, rotation: Floats) -> "Edges":
        """`rotation` is one matrix for all, or one for each sighting."""
        plane, inverse = self.plane.copy(), np.swapaxes(rotation, -1, -2)
        plane[..., :3] = self.plane[..., :3] @ inverse
        ray = (self.ray[:, None] @ inverse)[:, 0]
        return Edges(plane, self.reach_m, self.noise_rad, self.cut, ray, self.half_size_rad)


def box_edges(xyxy: Floats, camera: Camera, world_from_camera: Floats, aerial: bool) -> Edges:
    size = xyxy[:, 2:] - xyxy[:, :2]
    samples = _SAMPLES if aerial else _STREET_SAMPLES
    rays = camera.unproject(xyxy[:, None, :2] + samples * size[:, None]) @ world_from_camera.T
    normal = (cross_matrices(rays[:, 0:8:2]) @ rays[:, 1:8:2, :, None])[..., 0]
    normal /= np.sqrt((normal * normal).sum(2, keepdims=True)) + 1e-15
    ray = rays[:, 8]
    inset = (normal @ ray[:, :, None])[..., 0]
    half = (inset[:, :2] + inset[:, 2:]) / 2
    margin = 2 + CUT_MARGIN * size
    cut = np.concatenate([xyxy[:, :2] < margin, xyxy[:, 2:] > (camera.width, camera.height) - margin], 1)
    # A near street tree spans so much of a wide lens that a pixel is a different angle at each edge.
    size_rad = 2 * half[:, [0, 1, 0, 1]] if aerial else (normal * rays[:, 9:]).sum(2) / INSET
    noise = np.hypot(EDGE_NOISE * size_rad, PIXEL_NOISE / camera.fx)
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
    noise[ranged, 0] = np.hypot(BEARING_NOISE_RAD, STATION_NOISE_M / range_m[ranged].clip(2))
    return Edges(plane, reach, noise, np.zeros((count, 4), bool), plane[:, 1, :3], np.zeros((count, 2)))


def residuals(edges: Edges, state: Floats, origin_m: Floats, noise_scale: float) -> tuple[Floats, Floats]:
    """Each edge's error in standard deviations (N, 4), and its Jacobian (N, 4, 8).

    The derivatives are by the tree's state, then by a small turn of the camera about the world's axes.
    Those by the camera's position are the first three, negated.
    """
    relative = state.copy()
    relative[:, :3] -= origin_m
    towards = relative[:, :3]
    distance2 = (towards * towards).sum(1, keepdims=True) + 1.0
    error = (edges.plane @ relative[:, :, None])[..., 0] - edges.reach_m
    weight = (edges.noise_rad**2 * (distance2 * noise_scale**2) + POSITION_NOISE_M**2) ** -0.5
    weight[edges.cut & (error < 0)] = 0.0
    jacobian = np.concatenate([edges.plane, edges.plane[..., :3] @ cross_matrices(towards)], 2)
    # In metres, a tree could lessen its errors by shrinking towards the camera, so small ones count as
    # angles. Large ones keep their Jacobian in metres, which holds however wrong the state is.
    small_rad = np.maximum(SMALL_ERROR_SIGMAS * noise_scale * edges.noise_rad, SMALL_ERROR_RAD)
    angular = towards / (distance2 + ((error * (weight > 0) / small_rad) ** 2).sum(1, keepdims=True))
    jacobian[..., :3] -= error[..., None] * angular[:, None]
    return error * weight, jacobian * weight[..., None]


def with_size_discounted(rows: Floats, cut: Mask, discount: float) -> Floats:
    """Shrinks what opposite edges' errors have in common, which is an error of size, by a share.

    `rows` is (N, 4, K), already weighted, and begins with the Jacobian by the tree's position.
    """
    if not discount:
        return rows
    weight = np.linalg.norm(rows[..., :3], axis=2, keepdims=True) + 1e-12
    opposite = weight[:, OPPOSITE_EDGE]
    size = opposite * (opposite * rows + weight * rows[:, OPPOSITE_EDGE]) / (weight**2 + opposite**2)
    discounted: Floats = rows - discount * ~(cut | cut[:, OPPOSITE_EDGE])[..., None] * size
    return discounted


def pose_jacobian(jacobian: Floats, pose_terms: int) -> Floats:
    """From that of `residuals`: by a turn (3 terms), or by a turn and then a shift (6 terms)."""
    if pose_terms == 3:
        return jacobian[..., 5:]
    return np.concatenate([jacobian[..., 5:], -jacobian[..., :3]], 2)


@dataclass(frozen=True)
class Observation:
    """A frame's sightings as measurements, with its camera placed in the survey's east-north-up frame."""

    frame: PosedFrame
    serial: int
    """Counts the survey's frames from 0."""
    station: int
    """Counts the places that frames were taken from."""
    clock_s: float
    """Since the first frame. It is estimated from the travel where frames have no time."""
    travelled_m: float
    antenna_m: Floats
    origin_m: Floats
    """The camera's position, which is the antenna's plus the lever arm."""
    world_from_camera: Floats
    first_sighting: int
    """The id of its first sighting. The others follow in order."""
    score: Floats
    edges: Edges

    @property
    def sighting_ids(self) -> Ints:
        return self.first_sighting + np.arange(len(self.score))

    @property
    def logged_yaw_deg(self) -> float:
        return self.frame.pose.yaw_deg or 0.0

    def corrected(self, correction: Floats) -> "Observation":
        """`correction` is a rotation vector about the world's axes, then a shift if it has six terms."""
        turn = from_rotation_vectors(correction[:3])
        origin_m = self.origin_m + correction[3:] if len(correction) > 3 else self.origin_m
        rotation = turn @ self.world_from_camera
        return replace(self, origin_m=origin_m, world_from_camera=rotation, edges=self.edges.rotated(turn))

    def yawed(self, yaw_deg: float) -> "Observation":
        if not yaw_deg:
            return self
        turn = about_vertical(yaw_deg)
        return replace(self, world_from_camera=turn @ self.world_from_camera, edges=self.edges.rotated(turn))

    def shows(self, centres_m: Floats) -> Mask:
        """Which of the points lie inside the picture."""
        camera = self.frame.camera
        if camera is None:
            return np.ones(len(centres_m), bool)
        pixels = camera.project((centres_m - self.origin_m) @ self.world_from_camera)
        inside: Mask = (pixels > 0) & (pixels < (camera.width, camera.height))
        return inside[:, 0] & inside[:, 1]

    def positions(self, east_north_m: Floats) -> Floats:
        """Latitudes and longitudes of nearby points."""
        pose = self.frame.pose
        return positions_at((pose.latitude, pose.longitude), east_north_m - self.antenna_m[:2])


class Trajectory:
    """Places each frame by adding up the steps, so that north is true north however far the survey goes.

    Up is altitude in the air. On the ground it is the height above the road: a vehicle pitches with
    the road, and a receiver's altitude drifts by more than a tree's foot is below the camera.
    """

    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor
        self._last: Observation | None = None
        self._take_off_m: float | None = None

    def observe(self, frame: PosedFrame, sightings: Sightings, first_sighting: int) -> Observation:
        pose, last = frame.pose, self._last
        antenna, serial, station, clock_s, travelled_m = np.zeros(3), 0, 0, 0.0, 0.0
        if last:
            before = last.frame.pose
            step = step_m(before.latitude, before.longitude, pose.latitude, pose.longitude)
            length = math.hypot(*step)
            antenna[:2] = last.antenna_m[:2] + step
            serial = last.serial + 1
            station = last.station + (length > SAME_STATION_M)
            waited = 0.0 if pose.time_s is None or before.time_s is None else abs(pose.time_s - before.time_s)
            clock_s = last.clock_s + (waited or length / UNTIMED_SPEED_M_S)
            travelled_m = last.travelled_m + length
        antenna[2] = self._up_m(frame)

        origin = antenna
        if frame.camera is None or sightings.xyxy is None:
            rotation = np.eye(3)
            bearing_deg = np.zeros(0) if sightings.bearing_deg is None else sightings.bearing_deg
            range_m = np.zeros(len(bearing_deg)) if sightings.range_m is None else sightings.range_m
            edges = bearing_edges(bearing_deg, range_m)
        else:
            mount = frame.camera.mount
            rotation = world_from_camera(pose.yaw_deg or 0.0, pose.pitch_deg or 0.0, pose.roll_deg or 0.0)
            if mount.yaw or mount.pitch or mount.roll:
                rotation = rotation @ mount.rotation
            if any(mount.lever_arm):
                origin = antenna + about_vertical(pose.yaw_deg or 0.0) @ mount.lever_arm
            edges = box_edges(sightings.xyxy, frame.camera, rotation, self._sensor is AERIAL)
        self._last = Observation(
            frame,
            serial,
            station,
            clock_s,
            travelled_m,
            antenna,
            origin,
            rotation,
            first_sighting,
            sightings.score,
            edges,
        )
        return self._last

    def _up_m(self, frame: PosedFrame) -> float:
        pose = frame.pose
        if self._sensor is STREET:
            return STREET_CAMERA_HEIGHT_M if pose.height_m is None else pose.height_m
        if self._sensor is not AERIAL:
            return 0.0
        if pose.height_m is not None and pose.altitude_m is not None and self._take_off_m is None:
            self._take_off_m = pose.altitude_m - pose.height_m
        if pose.height_m is not None:  # a barometer's, and steadier than a receiver's altitude
            return pose.height_m
        if pose.altitude_m is not None:
            return pose.altitude_m - (self._take_off_m or 0.0)
        return float(self._last.antenna_m[2]) if self._last else 0.0
