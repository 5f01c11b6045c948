import shutil
from dataclasses import replace

import numpy as np
import pytest

from edge.sources.state import LOOKS_AHEAD
from edge.unit.checks import disk_findings, provider_finding, rate_finding, source_findings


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
