"""A van's drive down an avenue, with a camera that looks ahead."""

import numpy as np
from numpy.random import Generator

from edge.arrays import Floats, Image
from edge.geometry.camera import Camera
from edge.geometry.rotations import world_from_camera
from treescout.demo.cards import Card, flatten
from treescout.demo.foliage import KnownTree, grow
from treescout.demo.scene import Scene
from treescout.demo.sunlight import Sunlight
from treescout.demo.textures import blend, noise

CAMERA = Camera.from_fov(800, 500, 95)
CAMERA_HEIGHT_M = 2.0
PITCH_DEG = 6.0  # keeps the tops of near trees in the picture
SPEED_M_S = 10.0
FRAME_SPACING_M = 2.0
TREES_A_SIDE = 14
FIRST_TREE_M = 24.0
TREE_SPACING_M = 14.0
LENGTH_M = FIRST_TREE_M + TREES_A_SIDE * TREE_SPACING_M
# From the road's centre line.
LANE_M, KERB_M, PAVEMENT_M, TREE_ROW_M = 1.6, 3.4, 5.2, 8.0
GROUND_CORNER_M, GROUND_EXTENT_M = (0.0, -24.0), (LENGTH_M + 200, 48.0)
DOT_M, GROUND_CELL_M = 0.05, 0.1  # a pixel at 18 m and at 36 m


def drive_scene(rng: Generator) -> Scene:
    trees = _plant(rng)
    clouds = [grow(rng, tree, DOT_M) for tree in trees]
    sun = Sunlight(clouds, GROUND_CORNER_M, GROUND_EXTENT_M)
    east_m, north_m = np.diag([*GROUND_EXTENT_M, 0])[:2]
    along_m = np.arange(0, LENGTH_M - FRAME_SPACING_M, FRAME_SPACING_M)
    return Scene(
        trees=trees,
        reach_m=3.0,
        camera=CAMERA,
        times_s=along_m / SPEED_M_S,
        positions_m=np.array([(east, -LANE_M, CAMERA_HEIGHT_M) for east in along_m]),
        angles_deg=rng.normal((90, PITCH_DEG, 0), 0.15, (len(along_m), 3)),
        backdrop=_sky_and_fields(rng),
        ground=Card(sun.on_ground(_street(rng)), np.array([*GROUND_CORNER_M, 0]), east_m, north_m),
        cards=[
            flatten(sun.on_tree(cloud), _facing_the_van(tree), DOT_M)
            for tree, cloud in zip(trees, clouds, strict=True)
        ],
        distance_m=lambda offset_m: offset_m[0],
    )


def _plant(rng: Generator) -> list[KnownTree]:
    trees = []
    for index in range(2 * TREES_A_SIDE):
        east_m = FIRST_TREE_M + index * TREE_SPACING_M / 2 + rng.uniform(-1.5, 1.5)
        north_m = (-1) ** index * (TREE_ROW_M + rng.uniform(-1, 1.5))
        height_m = rng.uniform(6.5, 9.5)
        trees.append(KnownTree(east_m, north_m, height_m, height_m * rng.uniform(0.55, 0.72)))
    return trees


def _facing_the_van(tree: KnownTree) -> Floats:
    """A flat tree looks round from near the direction that it faces: here, from a spacing or two back."""
    turn_deg = np.degrees(np.arctan2(tree.north_m + LANE_M, 2 * TREE_SPACING_M))
    return world_from_camera(90 - turn_deg, 0, 0)


def _street(rng: Generator) -> Floats:
    east_m, north_m = (
        np.arange(start, start + length, GROUND_CELL_M, dtype=np.float32)
        for start, length in zip(GROUND_CORNER_M, GROUND_EXTENT_M, strict=True)
    )
    shape, aside_m = (len(north_m), len(east_m)), np.abs(north_m)
    ground = blend((70, 128, 102), (96, 148, 146), 0.45 + 0.2 * noise(rng, shape, 128, 0.75))
    ground[aside_m < PAVEMENT_M] = (168, 174, 180)
    ground[aside_m < KERB_M] = (116, 113, 112)
    ground[np.ix_(aside_m < 0.12, east_m % 9 < 3)] = (220, 222, 222)
    ground *= 1 + 0.04 * noise(rng, shape, 8, 1.2)[..., None]
    return ground


def _sky_and_fields(rng: Generator) -> Image:
    """So far away that they do not move."""
    shape = CAMERA.height, CAMERA.width
    horizon_px = CAMERA.cy + CAMERA.fy * np.tan(np.radians(PITCH_DEG))
    above_px = horizon_px - np.arange(CAMERA.height)[:, None]
    sky = blend((240, 226, 212), (222, 166, 116), above_px / horizon_px)
    clouds = noise(rng, (3 * CAMERA.height, CAMERA.width), 256, 0.55)[::3]
    sky = blend(sky, (246, 243, 242), 0.6 * clouds - 0.1)
    hills_px = 9 + 4 * noise(rng, (1, CAMERA.width), 256, 0.45)
    land = blend((84, 138, 124), (178, 168, 146), 0.5 + above_px / 8 + 0.05 * noise(rng, shape, 8, 1))
    return blend(sky, land, hills_px - above_px).astype(np.uint8)
