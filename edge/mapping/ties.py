"""Image features shared by consecutive frames. They hold the poses where trees are too few or too vague."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from edge.arrays import Floats, Ints
from edge.geometry.rotations import from_rotation_vectors
from edge.mapping.views import View

TIE_NOISE_RAD = 0.005  # a pixel of the small picture that features are found in, and a roughly known lens
SHORTEST_BASE_M = 2.0  # under it, the two rays' plane is set by GPS jitter


@dataclass(frozen=True)
class Ties:
    frame: Ints
    """The later frame of each."""
    before: Floats
    after: Floats
    """Rays in the world, as logged."""


def gather_ties(views: Sequence[View]) -> Ties | None:
    frames, befores, afters = [], [], []
    for frame, (before, after) in enumerate(pairwise(views), 1):
        motion, apart_m = after.shot.motion, np.linalg.norm(after.origin_m - before.origin_m)
        if motion and motion.ties and before.shot.camera and after.shot.camera and apart_m > SHORTEST_BASE_M:
            pixels = np.array(motion.ties)
            frames.append(np.full(len(pixels), frame))
            befores.append(before.shot.camera.unproject(pixels[:, :2]) @ before.world_from_camera.T)
            afters.append(after.shot.camera.unproject(pixels[:, 2:]) @ after.world_from_camera.T)
    return Ties(np.concatenate(frames), np.concatenate(befores), np.concatenate(afters)) if frames else None


def tie_equations(ties: Ties, origins_m: Floats, corrections: Floats) -> tuple[Floats, Floats]:
    """Information and gradient, by `corrections.ravel()`, of each tie's two rays lying in one plane."""
    turns, origins_m = from_rotation_vectors(corrections[:, :3]), origins_m + corrections[:, 3:]
    later, earlier = ties.frame, ties.frame - 1
    before, after = (
        (turns[earlier] @ ties.before[..., None])[..., 0],
        (turns[later] @ ties.after[..., None])[..., 0],
    )
    base = origins_m[later] - origins_m[earlier]
    length = np.linalg.norm(base, axis=1, keepdims=True)
    base, normal = base / length, np.cross(before, after)
    error = (base * normal).sum(1, keepdims=True)
    by_shift = (normal - error * base) / length
    slope, row = np.zeros((len(error), *corrections.shape)), np.arange(len(error))
    slope[row, earlier] = np.hstack([np.cross(before, np.cross(after, base)), -by_shift])
    slope[row, later] = np.hstack([np.cross(after, np.cross(base, before)), by_shift])

    # A pair's ties are all far off while its poses are, so outliers are judged against the pair's own.
    usual = np.bincount(later, abs(error[:, 0]))[later] / np.bincount(later)[later]
    weight = (
        1
        / (2 * TIE_NOISE_RAD**2 + usual[:, None] ** 2 / 4)
        / (1 + (error / (usual[:, None] + TIE_NOISE_RAD) / 2) ** 2)
    )
    slope = slope.reshape(len(error), -1)
    return slope.T @ (weight * slope), slope.T @ (weight * error)[:, 0]
