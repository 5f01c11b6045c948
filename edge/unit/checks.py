"""Whether each part of a unit is fit to survey.

`check` tries everything that a survey needs, and writes nothing. The status page of a running survey
grades the same parts with the same functions.
"""

import os
import statistics
import time
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path

import numpy as np

from edge.errors import InputError, TreeScoutError
from edge.geometry.camera import Camera, Mount
from edge.geometry.keyframes import STREET_STEP_M, aerial_step_m
from edge.geometry.pose import View
from edge.inference.predictor import Predictor
from edge.inference.providers import find_gpu
from edge.log.database import DamagedLogError, Disk, being_written, check_is_log
from edge.log.solving import open_ground
from edge.sources.devices import Devices, running
from edge.sources.live_config import CameraConfig
from edge.sources.preparation import USUAL_DROP_M, ViewGeometry
from edge.sources.state import LOOKS_AHEAD, CameraState, FixState, Snapshot
from edge.unit.config import UnitConfig
from edge.unit.status import Finding, Grade, Report, RunningUnit, fetch_report, page_address, settings_digest

POLL_S = 0.1
RATE_S = 1.5  # the frame rate is measured over this long
TIMED_FRAMES, TIMING_S = 9, 2.0  # the detector is timed until either is reached
UNTRIED = Finding("Camera and fix", "no-go", "not tried until that is mended")

USUAL_SPEED_M_S = 8.0  # of a mapping drone, and of a van in town
SLOWEST_SPEED_M_S = 2.0  # nothing is surveyed more slowly
WORST_ACCURACY_M, FEWEST_SATELLITES = 5.0, 6  # past these, neighbouring trees are mistaken for each other
BLANK_GREYS = 3.0  # the standard deviation of a picture of nothing
CLOCK_AGREES_S = 2.0  # a system clock that is further from GPS time is mentioned
# At the usual speed: 70,000 trees an hour from the air, and a frame every 2 m of a street.
LOG_BYTES_H: dict[View, float] = {"aerial": 500e6, "street": 35e6}
JPEG_BYTES_PX = 0.4  # of foliage
USUAL_PIXELS = 1920 * 1080
FEWEST_HOURS, ENOUGH_HOURS = 0.5, 4.0  # one battery, and half a day


def check(config: UnitConfig, wait_s: float) -> list[Finding]:
    """Grades the unit. A survey that is already running holds the devices, so it is asked instead."""
    if report := _running_survey(config, wait_s):
        return [_survey_finding(report, config), *report.findings]
    if config.telemetry and config.telemetry.kind == "mavlink" and being_written(config.log):
        return [*_file_findings(config), UNTRIED]  # a second reader would take a survey's messages from it
    try:
        sources = Devices(config)
    except TreeScoutError as error:
        return [Finding("Calibration", "no-go", str(error)), UNTRIED, *_file_findings(config)]
    with running(sources):
        predictor, model_rows = _open_models(config, sources.view)
        now = _settled_snapshot(sources, wait_s)
        frame_s = {
            each.name: _time_one_frame(predictor, each) for each in now.cameras if predictor and each.picture
        }
    return [
        *source_findings(config, now),
        *model_rows,
        rate_finding(config, sources.view, now, frame_s),
        *disk_findings(config, sources.view, now.cameras),
        *_file_findings(config),
    ]


def _running_survey(config: UnitConfig, wait_s: float) -> Report | None:
    """The report of a survey that is writing to this unit's log, after up to `wait_s` for it to be ready."""
    until_s = time.monotonic() + wait_s
    while True:
        try:
            report = fetch_report(page_address(config.status))
        except TreeScoutError:
            return None
        if Path(report.configured_log) != config.log.resolve():
            return None
        unready = report.state == "starting" or any(row.grade == "no-go" for row in report.findings)
        if not unready or time.monotonic() >= until_s:
            return report
        time.sleep(5 * POLL_S)


def _survey_finding(report: Report, config: UnitConfig) -> Finding:
    if report.settings != settings_digest(config):
        return Finding("Survey", "no-go", "running with other settings, which are shown here: restart it")
    if report.state != "surveying" or report.stalled:
        return Finding("Survey", "no-go", report.faults[0] if report.faults else "still starting")
    if report.faults:  # the other rows grade them
        return Finding("Survey", "warn", f"running; {'; '.join(report.faults)}")
    return Finding("Survey", "go", "running")


def _settled_snapshot(unit: RunningUnit, wait_s: float) -> Snapshot:
    """The unit's state once it has been free of faults for RATE_S, or else at the end of the wait."""
    well_s = started_s = time.monotonic()
    while True:
        now, now_s = unit.snapshot(), time.monotonic()
        timed = now.utc_s is not None or unit.config.telemetry is None
        if now.faults or not timed or not all(camera.frames > 1 or camera.picture for camera in now.cameras):
            well_s = now_s
        if now_s - well_s >= RATE_S or now_s - started_s >= wait_s:
            return now
        time.sleep(POLL_S)


def _open_models(config: UnitConfig, view: View) -> tuple[Predictor | None, list[Finding]]:
    """Opens the networks, which checks their hashes and runs their self-tests."""
    try:
        predictor = Predictor(config.settings.model, view, config.settings.provider)
    except TreeScoutError as error:
        failed, other = ("Model", "Provider") if isinstance(error, InputError) else ("Provider", "Model")
        return None, [Finding(failed, "no-go", str(error)), Finding(other, "warn", "not tried")]
    session, gpu = predictor.detector.session, find_gpu()
    proof = "passed its self-test" if session.self_tested else "loads"
    advice = "; it grades no health" if predictor.advice else ""
    model = Finding("Model", "go", f"{predictor.name}: {proof}{advice}")
    return predictor, [model, provider_finding(config, session.description, gpu.name if gpu else None)]


def _time_one_frame(predictor: Predictor, camera: CameraState) -> float:
    """The time to process the newest frame, scaled as at survey height even if the drone is on the ground."""
    assert camera.picture
    assert camera.size
    aerial = predictor.view == "aerial"
    lens = (camera.lens or Camera.from_fov(*camera.size, 80)).model_copy(update={"mount": Mount()})
    geometry = ViewGeometry(lens, -90 if aerial else 0, 0, aerial)
    times_s: list[float] = []
    while len(times_s) < TIMED_FRAMES and sum(times_s[1:]) < TIMING_S:
        started_s = time.perf_counter()
        scaled, _ = geometry.scaled(camera.picture, predictor, USUAL_DROP_M)
        predictor.detect(scaled, geometry.size)
        if aerial:
            geometry.features(geometry.grey(camera.picture), stills=False)
        times_s.append(time.perf_counter() - started_s)
    return statistics.median(times_s[1:])  # the first warms up


def _file_findings(config: UnitConfig) -> list[Finding]:
    """Rows for the log, terrain and frames folder, only where something is wrong."""
    findings = []
    for path in filter(None, (config.log, config.log.parent, config.keep_frames)):
        existing = next(each for each in (path.resolve(), *path.resolve().parents) if os.path.exists(each))  # noqa: PTH110
        if not os.access(existing, os.W_OK) or (path != config.log and not existing.is_dir()):
            return [Finding("Files", "no-go", f"{existing}: this user cannot write there")]
    try:
        open_ground(config.settings.terrain)
        if config.log.exists() and config.log.stat().st_size:
            check_is_log(config.log)
        if being_written(config.log):
            raise InputError(config.log, "another program is writing to this log")
    except DamagedLogError as error:
        findings.append(Finding("Files", "warn", f"{error}. It will be set aside"))
    except (InputError, OSError) as error:
        findings.append(Finding("Files", "no-go", str(error)))
    return findings


def source_findings(config: UnitConfig, now: Snapshot) -> list[Finding]:
    """The rows for the cameras, the fix, the clock and the calibration."""
    cameras = [(camera, config.cameras[camera.name]) for camera in now.cameras]
    return [
        *(_camera_finding(*each) for each in cameras),
        _fix_finding(now.fix),
        _clock_finding(config, now.utc_s),
        *(_calibration_finding(*each) for each in cameras),
    ]


def provider_finding(config: UnitConfig, description: str, gpu: str | None) -> Finding:
    """Warns of a GPU that is not in use. `description` starts with words such as "INT8 on cpu"."""
    if gpu and config.settings.provider == "auto" and description.split(";")[0].endswith("cpu"):
        return Finding("Provider", "warn", f"{description}. The {gpu} is not being used")
    return Finding("Provider", "go", description)


def rate_finding(config: UnitConfig, view: View, now: Snapshot, frame_s: Mapping[str, float]) -> Finding:
    """The fastest speed that the cameras and the detector keep up with.

    `look_s` is the processing time of one frame of each camera, where that is known.
    """
    rates = [each.rate_hz for each in now.cameras if config.cameras[each.name].source.kind != "watch"]
    if 0 in rates:
        return Finding("Frame rate", "no-go", "not measured: a camera gives no frames")
    parts = [f"camera {min(rates):.1f}/s"] if rates else []
    if frame_s:
        rates.append(1 / max(sum(frame_s.values()) / len(frame_s) * len(now.cameras), 1e-6))
        parts.append(f"detector {rates[-1]:.1f}/s{' a camera' if len(now.cameras) > 1 else ''}")
    if not rates:
        return Finding("Frame rate", "warn", "not measured: no photo yet")
    top_m_s = min(rates) * min(_step_m(camera, view) for camera in now.cameras)
    grade: Grade = "go"
    if top_m_s < USUAL_SPEED_M_S:
        grade = "no-go" if top_m_s < SLOWEST_SPEED_M_S else "warn"
    top = f"{top_m_s:.0f} m/s" if view == "aerial" else f"{top_m_s * 3.6:.0f} km/h"
    advice = "enough for any speed" if top_m_s > 4 * USUAL_SPEED_M_S else f"enough for {top}"
    return Finding("Frame rate", grade, f"{', '.join(parts)}: {advice}")


def disk_findings(config: UnitConfig, view: View, cameras: tuple[CameraState, ...]) -> list[Finding]:
    """The hours of disk space left. Kept frames stop before the log does, so they have a row of their own."""
    log_bytes_h = LOG_BYTES_H[view] * len(config.cameras)
    findings = [_hours_finding("Disk", Disk(config.log), log_bytes_h, "no-go")]
    if config.keep_frames:
        frames_bytes_h = 0.0
        for camera in cameras:
            frames_h = 3600 * USUAL_SPEED_M_S / _step_m(camera, view)
            pixels = camera.size[0] * camera.size[1] if camera.size else USUAL_PIXELS
            frames_bytes_h += frames_h * pixels * JPEG_BYTES_PX
        findings.append(
            _hours_finding("Kept frames", Disk(config.keep_frames), frames_bytes_h + log_bytes_h, "warn")
        )
    return findings


def _hours_finding(topic: str, disk: Disk, bytes_h: float, worst: Grade) -> Finding:
    spare = max(disk.spare_bytes, 0)
    hours = spare / bytes_h
    grade: Grade = "go"
    if hours < FEWEST_HOURS:
        grade = worst
    elif hours < ENOUGH_HOURS or not disk.room_for_photos:
        grade = "warn"
    photos = "" if disk.room_for_photos else ", too little for pictures"
    decimals = 1 if hours < 10 else 0
    return Finding(topic, grade, f"about {hours:,.{decimals}f} hours left ({spare / 1e9:,.1f} GB{photos})")


def _step_m(camera: CameraState, view: View) -> float:
    """The distance between the frames that a survey uses."""
    if view != "aerial":
        return STREET_STEP_M
    return aerial_step_m(camera.lens, USUAL_DROP_M) if camera.lens else USUAL_DROP_M / 6


def _camera_finding(camera: CameraState, config: CameraConfig) -> Finding:
    topic = f"Camera {camera.name}".strip()
    if camera.fault:
        cause = camera.fault.removeprefix(f"{camera.name or camera.source}: ")
        # A gimbal looks ahead until the drone is over the site.
        temporary = cause == LOOKS_AHEAD and config.mounting in ("auto", "gimbal")
        return Finding(topic, "warn" if temporary else "no-go", f"{camera.source}: {cause}")
    if camera.size is None or camera.picture is None:
        return Finding(topic, "warn", f"{camera.source}: no photo yet. Take one")
    text = f"{camera.source}, {camera.size[0]}×{camera.size[1]}"
    try:
        blank = np.std(camera.picture.grey((64, 48))) < BLANK_GREYS
    except InputError as error:
        return Finding(topic, "warn", str(error))
    if blank:
        return Finding(topic, "warn", f"{text}: it shows nothing. Lens cap?")
    return Finding(topic, "go", text)


def _fix_finding(fix: FixState) -> Finding:
    pose = fix.pose
    if pose is None:
        return Finding("Fix", "no-go" if fix.fault else "warn", fix.fault or f"none yet from {fix.source}")
    text = f"{pose.latitude:.5f}, {pose.longitude:.5f}"
    if pose.accuracy_m:
        text += f", ±{pose.accuracy_m:.1f} m"
    if fix.satellites:
        text += f", {fix.satellites} satellites"
    if pose.yaw_deg is None:
        text += ", no heading until it moves"
    if (pose.accuracy_m or 0) > WORST_ACCURACY_M or 0 < (fix.satellites or 0) < FEWEST_SATELLITES:
        return Finding("Fix", "warn", f"{text}: poor, so wait")
    return Finding("Fix", "go", text)


def _clock_finding(config: UnitConfig, utc_s: float | None) -> Finding:
    if config.telemetry is None:
        return Finding("Clock", "go", "each photo's own")
    if utc_s is None:
        return Finding("Clock", "no-go", f"no time yet from {config.telemetry}")
    text = f"{datetime.fromtimestamp(utc_s, timezone.utc):%Y-%m-%d %H:%M:%S} UTC by GPS"
    if abs(utc_s - time.time()) > CLOCK_AGREES_S:
        text += ", unlike the system's"
    return Finding("Clock", "go", text)


def _calibration_finding(camera: CameraState, config: CameraConfig) -> Finding:
    topic, settings = f"Calibration {camera.name}".strip(), config.settings
    if camera.size and not camera.lens:
        return Finding(topic, "no-go", "no lens suits the camera's pictures")
    if settings.fov is not None and settings.camera:
        return Finding(topic, "warn", f"fov replaces the lens in {settings.camera.name}: take fov out")
    if settings.fov is not None:
        return Finding(topic, "warn", f"only a field of view of {settings.fov:g}°: see `calibrate lens`")
    return Finding(topic, "go", settings.camera.name if settings.camera else "from the photos' tags")
