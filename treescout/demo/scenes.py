"""The demo's two synthetic surveys, and the files that real ones would leave.

The flight is a drone's two strips over a wood in a meadow, where some trees are damaged and some dead.
The drive is a van's pass down an avenue, with a camera that looks ahead.
"""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from numpy.random import Generator

from calibration.camera_writer import lens_keys, update_camera
from edge.arrays import Floats, Image
from edge.geometry.camera import Camera
from edge.geometry.geodesy import positions_at
from edge.geometry.rotations import world_from_camera
from edge.inference.model_folder import Grade
from treescout.demo.rendering import Billboard, KnownTree, PointCloud, Sunlight, blend, flatten, grow, noise

ORIGIN = (30.0, -40.0)  # in mid-Atlantic, where no synthetic tree can be taken for a real one
START = datetime(2026, 6, 21, 15, tzinfo=timezone.utc)
GROUND_ALTITUDE_M = 200.0
# What consumer sensors get wrong.
GPS_DRIFT_M = 0.4
GPS_JITTER_M = 0.05
COMPASS_BIAS_DEG = 1.5
ANGLE_JITTER_DEG = 0.2
JPEG_QUALITY = 90

# The flight.
FLIGHT_CAMERA = Camera.from_fov(960, 720, 65)
FLIGHT_HEIGHT_M = 85.0  # gives 9 cm a pixel at the crowns
FLIGHT_SPEED_M_S = 8.0
STRIPS_NORTH_M = (14.0, 36.0)
PHOTOS_EAST_M = np.arange(-14.0, 100.0, 11.0)  # from before the wood to past it, for four views of each tree
WOOD_M = (80.0, 50.0)
FLIGHT_CORNER_M, FLIGHT_EXTENT_M = (-62.0, -48.0), (206.0, 146.0)  # all that the camera sees
GRADES: dict[Grade, int] = {"healthy": 46, "damaged": 9, "dead": 7}
TREE_GAP_M = 6.0  # crowns touch but seldom overlap
ATTACK_AT_M = (58.0, 32.0)  # beetles spread from one spot, so the sick trees stand around it
FLIGHT_DOT_M, FLIGHT_CELL_M = 0.1, 0.125  # both about a pixel
EXPOSURE = 1.35  # a camera over dark forest brightens the crowns
SLICES = 5  # a crown is drawn as level slices, so that it leans away from the camera

# The drive.
DRIVE_CAMERA = Camera.from_fov(800, 500, 95)
CAMERA_HEIGHT_M = 2.0
DRIVE_PITCH_DEG = 6.0  # keeps the tops of near trees in the picture
DRIVE_SPEED_M_S = 10.0
FRAME_SPACING_M = 2.0
TREES_A_SIDE = 14
FIRST_TREE_M = 24.0
TREE_SPACING_M = 14.0
DRIVE_LENGTH_M = FIRST_TREE_M + TREES_A_SIDE * TREE_SPACING_M
# From the road's centre line.
LANE_M, KERB_M, PAVEMENT_M, TREE_ROW_M = 1.6, 3.4, 5.2, 8.0
DRIVE_CORNER_M, DRIVE_EXTENT_M = (0.0, -24.0), (DRIVE_LENGTH_M + 200, 48.0)
DRIVE_DOT_M, DRIVE_CELL_M = 0.05, 0.1  # a pixel at 18 m and at 36 m


@dataclass(frozen=True)
class DemoScene:
    trees: list[KnownTree]
    reach_m: float
    """How near a logged tree must be to a known one to count as found."""
    camera: Camera
    times_s: Floats
    positions_m: Floats
    angles_deg: Floats
    """Each frame's true yaw, pitch and roll."""
    backdrop: Image
    ground: Billboard
    billboards: list[Billboard]
    distance_m: Callable[[Floats], float]
    """Orders the billboards for painting, from their offsets to the camera."""

    def photo(self, frame: int) -> Image:
        position_m, attitude = self.positions_m[frame], world_from_camera(*self.angles_deg[frame])
        canvas = self.backdrop.copy()
        far_first = sorted(
            self.billboards, key=lambda billboard: -self.distance_m(billboard.middle_m - position_m)
        )
        for billboard in [self.ground, *far_first]:
            billboard.paint(canvas, self.camera, position_m, attitude)
        return canvas


@dataclass(frozen=True)
class DemoRecording:
    photos: Path
    telemetry: Path
    camera: Path


def record(scene: DemoScene, rng: Generator, folder: Path) -> DemoRecording:
    """Writes photos, their poses as imperfect sensors would log them, and the camera into an empty folder."""
    recording = DemoRecording(folder / "photos", folder / "poses.csv", folder / "camera.toml")
    update_camera(recording.camera, lens_keys(scene.camera))
    recording.photos.mkdir()
    positions_m, angles_deg = _noisy_poses(scene, rng)
    with recording.telemetry.open("x", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(
            ["time", "latitude", "longitude", "altitude", "height", "yaw", "pitch", "roll", "image"]
        )
        for frame, position in enumerate(positions_at(ORIGIN, positions_m)):
            name = f"synthetic-{frame:03}.jpg"
            photo = PIL.Image.fromarray(cv2.cvtColor(scene.photo(frame), cv2.COLOR_BGR2RGB))
            photo.save(recording.photos / name, quality=JPEG_QUALITY)
            time = (START + timedelta(seconds=scene.times_s[frame])).isoformat(timespec="milliseconds")
            heights_m = GROUND_ALTITUDE_M + positions_m[frame, 2], scene.positions_m[frame, 2]
            rows.writerow([time, *position.round(8), *np.round([*heights_m, *angles_deg[frame]], 2), name])
    return recording


def _noisy_poses(scene: DemoScene, rng: Generator) -> tuple[Floats, Floats]:
    shape = scene.positions_m.shape
    drift_m = GPS_DRIFT_M * np.sin(np.linspace(0, 2, shape[0])[:, None] + rng.uniform(0, 2 * np.pi, 3))
    angles_deg = scene.angles_deg + rng.normal((COMPASS_BIAS_DEG, 0, 0), ANGLE_JITTER_DEG, shape)
    angles_deg[:, 1] = angles_deg[:, 1].clip(-90, 90)
    return scene.positions_m + drift_m + rng.normal(0, GPS_JITTER_M, shape), angles_deg


def flight_scene(rng: Generator) -> DemoScene:
    trees = _plant_wood(rng)
    clouds = [grow(rng, tree, FLIGHT_DOT_M) for tree in trees]
    sun = Sunlight(clouds, FLIGHT_CORNER_M, FLIGHT_EXTENT_M)
    east_m, north_m = np.diag([*FLIGHT_EXTENT_M, 0])[:2]
    there, back = ([(east, north, FLIGHT_HEIGHT_M) for east in PHOTOS_EAST_M] for north in STRIPS_NORTH_M)
    positions_m = rng.normal(there + back[::-1], 0.3)
    angles_deg = rng.normal([(90, -90, 0)] * len(there) + [(270, -90, 0)] * len(back), (1.5, 0, 0))
    steps_m = np.linalg.norm(np.diff(positions_m, axis=0, prepend=positions_m[:1]), axis=1)
    return DemoScene(
        trees=trees,
        reach_m=2.0,
        camera=FLIGHT_CAMERA,
        times_s=steps_m.cumsum() / FLIGHT_SPEED_M_S,
        positions_m=positions_m,
        angles_deg=angles_deg,
        backdrop=np.zeros((FLIGHT_CAMERA.height, FLIGHT_CAMERA.width, 3), np.uint8),
        ground=Billboard(sun.on_ground(_meadow(rng)), np.array([*FLIGHT_CORNER_M, 0]), east_m, north_m),
        billboards=[billboard for cloud in clouds for billboard in _slices(sun.on_tree(cloud))],
        distance_m=lambda offset_m: -offset_m[2],
    )


def _plant_wood(rng: Generator) -> list[KnownTree]:
    spots_m = np.empty((0, 2))
    while len(spots_m) < sum(GRADES.values()):
        spot_m = rng.uniform(0, WOOD_M)
        if np.hypot(*(spots_m - spot_m).T).min(initial=np.inf) > TREE_GAP_M:
            spots_m = np.vstack([spots_m, spot_m])
    from_attack_m = np.hypot(*(spots_m - ATTACK_AT_M).T) + rng.normal(0, 14, len(spots_m))
    grades = [grade for grade, count in GRADES.items() for _ in range(count)]
    trees = []
    for (east, north), grade in zip(spots_m[np.argsort(-from_attack_m)].tolist(), grades, strict=True):
        conifer = grade != "healthy" or rng.random() < 0.65
        height_m = rng.uniform(11, 15) if conifer else rng.uniform(10, 13)
        trees.append(KnownTree(east, north, height_m, rng.uniform(5.2, 6.8), grade, conifer))
    return trees


def _slices(cloud: PointCloud) -> list[Billboard]:
    from_above = world_from_camera(0, -90, 0)
    layers = np.array_split(np.argsort(cloud.points_m[:, 2]), SLICES)
    return [
        flatten(PointCloud(cloud.points_m[layer], EXPOSURE * cloud.colours[layer]), from_above, FLIGHT_DOT_M)
        for layer in layers
    ]


def _meadow(rng: Generator) -> Floats:
    """Grass, with dark litter under the wood and a dirt track south of it."""
    east_m, north_m = (
        np.arange(start, start + length, FLIGHT_CELL_M, dtype=np.float32)
        for start, length in zip(FLIGHT_CORNER_M, FLIGHT_EXTENT_M, strict=True)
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


def drive_scene(rng: Generator) -> DemoScene:
    trees = _plant_avenue(rng)
    clouds = [grow(rng, tree, DRIVE_DOT_M) for tree in trees]
    sun = Sunlight(clouds, DRIVE_CORNER_M, DRIVE_EXTENT_M)
    east_m, north_m = np.diag([*DRIVE_EXTENT_M, 0])[:2]
    along_m = np.arange(0, DRIVE_LENGTH_M - FRAME_SPACING_M, FRAME_SPACING_M)
    return DemoScene(
        trees=trees,
        reach_m=3.0,
        camera=DRIVE_CAMERA,
        times_s=along_m / DRIVE_SPEED_M_S,
        positions_m=np.array([(east, -LANE_M, CAMERA_HEIGHT_M) for east in along_m]),
        angles_deg=rng.normal((90, DRIVE_PITCH_DEG, 0), 0.15, (len(along_m), 3)),
        backdrop=_sky_and_fields(rng),
        ground=Billboard(sun.on_ground(_street(rng)), np.array([*DRIVE_CORNER_M, 0]), east_m, north_m),
        billboards=[
            flatten(sun.on_tree(cloud), _facing_the_van(tree), DRIVE_DOT_M)
            for tree, cloud in zip(trees, clouds, strict=True)
        ],
        distance_m=lambda offset_m: offset_m[0],
    )


def _plant_avenue(rng: Generator) -> list[KnownTree]:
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
        np.arange(start, start + length, DRIVE_CELL_M, dtype=np.float32)
        for start, length in zip(DRIVE_CORNER_M, DRIVE_EXTENT_M, strict=True)
    )
    shape, aside_m = (len(north_m), len(east_m)), np.abs(north_m)
    ground = blend((70, 128, 102), (96, 148, 146), 0.45 + 0.2 * noise(rng, shape, 128, 0.75))
    ground[aside_m < PAVEMENT_M] = (168, 174, 180)
    ground[aside_m < KERB_M] = (116, 113, 112)
    ground[np.ix_(aside_m < 0.12, east_m % 9 < 3)] = (220, 222, 222)
    ground *= 1 + 0.04 * noise(rng, shape, 8, 1.2)[..., None]
    return ground


def _sky_and_fields(rng: Generator) -> Image:
    """The backdrop, which is so far away that it does not move."""
    shape = DRIVE_CAMERA.height, DRIVE_CAMERA.width
    horizon_px = DRIVE_CAMERA.cy + DRIVE_CAMERA.fy * np.tan(np.radians(DRIVE_PITCH_DEG))
    above_px = horizon_px - np.arange(DRIVE_CAMERA.height)[:, None]
    sky = blend((240, 226, 212), (222, 166, 116), above_px / horizon_px)
    clouds = noise(rng, (3 * DRIVE_CAMERA.height, DRIVE_CAMERA.width), 256, 0.55)[::3]
    sky = blend(sky, (246, 243, 242), 0.6 * clouds - 0.1)
    hills_px = 9 + 4 * noise(rng, (1, DRIVE_CAMERA.width), 256, 0.45)
    land = blend((84, 138, 124), (178, 168, 146), 0.5 + above_px / 8 + 0.05 * noise(rng, shape, 8, 1))
    return blend(sky, land, hills_px - above_px).astype(np.uint8)
