"""Data association: which sighting of a frame belongs to which track."""

from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats, Ints
from edge.mapping.measurement import Edges, Observation, pose_jacobian, residuals, with_size_discounted
from edge.mapping.registration import best_pairs
from edge.mapping.sensors import BoxNoise
from edge.mapping.tracks import Tracks

# Log odds of a perfect match against a new tree: the share of all possible boxes that an edge rules out.
MATCH_ODDS, ODDS_PER_EDGE = 3.5, 1.4
LONE_PENALTY = 0.7  # a track of one sighting is false about half the time
TAIL = 10.0  # degrees of freedom of the Student's t that box errors follow
GATE_SIGMAS, WIDEST_GATE_RAD = 3.5, 1.3
LONGER_TRACK = 0.7  # log odds for each factor of e in a track's views, which joins a tree's fragments
_IDENTITY = np.eye(4)

SAME_BOX = 0.5  # of a box's half-size: a neighbour's centre is at least twice as far off
SIZE_RATIO = 1.5  # between two boxes of one tree, moments apart


@dataclass(frozen=True)
class Association:
    sighting: Ints
    track: Ints
    """Rows of the pairs."""
    step: Floats
    """The change to the frame's pose: a small turn, then a shift if positions are adjusted."""
    odds: float
    """Log odds of all the pairs together, against every sighting being new."""


def associate(
    edges: Edges,
    origin_m: Floats,
    tracks: Tracks,
    pose_covariance: Floats,
    noise: BoxNoise,
    rounds: int,
) -> Association:
    """Alternates between pairing sightings with tracks, and correcting the frame's pose to fit the pairs."""
    sighting, track = _candidates(edges, origin_m, tracks, pose_covariance, noise)
    step = np.zeros(len(pose_covariance))
    if not len(sighting):
        return Association(sighting, track, step, 0.0)
    paired = edges[sighting].with_size_bias(tracks.state[track], origin_m, noise.size_bias)
    error, jacobian = residuals(paired, tracks.state[track], origin_m, noise.scale)
    by_tree, by_pose = jacobian[..., :5], pose_jacobian(jacobian, len(step))
    shared = by_tree @ tracks.inflated_covariance(track, noise.range_slack)
    spread = _IDENTITY + shared @ by_tree.swapaxes(1, 2)
    growth = shared @ _growth_jacobian(paired, tracks.state[track], origin_m)[..., None]
    used = (np.isfinite(paired.noise_rad) & ~paired.cut).sum(1)
    best_odds = MATCH_ODDS + ODDS_PER_EDGE * used - LONE_PENALTY * (tracks.views[track] == 1)
    pose_information = np.linalg.inv(pose_covariance)
    for _ in range(rounds):
        innovation = spread + by_pose @ pose_covariance @ by_pose.swapaxes(1, 2)
        residual = error + by_pose @ step
        pull = np.linalg.solve(innovation, residual[..., None])[..., 0]
        # Errors grow with a tree's size, and any two boxes fit a tree of no size beside the camera.
        scale = np.minimum(np.maximum(1 - (pull * growth[..., 0]).sum(1), 0.01), 1.2)
        distance2 = (residual * pull).sum(1) / scale**2
        log_volume = np.log(np.linalg.det(innovation)) / 2
        odds = best_odds - (TAIL + used) / 2 * np.log1p(distance2 / TAIL) - log_volume
        pairs = best_pairs(sighting, len(edges) + track, odds)
        weight = TAIL / (TAIL + distance2[pairs] ** 2 / 4)
        weighted = np.linalg.solve(spread[pairs], by_pose[pairs]) * weight[:, None, None]
        weighted = weighted.reshape(-1, len(step))
        pose_covariance = np.linalg.inv(pose_information + weighted.T @ by_pose[pairs].reshape(-1, len(step)))
        step = -pose_covariance @ (weighted.T @ error[pairs].ravel())
    return Association(sighting[pairs], track[pairs], step, float(odds[pairs].sum()))


def _growth_jacobian(edges: Edges, state: Floats, origin_m: Floats) -> Floats:
    """The derivative, by a tree's state, of the log of its size; or of its range, for a bearing."""
    jacobian = np.zeros(state.shape)
    if edges.half_size_rad[0].any():
        jacobian[:, 4] = 1 / np.maximum(state[:, 4], 0.05)
    else:
        towards = state[:, :3] - origin_m
        jacobian[:, :3] = towards / (towards * towards).sum(1, keepdims=True).clip(1)
    return jacobian


def _candidates(
    edges: Edges, origin_m: Floats, tracks: Tracks, pose_covariance: Floats, noise: BoxNoise
) -> tuple[Ints, Ints]:
    """Gating: the rows of each sighting and track that lie in roughly the same direction."""
    rows = np.flatnonzero(tracks.open)
    towards = tracks.state[rows, :3] - origin_m
    covariance = tracks.inflated_covariance(rows, noise.range_slack)[:, :3, :3]
    distance2 = (towards * towards).sum(1) + 1e-6
    direction = towards / np.sqrt(distance2)[:, None]
    along = (direction[:, None] @ covariance @ direction[..., None])[:, 0, 0]
    across = covariance.trace(axis1=1, axis2=2) - along
    track_gate = GATE_SIGMAS * np.sqrt(np.maximum(across, 0) / distance2 + pose_covariance[:3, :3].trace())
    gate = np.minimum(_box_gate_rad(edges, noise)[:, None] + track_gate, WIDEST_GATE_RAD)
    sighting, track = np.nonzero(edges.ray @ direction.T > 1 - gate * gate / 2)
    return sighting, rows[track]


def _box_gate_rad(edges: Edges, noise: BoxNoise) -> Floats:
    off_centre_rad = edges.half_size_rad.max(1) * (0.3 + edges.partial)
    gate_rad: Floats = GATE_SIGMAS * noise.scale * edges.noise_rad[:, 0] + off_centre_rad
    return gate_rad


def reassociate(
    edges: Edges, origin_m: Floats, frame: Ints, own: Ints, tracks: Tracks, noise: BoxNoise
) -> Ints:
    """Each sighting's track again, now that an adjustment has placed the trees and turned the frames.

    A tree's first boxes are paired while its range is a guess, and some go to a neighbour or start a twin.
    The arrays have a row for each sighting of the window, and `own` is the row of its present track.
    """
    sighting, track = _rivals(edges, origin_m, own, tracks, noise)
    if not len(sighting):
        return own
    mine, as_drawn, state = track == own[sighting], edges[sighting], tracks.state[track]
    paired = as_drawn.sized_by(state, origin_m[sighting]) if noise.street_boxes else as_drawn
    paired = paired.with_size_bias(state, origin_m[sighting], noise.size_bias)
    error, jacobian = residuals(paired, state, origin_m[sighting], noise.scale)
    rows = np.concatenate([jacobian[..., :5], error[..., None]], 2)
    by_tree, error = np.split(with_size_discounted(rows, paired.cut, noise.size_discount), [5], 2)
    # A track's own sighting is judged as if it had been left out of the fit.
    explained, axes = np.linalg.eigh(by_tree @ tracks.covariance[track] @ by_tree.swapaxes(1, 2))
    variance = np.where(mine[:, None], np.maximum(1 - explained, 0.02), 1 + explained)
    distance2 = ((error * axes).sum(1) ** 2 / variance).sum(1)
    counted = np.isfinite(paired.noise_rad) & ~paired.cut
    widening = np.divide(paired.noise_rad, as_drawn.noise_rad, where=counted, out=np.ones(counted.shape))
    used = counted.sum(1)
    odds = MATCH_ODDS + ODDS_PER_EDGE * used - (TAIL + used) / 2 * np.log1p(distance2 / TAIL)
    odds -= (abs(np.log(variance)) / 2 + np.log(widening)).sum(1)
    unranged = ~paired.reach_m.any(1)  # with a range, a short track is as real as a long one
    odds += unranged * LONGER_TRACK * np.log((tracks.views[track] - mine) / 3)
    odds[mine] = np.maximum(odds[mine], 0.01)  # one that fits nothing stays, as an outlier

    frames = frame.max() + 1
    pairs = best_pairs(sighting, len(own) + track * frames + frame[sighting], odds)
    chosen = own.copy()
    chosen[sighting[pairs]] = track[pairs]
    # Where one has been pushed out of its track with nowhere to go, its frame stays as it was.
    places, takers = np.unique(chosen * frames + frame, return_counts=True)
    return np.where(np.isin(frame, places[takers > 1] % frames), own, chosen)


def _rivals(edges: Edges, origin_m: Floats, own: Ints, tracks: Tracks, noise: BoxNoise) -> tuple[Ints, Ints]:
    """The rows of each sighting with its own track, and with others that lie in its direction."""
    free, rows = np.flatnonzero(tracks.open[own]), np.flatnonzero(tracks.open & (tracks.views > 1))
    towards = tracks.state[rows, :3] - origin_m[free, None]
    cosine = (towards @ edges.ray[free, :, None])[..., 0] / (np.linalg.norm(towards, axis=2) + 1e-6)
    near = cosine > np.cos(np.minimum(_box_gate_rad(edges, noise)[free, None], WIDEST_GATE_RAD))
    near &= tracks.views[rows] > np.minimum(tracks.views[own[free], None], 2)  # or two pairs would only swap
    sighting, track = np.nonzero(near | (rows == own[free, None]))
    return free[sighting], rows[track]


class RayFollower:
    """Associates the sightings of the frames after a keyframe, which add votes on health but no geometry.

    Over so short a step, a tree's last ray and rough range predict its next ray, so nothing is solved.
    """

    def __init__(self, keyframe: Observation, track: Ints, tracks: Tracks) -> None:
        known = np.flatnonzero(np.isin(track, tracks.track[tracks.open]))
        self._track, self._size_rad = track[known], abs(keyframe.edges.half_size_rad[known]).mean(1)
        centres_m = tracks.state[np.searchsorted(tracks.track, self._track), :3]
        range_m = np.linalg.norm(centres_m - keyframe.origin_m, axis=1, keepdims=True)
        self._at_m = keyframe.origin_m + range_m * keyframe.edges.ray[known]

    def follow(self, observation: Observation) -> Ints:
        """Each sighting's track, or -1."""
        towards, size_rad = self._at_m - observation.origin_m, abs(observation.edges.half_size_rad).mean(1)
        range_m = np.linalg.norm(towards, axis=1, keepdims=True)
        apart2 = 2 - 2 * observation.edges.ray @ (towards / range_m).T
        new, old = np.nonzero(apart2 < (SAME_BOX * size_rad[:, None]) ** 2)
        ratio = size_rad[new] / self._size_rad[old]
        odds = (2 - apart2[new, old]) * (np.maximum(ratio, 1 / ratio) < SIZE_RATIO)
        pairs = best_pairs(new, len(size_rad) + old, odds)
        new, old, track = new[pairs], old[pairs], np.full(len(size_rad), -1)
        track[new], self._size_rad[old] = self._track[old], size_rad[new]
        self._at_m[old] = observation.origin_m + range_m[old] * observation.edges.ray[new]
        return track
