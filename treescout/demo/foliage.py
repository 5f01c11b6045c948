"""Trees as clouds of coloured points: leaves, needles and bark. Shapes and colours are chosen by eye."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from edge.arrays import Floats
from edge.inference.manifest import Grade

# Blue, green and red, in full sun.
LEAF_COLOURS: dict[Grade, tuple[int, int, int]] = {
    "healthy": (84, 144, 116),
    "damaged": (92, 124, 160),
    "dead": (140, 149, 154),
}
BARK_COLOUR = (84, 98, 112)
LEAF_LAYERS = 5.0  # points for each dot of a crown's outline; fewer let the ground show through
BRANCH_SPACING_M = 0.12  # up a conifer's stem
CLUMPS = 90  # of leaves, in a broadleaf crown


@dataclass(frozen=True)
class KnownTree:
    east_m: float
    north_m: float
    height_m: float
    crown_m: float
    health: Grade = "healthy"
    conifer: bool = False


@dataclass(frozen=True)
class Cloud:
    points_m: Floats
    """East, north and up."""
    colours: Floats


def grow(rng: Generator, tree: KnownTree, dot_m: float) -> Cloud:
    """With enough points to look solid when each is drawn `dot_m` wide."""
    count = int(LEAF_LAYERS * (tree.crown_m / dot_m) ** 2)
    leaves_m, shades, limbs_m = (_conifer if tree.conifer else _broadleaf)(rng, tree, count)
    tint = np.multiply(LEAF_COLOURS[tree.health], rng.normal(1, 0.012, 3) * rng.uniform(0.9, 1.1))
    wood_m = _wood(rng, limbs_m, tree.height_m / 50, dot_m)
    bark = rng.uniform(0.6, 1.2, (len(wood_m), 1)) * (tint if tree.health == "dead" else BARK_COLOUR)
    colours = np.vstack([(shades * rng.uniform(0.75, 1.25, len(shades)))[:, None] * tint, bark])
    points_m = np.add(np.vstack([leaves_m, wood_m]), (tree.east_m, tree.north_m, 0))
    return Cloud(points_m.astype(np.float32), colours.astype(np.float32))


def _conifer(rng: Generator, tree: KnownTree, count: int) -> tuple[Floats, Floats, Floats]:
    """Needles on drooping branches, their brightness, and the ends of the stem."""
    bare, depth_m = tree.health == "dead", 0.45 * tree.height_m
    branches = int(depth_m / BRANCH_SPACING_M * (1.8 if bare else 3.0))
    down = rng.random(branches)
    length_m = tree.crown_m / 2 * (0.05 + down**0.6) * rng.uniform(0.7, 1.05, branches)
    turn = rng.uniform(0, 2 * np.pi, branches)
    branch = rng.choice(branches, count // 2 if bare else count, p=length_m / length_m.sum())
    along = np.sqrt(rng.random(len(branch)))
    reach_m = along * length_m[branch]
    spray_m = rng.normal(0, 0.09 if bare else 0.17, (len(branch), 3)) * (1.25 - along)[:, None]
    up_m = tree.height_m - depth_m * down[branch] - 0.25 * reach_m
    needles_m = np.column_stack([reach_m * np.sin(turn[branch]), reach_m * np.cos(turn[branch]), up_m])
    shades = (0.85 + 0.2 * along) * (1.2 - 0.45 * down[branch]) * rng.uniform(0.85, 1.15, branches)[branch]
    return needles_m + spray_m, shades, np.array([[[0, 0, 0], [0, 0, 0.97 * tree.height_m]]])


def _broadleaf(rng: Generator, tree: KnownTree, count: int) -> tuple[Floats, Floats, Floats]:
    """Clumps of leaves around an egg, their brightness, and the ends of the trunk and limbs."""
    radii_m = np.array([tree.crown_m / 2, tree.crown_m / 2, 0.35 * tree.height_m])
    middle_m = np.array([0, 0, tree.height_m - radii_m[2]])
    clumps = _directions(rng, CLUMPS) * rng.uniform(0.5, 0.85, (CLUMPS, 1))
    clump = rng.integers(CLUMPS, size=count)
    outward = _directions(rng, count)
    sizes = rng.uniform(0.14, 0.28, CLUMPS)[clump] * rng.normal(0.9, 0.2, count)
    leaves = clumps[clump] + outward * sizes[:, None] * (1.1, 1.1, 0.7)
    depth = np.linalg.norm(leaves, axis=1).clip(0, 1)
    shades = (0.5 + 0.5 * depth) * (1 + 0.15 * outward[:, 2]) * rng.uniform(0.85, 1.15, CLUMPS)[clump]
    forks_m = np.outer(rng.uniform(0.25, 0.4, 8), (0, 0, tree.height_m))
    limbs_m = np.stack([forks_m, middle_m + clumps[:8] * radii_m], axis=1)
    return middle_m + leaves * radii_m, shades, np.vstack([[[np.zeros(3), middle_m]], limbs_m])


def _wood(rng: Generator, limbs_m: Floats, radius_m: float, dot_m: float) -> Floats:
    """Tapering rods between pairs of ends. The first is the trunk."""
    rods = []
    for index, (start_m, end_m) in enumerate(limbs_m):
        base_m = radius_m * (0.4 if index else 1)
        along = rng.random((int(12 * base_m * np.linalg.norm(end_m - start_m) / dot_m**2), 1))
        rods.append(
            start_m + along * (end_m - start_m) + _directions(rng, len(along)) * base_m * (1 - along / 2)
        )
    return np.vstack(rods)


def _directions(rng: Generator, count: int) -> Floats:
    vectors = rng.standard_normal((count, 3), np.float32)
    directions: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return directions
