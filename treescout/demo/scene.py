"""A synthetic survey, and the files that a real one would leave."""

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
from edge.geometry.earth import positions_at
from edge.geometry.rotations import world_from_camera
from treescout.demo.cards import Card
from treescout.demo.foliage import KnownTree

ORIGIN = (30.0, -40.0)  # in mid-Atlantic, where no synthetic tree can be taken for a real one
START = datetime(2026, 6, 21, 15, tzinfo=timezone.utc)
GROUND_ALTITUDE_M = 200.0
# What consumer sensors get wrong.
GPS_DRIFT_M = 0.4
GPS_JITTER_M = 0.05
COMPASS_BIAS_DEG = 1.5
ANGLE_JITTER_DEG = 0.2
JPEG_QUALITY = 90


@dataclass(frozen=True)
class Scene:
    trees: list[KnownTree]
    reach_m: float
    """How near a logged tree must be to a known one to count as found."""
    camera: Camera
    times_s: Floats
    positions_m: Floats
    angles_deg: Floats
    """Each frame's true yaw, pitch and roll."""
    backdrop: Image
    ground: Card
    cards: list[Card]
    distance_m: Callable[[Floats], float]
    """Orders the cards for painting, from their offsets to the camera."""

    def photo(self, frame: int) -> Image:
        position_m, attitude = self.positions_m[frame], world_from_camera(*self.angles_deg[frame])
        canvas = self.backdrop.copy()
        far_first = sorted(self.cards, key=lambda card: -self.distance_m(card.middle_m - position_m))
        for card in [self.ground, *far_first]:
            card.paint(canvas, self.camera, position_m, attitude)
        return canvas


@dataclass(frozen=True)
class Recording:
    photos: Path
    telemetry: Path
    camera: Path


def record(scene: Scene, rng: Generator, folder: Path) -> Recording:
    """Writes photos, their poses as imperfect sensors would log them, and the camera into an empty folder."""
    recording = Recording(folder / "photos", folder / "poses.csv", folder / "camera.toml")
    update_camera(recording.camera, lens_keys(scene.camera))
    recording.photos.mkdir()
    positions_m, angles_deg = _logged(scene, rng)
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


def _logged(scene: Scene, rng: Generator) -> tuple[Floats, Floats]:
    shape = scene.positions_m.shape
    drift_m = GPS_DRIFT_M * np.sin(np.linspace(0, 2, shape[0])[:, None] + rng.uniform(0, 2 * np.pi, 3))
    angles_deg = scene.angles_deg + rng.normal((COMPASS_BIAS_DEG, 0, 0), ANGLE_JITTER_DEG, shape)
    angles_deg[:, 1] = angles_deg[:, 1].clip(-90, 90)
    return scene.positions_m + drift_m + rng.normal(0, GPS_JITTER_M, shape), angles_deg
