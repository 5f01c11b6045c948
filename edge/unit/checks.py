"""The check before setting off. It tries everything that a survey needs, and writes nothing."""

import os
import time
from contextlib import suppress
from pathlib import Path

from edge.errors import InputError, TreeScoutError
from edge.geometry.pose import View
from edge.inference.predictor import Predictor
from edge.inference.providers import find_gpu
from edge.log.database import DamagedLogError, being_written, check_is_log
from edge.log.solving import open_ground
from edge.sources.devices import TIMED_FRAMES, Devices, LiveCamera, running
from edge.sources.live import TRIAL_FRAMES, time_detector
from edge.unit.config import UnitConfig
from edge.unit.findings import disk_findings, provider_finding, rate_finding, source_findings
from edge.unit.status import Finding, RunningUnit, StatusReport, fetch_report, page_address, settings_digest

POLL_S = 0.1
RATE_S = 1.5  # the frame rate is measured over this long
TIMING_S = 2.0  # a slow detector is timed on fewer frames
UNTRIED = Finding("Camera and fix", "no-go", "not tried until that is mended")
OTHER_SETTINGS = Finding("Settings", "no-go", "the survey is running with others: restart it")


def check(config: UnitConfig, wait_s: float) -> list[Finding]:
    """Grades the unit. A survey that is already running holds the devices, so it is asked instead."""
    if report := _running_survey(config, wait_s):
        outdated = report.settings != settings_digest(config)
        return [OTHER_SETTINGS, *report.findings] if outdated else report.findings
    if config.telemetry and config.telemetry.kind == "mavlink" and being_written(config.log):
        return [*_file_findings(config), UNTRIED]  # a second reader would take a survey's messages from it
    try:
        sources = Devices(config)
    except TreeScoutError as error:
        return [Finding("Calibration", "no-go", str(error)), UNTRIED, *_file_findings(config)]
    with running(sources):
        predictor, model_rows = _open_models(config, sources.view)
        _wait_until_settled(sources, wait_s)
        for camera in sources.cameras:
            if predictor:
                _time_detector(predictor, camera)
        now = sources.snapshot()
    return [
        *source_findings(config, sources.view, now),
        *model_rows,
        rate_finding(config, sources.view, now),
        *disk_findings(config, sources.view, now),
        *_file_findings(config),
    ]


def _running_survey(config: UnitConfig, wait_s: float) -> StatusReport | None:
    """The report of a survey that is writing to this unit's log, after up to `wait_s` for it to be ready."""
    until_s = time.monotonic() + wait_s
    while True:
        try:
            report = fetch_report(page_address(config.status), brief=True)
        except TreeScoutError:
            return None
        if Path(report.configured_log) != config.log.resolve():
            return None
        if report.verdict.grade != "no-go" or time.monotonic() >= until_s:
            return report
        time.sleep(5 * POLL_S)


def _wait_until_settled(unit: RunningUnit, wait_s: float) -> None:
    """Until the unit has been free of faults for RATE_S, or the wait is over."""
    well_s = started_s = time.monotonic()
    while True:
        now, now_s = unit.snapshot(), time.monotonic()
        timed = now.utc_s is not None or unit.config.telemetry is None
        if now.faults or not timed or not all(camera.frames > 1 or camera.picture for camera in now.cameras):
            well_s = now_s
        if now_s - well_s >= RATE_S or now_s - started_s >= wait_s:
            return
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


def _time_detector(predictor: Predictor, camera: LiveCamera) -> None:
    times_s = camera.detect_s
    with suppress(InputError):  # the camera's own row names a damaged picture
        while (newest := camera.feed.newest) and len(times_s) < TIMED_FRAMES:
            if len(times_s) >= TRIAL_FRAMES and sum(times_s) > TIMING_S:
                return
            time_detector(predictor, camera, *newest)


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
