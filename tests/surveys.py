"""Small surveys of known trees, as Sightings CSVs, for any lens and any fault."""

import csv
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone

import numpy as np
from pyproj import Proj
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import treescout
from calibration.camera_writer import lens_keys, update_camera
from edge.geometry.camera import Camera
from edge.geometry.rotations import world_from_camera

START = datetime(2026, 6, 2, 9, tzinfo=timezone.utc)
GROUND_M = 100.0
GRADES = ["healthy", "damaged", "dead"]
WIDE = Camera.from_fov(1600, 1200, 80)
_around, _up = np.meshgrid(np.linspace(0, 2 * np.pi, 16, endpoint=False), np.linspace(-1, 1, 7) * np.pi / 2)
BALL = np.stack([np.cos(_up) * np.cos(_around), np.cos(_up) * np.sin(_around), np.sin(_up)], -1).reshape(
    -1, 3
)


@dataclass
class Scene:
    trees: np.ndarray
    """East, north, height and crown width."""
    poses: np.ndarray
    """Seconds, east, north, height, yaw, pitch and roll."""
    cameras: dict = field(default_factory=lambda: {"": WIDE})
    origin: tuple = (57.0, 12.0)
    reach_m: float = 40.0
    size_power: float = 0.0
    """Boxes are too large by their range over 20 m, to this power."""

    def __post_init__(self):
        self.logged = self.poses.copy()
        self.plane = Proj(proj="aeqd", lat_0=self.origin[0], lon_0=self.origin[1], ellps="WGS84")
        self.grades = [GRADES[n % 3] for n in range(len(self.trees))]
        self.views = np.zeros(len(self.trees), int)

    def write(self, folder, seed=0, logged_cameras=None):
        """Returns the CSV and the camera file."""
        folder.mkdir(exist_ok=True)
        rng, rows = np.random.default_rng(seed), []
        for n, (true, logged) in enumerate(zip(self.poses, self.logged, strict=True)):
            for name, camera in self.cameras.items():
                head = [n, name, *self.pose_cells(logged), *logged[4:]]
                rows += [[*head, *box] for box in self._boxes(true, camera, rng)] or [head + [""] * 6]
        header = "frame,camera,time,latitude,longitude,altitude,height,yaw,pitch,roll,"
        header += "left,top,right,bottom,score,label"
        with (folder / "sightings.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header.split(","), *rows])
        for name, camera in (logged_cameras or self.cameras).items():
            update_camera(
                folder / "camera.toml",
                lens_keys(camera) | {"mount": camera.mount.model_dump(mode="json")},
                name,
            )
        return folder / "sightings.csv", folder / "camera.toml"

    def pose_cells(self, pose):
        longitude, latitude = self.plane(*pose[1:3], inverse=True)
        return [
            (START + timedelta(seconds=pose[0])).isoformat(),
            latitude,
            longitude,
            GROUND_M + pose[3],
            pose[3],
        ]

    def _boxes(self, pose, camera, rng):
        mount = camera.mount
        axes = world_from_camera(*pose[4:]) @ world_from_camera(0, 0, 0).T
        axes = axes @ world_from_camera(mount.yaw, mount.pitch, mount.roll)
        size = np.array([camera.width, camera.height] * 2)
        for n in np.flatnonzero(np.hypot(*(self.trees[:, :2] - pose[1:3]).T) < self.reach_m):
            east, north, height, crown = self.trees[n]
            half_height = height / 2 if pose[3] < 10 else crown * 0.35
            swelling = (np.hypot(east - pose[1], north - pose[2]) / 20) ** self.size_power
            points = swelling * BALL * (crown / 2, crown / 2, half_height) + (
                east,
                north,
                height - half_height,
            )
            pixels = camera.project((points - pose[1:4]) @ axes)
            box = np.r_[pixels.min(0), pixels.max(0)]
            if (
                (box > 0).all()
                and (box < size).all()
                and box[2] - box[0] < camera.width / 2
                and rng.random() < 0.9
            ):
                self.views[n] += 1
                box += rng.normal(0, 0.03, 4) * np.tile(box[2:] - box[:2], 2)
                yield [*np.clip(box, 0, size).round(1), 0.8, self.grades[n]]

    def locate(self, folder, **options):
        sightings, camera = self.write(folder)
        treescout.locate(sightings, folder / "log.db", camera=camera, **options)
        return folder / "log.db"

    def pairs(self, log, reach_m=2.0):
        """Each logged tree that is near a true one, with that one's row."""
        found = treescout.read_trees(log)
        at = np.array([self.plane(tree.longitude, tree.latitude) for tree in found]).reshape(-1, 2)
        distance = cdist(at, self.trees[:, :2])
        rows = zip(*linear_sum_assignment(np.minimum(distance, 2 * reach_m)), strict=True)
        return [(found[a], b) for a, b in rows if distance[a, b] < reach_m]

    def f1(self, log, reach_m=2.0):
        pairs, due = self.pairs(log, reach_m), self.views >= 4
        right, false = sum(due[b] for _, b in pairs), len(treescout.read_trees(log)) - len(pairs)
        assert due.sum() >= 10
        return 2 * right / (right + false + due.sum())


def drive(length_m=240, step_m=2.0, back=False, bend_deg=0.0, **options):
    """Northwards between two rows of trees, with a corner half way, and perhaps back again."""
    rng, along = np.random.default_rng(1), np.arange(0, length_m, 0.5)
    yaw = np.clip((along - length_m / 2) / 25, 0, 1) * bend_deg
    ahead = np.column_stack([np.sin(np.radians(yaw)), np.cos(np.radians(yaw))])
    line, right = np.cumsum(ahead * 0.5, 0), ahead[:, ::-1] * (1, -1)
    at = np.arange(40, len(along) - 10, 24)
    spots = np.vstack([line[at] + side * right[at] * rng.uniform(7, 11, (len(at), 1)) for side in (-1, 1)])
    height = rng.uniform(6, 11, len(spots))
    poses = np.column_stack([along / 10, line, np.full(len(line), 2.0), yaw, 0 * yaw + 8, 0 * yaw])[
        :: int(step_m * 2)
    ]
    if back:
        again = poses[::-1] + np.array([0, 0, 0, 0, 180, 0, 0])
        again[:, 0] = poses[:, 0] + poses[-1, 0] + 90
        poses = np.vstack([poses, again])
    return Scene(np.column_stack([spots, height, height / 2]), poses, **options)


def flight(strips=3, pitch=-90, **options):
    """To and fro, 60 m above a forest 15 to 21 m tall."""
    rng = np.random.default_rng(2)
    grid = np.stack(np.meshgrid(np.arange(0, 130, 8.0), np.arange(-10, 25 * strips - 10, 8.0)), -1).reshape(
        -1, 2
    )
    spots = (grid + rng.uniform(-2.2, 2.2, grid.shape))[rng.random(len(grid)) < 0.8]
    trees = np.column_stack([spots, rng.uniform(15, 21, len(spots)), rng.uniform(2.5, 5, len(spots))])
    poses = [
        [0, east, 25 * strip, 78, 90 + 180 * (strip % 2), pitch, 0]
        for strip in range(strips)
        for east in np.arange(-10, 141, 12.5)[:: -1 if strip % 2 else 1]
    ]
    poses = np.array(poses, float)
    poses[:, 0] = 1.5 * np.arange(len(poses))
    return Scene(trees, poses, reach_m=110.0, **options)


class PowerCutError(Exception):
    pass


def cut_at(frame):
    def progress(done, total):
        if done == frame:
            raise PowerCutError

    return progress
