import json
import os
import shutil
import socket
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from calibration.camera_writer import lens_keys, update_camera
from edge.geometry.camera import Camera
from edge.inference.model_folder import find_model
from edge.log.database import writing
from edge.sources.state import LOOKS_AHEAD
from edge.telemetry.track import Track
from edge.unit.checks import disk_findings, provider_finding, rate_finding, source_findings
from tests.live_devices import NmeaReceiver, Trip, free_port, wait_until
from tests.live_scenes import running_unit
from treescout.cli import main

CAMERA = "gst:videotestsrc is-live=true ! video/x-raw,width=320,height=240,framerate=10/1"
TOPICS = ["Camera", "Fix", "Clock", "Calibration", "Model", "Provider", "Frame rate", "Disk"]


@pytest.fixture(scope="module")
def receiver(program, tmp_path_factory):
    program("gst-launch-1.0")
    parked = np.array([[time_s, 57, 12, 100, 2, 0, 0, 0, np.nan] for time_s in (0, 1)], float)
    trip = Trip(Track.from_rows(parked, True))
    with NmeaReceiver(trip, program("gpsd"), tmp_path_factory.mktemp("gpsd")) as receiver:
        yield receiver


@pytest.fixture
def config(tmp_path, receiver):
    update_camera(tmp_path / "camera.toml", lens_keys(Camera.from_fov(640, 480, 80)))
    (tmp_path / "unit.toml").write_text(
        f'source = "{CAMERA}"\ntelemetry = "{receiver.url}"\ncamera = "camera.toml"\npitch = 0\n'
        f'log = "logs/survey.db"\nprovider = "cpu"\n[status]\nport = {free_port()}\n'
    )
    return tmp_path / "unit.toml"


def check(config, *options, wait=60):
    result = CliRunner().invoke(
        main, ["check", "--config", *map(str, (config, "--wait", wait, *options)), "--json"]
    )
    answer = json.loads(result.stdout)
    assert result.exit_code == (not answer["go"])
    return {row["topic"]: (row["grade"], row["text"]) for row in answer["findings"]}


def failed(rows):
    return [topic for topic, (grade, _) in rows.items() if grade == "no-go"]


def test_a_parked_van_is_go_and_nothing_is_written(config, tmp_path):
    rows = check(config)
    assert (list(rows), failed(rows)) == (TOPICS, [])
    assert "320×240" in rows["Camera"][1]
    assert rows["Fix"][1].startswith("57.00000, 12.00000")
    assert rows["Clock"][1].startswith("2031-05-06")
    assert (rows["Model"][1].split(":")[0], rows["Provider"][1].endswith("on cpu")) == ("street", True)
    assert "detector" in rows["Frame rate"][1]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["camera.toml", "unit.toml"]


def test_every_fault_is_on_the_one_screen(config, tmp_path):
    model = shutil.copytree(find_model("street").folder, tmp_path / "model")
    for graph in model.glob("*.onnx"):
        graph.write_bytes(b"cut short")
    arguments = [f"rtsp://pilot:secret@127.0.0.1:{free_port()}/a", "--config", config, "--model", model]
    arguments += ["--telemetry", f"gpsd://127.0.0.1:{free_port()}", "--wait", 0.5]
    with writing(tmp_path / "logs/survey.db"):
        result = CliRunner().invoke(main, ["check", *map(str, arguments)])
    assert result.exit_code == 1
    assert result.output.splitlines()[-1] == "NO-GO: Camera, Fix, Clock, Model, Frame rate, Files"
    assert "secret" not in result.output


def test_an_autopilot_is_not_taken_from_a_survey_that_has_no_page(config, tmp_path):
    with writing(tmp_path / "logs/survey.db"):
        rows = check(config, "--telemetry", f"mavlink:udpin:127.0.0.1:{free_port(socket.SOCK_DGRAM)}")
    assert failed(rows) == list(rows) == ["Files", "Camera and fix"]


def test_a_lens_that_is_missing_or_of_another_shape_is_no_go(config, tmp_path):
    assert "no such file" in check(config, "--camera", tmp_path / "gone.toml")["Calibration"][1]
    update_camera(tmp_path / "wide.toml", lens_keys(Camera.from_fov(1920, 800, 80)))
    wait_until(lambda: "Calibration" in failed(check(config, "--camera", tmp_path / "wide.toml", wait=2)))


def test_a_running_service_tells_systemd_and_is_asked_in_place_of_the_devices(config, tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(120)
        monkeypatch.setitem(os.environ, "NOTIFY_SOCKET", "@" + systemd.getsockname()[1:].decode())
        with running_unit(tmp_path / "output.txt", "--config", config):
            for word in (b"READY=1", b"WATCHDOG=1"):
                wait_until(lambda word=word: word in systemd.recv(4096))
            rows = check(config)
            assert (list(rows), failed(rows)) == (["Survey", *TOPICS], [])
            assert "other settings" in check(config, "--clock-offset", -0.1)["Survey"][1]
            assert "other settings" in check(config, "--pitch", 10)["Survey"][1]
            update_camera(tmp_path / "camera.toml", {"mount": {"yaw": 2.5}})
            assert "other settings" in check(config)["Survey"][1]
    assert [path.name for path in (tmp_path / "logs").iterdir()] == ["survey.db"]


def worst(unit):
    rows = source_findings(unit.config, unit.snapshot())
    return [(row.topic, row.grade) for row in rows if row.grade != "go"]


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda unit: None, []),
        (lambda unit: unit.set_camera(fault="/dev/video0: no answer"), [("Camera", "no-go")]),
        (lambda unit: unit.set_camera(fault=f"/dev/video0: {LOOKS_AHEAD}"), [("Camera", "warn")]),
        (lambda unit: unit.show(np.full((60, 80, 3), 9, np.uint8)), [("Camera", "warn")]),
        (lambda unit: unit.set_camera(lens=None), [("Calibration", "no-go")]),
        (lambda unit: unit.set_fix(pose=None, fault="no fix"), [("Fix", "no-go")]),
        (lambda unit: unit.set_fix(satellites=4), [("Fix", "warn")]),
        (lambda unit: unit.set_fix(pose=replace(unit.state.fix.pose, yaw_deg=None)), []),
        (lambda unit: unit.set(utc_s=None), [("Clock", "no-go")]),
        (lambda unit: unit.set(utc_s=2e9), []),
    ],
)
def test_each_fault_is_graded_under_its_topic(posed, spoil, expected):
    spoil(unit := posed())
    assert worst(unit) == expected


@pytest.mark.parametrize(
    ("rate_hz", "look_s", "grade", "text"),
    [
        (30, 0.1, "go", "detector 10.0/s: enough for 72 km/h"),
        (2, 0.01, "warn", "14 km/h"),
        (30, 2.0, "no-go", "4 km/h"),
        (0, 0.1, "no-go", "no frames"),
    ],
)
def test_the_slower_of_camera_and_detector_sets_the_speed(posed, rate_hz, look_s, grade, text):
    (unit := posed()).set_camera(rate_hz=rate_hz)
    row = rate_finding(unit.config, "street", unit.snapshot(), {"": look_s})
    assert (row.grade, row.text.endswith(text)) == (grade, True)


@pytest.mark.parametrize(
    ("free", "grade", "text"),
    [
        (10e9, "go", "about 20 hours"),
        (1.02e9, "warn", "about 2.0 hours"),
        (1e8, "no-go", "too little for pic"),
    ],
)
def test_hours_of_disk(posed, monkeypatch, free, grade, text):
    unit = posed()
    monkeypatch.setattr(shutil, "disk_usage", lambda path: (32e9, 0, free))
    (row,) = disk_findings(unit.config, "aerial", unit.state.cameras)
    assert (row.grade, text in row.text) == (grade, True)


def test_an_idle_gpu_is_a_warning(posed):
    cases = [("INT8 on cpu; no cuda: its libraries", "Orin"), ("INT8 on cpu", None), ("FP16 on cuda", "Orin")]
    config = posed().config
    assert [provider_finding(config, *case).grade for case in cases] == ["warn", "go", "go"]
