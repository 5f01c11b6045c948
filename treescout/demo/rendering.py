"""A small renderer for the demo's scenes.

Trees are grown as clouds of coloured points, lit by a shadow map and flattened into billboards. A photo is
the billboards painted from the back to the front. Shapes and colours are chosen by eye.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from edge.arrays import Floats, Image, Ints
from edge.geometry.camera import Camera
from edge.inference.model_folder import Grade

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

SHADOW_SLANT = np.array([0.4, 0.32], np.float32)  # east and north for each metre of height: a high sun
SHADE = np.array([0.66, 0.61, 0.55], np.float32)  # what is left in shadow: bluish light from the sky
LIT_DEPTH_M = 1.2  # how far sunlight reaches into foliage
SHADOW_CELL_M = 0.15  # about a spray of leaves

NEAR_M = 1.0  # what is nearer to the camera is cut off
SMALLEST_PX = 8  # a picture is not halved below this

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class KnownTree:
    east_m: float
    north_m: float
    height_m: float
    crown_m: float
    health: Grade = "healthy"
    conifer: bool = False


@dataclass(frozen=True)
class PointCloud:
    points_m: Floats
    """East, north and up."""
    colours: Floats


def grow(rng: Generator, tree: KnownTree, dot_m: float) -> PointCloud:
    """A tree's leaves and bark, with enough points to look solid when each is drawn `dot_m` wide."""
    count = int(LEAF_LAYERS * (tree.crown_m / dot_m) ** 2)
    leaves_m, shades, limbs_m = (_conifer if tree.conifer else _broadleaf)(rng, tree, count)
    tint = np.multiply(LEAF_COLOURS[tree.health], rng.normal(1, 0.012, 3) * rng.uniform(0.9, 1.1))
    wood_m = _wood(rng, limbs_m, tree.height_m / 50, dot_m)
    bark = rng.uniform(0.6, 1.2, (len(wood_m), 1)) * (tint if tree.health == "dead" else BARK_COLOUR)
    colours = np.vstack([(shades * rng.uniform(0.75, 1.25, len(shades)))[:, None] * tint, bark])
    points_m = np.add(np.vstack([leaves_m, wood_m]), (tree.east_m, tree.north_m, 0))
    return PointCloud(points_m.astype(np.float32), colours.astype(np.float32))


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


class Sunlight:
    """A shadow map of the ground that reaches `extent_m` east and north of `corner_m`."""

    def __init__(
        self, clouds: list[PointCloud], corner_m: tuple[float, float], extent_m: tuple[float, float]
    ):
        self._corner_m = np.array(corner_m, np.float32)
        self._size = (np.array(extent_m) / SHADOW_CELL_M).astype(int)
        self._highest_m = np.zeros(self._size.prod(), np.float32)
        for cloud in clouds:
            np.maximum.at(self._highest_m, self._cells(cloud), cloud.points_m[:, 2])

    def on_tree(self, cloud: PointCloud) -> PointCloud:
        depth_m = self._highest_m[self._cells(cloud)] - cloud.points_m[:, 2]
        lit = np.exp(-depth_m / LIT_DEPTH_M)[:, None]
        return PointCloud(cloud.points_m, cloud.colours * (SHADE + (1 - SHADE) * lit))

    def on_ground(self, ground: Floats) -> Floats:
        """Casts the trees' shadows on a picture of the whole ground, whose rows run north."""
        covered = (self._highest_m > 0).reshape(self._size[::-1]).astype(np.float32)
        shadow = cv2.resize(cv2.GaussianBlur(covered, (0, 0), 0.9), ground.shape[1::-1])
        lit: Floats = ground * cv2.merge([1 - (1 - left) * shadow for left in 0.8 * SHADE])
        return lit

    def _cells(self, cloud: PointCloud) -> Ints:
        falls_m = cloud.points_m[:, :2] + cloud.points_m[:, 2:] * SHADOW_SLANT - self._corner_m
        column, row = (falls_m / SHADOW_CELL_M).astype(int).T
        return np.asarray(np.ravel_multi_index((row, column), self._size[::-1].tolist(), mode="clip"))


class Billboard:
    """A flat picture in the world, placed by its top left corner and its top and left edges as vectors."""

    def __init__(self, picture: Floats, corner_m: Floats, across_m: Floats, down_m: Floats) -> None:
        """The picture is opaque, or has a fourth channel of premultiplied alpha."""
        self._mipmaps = [cv2.convertScaleAbs(picture)]
        while min(self._mipmaps[-1].shape[:2]) > SMALLEST_PX:
            self._mipmaps.append(
                cv2.resize(self._mipmaps[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            )
        self._cell_m = float(np.linalg.norm(across_m)) / picture.shape[1]
        self._edges_m = np.column_stack([across_m, down_m])
        self._corner_m = corner_m
        self.middle_m = corner_m + (across_m + down_m) / 2

    def paint(self, canvas: Image, camera: Camera, position_m: Floats, world_from_camera: Floats) -> None:
        lens = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
        to_pixels = lens @ world_from_camera.T @ np.column_stack([self._edges_m, self._corner_m - position_m])
        outline = _in_front(np.array([[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]]) @ to_pixels.T)
        if not len(outline):
            return
        pixels, size = outline[:, :2] / outline[:, 2:], (camera.width, camera.height)
        left, top = np.floor(pixels.min(0)).clip(0, size).astype(int).tolist()
        right, bottom = np.ceil(pixels.max(0)).clip(0, size).astype(int).tolist()
        if left == right or top == bottom:
            return
        level = np.log2(outline[:, 2].min() / camera.fx / self._cell_m) + 0.3
        picture = self._mipmaps[int(np.clip(level, 0, len(self._mipmaps) - 1))]
        rows, columns, channels = picture.shape
        # OpenCV counts from the middle of the first pixel.
        from_cells = np.array([[1 / columns, 0, 0.5 / columns], [0, 1 / rows, 0.5 / rows], [0, 0, 1]])
        warp = np.array([[1, 0, -left - 0.5], [0, 1, -top - 0.5], [0, 0, 1]]) @ to_pixels @ from_cells
        under = canvas[top:bottom, left:right]
        if channels == 3:
            under[:] = cv2.warpPerspective(picture, warp, under.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
            return
        over = cv2.warpPerspective(picture, warp, under.shape[1::-1])
        clear = cv2.cvtColor(255 - over[..., 3], cv2.COLOR_GRAY2BGR)
        under[:] = cv2.add(cv2.multiply(under, clear, scale=1 / 255), cv2.cvtColor(over, cv2.COLOR_BGRA2BGR))


def flatten(cloud: PointCloud, axes: Floats, dot_m: float) -> Billboard:
    """An orthographic view of a cloud, at its mean depth. The columns of `axes` are right, down, ahead."""
    right, down, depth_m = axes.T.astype(np.float32) @ cloud.points_m.T
    cell_m = dot_m / 2
    corner_m = np.array([right.min() - dot_m, down.min() - dot_m, depth_m.mean()])
    column, row = ((right - corner_m[0]) / cell_m).astype(int), ((down - corner_m[1]) / cell_m).astype(int)
    shape = row.max() + 3, column.max() + 3
    rank = np.zeros(shape[0] * shape[1], np.float32)
    order = np.argsort(-depth_m)
    np.maximum.at(rank, (row * shape[1] + column)[order], np.arange(1, len(order) + 1, dtype=np.float32))
    nearest = cv2.dilate(rank.reshape(shape), np.ones((2, 2), np.uint8)).astype(int)
    colours = np.pad(np.pad(cloud.colours[order], ((0, 0), (0, 1)), constant_values=255), ((1, 0), (0, 0)))
    across_m, down_m = (axes[:, :2] * cell_m * np.array(shape[::-1])).T
    return Billboard(colours.take(nearest, axis=0), axes @ corner_m, across_m, down_m)


def _in_front(outline: Floats) -> Floats:
    """The part of a polygon, in homogeneous pixels, that lies beyond NEAR_M."""
    beyond_m = outline[:, 2] - NEAR_M
    if beyond_m.min() > 0:
        return outline
    start = np.flatnonzero(beyond_m * np.roll(beyond_m, 1) < 0)
    share = beyond_m[start] / (beyond_m[start] - beyond_m[start - 1])
    cuts = outline[start] + share[:, None] * (outline[start - 1] - outline[start])
    return np.vstack([outline[beyond_m >= 0], cuts])


def noise(rng: Generator, shape: tuple[int, int], largest_px: float, roughness: float) -> Floats:
    """Fractal noise with blotches up to `largest_px`. Each finer octave is `roughness` times as strong."""
    field: Floats = np.zeros((2, 2), np.float32)
    for octave, blotch_px in enumerate(2.0 ** np.arange(int(np.log2(largest_px)), -1, -1)):
        rows, columns = np.ceil(np.divide(shape, blotch_px)).astype(int).tolist()
        field = cv2.resize(field, (columns, rows), interpolation=cv2.INTER_CUBIC)
        field += (rng.random((rows, columns), np.float32) - 0.5) * roughness**octave
    field /= field.std()
    return field


def blend(under: Floats | Colour, over: Floats | Colour, share: Floats) -> Floats:
    """`over` where the share is 1 or more, and `under` where it is 0 or less."""
    below, above = np.asarray(under, np.float32), np.asarray(over, np.float32)
    blended: Floats = below + (above - below) * share.clip(0, 1).astype(np.float32)[..., None]
    return blended
