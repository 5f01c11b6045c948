import shutil
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest

from edge.geometry.pose import Pose
from edge.sources.state import CameraState, FixState, Unreadable
from edge.unit.findings import PhotoWatchdog, disk_findings, provider_finding, rate_finding, source_findings
from edge.unit.status import Finding, Verdict, verdict_of

NOISE = np.random.default_rng(0).integers(0, 12, (600, 800, 3), np.uint8)


def land(unit):
    unit.set_fix(pose=replace(unit.state.fix.pose, height_m=0.3))


def blur(unit):
    unit.show(cv2.blur(unit.state.cameras[0].last_detected.image, (31, 31)))


def stay_blurred(unit):
    blur(unit)
    camera = unit.state.cameras[0]
    unit.set_camera(last_detected=replace(camera.last_detected, image=camera.picture.image))


def level(unit):
    unit.set_camera(looks_ahead=True)


def unreadable(ago_s, good_ago_s):
    return lambda unit: unit.set_camera(
        unreadable=Unreadable(1, "a.jpg: cut", time.monotonic() - ago_s), age_s=good_ago_s
    )


@pytest.mark.parametrize(
    ("changes", "grade", "reason"),
    [
        ([], "go", ""),
        ([lambda unit: unit.set_camera(fault="/dev/video0: gone", rate_hz=0)], "no-go", "Camera: gone"),
        ([lambda unit: unit.set_camera(rate_hz=0.4)], "no-go", "less than a frame a second"),
        ([level, land], "go", ""),
        ([level], "warn", "not looking down"),
        ([lambda unit: unit.show(NOISE)], "no-go", "lens cap?"),
        ([lambda unit: unit.show(NOISE + 60), level, land], "no-go", "lens cap?"),
        ([blur], "warn", "blurred"),
        ([stay_blurred], "no-go", "blurred"),
        ([stay_blurred, land], "go", ""),
        ([stay_blurred, land, level], "warn", "blurred"),
        ([unreadable(1, 3)], "no-go", "Camera: a.jpg: cut"),
        ([unreadable(3, 1)], "warn", "Camera: a.jpg: cut"),
        ([unreadable(600, 1)], "go", ""),
        ([lambda unit: unit.set_camera(lens=None)], "no-go", "No lens suits"),
        ([lambda unit: unit.set_fix(pose=None, fault="no fix")], "no-go", "GPS: no fix"),
        ([lambda unit: unit.set_fix(satellites=4)], "warn", "GPS: the fix is poor"),
        ([lambda unit: unit.set_fix(pose=replace(unit.state.fix.pose, yaw_deg=None))], "go", ""),
        ([lambda unit: unit.set(utc_s=None)], "no-go", "GPS: no time yet"),
        ([lambda unit: unit.set(utc_s=2e9)], "go", ""),
    ],
)
def test_each_state_has_its_verdict_and_one_reason(posed, changes, grade, reason):
    unit = posed()
    for change in changes:
        change(unit)
    arguments = unit.config, unit.view, unit.snapshot()
    verdict = verdict_of([*source_findings(*arguments), rate_finding(*arguments)])
    assert (verdict.grade, len(verdict.reasons)) == (grade, bool(reason))
    assert reason in "".join(verdict.reasons)


def test_a_warning_never_buries_a_fault():
    rows = [Finding("Disk", "warn", "2 hours left"), Finding("Fix", "no-go", "none")]
    assert verdict_of(rows) == Verdict("no-go", "NO-GO", ("Fix: none",))
    assert verdict_of(rows[:1]) == Verdict("warn", "GO, with 1 warning", ("Disk: 2 hours left",))


STANDING, HOVERING, FLYING = (0.0, 0.0), (0.0, 60.0), (8.0, 60.0)


def grade_after(phases, has_receiver=True):
    """Each phase is its seconds, the drone's speed and height, and the seconds between photos, if any."""
    watchdog, camera = PhotoWatchdog(True, has_receiver), CameraState("", "watch:in")
    now_s = 100.0
    for length_s, (speed_m_s, height_m), every_s in phases:
        for tick in range(2 * length_s):
            pose, now_s = Pose(57, 12, height_m=height_m), now_s + 0.5
            if every_s and tick % (2 * every_s) == 0:
                camera = replace(camera, frames=camera.frames + 1, pose=pose)
            fix = FixState("gps", pose, speed_m_s=speed_m_s) if has_receiver else FixState("", camera.pose)
            watchdog.update(camera, fix, now_s)
    return watchdog.grade


@pytest.mark.parametrize(
    ("phases", "grade"),
    [
        ([(1, STANDING, 1), (600, STANDING, None)], "go"),
        ([(1, STANDING, 1), (40, FLYING, None)], "warn"),  # on the way to the site
        ([(1, STANDING, 1), (130, FLYING, None)], "no-go"),
        ([(30, FLYING, 2), (12, FLYING, None)], "go"),  # a turn
        ([(30, FLYING, 2), (20, FLYING, None)], "no-go"),
        ([(90, FLYING, 20), (30, FLYING, None)], "go"),
        ([(30, FLYING, 2), (60, HOVERING, None)], "warn"),
        ([(30, FLYING, 2), (60, FLYING, None), (2, FLYING, 2)], "go"),
        ([(30, FLYING, 2), (60, FLYING, None), (40, STANDING, None)], "go"),
        ([(30, FLYING, 2), (40, STANDING, None), (40, FLYING, None)], "warn"),  # with a new battery
    ],
)
def test_a_tethered_camera_that_stops_is_told_from_a_pause(phases, grade):
    assert grade_after(phases) == grade


def test_with_no_receiver_the_last_photo_says_whether_more_are_due():
    assert grade_after([(30, FLYING, 2), (20, FLYING, None)], has_receiver=False) == "no-go"
    assert grade_after([(30, FLYING, 2), (1, STANDING, 1), (600, STANDING, None)], has_receiver=False) == "go"


@pytest.mark.parametrize(
    ("rate_hz", "detect_s", "speed_m_s", "grade", "text"),
    [
        (30, 0.1, 0, "go", "detector 10.0/s: enough for 72 km/h"),
        (30, 0.1, 35, "warn", "72 km/h"),
        (2, 0.01, 0, "warn", "14 km/h"),
        (30, 2.0, 0, "no-go", "4 km/h"),
    ],
)
def test_the_slower_of_camera_and_detector_sets_the_speed(posed, rate_hz, detect_s, speed_m_s, grade, text):
    (unit := posed()).set_camera(rate_hz=rate_hz, detect_s=detect_s)
    unit.set_fix(speed_m_s=speed_m_s)
    row = rate_finding(unit.config, "street", unit.snapshot())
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
    (row,) = disk_findings(unit.config, "aerial", unit.state)
    assert (row.grade, text in row.text) == (grade, True)


def test_an_idle_gpu_is_a_warning(posed):
    cases = [("INT8 on cpu; no cuda: its libraries", "Orin"), ("INT8 on cpu", None), ("FP16 on cuda", "Orin")]
    config = posed().config
    assert [provider_finding(config, *case).grade for case in cases] == ["warn", "go", "go"]
