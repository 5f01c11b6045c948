"""The demo's scenes as video and a track, for a live run whose trees are known."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

from calibration.camera_writer import lens_keys, update_camera
from edge.geometry.geodesy import offsets_m, positions_at
from edge.mapping.registration import match_trees
from edge.telemetry.track import Track
from tests.live_devices import film
from treescout import read_trees
from treescout.demo.scenes import GROUND_ALTITUDE_M, ORIGIN, DemoScene
from treescout.demo.trial import SCENES


@dataclass
class Filmed:
    scene: DemoScene
    video: Path
    camera: Path
    track: Track

    def score(self, log):
        logged = np.reshape([(tree.latitude, tree.longitude) for tree in read_trees(log)], (-1, 2))
        known_m = np.array([(tree.east_m, tree.north_m) for tree in self.scene.trees])
        pairs = match_trees(offsets_m(ORIGIN, logged), known_m, self.scene.reach_m, optimal=True)
        return SimpleNamespace(found=len(pairs), false=len(logged) - len(pairs), errors_m=pairs.distance_m)


def filmed(kind, folder, seed=0, rate=10, speed=1.0, length_s=np.inf, size=None, **encoding):
    """The track is exact: any error is the pipeline's own."""
    scene = SCENES[kind](np.random.default_rng(seed))
    own_s = (scene.times_s - scene.times_s[0]) / speed
    times_s = np.arange(0, min(own_s[-1], length_s), 1 / rate)
    positions_m, angles_deg = (
        np.column_stack([np.interp(times_s, own_s, column) for column in values.T])
        for values in (scene.positions_m, scene.angles_deg)
    )
    scene = replace(scene, times_s=times_s, positions_m=positions_m, angles_deg=angles_deg)
    lens, images = scene.camera, map(scene.photo, range(len(times_s)))
    if size:
        cut = (lens.height - lens.width * size[1] // size[0]) // 2
        lens = lens.model_copy(update={"height": lens.height - 2 * cut, "cy": lens.cy - cut}).resized(*size)
        images = (cv2.resize(image[cut : len(image) - cut], size) for image in images)
    video = film(folder / f"{kind}.mkv", images, rate, **encoding)
    update_camera(folder / f"{kind}.toml", lens_keys(lens))
    up_m = positions_m[:, 2]
    columns = (
        times_s,
        positions_at(ORIGIN, positions_m),
        GROUND_ALTITUDE_M + up_m,
        up_m,
        angles_deg,
        up_m * np.nan,
    )
    return Filmed(scene, video, folder / f"{kind}.toml", Track.from_rows(np.column_stack(columns), True))


@contextmanager
def running_unit(output, *arguments):
    """`treescout run`, which must still be running at the end, and must then stop cleanly on SIGTERM."""
    if "--config" not in arguments:  # two units cannot serve their pages on one port
        output.with_suffix(".toml").write_text("status.port = 0")
        arguments = *arguments, "--config", output.with_suffix(".toml")
    with output.open("w") as file:
        command = [sys.executable, "-m", "treescout", "run", *map(str, arguments)]
        process = subprocess.Popen(command, stdout=file, stderr=file)
    try:
        yield process
        assert process.poll() is None
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    finally:
        process.kill()
        process.wait()
        print(output.read_text(), file=sys.stderr)


def rows(log, query):
    """Nothing until the run has made its log."""
    try:
        with closing(sqlite3.connect(f"file:{log}?mode=ro", uri=True)) as database:
            return database.execute(query).fetchall()
    except sqlite3.OperationalError:
        return []
