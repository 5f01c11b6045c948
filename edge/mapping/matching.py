"""Which sighting of a frame is which tracked tree, and how the frame's pose must change to fit them."""

from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats, Ints
from edge.mapping.edges import Edges, misfit
from edge.mapping.sensors import Sensor
from edge.mapping.tracks import Tracks

# Log odds of a perfect match against a new tree: the share of all possible boxes that an edge rules out.
MATCH_ODDS, ODDS_PER_EDGE = 3.5, 1.4
LONE_PENALTY = 0.7  # a track of one sighting is false about half the time
TAIL = 10.0  # degrees of freedom of the Student's t that box errors follow
GATE_SIGMAS = 3.5
_IDENTITY = np.eye(4)


@dataclass(frozen=True)
class Matching:
    sighting: Ints
    track: Ints
    """Rows of the pairs."""
    step: Floats
    """The change to the frame's pose: a small turn, then a shift if positions are adjusted."""
    odds: float
    """Log odds of all the pairs together, against every sighting being new."""


def pose_slopes(slope: Floats, freedoms: int) -> Floats:
    return slope[..., 5:] if freedoms == 3 else np.concatenate([slope[..., 5:], -slope[..., :3]], 2)


def best_pairs(left: Ints, right: Ints, odds: Floats) -> Ints:
    """Indices of the likeliest pairs that beat even odds and share no member, on either side."""
    order = np.argsort(-odds, kind="stable")[: np.count_nonzero(odds > 0)]
    members = np.column_stack([left[order], right[order]])
    _, member, uses = np.unique(members.ravel(), return_inverse=True, return_counts=True)
    chosen, taken = uses[member].reshape(-1, 2).sum(1) == 2, set[int]()  # most have no rival
    contested = np.flatnonzero(~chosen)
    for place, (a, b) in zip(contested.tolist(), members[contested].tolist(), strict=True):
        if a not in taken and b not in taken:
            chosen[place] = True
            taken.update((a, b))
    best: Ints = order[chosen]
    return best


def match(
    edges: Edges,
    origin_m: Floats,
    tracks: Tracks,
    pose_covariance: Floats,
    noise_scale: float,
    sensor: Sensor,
) -> Matching:
    sighting, track = _candidates(edges, origin_m, tracks, pose_covariance, noise_scale, sensor.range_slack)
    step = np.zeros(len(pose_covariance))
    if not len(sighting):
        return Matching(sighting, track, step, 0.0)
    paired = edges[sighting]
    error, slope = misfit(paired, tracks.state[track], origin_m, noise_scale)
    by_tree, by_pose = slope[..., :5], pose_slopes(slope, len(step))
    shared = by_tree @ tracks.loosened(track, sensor.range_slack)
    spread = _IDENTITY + shared @ by_tree.swapaxes(1, 2)
    growth = shared @ _growth_slopes(paired, tracks.state[track], origin_m)[..., None]
    used = (np.isfinite(paired.noise_rad) & ~paired.cut).sum(1)
    ceiling = MATCH_ODDS + ODDS_PER_EDGE * used - LONE_PENALTY * (tracks.views[track] == 1)
    pose_information = np.linalg.inv(pose_covariance)
    for _ in range(sensor.match_rounds):
        whole = spread + by_pose @ pose_covariance @ by_pose.swapaxes(1, 2)
        left = error + by_pose @ step
        pull = np.linalg.solve(whole, left[..., None])[..., 0]
        # Errors grow with a tree's size, and any two boxes fit a tree of no size beside the camera.
        scale = np.minimum(np.maximum(1 - (pull * growth[..., 0]).sum(1), 0.01), 1.2)
        distance2 = (left * pull).sum(1) / scale**2
        odds = ceiling - (TAIL + used) / 2 * np.log1p(distance2 / TAIL) - np.log(np.linalg.det(whole)) / 2
        pairs = best_pairs(sighting, len(edges) + track, odds)
        trust = TAIL / (TAIL + distance2[pairs] ** 2 / 4)
        weighted = (np.linalg.solve(spread[pairs], by_pose[pairs]) * trust[:, None, None]).reshape(
            -1, len(step)
        )
        pose_covariance = np.linalg.inv(pose_information + weighted.T @ by_pose[pairs].reshape(-1, len(step)))
        step = -pose_covariance @ (weighted.T @ error[pairs].ravel())
    return Matching(sighting[pairs], track[pairs], step, float(odds[pairs].sum()))


def _growth_slopes(edges: Edges, state: Floats, origin_m: Floats) -> Floats:
    """The relative change in a tree's size, or for a bearing in its range, by its state."""
    slopes = np.zeros(state.shape)
    if edges.half_size_rad[0].any():
        slopes[:, 4] = 1 / np.maximum(state[:, 4], 0.05)
    else:
        towards = state[:, :3] - origin_m
        slopes[:, :3] = towards / (towards * towards).sum(1, keepdims=True).clip(1)
    return slopes


def _candidates(
    edges: Edges, origin_m: Floats, tracks: Tracks, pose_covariance: Floats, noise_scale: float, slack: float
) -> tuple[Ints, Ints]:
    """Pairs that lie in roughly the same direction."""
    rows = np.flatnonzero(tracks.open)
    towards, covariance = tracks.state[rows, :3] - origin_m, tracks.loosened(rows, slack)[:, :3, :3]
    distance2 = (towards * towards).sum(1) + 1e-6
    direction = towards / np.sqrt(distance2)[:, None]
    across = (
        covariance.trace(axis1=1, axis2=2) - (direction[:, None] @ covariance @ direction[..., None])[:, 0, 0]
    )
    track_gate = GATE_SIGMAS * np.sqrt(np.maximum(across, 0) / distance2 + pose_covariance[:3, :3].trace())
    box_gate = GATE_SIGMAS * noise_scale * edges.noise_rad[:, 0] + edges.half_size_rad.max(1) * (
        0.3 + edges.partial
    )
    gate = np.minimum(box_gate[:, None] + track_gate, 1.3)
    sighting, track = np.nonzero(edges.ray @ direction.T > 1 - gate * gate / 2)
    return sighting, rows[track]
