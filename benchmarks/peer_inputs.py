"""The inputs of benchmarks/peers.py. Each is made once, in the work folder."""

import csv
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

import av
import cv2
import numpy as np
from orthomosaic import write_forest
from scenes import script
from scipy.interpolate import make_interp_spline

from edge.geometry.camera import Camera
from edge.geometry.geodesy import positions_at
from treescout.demo.scenes import ORIGIN, START, drive_scene, record

PHOTO_SIZE, PHOTO_GSD_M, PHOTOS = (5472, 3648), 0.03, 10
MOSAIC_GSD_M, LARCH_GSD_M = 0.06, 0.06
# Codec, height, megabits a second, and the encoder's options.
CODINGS = {
    "4k": ("libx264", 2160, 100, {"preset": "superfast", "g": "30", "bf": "0"}),
    "b-frames": ("libx264", 1080, 25, {"preset": "superfast", "g": "30", "bf": "2"}),
    "long-groups": ("libx264", 1080, 25, {"preset": "superfast", "g": "300", "bf": "0"}),
    "h265": ("libx265", 1080, 20, {"preset": "ultrafast", "x265-params": "keyint=30:log-level=none"}),
}


@dataclass(frozen=True)
class Inputs:
    shared: Path
    work: Path

    @property
    def tiles(self) -> Path:
        return self.shared / "data/aerial/larch-casebearer"

    def flight(self, coding: str | None = None) -> Path:
        """A video, with its SRT, camera and truth beside it."""
        if coding:
            return self._made(coding, lambda folder: _recode(self.flight(), folder, coding)) / "flight.mp4"
        film = script(self.shared, "render_flight").main
        return self._made("flight", lambda folder: film(self.tiles, "B03", folder, 1)) / "flight.mp4"

    def street(self) -> Path:
        """As `flight`, but with a Pose CSV."""
        return self._made("street", _film_avenue) / "drive.mp4"

    def photos(self) -> Path:
        def take(folder: Path) -> None:
            tiles = cycle(sorted((self.tiles / "images").iterdir()))
            for number in range(PHOTOS):
                forest = np.vstack([np.hstack([cv2.imread(next(tiles)) for _ in range(5)]) for _ in range(3)])
                photo = cv2.resize(forest, None, fx=LARCH_GSD_M / PHOTO_GSD_M, fy=LARCH_GSD_M / PHOTO_GSD_M)
                cv2.imwrite(folder / f"{number}.jpg", photo[: PHOTO_SIZE[1], : PHOTO_SIZE[0]])

        return self._made("photos", take)

    def mosaic(self, side_px: int) -> Path:
        def write(folder: Path) -> None:
            write_forest(folder / "forest.tif", self.tiles, side_px, MOSAIC_GSD_M, "tiles")

        return self._made(f"mosaic-{side_px}", write) / "forest.tif"

    def larch(self) -> Path:
        """One class at 12 cm a pixel, as `train` and `val` folders that both trainers read."""

        def write(folder: Path) -> None:
            for row in csv.DictReader((self.tiles / "index.csv").read_text().splitlines()):
                part, name = folder / ("val" if row["site"] == "Jallasvag" else "train"), row["image"]
                for kind in "images", "labels":
                    (part / kind).mkdir(parents=True, exist_ok=True)
                tile = cv2.imread(self.tiles / f"images/{name}.jpg")
                cv2.imwrite(part / f"images/{name}.png", cv2.resize(tile, None, fx=0.5, fy=0.5))
                boxes = (self.tiles / f"labels/{name}.txt").read_text().splitlines()
                (part / f"labels/{name}.txt").write_text("".join(f"0{box[1:]}\n" for box in boxes))
            (folder / "data.yaml").write_text("train: train/images\nval: val/images\nnames: [tree]\n")

        return self._made("larch", write)

    def _made(self, name: str, make: Callable[[Path], None]) -> Path:
        folder, partial = self.work / name, self.work / f"{name}.partial"
        if not folder.exists():
            partial.mkdir(parents=True, exist_ok=True)
            make(partial)
            partial.rename(folder)
        return folder


def _film_avenue(folder: Path) -> None:
    """The demo's avenue with other trees, at 1080p30."""
    random = np.random.default_rng(1)
    scene, camera = drive_scene(random), Camera.from_fov(1920, 1080, 95)
    times_s = np.arange(0, scene.times_s[-1], 1 / 30)
    poses = make_interp_spline(scene.times_s, np.hstack([scene.positions_m, scene.angles_deg]))(times_s)
    backdrop = cv2.resize(scene.backdrop, (1920, 1200))[60:-60]
    filmed = {"times_s": times_s, "positions_m": poses[:, :3], "angles_deg": poses[:, 3:]}
    files = record(replace(scene, camera=camera, backdrop=backdrop, **filmed), random, folder)
    with av.open(folder / "drive.mp4", "w") as video:
        video.metadata["creation_time"] = START.isoformat()
        stream = video.add_stream("libx264", 30, {"preset": "superfast", "g": "30", "bf": "0"})
        stream.width, stream.height, stream.bit_rate = camera.width, camera.height, 16 * 10**6
        for photo in sorted(files.photos.iterdir()):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(cv2.imread(photo), "bgr24")))
        video.mux(stream.encode())
    shutil.rmtree(files.photos)
    trees = positions_at(ORIGIN, np.array([(tree.east_m, tree.north_m) for tree in scene.trees]))
    rows = "".join(f"{latitude},{longitude},,,,,9\n" for latitude, longitude in trees)
    (folder / "truth.csv").write_text(f"latitude,longitude,top_altitude,height,crown,health,views\n{rows}")


def _recode(video: Path, folder: Path, coding: str) -> None:
    codec, height, megabits, options = CODINGS[coding]
    for name in "flight.SRT", "camera.toml", "truth.csv":
        shutil.copy(video.with_name(name), folder)
    with av.open(video) as source, av.open(folder / video.name, "w") as target:
        target.metadata.update(source.metadata)
        stream = target.add_stream(codec, 30, options)
        stream.width, stream.height, stream.bit_rate = height * 16 // 9, height, megabits * 10**6
        for frame in source.decode(video=0):
            frame.pict_type = av.video.frame.PictureType.NONE  # or the source's key frames are kept
            target.mux(stream.encode(frame))
        target.mux(stream.encode())
