"""`treescout run` on a real RTSP server, a real gpsd and a MAVLink replay, all at once."""

import math
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import cv2
import numpy as np
import pytest

import treescout
from edge.errors import TreeScoutError
from edge.geometry.geodesy import step_m
from edge.log.writer import SurveyWriter
from edge.pipeline import survey_live
from edge.unit.alerts import EVERY_S
from edge.unit.config import unit_config
from tests.live_devices import (
    UTC_S,
    Autopilot,
    NmeaReceiver,
    RtspCamera,
    RtspServer,
    Trip,
    film,
    straight_track,
    wait_until,
)
from tests.live_scenes import filmed, rows, running_unit

PASSWORD = "hunter2"


def frame_count(log):
    return len(rows(log, "SELECT 1 FROM frames"))


def test_a_van_and_a_drone_map_known_trees_and_their_kept_frames_map_them_again(program, tmp_path):
    street, wood = filmed("drive", tmp_path, length_s=12), filmed("flight", tmp_path, rate=5, speed=2)
    drive, flight = Trip(street.track), Trip(wood.track)
    van, drone = tmp_path / "van.db", tmp_path / "drone.db"
    with ExitStack() as stack:
        server = stack.enter_context(RtspServer(program("mediamtx"), tmp_path))
        receiver = stack.enter_context(NmeaReceiver(drive, program("gpsd"), tmp_path))
        autopilot = stack.enter_context(Autopilot(flight))
        stack.enter_context(RtspCamera(drive, server.url("van"), street.video))
        stack.enter_context(RtspCamera(flight, server.url("drone"), wood.video, delay_s=0.3))
        (tmp_path / "unit.toml").write_text(
            f'telemetry = "{autopilot.url}"\nlog = "drone.db"\nkeep_frames = "kept"\n'
            "status.port = 0\n[cameras.down]\n"
            f'source = "{server.url("drone")}"\ncamera = "{wood.camera.name}"\nclock_offset = -0.3\n'
        )
        options = "--telemetry", receiver.url, "--camera", street.camera, "--pitch", 6, "--log", van
        stack.enter_context(running_unit(tmp_path / "van.txt", server.url("van"), *options))
        stack.enter_context(running_unit(tmp_path / "drone.txt", "--config", tmp_path / "unit.toml"))
        wait_until(
            lambda: frame_count(drone) and server.readers() >= 2 and rows(van, "SELECT 1 FROM sqlite_master")
        )
        time.sleep(2)
        assert (frame_count(van), frame_count(drone)) == (0, 1)  # parked with no heading, and hovering
        drive.go()
        flight.go()
        wait_until(lambda: drive.over and flight.over)
        wait_until(lambda: len(rows(van, "SELECT 1 FROM trees")) >= 12)  # before any stop
        wait_until(lambda: len(rows(drone, "SELECT 1 FROM trees")) >= 55)

    treescout.run(tmp_path / "kept", tmp_path / "again.db")
    for scene, log, least, error_m in (
        (street, van, 14, 1.2),
        (wood, drone, 58, 0.7),
        (wood, tmp_path / "again.db", 58, 0.7),
    ):
        score = scene.score(log)
        assert score.found >= least
        assert score.false <= 5
        assert np.median(score.errors_m) < error_m
        assert all(tree.first_seen.startswith("2031-05-06T07:") for tree in treescout.read_trees(log))
    moments_s, texts = zip(*autopilot.texts(), strict=True)
    assert any("dead" in each.text for each in texts)
    assert {each.get_srcSystem() for each in texts} == {7}
    assert (np.diff(moments_s) > EVERY_S - 1).all()


class Watched:
    """A running unit's log and messages, and the spans in which it can have placed nothing."""

    def __init__(self, trip, log):
        self.trip, self.log, self.output, self.outages = trip, log, log.with_suffix(".txt"), []

    def wait_for_frame(self, after_s):
        wait_until(lambda: rows(self.log, f"SELECT 1 FROM frames WHERE time_s > {self.trip.utc_s(after_s)}"))

    def suffer(self, *faults):
        """Each is how to break a source and how to mend it."""
        self.wait_for_frame(self.trip.start_s)
        for spoil, mend in faults:
            wait_until(lambda: "Warning" not in "".join(self.output.read_text().splitlines()[-1:]))
            spoil()
            began_s, before = time.monotonic(), self.output.read_text()
            wait_until(lambda before=before: "Warning" in self.output.read_text().removeprefix(before))
            self.outages.append((began_s, time.monotonic()))
            mend()
            self.wait_for_frame(self.outages[-1][1] + 0.5)
        wait_until(lambda: self.output.read_text().endswith("working again\n"))


def switch(device, name, spoilt):
    return lambda: setattr(device, name, spoilt), lambda: setattr(device, name, not spoilt)


def test_every_source_is_killed_and_frozen_and_no_frame_is_misplaced(program, tmp_path):
    """Each source fails under a unit of its own, so that no outage hides another, and all wait at once."""
    trip, rng = Trip(straight_track(10, 30, -90)), np.random.default_rng(0)
    ground = cv2.resize(rng.integers(0, 255, (9, 16, 3), np.uint8), (320, 180))
    video = film(tmp_path / "video.mkv", [ground] * 10, 5)
    units = [Watched(trip, tmp_path / f"{name}.db") for name in ("van", "drone", "camera")]
    with ExitStack() as stack:
        steady, server = (stack.enter_context(RtspServer(program("mediamtx"), tmp_path)) for _ in "12")
        receiver = stack.enter_context(NmeaReceiver(trip, program("gpsd"), tmp_path))
        autopilot, other = (stack.enter_context(Autopilot(trip, gimbal=False)) for _ in "12")
        for each in (steady, server):
            stack.enter_context(RtspCamera(trip, each.url(), video))
        trip.go()
        rigs = (steady, receiver, 0), (steady, autopilot, -90), (server, other, -90)
        for unit, (camera, telemetry, pitch) in zip(units, rigs, strict=True):
            options = "--telemetry", telemetry.url, "--fov", 70, "--pitch", pitch, "--log", unit.log
            stack.enter_context(running_unit(unit.output, camera.url(login=f"admin:{PASSWORD}@"), *options))
        gpsd, (silence, speak) = receiver.gpsd, switch(autopilot, "silent", True)
        faults = (
            [(gpsd.kill, gpsd.start), (gpsd.freeze, gpsd.thaw), switch(receiver, "has_fix", False)],
            [
                (silence, lambda: (autopilot.reboot(), speak())),  # it forgets the rates and its clock
                switch(autopilot, "frozen", True),
                switch(autopilot, "has_fix", False),
            ],
            [(server.kill, server.start), (server.freeze, server.thaw)],
        )
        with ThreadPoolExecutor(len(units)) as pool:
            list(pool.map(lambda unit, own: unit.suffer(*own), units, faults))

    for unit in units:
        assert PASSWORD.encode() not in unit.log.read_bytes() + unit.output.read_bytes()
        for time_s, *place in rows(
            unit.log, "SELECT time_s, latitude, longitude FROM frames WHERE time_s NOT NULL"
        ):
            moment_s = time_s - UTC_S + trip.born_s
            true = trip.pose(moment_s)
            assert moment_s < trip.start_s + 1 or np.hypot(*step_m(true.latitude, true.longitude, *place)) < 1
            assert not any(began_s + 1 < moment_s < ended_s - 2 for began_s, ended_s in unit.outages)


@contextmanager
def running_here(config):
    stop, summaries, units = threading.Event(), [], []

    @contextmanager
    def observer(unit):
        units.append(unit)
        yield

    thread = threading.Thread(target=lambda: summaries.append(survey_live(config, [observer], stop)))
    thread.start()
    try:
        yield wait_until(lambda: units)[0], summaries
    finally:
        stop.set()
        thread.join()


def test_a_rig_logs_each_camera_with_its_own_mount_whatever_the_system_clock_does(
    program, tmp_path, monkeypatch
):
    program("gst-launch-1.0")
    monkeypatch.setattr(time, "time", lambda: float(np.random.default_rng().uniform(0, 4e9)))
    trip, log = Trip(straight_track(10, 2, 0)), tmp_path / "survey.db"
    (tmp_path / "rig.toml").write_text(
        "width=320\nheight=240\nfx=300\nfy=300\ncx=160\ncy=120\n"
        "[cameras.left.mount]\nyaw=-60\n[cameras.right.mount]\nyaw=60"
    )
    with NmeaReceiver(trip, program("gpsd"), tmp_path) as receiver:
        (tmp_path / "unit.toml").write_text(
            f'telemetry = "{receiver.url}"\ncamera = "rig.toml"\npitch = 0\nlog = "survey.db"\n'
            + "".join(
                f'[cameras.{name}]\nsource = "gst:videotestsrc is-live=true"\n' for name in ("left", "right")
            )
        )
        trip.go()
        with running_here(unit_config(tmp_path / "unit.toml")) as (unit, _):
            wait_until(lambda: all(camera.used > 8 for camera in unit.snapshot().cameras))
            snapshot = unit.snapshot()
            wait_until(lambda: len(rows(log, "SELECT 1 FROM route_points")) > 1)
    assert snapshot.faults == ()
    assert all(camera.rate_hz > 0 and camera.last_detected for camera in snapshot.cameras)
    yaw = "json_extract(lens, '$.mount.yaw')"
    query = f"SELECT DISTINCT camera_name, {yaw} FROM frames JOIN cameras USING (camera) ORDER BY 1"
    assert rows(log, query) == [("left", -60), ("right", 60)]
    times_s = np.ravel(rows(log, "SELECT time_s FROM frames ORDER BY frame"))
    assert trip.utc_s(trip.start_s) < times_s[0] < times_s[-1] < trip.utc_s(time.monotonic())


def test_a_slow_mapper_is_given_fewer_frames_rather_than_old_ones(program, tmp_path, monkeypatch):
    program("gst-launch-1.0")
    trip, add, lags_s = Trip(straight_track(30, 2, 0)), SurveyWriter.add, []

    def slowly(writer, frame, *rest):
        lags_s.append(trip.utc_s(time.monotonic()) - (frame.pose.time_s or math.nan))
        time.sleep(0.3)
        add(writer, frame, *rest)

    monkeypatch.setattr(SurveyWriter, "add", slowly)
    with Autopilot(trip) as autopilot:
        options = {"telemetry": autopilot.url, "fov": 90, "model": "street", "log": tmp_path / "survey.db"}
        trip.go()
        with running_here(unit_config(None, source="gst:videotestsrc is-live=true", **options)) as (
            _,
            summaries,
        ):
            wait_until(lambda: len(lags_s) > 18)
    assert np.median(lags_s[-5:]) < 3  # behind a full queue, 4.8
    assert summaries[0].frames_used == len(lags_s)


def test_photos_that_place_themselves_need_no_telemetry(shared, tmp_path):
    photos = sorted((shared / "data/aerial/flight-brighton-beach").rglob("*.JPG"))[:5]
    (tmp_path / "in").mkdir()
    with running_here(unit_config(None, source=f"watch:{tmp_path / 'in'}", log=tmp_path / "live.db")) as (
        unit,
        _,
    ):
        for count, photo in enumerate(photos, 1):
            shutil.copy(photo, tmp_path / "in")
            wait_until(lambda count=count: unit.snapshot().cameras[0].used == count)
    treescout.run(tmp_path / "in", tmp_path / "recorded.db")
    query = "SELECT name, latitude, longitude, time_s, utc, yaw_deg, pitch_deg, camera FROM frames"
    assert rows(tmp_path / "live.db", query) == rows(tmp_path / "recorded.db", query)


def test_a_source_that_never_works_ends_the_run(program, tmp_path):
    options = {"telemetry": "mavlink:/nonexistent/tty", "fov": 60, "log": tmp_path / "survey.db"}
    with pytest.raises(TreeScoutError, match=r"^/dev/video987: no such device$"):
        treescout.run("/dev/video987", **options)
    assert not options["log"].exists()
    with RtspServer(program("mediamtx"), tmp_path) as server, pytest.raises(TreeScoutError) as refusal:
        survey_live(unit_config(None, source=server.url(login=f"a:{PASSWORD}@"), give_up_s=2, **options))
    assert str(refusal.value) == f"rtsp://127.0.0.1:{server.port}: Server returned 404 Not Found"
