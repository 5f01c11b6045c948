"""A drone's two strips over a wood in a meadow, where some trees are damaged and some dead."""

import numpy as np
from numpy.random import Generator

from edge.arrays import Floats
from edge.geometry.camera import Camera
from edge.geometry.rotations import world_from_camera
from edge.inference.manifest import Grade
from treescout.demo.cards import Card, flatten
from treescout.demo.foliage import Cloud, KnownTree, grow
from treescout.demo.scene import Scene
from treescout.demo.sunlight import Sunlight
from treescout.demo.textures import blend, noise

CAMERA = Camera.from_fov(960, 720, 65)
HEIGHT_M = 85.0  # gives 9 cm a pixel at the crowns
SPEED_M_S = 8.0
STRIPS_NORTH_M = (14.0, 36.0)
PHOTOS_EAST_M = np.arange(-14.0, 100.0, 11.0)  # from before the wood to past it, for four views of each tree
WOOD_M = (80.0, 50.0)
GROUND_CORNER_M, GROUND_EXTENT_M = (-62.0, -48.0), (206.0, 146.0)  # all that the camera sees
GRADES: dict[Grade, int] = {"healthy": 46, "damaged": 9, "dead": 7}
TREE_GAP_M = 6.0  # crowns touch but seldom overlap
ATTACK_AT_M = (58.0, 32.0)  # beetles spread from one spot, so the sick trees stand around it
DOT_M, GROUND_CELL_M = 0.1, 0.125  # both about a pixel
EXPOSURE = 1.35  # a camera over dark forest brightens the crowns
SLICES = 5  # a crown is drawn as level slices, so that it leans away from the camera


def flight_scene(rng: Generator) -> Scene:
    trees = _plant(rng)
    clouds = [grow(rng, tree, DOT_M) for tree in trees]
    sun = Sunlight(clouds, GROUND_CORNER_M, GROUND_EXTENT_M)
    east_m, north_m = np.diag([*GROUND_EXTENT_M, 0])[:2]
    there, back = ([(east, north, HEIGHT_M) for east in PHOTOS_EAST_M] for north in STRIPS_NORTH_M)
    positions_m = rng.normal(there + back[::-1], 0.3)
    angles_deg = rng.normal([(90, -90, 0)] * len(there) + [(270, -90, 0)] * len(back), (1.5, 0, 0))
    steps_m = np.linalg.norm(np.diff(positions_m, axis=0, prepend=positions_m[:1]), axis=1)
    return Scene(
        trees=trees,
        reach_m=2.0,
        camera=CAMERA,
        times_s=steps_m.cumsum() / SPEED_M_S,
        positions_m=positions_m,
        angles_deg=angles_deg,
        backdrop=np.zeros((CAMERA.height, CAMERA.width, 3), np.uint8),
        ground=Card(sun.on_ground(_meadow(rng)), np.array([*GROUND_CORNER_M, 0]), east_m, north_m),
        cards=[card for cloud in clouds for card in _slices(sun.on_tree(cloud))],
        distance_m=lambda offset_m: -offset_m[2],
    )


def _plant(rng: Generator) -> list[KnownTree]:
    spots_m = np.empty((0, 2))
    while len(spots_m) < sum(GRADES.values()):
        spot_m = rng.uniform(0, WOOD_M)
        if np.hypot(*(spots_m - spot_m).T).min(initial=np.inf) > TREE_GAP_M:
            spots_m = np.vstack([spots_m, spot_m])
    safety = np.hypot(*(spots_m - ATTACK_AT_M).T) + rng.normal(0, 14, len(spots_m))
    grades = [grade for grade, count in GRADES.items() for _ in range(count)]
    trees = []
    for (east, north), grade in zip(spots_m[np.argsort(-safety)].tolist(), grades, strict=True):
        conifer = grade != "healthy" or rng.random() < 0.65
        height_m = rng.uniform(11, 15) if conifer else rng.uniform(10, 13)
        trees.append(KnownTree(east, north, height_m, rng.uniform(5.2, 6.8), grade, conifer))
    return trees


def _slices(cloud: Cloud) -> list[Card]:
    from_above = world_from_camera(0, -90, 0)
    layers = np.array_split(np.argsort(cloud.points_m[:, 2]), SLICES)
    return [
        flatten(Cloud(cloud.points_m[layer], EXPOSURE * cloud.colours[layer]), from_above, DOT_M)
        for layer in layers
    ]


def _meadow(rng: Generator) -> Floats:
    """Grass, with dark litter under the wood and a dirt track south of it."""
    east_m, north_m = (
        np.arange(start, start + length, GROUND_CELL_M, dtype=np.float32)
        for start, length in zip(GROUND_CORNER_M, GROUND_EXTENT_M, strict=True)
    )
    shape = len(north_m), len(east_m)
    patches, grain = noise(rng, shape, 256, 0.7), noise(rng, shape, 8, 1.1)
    grass = blend((72, 118, 100), (100, 138, 140), 0.45 + 0.22 * patches)
    half_m = np.divide(WOOD_M, 2) + 5
    outside = ((east_m - WOOD_M[0] / 2) / half_m[0]) ** 6 + (
        (north_m[:, None] - WOOD_M[1] / 2) / half_m[1]
    ) ** 6
    grass = blend(grass, (62, 82, 92), 1.6 - 0.8 * outside + 0.15 * (patches + grain))
    off_track_m = np.abs(north_m[:, None] + 17 - 4 * np.sin(east_m / 25))
    ground = blend(grass, (150, 170, 184), 1.2 - np.abs(off_track_m - 0.9) + 0.2 * grain)
    ground *= 1 + 0.07 * grain[..., None]
    return ground
