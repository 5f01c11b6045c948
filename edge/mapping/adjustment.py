"""Bundle adjustment of a window of frames and the trees that they saw, with the logged poses as priors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge.arrays import Floats, Ints
from edge.geometry.rotations import from_rotation_vectors
from edge.mapping.measurement import Edges, Observation, pose_jacobian, residuals, with_size_discounted
from edge.mapping.sensors import PERSISTENCE_VIEWS, BoxNoise, GaussMarkov, Sensor, pose_information
from edge.mapping.tracks import Tracks

OUTLIER_SIGMAS = 3.0  # where an edge's weight has halved
ROUNDS = 5
SETTLED_RAD, SETTLED_M = 0.012, 1.5  # after a smaller step than this, the next would be lost in the noise


@dataclass(frozen=True)
class MountBias:
    """A Gaussian estimate of each camera's fixed turn from its logged attitude, about its own axes."""

    cameras: tuple[str, ...]
    mean: Floats
    information: Floats

    @cached_property
    def covariance(self) -> Floats:
        return np.linalg.inv(self.information)

    def effect(self, observation: Observation) -> Floats:
        """The matrix from all the biases to this frame's turn in the world."""
        if len(self.cameras) == 1:
            return observation.world_from_camera
        effect, first = np.zeros((3, len(self.mean))), 3 * self.cameras.index(observation.frame.camera_name)
        effect[:, first : first + 3] = observation.world_from_camera
        return effect

    def with_camera(self, observation: Observation, sensor: Sensor) -> "MountBias":
        """Adds a prior for this frame's camera, if it is new."""
        if observation.frame.camera_name in self.cameras:
            return self
        spread = np.array([sensor.mount_tilt_rad, sensor.mount_tilt_rad, sensor.mount_yaw_rad])
        information = np.pad(self.information, (0, 3))
        information[-3:, -3:] = observation.world_from_camera.T / spread**2 @ observation.world_from_camera
        return MountBias(
            (*self.cameras, observation.frame.camera_name), np.pad(self.mean, (0, 3)), information
        )

    def towards(self, posterior: "MountBias", share: float, drift_rad: float) -> "MountBias":
        """The next window's prior. Windows overlap, so only a `share` of the posterior is new evidence."""
        information = self.information + share * (posterior.information - self.information)
        covariance = np.linalg.inv(information)
        mean = self.mean + share * covariance @ posterior.information @ (posterior.mean - self.mean)
        return MountBias(self.cameras, mean, np.linalg.inv(covariance + drift_rad**2 * np.eye(len(mean))))


NO_BIAS = MountBias((), np.zeros(0), np.zeros((0, 0)))


@dataclass(frozen=True)
class AdjustedWindow:
    corrections: Floats
    """For each frame: a turn about the world's axes, then a shift if positions are adjusted."""
    state: Floats
    covariance: Floats
    """If the poses were exact."""
    pose_variance: Floats
    """What the poses' uncertainty adds to each tree's east and north, on average."""
    bias: MountBias
    error: Floats
    """(N, 4): each sighting's, in standard deviations; zero for an edge that says nothing."""
    size_bias: tuple[float, float]
    """From `_size_bias`."""


@dataclass(frozen=True)
class ReducedSystem:
    """The normal equations of the frames alone, with the trees eliminated by the Schur complement."""

    information: Floats
    gradient: Floats
    covariance: Floats
    tree_step: Floats
    tree_by_pose: Floats
    error: Floats
    by_tree: Floats


def adjust(
    observations: Sequence[Observation],
    corrections: Floats,
    edges: Edges,
    frame: Ints,
    track: Ints,
    tracks: Tracks,
    bias: MountBias,
    pose_noise: Sequence[GaussMarkov],
    noise: BoxNoise,
) -> AdjustedWindow:
    """`frame` and `track` are each sighting's rows. Every track has a sighting, and at most one a frame."""
    size, pose_terms = corrections.size, corrections.shape[1]
    effect: Floats = np.zeros((len(observations), pose_terms, len(bias.mean)))
    effect[:, :3] = [bias.effect(observation) for observation in observations]
    clock_s = np.array([observation.clock_s for observation in observations])
    pose_prior = pose_information(pose_noise, clock_s, corrections - effect @ bias.mean)
    effect = effect.reshape(size, -1)
    pull = pose_prior @ effect
    prior = np.block([[pose_prior, -pull], [-pull.T, effect.T @ pull + bias.information]])

    origins, state = np.array([observation.origin_m for observation in observations]), tracks.state
    for _ in range(ROUNDS):
        reduced = _eliminate_trees(origins, corrections, edges, frame, track, tracks, state, noise)
        information, gradient = reduced.information, reduced.gradient
        system = prior.copy()
        system[:size, :size] += information
        target = np.concatenate([information @ corrections.ravel() - gradient, bias.information @ bias.mean])
        covariance = np.linalg.inv(system)
        solved = covariance @ target
        step = solved[:size].reshape(corrections.shape) - corrections
        corrections = corrections + step
        state = _stepped_trees(state, reduced, step, origins[frame], track)
        if abs(step[:, :3]).max() < SETTLED_RAD and abs(step).max() < SETTLED_M:
            break
    posterior = MountBias(bias.cameras, solved[size:], np.linalg.inv(covariance[size:, size:]))
    by_pose = reduced.tree_by_pose[:, :2].reshape(-1, size)
    pose_variance = ((by_pose @ covariance[:size, :size]) * by_pose).reshape(len(state), -1).sum(1) / 2
    size_bias = (
        _size_bias(reduced, origins[frame], track, state, tracks) if noise.street_boxes else (0.0, 0.0)
    )
    return AdjustedWindow(
        corrections, state, reduced.covariance, pose_variance, posterior, reduced.error, size_bias
    )


def _size_bias(
    reduced: ReducedSystem, origins_m: Floats, track: Ints, state: Floats, tracks: Tracks
) -> tuple[float, float]:
    """How far `BoxNoise.size_bias` is out, and the information (inverse variance) of that estimate.

    A wrong range explains most of such an error, so only what the trees' own terms cannot absorb counts.
    """
    log_range = np.log(np.linalg.norm(state[track, :3] - origins_m, axis=1) + 1e-3)
    slope = reduced.by_tree[..., 3:] @ (state[track, 3:] * log_range[:, None])[..., None]
    rows = np.concatenate([reduced.by_tree, slope, reduced.error[..., None]], 2)
    rows /= np.sqrt(1 + (reduced.error / OUTLIER_SIGMAS) ** 2)[..., None]
    sums = _group_sums(rows.swapaxes(1, 2) @ rows, track, len(state))
    absorbed = sums[:, 5:6, :5] @ np.linalg.solve(sums[:, :5, :5] + 1e-6 * np.eye(5), sums[:, :5, 5:])
    information, gradient = (
        (sums[:, 5, 5:] - absorbed[:, 0])[tracks.views >= PERSISTENCE_VIEWS].sum(0).tolist()
    )
    return -gradient / (information + 1e-9), information


def _eliminate_trees(
    origins_m: Floats,
    corrections: Floats,
    edges: Edges,
    frame: Ints,
    track: Ints,
    tracks: Tracks,
    state: Floats,
    noise: BoxNoise,
) -> ReducedSystem:
    frames, pose_terms = corrections.shape
    rotated = edges.rotated(from_rotation_vectors(corrections[:, :3])[frame])
    origins_m = origins_m + corrections[:, 3:] if pose_terms > 3 else origins_m
    if noise.street_boxes:
        rotated = rotated.sized_by(state[track], origins_m[frame])
        rotated = rotated.with_size_bias(state[track], origins_m[frame], noise.size_bias)
    error, jacobian = residuals(rotated, state[track], origins_m[frame], noise.scale)
    rows = np.concatenate([jacobian[..., :5], error[..., None], pose_jacobian(jacobian, pose_terms)], 2)
    rows /= np.sqrt(1 + (error / OUTLIER_SIGMAS) ** 2)[..., None]
    rows = with_size_discounted(rows, edges.cut, noise.size_discount)
    products = rows.swapaxes(1, 2) @ rows

    own = _group_sums(products[:, :5, :6], track, len(state))
    covariance = np.linalg.inv(own[..., :5] + tracks.prior_information)
    gradient = own[..., 5:] + tracks.prior_information @ (state - tracks.prior)[..., None]
    coupling: Floats = np.zeros((len(state), 5, frames, pose_terms))
    coupling[track, :, frame] = products[:, :5, 6:]
    coupling = coupling.reshape(len(state), 5, -1)
    tree_step, tree_by_pose = -covariance @ gradient, -covariance @ coupling

    per_frame = _group_sums(products[:, 6:, 5:], frame, frames)
    flat = coupling.reshape(-1, frames * pose_terms)
    information = flat.T @ tree_by_pose.reshape(flat.shape)
    each = np.arange(frames)
    information.reshape(frames, pose_terms, frames, pose_terms)[each, :, each] += per_frame[..., 1:]
    pose_gradient = per_frame[..., 0].ravel() + flat.T @ tree_step.ravel()
    return ReducedSystem(
        information, pose_gradient, covariance, tree_step[..., 0], tree_by_pose, error, jacobian[..., :5]
    )


def _stepped_trees(
    state: Floats, reduced: ReducedSystem, pose_step: Floats, origins_m: Floats, track: Ints
) -> Floats:
    """The trees' states after a step, shortened where a tree might otherwise pass through a camera."""
    step = reduced.tree_step + reduced.tree_by_pose @ pose_step.ravel()
    nearest2 = np.full(len(state), np.inf)
    np.minimum.at(nearest2, track, ((state[track, :3] - origins_m) ** 2).sum(1))
    overshoot = 2 * np.sqrt((step[:, :3] ** 2).sum(1) / (nearest2 + 1))
    after: Floats = state + step / np.maximum(overshoot, 1)[:, None]
    return after


def _group_sums(values: Floats, group: Ints, groups: int) -> Floats:
    width = values[0].size
    index = (group[:, None] * width + np.arange(width)).ravel()
    return np.bincount(index, values.ravel(), groups * width).reshape(groups, *values.shape[1:])
