import shutil
import sqlite3
import time
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import pytest

from edge.geometry.camera import Camera
from edge.geometry.geodesy import positions_at
from edge.geometry.pose import Pose
from edge.inference.scaling import resized
from edge.sources.state import CameraState, DetectedFrame, FixState, Snapshot
from edge.unit.config import unit_config
from edge.unit.monitor import monitoring
from tests.live_devices import free_port
from tests.surveys import START, flight


class Still:
    def __init__(self, image):
        self.image = image

    def colour(self, size):
        return resized(self.image, size)

    def grey(self, size):
        return self.colour(size)[..., 1]


class PosedUnit:
    """A Unit whose state the test sets."""

    view = "aerial"

    def __init__(self, config):
        self.config, self.stuck_s, now_s = config, None, time.monotonic()
        image = np.zeros((600, 800, 3), np.uint8)
        image[:, 400:] = np.random.default_rng(0).integers(0, 255, (150, 100, 3)).repeat(4, 0).repeat(4, 1)
        last_detected = DetectedFrame(image, np.array([[100.0, 100, 300, 300]]), now_s, 0.02)
        lens = Camera.from_fov(800, 600, 80)
        cameras = tuple(
            CameraState(
                name,
                str(each.source),
                90,
                30.0,
                0.0,
                (800, 600),
                Still(image),
                lens,
                used=1,
                last_detected=last_detected,
            )
            for name, each in config.cameras.items()
        )
        fix = FixState("gpsd://127.0.0.1:1", speed_m_s=0.0, satellites=12)
        self.state = Snapshot(
            cameras, fix, START.timestamp() + 600, (), now_s, now_s, "aerial (INT8 on cpu; no cuda (x))"
        )
        self.move(0, 0)

    def move(self, east_m, north_m):
        position = positions_at((57.0, 12.0), np.array([[east_m, north_m]], float))[0]
        self.set_fix(pose=Pose(*position, height_m=60.0, yaw_deg=90.0))

    def set(self, **fields):
        self.state = replace(self.state, **fields)

    def set_fix(self, **fields):
        self.set(fix=replace(self.state.fix, **fields))

    def set_camera(self, **fields):
        first, *others = self.state.cameras
        self.set(cameras=(replace(first, **fields), *others))

    def show(self, image):
        self.set_camera(picture=Still(image))

    def change_log(self, *statements):
        with closing(sqlite3.connect(self.config.log)) as database:
            database.executescript(";".join(statements))

    def snapshot(self):
        return replace(self.state, progress_s=self.stuck_s or time.monotonic())


@pytest.fixture(scope="package")
def flown(tmp_path_factory):
    return flight(strips=2).locate(tmp_path_factory.mktemp("flight"))


@pytest.fixture
def posed(tmp_path, flown):
    """Makes a unit with that log, from more lines of unit.toml."""

    def make(cameras='source = "/dev/video0"', status=""):
        (tmp_path / "unit.toml").write_text(
            f'telemetry = "gpsd://127.0.0.1:1"\ncamera = "camera.toml"\npitch = -90\n{cameras}\n'
            f"[status]\nport = {free_port()}\n{status}"
        )
        shutil.copy(flown, tmp_path / "survey.db")
        return PosedUnit(unit_config(tmp_path / "unit.toml", log=tmp_path / "survey.db"))

    return make


@pytest.fixture
def attend():
    """Serves a unit until the test ends, or until it closes `attend.stack`."""

    def start(unit):
        (observer,) = start.stack.enter_context(monitoring(unit.config))
        start.stack.enter_context(observer(unit))
        return f"http://127.0.0.1:{unit.config.status.port}/"

    with ExitStack() as start.stack:
        yield start
