import re
import shutil
import signal
import time
from contextlib import contextmanager

import cv2
import numpy as np
import psutil
import pytest

from edge.sources import gst_child, stream, watched_folder
from edge.sources.devices import Devices, running
from edge.unit.config import unit_config
from tests.live_devices import RtspCamera, RtspServer, Trip, film, straight_track, wait_until

RATE, BITS = 10, 8


@contextmanager
def opened(source, **options):
    """Beside a serial port that is not there."""
    options = {"telemetry": "mavlink:/nonexistent/tty", "fov": 60} | options
    with running(Devices(unit_config(None, source=source, **options))) as sources:
        yield sources.cameras[0].feed
    assert sources.cameras[0].feed.crash is None


def numbered(number, size):
    bars = np.array([[255 * (number >> bit & 1) for bit in range(BITS)]], np.uint8)
    return cv2.cvtColor(cv2.resize(bars, size, interpolation=cv2.INTER_NEAREST), cv2.COLOR_GRAY2BGR)


def number_of(picture):
    return sum(int(value > 127) << bit for bit, value in enumerate(picture.grey((8 * BITS, 8))[4, 4::8]))


@pytest.fixture
def rtsp(program, tmp_path):
    trip = Trip(straight_track(10, 2, 0))
    video = film(tmp_path / "numbers.mkv", (numbered(n, (320, 180)) for n in range(250)), RATE)
    with RtspServer(program("mediamtx"), tmp_path) as server, RtspCamera(trip, server.url(), video) as camera:
        trip.go()
        with opened(server.url()) as feed:
            yield trip, camera, feed


def lateness_s(trip, moment_s, picture):
    loop_s = 250 / RATE
    return (moment_s - trip.start_s - number_of(picture) / RATE + loop_s / 2) % loop_s - loop_s / 2


def test_rtsp_frames_are_the_newest_and_keep_their_moments_under_a_slow_decoder(rtsp, monkeypatch, tmp_path):
    trip, camera, feed = rtsp
    wait_until(lambda: feed.count > 15)
    (exposure, picture), passed_over = feed.take()
    assert passed_over >= 15
    assert lateness_s(trip, exposure.moment_s, picture) == pytest.approx(0, abs=0.04)

    with monkeypatch.context() as patch:
        show = stream.Stream._publish
        patch.setattr(stream.Stream, "_publish", lambda *given: time.sleep(5 / RATE) or show(*given))
        slowed = feed.count
        wait_until(lambda: feed.count > slowed + 8)
        exposure, picture = feed.newest
        assert time.monotonic() - exposure.moment_s < 2.5  # a queue would hold 3.2 s by now
        assert lateness_s(trip, exposure.moment_s, picture) == pytest.approx(0, abs=0.04)

    camera.load(film(tmp_path / "larger.mkv", (numbered(n, (640, 360)) for n in range(20)), RATE))
    wait_until(lambda: feed.newest[0].size == (640, 360))


def test_a_pipeline_is_started_again_when_killed_or_frozen_and_ends_with_the_run(program, monkeypatch):
    monkeypatch.setattr(stream, "SILENCE_S", 1.0)
    monkeypatch.setattr(gst_child, "STOP_S", 1)
    program("gst-launch-1.0")

    def children():
        return [each for each in psutil.Process().children() if gst_child.__file__ in each.cmdline()]

    caps = "'video/x-raw, width=328, height=240, framerate=10/1'"
    pipeline = f"videotestsrc name=hunter2 is-live=true pattern=red ! {caps} ! appsink"
    with opened(f"gst:{pipeline}") as feed:
        exposure, picture = wait_until(lambda: feed.newest)
        assert exposure.size == (328, 240)
        assert picture.colour((4, 4)) == pytest.approx(np.tile([0, 0, 255], (4, 4, 1)), abs=30)
        assert "hunter2" not in str(children()[0].cmdline())
        for number in (signal.SIGKILL, signal.SIGSTOP):
            children()[0].send_signal(number)
            wait_until(lambda: feed.failure)
            wait_until(lambda: not feed.failure)
    wait_until(lambda: not children())


def test_a_pipeline_is_stopped_before_the_run_ends_so_that_the_camera_is_freed(
    program, tmp_path, monkeypatch
):
    program("gst-launch-1.0")
    monkeypatch.setenv("GST_DEBUG", "GST_STATES:4")
    monkeypatch.setenv("GST_DEBUG_FILE", str(tmp_path / "states.txt"))
    with opened("gst:videotestsrc name=camera is-live=true ! video/x-raw,width=1280,height=720") as feed:
        wait_until(lambda: feed.newest)
    assert re.search("<camera>.* completed state change to NULL", (tmp_path / "states.txt").read_text())


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("gst:nosuchsrc ! fakesink", 'no element "nosuchsrc"'),
        ("gst:videotestsrc pattern=rtsp://a:hunter2@b", "could not set property"),
        ("gst:filesrc location='open", "quotation mark"),
        ("gst:videotestsrc ! video/x-raw,width=64 ! videorate ! video/x-raw,width=32", "could not link"),
        ("gst:filesrc location=/nonexistent ! rawvideoparse", "not found"),
        ("/dev/video987", "No such file"),
        ("/dev/null", "not a V4L2 camera"),
        ("watch:/nonexistent", "No such file"),
    ],
)
def test_a_camera_that_cannot_open_says_why(program, source, cause):
    program("gst-launch-1.0")
    with opened(source) as feed:
        wait_until(lambda: feed.failure != "no answer yet")
        assert cause in feed.failure
        assert "hunter2" not in feed.failure


def test_a_device_is_read_without_blocking_and_its_frames_outlive_it(tmp_path):
    import av

    video = film(tmp_path / "video.mkv", [numbered(5, (64, 48))], RATE)
    with av.open(video, container_options=stream.NON_BLOCKING) as container:
        assert container.flags & av.container.Flags.non_block.value
        packet = next(container.demux())
        copy = stream._detached(packet)
        assert copy.buffer_ptr != packet.buffer_ptr
        assert (bytes(copy), copy.pts, copy.is_keyframe) == (bytes(packet), packet.pts, True)


def test_a_watched_folder_gives_each_new_photo_once_it_is_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(watched_folder, "UNFINISHED_S", 1.5)
    noise = np.random.default_rng(0).integers(0, 255, (120, 160, 3), np.uint8)
    jpeg = cv2.imencode(".jpg", noise)[1].tobytes()
    (tmp_path / "old.jpg").write_bytes(jpeg)
    with opened(f"watch:{tmp_path}") as feed:
        (tmp_path / "cut.jpg").write_bytes(jpeg[:5000])
        (tmp_path / "100CANON").mkdir()
        with (tmp_path / "100CANON/NEW.JPG").open("wb", buffering=0) as file:
            file.write(jpeg[:5000])
            time.sleep(0.5)
            assert feed.count == 0
            file.write(jpeg[5000:])
        shutil.copy(tmp_path / "old.jpg", tmp_path / ".hidden.jpg")
        wait_until(lambda: feed.faults and feed.count)
    assert (feed.count, feed.newest[0].file.name) == (1, "NEW.JPG")
    assert "cut.jpg" in feed.faults[0]
    assert (feed.unreadable.count, feed.unreadable.cause[:8]) == (1, "cut.jpg:")


def test_a_watched_folder_tells_of_a_cut_photo_before_giving_up_on_it(tmp_path, monkeypatch):
    monkeypatch.setattr(watched_folder, "UNFINISHED_S", 600)
    monkeypatch.setattr(watched_folder, "SUSPECT_S", 0.1)
    jpeg = cv2.imencode(".jpg", numbered(5, (160, 120)))[1].tobytes()
    with opened(f"watch:{tmp_path}") as feed:
        (tmp_path / "slow.jpg").write_bytes(jpeg[:700])
        assert "slow.jpg" in wait_until(lambda: feed.unreadable).cause
        (tmp_path / "slow.jpg").write_bytes(jpeg)
        wait_until(lambda: feed.count and feed.unreadable is None)


def test_a_raw_photo_is_unreadable_unless_its_jpeg_comes_too(tmp_path, monkeypatch):
    monkeypatch.setattr(watched_folder, "UNFINISHED_S", 0.3)
    with opened(f"watch:{tmp_path}") as feed:
        cv2.imwrite(str(tmp_path / "A.JPG"), numbered(5, (160, 120)))
        for name in ("A.ARW", "B.ARW"):
            (tmp_path / name).write_bytes(b"raw")
        wait_until(lambda: feed.count and feed.faults)
    assert feed.unreadable.count == 1
    assert feed.unreadable.cause == "B.ARW: is a raw photo: set the camera to JPEG"
