"""The inputs of benchmarks/commands.py, at any multiple of the small size. Each is made when first wanted."""

import csv
import shutil
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cached_property
from itertools import repeat
from pathlib import Path

import cv2
import numpy as np
import openpyxl
from merge_compare import part
from orthomosaic import TILE_PX, write_forest
from scenes import script

from edge.geometry.camera import Camera
from edge.geometry.geodesy import positions_at
from edge.geometry.pose import Pose, PosedFrame
from edge.inference.detections import Sightings
from edge.log.database import reading, writing
from edge.log.observations import Record
from office.merge import merge
from tests.recorders import nmea, write

ORIGIN, START = (60.2, 24.9), datetime(2026, 6, 1, 9, tzinfo=timezone.utc)
SIDE, GAP_M, JITTER_M = 100, 6.0, 1.6  # a block is 100 trees square, and 36 hectares
OFFSET_M, NOISE_M, MISSED = 1.5, 0.25, 0.02
CAMERA, DROP_M = Camera.from_fov(4000, 3000, 70), 80.0
PHOTO = cv2.imencode(".jpg", np.full((16, 16, 3), 90, np.uint8))[1].tobytes()  # 630 bytes
SEED = 101


def write_log(path: Path, block: int, year: int) -> None:
    """Trees, frames and photos, but no sightings. Each year has its own GPS offset."""
    corner = np.array(divmod(block, 10)) * SIDE * GAP_M
    grid = np.stack(np.meshgrid(*[np.arange(SIDE) * GAP_M] * 2), -1).reshape(-1, 2)
    at_m = corner + grid + np.random.default_rng(block).uniform(-JITTER_M, JITTER_M, grid.shape)
    rng, when = np.random.default_rng([block, year, 1]), START + timedelta(days=365 * year, hours=block)
    at_m = (at_m + rng.normal(0, OFFSET_M, 2) + rng.normal(0, NOISE_M, at_m.shape))[
        rng.random(len(at_m)) > MISSED
    ]
    stations = [
        (x, y) for y in range(0, int(SIDE * GAP_M), 40) for x in range(-40, int(SIDE * GAP_M) + 40, 20)
    ]
    key, count, nothing = (
        f"{block:05}{year:05}",
        len(at_m),
        Sightings(np.zeros(0), np.zeros((0, 0)), np.zeros((0, 4))),
    )
    health = rng.choice(["healthy", "damaged", "dead"], count, p=[0.8, 0.12, 0.08]).tolist()
    seen = [f"{when + timedelta(seconds=n / 10):%Y-%m-%dT%H:%M:%S.000Z}" for n in range(count)]
    with writing(path) as database:
        record = Record(database)
        survey = record.add_survey(key, path.name, "aerial", {})
        for n, place in enumerate(positions_at(ORIGIN, corner + np.array(stations, float)).tolist()):
            pose = Pose(*place, when.timestamp() + n, yaw_deg=90, pitch_deg=-90)
            record.add_frame(
                survey, PosedFrame(f"{key}{n}", str(n), pose, CAMERA, drop_m=DROP_M), nothing, 1, {}
            )
        record.mark(survey, True, "map")
        sizes = rng.normal((2.2, 250, 22, 4), (0.1, 3, 3, 0.4), (count, 4)).round(2).T.tolist()
        rows = zip(
            (f"T{key}-{n}" for n in range(count)),
            *positions_at(ORIGIN, at_m).T.tolist(),
            *sizes,
            *(health, health, rng.uniform(0.5, 1, count).round(3).tolist(), repeat(None), repeat(12)),
            *(seen, seen, range(count), range(count)),
            strict=False,
        )
        database.executemany(f"INSERT INTO mapped_trees VALUES (?{',?' * 15})", rows)
        database.executemany("INSERT INTO photos VALUES (?,?)", zip(range(count), repeat(PHOTO)))


@dataclass(frozen=True)
class Inputs:
    shared: Path
    work: Path
    times: int

    @property
    def trees(self) -> str:
        return f"{self.times * SIDE**2:,} trees"

    @cached_property
    def logs(self) -> Path:
        """Each block of forest is flown twice, a year apart."""
        for block, year in np.ndindex(self.times, 2):
            write_log(self.work / f"logs/{year}/{block}.db", block, year)
        return self.work / "logs"

    @cached_property
    def earlier(self) -> Path:
        return merge([self.logs / "0"], self.work / "earlier.db").log

    @property
    def merged(self) -> Path:
        log = self.work / "merged.db"
        return log if log.exists() else merge([self.logs], log).log

    def register(self, suffix: str) -> Path:
        with reading(self.earlier) as database:
            query = (
                "SELECT landmark, 'Acer', landmark || ' High St', latitude, longitude, height_m FROM trees"
            )
            rows = [("id", "species", "address", "latitude", "longitude", "height"), *database.execute(query)]
        path = self.work / f"register.{suffix}"
        if suffix == "csv":
            with path.open("w", newline="") as file:
                csv.writer(file).writerows(rows)
        else:
            sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()
            sheet.calculate_dimension = lambda: f"A1:F{len(rows)}"  # which Excel states
            for row in rows:
                sheet.append(row)
            book.save(path)
        return path

    def track(self, hours: float) -> Path:
        seconds = np.arange(round(hours * 36_000)) / 10
        rows = np.column_stack(
            [START.timestamp() + seconds, 49 + np.sin(seconds / 900) / 20, 8 + seconds / 9000]
        )
        return write(self.work / "drive.nmea", nmea(rows.tolist()))

    def drive(self, frames: int) -> Path:
        """A folder with the Sightings CSV and camera of a simulated drive's first frames."""
        simulate = script(self.shared, "simulate")
        scene = simulate.build("drive", SEED, simulate.Conditions())
        simulate.write(part(scene, slice(frames)), SEED, self.work / "drive")
        return self.work / "drive"

    def mosaic(self, name: str, tiles_across: int) -> Path:
        (path := self.work / name).parent.mkdir(exist_ok=True)
        write_forest(
            path, self.shared / "data/aerial/larch-casebearer", tiles_across * TILE_PX, 0.06, "tiles"
        )
        return path

    @cached_property
    def crops(self) -> Path:
        """Ten of each of two classes."""
        for name, grade in ("Alive", "healthy"), ("Dead", "dead"):
            self._copy(f"neon-alive-dead-crops/train/{name}", f"crops/{grade}", 10)
        return self.work / "crops"

    @cached_property
    def labelled(self) -> Path:
        """Ten larch tiles, with YOLO labels."""
        for kind in "images", "labels":
            self._copy(f"larch-casebearer/{kind}", f"larch/{kind}", 10)
        shutil.copy(self.shared / "data/aerial/larch-casebearer/classes.txt", self.work / "larch")
        return self.work / "larch"

    def _copy(self, source: str, target: str, count: int) -> None:
        (self.work / target).mkdir(parents=True)
        for path in sorted((self.shared / "data/aerial" / source).iterdir())[: count * self.times]:
            shutil.copy(path, self.work / target)
