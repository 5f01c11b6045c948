import json
import os
import shutil
import socket

import numpy as np
import pytest
from click.testing import CliRunner

from calibration.camera_writer import lens_keys, update_camera
from edge.geometry.camera import Camera
from edge.inference.model_folder import find_model
from edge.log.database import writing
from edge.telemetry.track import Track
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
    verdict, rows = (part.splitlines() for part in result.output.split("\n\n"))
    assert [line.split(":")[0].strip() for line in verdict] == ["NO-GO", "Camera", "GPS", "Model", "Files"]
    assert sum(row.startswith("NO-GO") for row in rows) == 6  # the clock and the frame rate follow from those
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
            assert "detector" in wait_until(lambda: check(config)["Frame rate"][1])  # although it is parked
            assert failed(check(config, "--clock-offset", -0.1)) == ["Settings"]
            assert failed(check(config, "--pitch", 10)) == ["Settings"]
            update_camera(tmp_path / "camera.toml", {"mount": {"yaw": 2.5}})
            assert failed(check(config)) == ["Settings"]
    assert [path.name for path in (tmp_path / "logs").iterdir()] == ["survey.db"]
