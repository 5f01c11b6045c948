"""Bundle adjustment of a window of frames and the trees that they saw, tied to the logged poses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge.arrays import Floats, Ints
from edge.geometry.rotations import from_rotation_vectors
from edge.mapping.edges import OPPOSITE_EDGE, Edges, misfit
from edge.mapping.matching import pose_slopes
from edge.mapping.sensors import Sensor
from edge.mapping.ties import gather_ties, tie_equations
from edge.mapping.tracks import Tracks
from edge.mapping.views import View
from edge.mapping.wander import Wander, pose_information

OUTLIER_SIGMAS = 3.0  # where an edge's weight has halved
ROUNDS = 5
SETTLED_RAD, SETTLED_M = 0.012, 1.5  # after a smaller step than this, the next would be lost in the noise
MEDIAN_SIGMAS = 0.6745  # the median size of a standard normal error


@dataclass(frozen=True)
class Bias:
    """A belief about each camera's fixed turn from its logged attitude, about the camera's own axes."""

    cameras: tuple[str, ...]
    mean: Floats
    information: Floats

    @cached_property
    def covariance(self) -> Floats:
        return np.linalg.inv(self.information)

    def effect(self, view: View) -> Floats:
        """The matrix from all the biases to this frame's turn in the world."""
        if len(self.cameras) == 1:
            return view.world_from_camera
        effect, first = np.zeros((3, len(self.mean))), 3 * self.cameras.index(view.shot.camera_name)
        effect[:, first : first + 3] = view.world_from_camera
        return effect

    def knowing(self, view: View, sensor: Sensor) -> "Bias":
        """With a place for this frame's camera."""
        if view.shot.camera_name in self.cameras:
            return self
        spread = np.array([sensor.mount_tilt_rad, sensor.mount_tilt_rad, sensor.mount_yaw_rad])
        information = np.pad(self.information, (0, 3))
        information[-3:, -3:] = view.world_from_camera.T / spread**2 @ view.world_from_camera
        return Bias((*self.cameras, view.shot.camera_name), np.pad(self.mean, (0, 3)), information)

    def towards(self, posterior: "Bias", share: float, wander_rad: float) -> "Bias":
        """With a share of what a window taught, as windows overlap, and some doubt added, as mounts shift."""
        information = self.information + share * (posterior.information - self.information)
        covariance = np.linalg.inv(information)
        mean = self.mean + share * covariance @ posterior.information @ (posterior.mean - self.mean)
        return Bias(self.cameras, mean, np.linalg.inv(covariance + wander_rad**2 * np.eye(len(mean))))


NO_BIAS = Bias((), np.zeros(0), np.zeros((0, 0)))


@dataclass(frozen=True)
class Adjusted:
    corrections: Floats
    """For each frame: a turn about the world's axes, then a shift if positions are adjusted."""
    state: Floats
    covariance: Floats
    """If the poses were exact."""
    pose_variance: Floats
    """What their doubt adds to each tree's east and north, on average."""
    bias: Bias
    error: Floats
    """(N, 4): each sighting's, in standard deviations; zero for an edge that says nothing."""


@dataclass(frozen=True)
class Reduced:
    """The normal equations of the frames alone, with the trees eliminated."""

    information: Floats
    gradient: Floats
    covariance: Floats
    tree_step: Floats
    tree_by_pose: Floats
    error: Floats


def adjust(
    views: Sequence[View],
    corrections: Floats,
    edges: Edges,
    frame: Ints,
    track: Ints,
    tracks: Tracks,
    bias: Bias,
    wanders: Sequence[Wander],
    noise_scale: float,
    size_doubt: float,
) -> Adjusted:
    """`frame` and `track` are each sighting's rows. Every track has a sighting, and at most one a frame."""
    size, freedoms = corrections.size, corrections.shape[1]
    effect: Floats = np.zeros((len(views), freedoms, len(bias.mean)))
    effect[:, :3] = [bias.effect(view) for view in views]
    clock_s, errors = np.array([view.clock_s for view in views]), corrections - effect @ bias.mean
    wander, effect = pose_information(wanders, clock_s, errors), effect.reshape(size, -1)
    pull = wander @ effect
    prior = np.block([[wander, -pull], [-pull.T, effect.T @ pull + bias.information]])

    origins, state = np.array([view.origin_m for view in views]), tracks.state
    ties = gather_ties(views) if freedoms > 3 else None
    for _ in range(ROUNDS):
        reduced = reduce(origins, corrections, edges, frame, track, tracks, state, noise_scale, size_doubt)
        information, gradient = reduced.information, reduced.gradient
        if ties:
            tied = tie_equations(ties, origins, corrections)
            information, gradient = information + tied[0], gradient + tied[1]
        system = prior.copy()
        system[:size, :size] += information
        target = np.concatenate([information @ corrections.ravel() - gradient, bias.information @ bias.mean])
        doubt = np.linalg.inv(system)
        solved = doubt @ target
        step = solved[:size].reshape(corrections.shape) - corrections
        corrections = corrections + step
        state = moved(state, reduced, step, origins[frame], track)
        if abs(step[:, :3]).max() < SETTLED_RAD and abs(step).max() < SETTLED_M:
            break
    posterior = Bias(bias.cameras, solved[size:], np.linalg.inv(doubt[size:, size:]))
    sway = reduced.tree_by_pose[:, :2].reshape(-1, size)
    pose_variance = ((sway @ doubt[:size, :size]) * sway).reshape(len(state), -1).sum(1) / 2
    return Adjusted(corrections, state, reduced.covariance, pose_variance, posterior, reduced.error)


def reduce(
    origins_m: Floats,
    corrections: Floats,
    edges: Edges,
    frame: Ints,
    track: Ints,
    tracks: Tracks,
    state: Floats,
    noise_scale: float,
    size_doubt: float,
) -> Reduced:
    frames, freedoms = corrections.shape
    turned = edges.turned(from_rotation_vectors(corrections[:, :3])[frame])
    origins_m = origins_m + corrections[:, 3:] if freedoms > 3 else origins_m
    error, slope = misfit(turned, state[track], origins_m[frame], noise_scale)
    rows = np.concatenate([slope[..., :5], error[..., None], pose_slopes(slope, freedoms)], 2)
    if size_doubt:  # what opposite edges' errors have in common is an error of size
        both_seen = ~(edges.cut | edges.cut[:, OPPOSITE_EDGE])
        rows -= size_doubt * both_seen[..., None] * (rows + rows[:, OPPOSITE_EDGE]) / 2
    products = (rows / (1 + (rows[..., 5:6] / OUTLIER_SIGMAS) ** 2)).swapaxes(1, 2) @ rows

    own = _sums(products[:, :5, :6], track, len(state))
    covariance = np.linalg.inv(own[..., :5] + tracks.prior_information)
    gradient = own[..., 5:] + tracks.prior_information @ (state - tracks.prior)[..., None]
    coupling: Floats = np.zeros((len(state), 5, frames, freedoms))
    coupling[track, :, frame] = products[:, :5, 6:]
    coupling = coupling.reshape(len(state), 5, -1)
    tree_step, tree_by_pose = -covariance @ gradient, -covariance @ coupling

    per_frame, flat = _sums(products[:, 6:, 5:], frame, frames), coupling.reshape(-1, frames * freedoms)
    information = flat.T @ tree_by_pose.reshape(flat.shape)
    each = np.arange(frames)
    information.reshape(frames, freedoms, frames, freedoms)[each, :, each] += per_frame[..., 1:]
    pose_gradient = per_frame[..., 0].ravel() + flat.T @ tree_step.ravel()
    return Reduced(information, pose_gradient, covariance, tree_step[..., 0], tree_by_pose, error)


def moved(state: Floats, reduced: Reduced, pose_step: Floats, origins_m: Floats, track: Ints) -> Floats:
    """The trees after a step, none going so far towards a camera that it might pass through it."""
    step = reduced.tree_step + reduced.tree_by_pose @ pose_step.ravel()
    nearest2 = np.full(len(state), np.inf)
    np.minimum.at(nearest2, track, ((state[track, :3] - origins_m) ** 2).sum(1))
    overshoot = 2 * np.sqrt((step[:, :3] ** 2).sum(1) / (nearest2 + 1))
    after: Floats = state + step / np.maximum(overshoot, 1)[:, None]
    return after


def _sums(values: Floats, group: Ints, groups: int) -> Floats:
    width = values[0].size
    index = (group[:, None] * width + np.arange(width)).ravel()
    return np.bincount(index, values.ravel(), groups * width).reshape(groups, *values.shape[1:])
