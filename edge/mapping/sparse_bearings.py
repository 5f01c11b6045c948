"""Groups sparse bearings with rough ranges into trees, weighing every likely group against the others.

With panoramas ten metres apart and trees a few, nearly any two rays meet at a likely range. Pairing them a
frame at a time then goes wrong in a quarter of the trees, and no later frame can undo it.
"""

from dataclasses import dataclass

import numpy as np

from edge.arrays import Columns, Floats, Ints, stacked
from edge.mapping.measurement import Edges

MOST_VIEWS = 6  # a tree that has more is made of several groups, which the map joins
TREE_ODDS = -9.0  # the log of trees a square metre, times the chance that nearby panoramas miss one
VIEW_ODDS = 8.0  # the log of the square metres that a panorama has for each sighting that nothing confirms
LEAST_GAIN = -1.5  # log odds that a sighting must add to a group
GROUPS_PER_SIGHTING = 12  # of each size, which bounds the work in a thicket
MOST_SIGHTINGS = 1000  # at once: the work grows with their square
ROUNDS = 30  # of belief propagation


@dataclass
class _Groups(Columns):
    members: Ints
    """(N, MOST_VIEWS): rows of the sightings in rising order, and then -1."""
    at_m: Floats
    odds: Floats
    """Log odds of one tree there, against each sighting being alone."""


def group_bearings(edges: Edges, origin_m: Floats, frame: Ints, noise_scale: float) -> tuple[Ints, Floats]:
    """For each sighting, the row of its group's first, and the group's east and north.

    The sightings are in the order of their frames, and all have a range.
    """
    count = len(edges)
    rays = _Rays(edges, origin_m[:, :2], noise_scale)
    members = np.full((count, MOST_VIEWS), -1)
    members[:, 0] = np.arange(count)
    lone = _Groups(members, rays.end_m, np.full(count, TREE_ODDS + VIEW_ODDS))
    sizes = [lone]
    while len(sizes) < MOST_VIEWS and len(sizes[-1]):
        sizes.append(_extended(sizes[-1], len(sizes), rays, frame))
    groups = stacked(sizes[1:])
    groups = groups[groups.odds > 0]

    first, at_m, taken = np.arange(count), rays.end_m.copy(), np.zeros(count, bool)
    for n in np.argsort(-_beliefs(groups, count), kind="stable"):
        own = groups.members[n][groups.members[n] >= 0]
        if not taken[own].any():
            taken[own], first[own], at_m[own] = True, own[0], groups.at_m[n]
    return first, at_m


class _Rays:
    def __init__(self, edges: Edges, origin_m: Floats, noise_scale: float) -> None:
        self.origin_m, self.range_m = origin_m, edges.reach_m[:, 1]
        self.axes = edges.plane[:, :2, :2]  # across and along
        self.noise = noise_scale * edges.noise_rad[:, :2]
        self.end_m = origin_m + self.range_m[:, None] * self.axes[:, 1]

    def errors(self, rows: Ints, at_m: Floats) -> tuple[Floats, Floats]:
        """Of the bearing and the log of the range, in standard deviations, and their Jacobian."""
        towards = at_m - self.origin_m[rows]
        across, along = np.moveaxis((self.axes[rows] @ towards[..., None])[..., 0], -1, 0)
        range2 = across**2 + along**2 + 1e-6
        error = np.stack([np.arctan2(across, along), np.log(range2 / self.range_m[rows] ** 2) / 2], -1)
        jacobian = np.stack([towards[..., ::-1] * (1, -1), towards], -2) / range2[..., None, None]
        return error / self.noise[rows], jacobian / self.noise[rows][..., None]


def _extended(groups: _Groups, size: int, rays: _Rays, frame: Ints) -> _Groups:
    """Each group with each sighting of a later frame that suits it."""
    at_m, end_m = ((each @ (1, 1j)).astype(np.complex64) for each in (groups.at_m, rays.end_m))
    near = abs(at_m[:, None] - end_m) < rays.range_m
    group, added = np.nonzero(near & (frame > frame[groups.members[:, size - 1], None]))
    members = groups.members[group]
    members[:, size] = added
    rows, at_m = members[:, : size + 1], (size * groups.at_m[group] + rays.end_m[added]) / (size + 1)
    for _ in range(4):
        error, jacobian = rays.errors(rows, at_m[:, None])
        error, jacobian = error.reshape(-1, 2 * size + 2, 1), jacobian.reshape(-1, 2 * size + 2, 2)
        information = jacobian.swapaxes(1, 2) @ jacobian + 1e-3 * np.eye(2)
        at_m = at_m - np.linalg.solve(information, jacobian.swapaxes(1, 2) @ error)[..., 0]
    misfit = (rays.errors(rows, at_m[:, None])[0] ** 2).sum((1, 2))
    patch_m2 = 2 * np.pi * rays.noise.prod(1) * rays.range_m**2
    odds = TREE_ODDS + (VIEW_ODDS - np.log(patch_m2))[rows].sum(1) - misfit / 2
    odds += np.log(2 * np.pi) - np.log(np.linalg.det(information)) / 2
    kept = np.flatnonzero(odds > groups.odds[group] + LEAST_GAIN)
    return _Groups(members, at_m, odds)[kept[np.argsort(-odds[kept])[: GROUPS_PER_SIGHTING * len(frame)]]]


def _beliefs(groups: _Groups, sightings: int) -> Floats:
    """Each group's log odds, given that no sighting is in two."""
    group, place = np.nonzero(groups.members >= 0)
    sighting, free = groups.members[group, place], np.zeros(len(group))
    for _ in range(ROUNDS):
        claim = np.exp((groups.odds + np.bincount(group, free, len(groups)))[group] - free)
        rivals = np.maximum(np.bincount(sighting, claim, sightings)[sighting] - claim, 0)
        free = (free - np.log1p(rivals)) / 2
    beliefs: Floats = groups.odds + np.bincount(group, free, len(groups))
    return beliefs
