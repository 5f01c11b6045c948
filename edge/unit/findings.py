"""Grades each part of a unit from a snapshot. `check` and the page of a running survey share every rule."""

import math
import statistics
import time
from collections import deque
from datetime import datetime, timezone

from edge.errors import InputError
from edge.geometry.geodesy import step_m
from edge.geometry.keyframes import STREET_STEP_M, aerial_step_m
from edge.geometry.pose import Pose, View
from edge.inference.scaling import Size
from edge.inference.usability import BLACK, SIDE_PX, picture_fault
from edge.log.database import Disk
from edge.sources.connection import RATE_WINDOW_S
from edge.sources.live_config import CameraConfig
from edge.sources.preparation import USUAL_DROP_M
from edge.sources.state import CameraState, FixState, Snapshot
from edge.unit.config import UnitConfig
from edge.unit.status import Finding, Grade

USUAL_SPEED_M_S = 8.0  # of a mapping drone, and of a van in town
SLOWEST_SPEED_M_S = 2.0  # nothing is surveyed more slowly
SPARE_STEPS = 1.5  # frames may be this much further apart than was meant before trees are lost
SLOWEST_STREAM_HZ = 2 / RATE_WINDOW_S  # a slower stream is failing, and its rate cannot be measured
WORST_ACCURACY_M, FEWEST_SATELLITES = 5.0, 6  # past these, neighbouring trees are mistaken for each other
UNREADABLE_WARNS_S = 120.0  # long enough for a pilot to glance at the page
CLOCK_AGREES_S = 2.0  # a system clock that is further from GPS time is mentioned
# At the usual speed: 70,000 trees an hour from the air, and a frame every 2 m of a street.
LOG_BYTES_H: dict[View, float] = {"aerial": 500e6, "street": 35e6}
JPEG_BYTES_PX = 0.4  # of foliage
USUAL_PIXELS = 1920 * 1080
FEWEST_HOURS, ENOUGH_HOURS = 0.5, 4.0  # one battery, and half a day

SILENT_INTERVALS, SILENT_S = 4, 15.0  # a tethered camera is late after both: a turn takes less
FIRST_PHOTO_S = 120.0  # the flight to a site is shorter
LANDED_S = 30.0  # at rest for this long, a series of photos is over
PHOTO_STEP_M = 5.0  # photos that are nearer were taken standing

NO_PHOTO = "No photo yet: take one"


class PhotoWatchdog:
    """Notices that a tethered camera has stopped, which its folder cannot tell from a pause. It does no I/O.

    Many cameras are triggered by distance, so a silence while hovering is only a warning.
    """

    def __init__(self, aerial: bool, has_receiver: bool) -> None:
        self._aerial, self._has_receiver = aerial, has_receiver
        self._photos = 0
        self._photo_pose: Pose | None = None
        self._moved_between_photos = self._in_series = False
        self._intervals_s: deque[float] = deque(maxlen=9)
        self._moving_s = self._underway_s = 0.0
        """Since the last photo. A drone that hovers is underway too."""
        self._resting_s = 0.0
        self._updated_s: float | None = None

    def update(self, camera: CameraState, fix: FixState, now_s: float) -> None:
        """Call it about twice a second."""
        passed_s, self._updated_s = now_s - (self._updated_s or now_s), now_s
        new_photos, self._photos = camera.frames - self._photos, camera.frames
        if new_photos:
            self._moved_between_photos = _apart_m(self._photo_pose, camera.pose) > PHOTO_STEP_M
            self._photo_pose = camera.pose
        moving = self._is_moving(fix)
        underway = moving or (self._aerial and fix.airborne)
        self._moving_s += passed_s * moving
        self._underway_s += passed_s * underway
        self._resting_s = 0.0 if underway else self._resting_s + passed_s
        if new_photos and self._in_series:
            self._intervals_s.append(self._underway_s / new_photos)
        if new_photos or self._resting_s > LANDED_S:
            self._in_series, self._moving_s, self._underway_s = underway, 0.0, 0.0

    def _is_moving(self, fix: FixState) -> bool:
        """Without a receiver, the unit is taken to go on as it did at the last photo."""
        if self._has_receiver:
            return fix.moving
        if self._aerial and fix.pose and fix.pose.height_m is not None:
            return fix.airborne
        return self._moved_between_photos

    @property
    def grade(self) -> Grade:
        intervals_s = self._intervals_s.copy()  # another thread updates it
        late_s, dead_s = SILENT_S, FIRST_PHOTO_S
        if self._in_series and intervals_s:
            late_s = dead_s = max(SILENT_INTERVALS * statistics.median(intervals_s), SILENT_S)
        if self._moving_s > dead_s:
            return "no-go"
        return "warn" if self._underway_s > late_s else "go"


def _apart_m(before: Pose | None, after: Pose | None) -> float:
    if before is None or after is None:
        return 0.0
    return math.hypot(*step_m(before.latitude, before.longitude, after.latitude, after.longitude))


def source_findings(
    config: UnitConfig, view: View, now: Snapshot, watchdogs: dict[str, PhotoWatchdog] | None = None
) -> list[Finding]:
    """The rows for the cameras, the fix, the clock and the calibration."""
    return [
        *(_camera_finding(each, view, now.fix, (watchdogs or {}).get(each.name)) for each in now.cameras),
        _fix_finding(config, now),
        _clock_finding(config, now),
        *(_calibration_finding(each, config.cameras[each.name]) for each in now.cameras),
    ]


def _camera_finding(
    camera: CameraState, view: View, fix: FixState, watchdog: PhotoWatchdog | None
) -> Finding:
    topic = f"Camera {camera.name}".strip()
    grade, cause = _camera_grade(camera, view, fix, watchdog)
    if cause == NO_PHOTO:
        return Finding(topic, grade, f"{camera.source}: no photo yet. Take one", NO_PHOTO)
    text = camera.source + (f", {camera.size[0]}×{camera.size[1]}" if camera.size else "")
    if camera.unreadable:
        text += f", {camera.unreadable.count:,} unreadable"
    return Finding(topic, grade, f"{text}: {cause}" if cause else text, f"{topic}: {cause}")


def _camera_grade(
    camera: CameraState, view: View, fix: FixState, watchdog: PhotoWatchdog | None
) -> tuple[Grade, str]:
    """The worst that is wrong with a camera, and its cause."""
    if camera.fault:
        return "no-go", _without_source(camera)
    unreadable_s = time.monotonic() - camera.unreadable.arrived_s if camera.unreadable else math.inf
    if camera.unreadable and (camera.age_s is None or unreadable_s <= camera.age_s):  # and none good since
        return "no-go", camera.unreadable.cause
    if watchdog and watchdog.grade != "go":
        since = "yet" if camera.age_s is None else f"for {_duration(camera.age_s)}"
        return watchdog.grade, f"no photo {since}"
    if camera.size is None or camera.picture is None:
        return "warn", NO_PHOTO
    try:
        fault = picture_fault(camera.picture.colour(_judged_size(*camera.size)))
    except InputError as error:
        return "no-go", error.cause
    if fault == BLACK:
        return "no-go", fault
    just_above_the_ground = fix.standing and view == "aerial" and not camera.looks_ahead
    if fault and not just_above_the_ground:
        lasting = camera.last_detected is None or picture_fault(camera.last_detected.image)
        return "no-go" if lasting and not fix.standing else "warn", fault
    if camera.looks_ahead:
        return "go" if fix.standing else "warn", "not looking down, so its frames are not used"
    if camera.unreadable and unreadable_s < UNREADABLE_WARNS_S:
        return "warn", camera.unreadable.cause
    return "go", ""


def _without_source(camera: CameraState) -> str:
    return (camera.fault or "").removeprefix(f"{camera.name or camera.source}: ")


def _judged_size(width: int, height: int) -> Size:
    factor = min(SIDE_PX / math.sqrt(width * height), 1)
    return max(round(width * factor), 1), max(round(height * factor), 1)


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def _fix_finding(config: UnitConfig, now: Snapshot) -> Finding:
    fix, pose = now.fix, now.fix.pose
    if fix.fault:
        return Finding("Fix", "no-go", fix.fault, _fix_reason(fix))
    if pose is None:
        return Finding("Fix", "warn", f"none yet from {fix.source}", NO_PHOTO)
    text = f"{pose.latitude:.5f}, {pose.longitude:.5f}"
    if pose.accuracy_m:
        text += f", ±{pose.accuracy_m:.1f} m"
    if fix.satellites:
        text += f", {fix.satellites} satellites"
    if pose.yaw_deg is None:
        text += ", no heading until it moves"
    if config.telemetry is None:
        text += ", from the last photo"
    if (pose.accuracy_m or 0) > WORST_ACCURACY_M or 0 < (fix.satellites or 0) < FEWEST_SATELLITES:
        return Finding("Fix", "warn", f"{text}: poor, so wait", "GPS: the fix is poor")
    return Finding("Fix", "go", text)


def _fix_reason(fix: FixState) -> str:
    return f"GPS: {(fix.fault or '').removeprefix(f'{fix.source}: ')}"


def _clock_finding(config: UnitConfig, now: Snapshot) -> Finding:
    if config.telemetry is None:
        return Finding("Clock", "go", "each photo's own")
    if now.utc_s is None:
        reason = _fix_reason(now.fix) if now.fix.fault else "GPS: no time yet"
        return Finding("Clock", "no-go", f"no time yet from {config.telemetry}", reason)
    text = f"{datetime.fromtimestamp(now.utc_s, timezone.utc):%Y-%m-%d %H:%M:%S} UTC by GPS"
    if abs(now.utc_s - time.time()) > CLOCK_AGREES_S:
        text += ", unlike the system's"
    return Finding("Clock", "go", text)


def _calibration_finding(camera: CameraState, config: CameraConfig) -> Finding:
    topic, settings = f"Calibration {camera.name}".strip(), config.settings
    if camera.size and not camera.lens:
        reason = "No lens suits the camera's pictures"
        return Finding(topic, "no-go", reason.lower(), reason)
    if settings.fov is not None and settings.camera:
        return Finding(topic, "warn", f"fov replaces the lens in {settings.camera.name}: take fov out")
    if settings.fov is not None:
        text = f"only a field of view of {settings.fov:g}°: see `calibrate lens`"
        return Finding(topic, "warn", text, "The lens is not calibrated")
    return Finding(topic, "go", settings.camera.name if settings.camera else "from the photos' tags")


def provider_finding(config: UnitConfig, description: str, gpu: str | None) -> Finding:
    """Warns of a GPU that is not in use. `description` starts with words such as "INT8 on cpu"."""
    if gpu and config.settings.provider == "auto" and description.split(";")[0].endswith("cpu"):
        reason = f"The {gpu} is not being used"
        return Finding("Provider", "warn", f"{description}. {reason}", reason)
    return Finding("Provider", "go", description)


def rate_finding(config: UnitConfig, view: View, now: Snapshot) -> Finding:
    """The fastest speed that the cameras and the detector keep up with."""
    topic = "Frame rate"
    streams = [each for each in now.cameras if config.cameras[each.name].source.kind != "watch"]
    for camera in streams:
        if camera.fault and not camera.rate_hz:
            reason = f"{f'Camera {camera.name}'.strip()}: {_without_source(camera)}"
            return Finding(topic, "no-go", "not measured: a camera gives no frames", reason)
        if camera.rate_hz < SLOWEST_STREAM_HZ:
            return Finding(topic, "no-go", "a camera gives less than a frame a second")
    rates = {"camera": min(each.rate_hz for each in streams)} if streams else {}
    if detect_s := [each.detect_s for each in now.cameras if each.detect_s]:
        rates["detector"] = 1 / (statistics.mean(detect_s) * len(now.cameras))
    if not rates:
        return Finding(topic, "warn", "not measured: no photo yet", NO_PHOTO)
    top_m_s = min(rates.values()) * min(_step_m(camera, view, now.fix) for camera in now.cameras)
    measured = ", ".join(f"{part} {rate:.1f}/s" for part, rate in rates.items())
    if len(now.cameras) > 1:
        measured += " a camera"
    top = f"{top_m_s:.0f} m/s" if view == "aerial" else f"{top_m_s * 3.6:.0f} km/h"
    if top_m_s < max(USUAL_SPEED_M_S, (now.fix.speed_m_s or 0) / SPARE_STEPS):
        grade: Grade = "no-go" if top_m_s < SLOWEST_SPEED_M_S else "warn"
        return Finding(topic, grade, f"{measured}: enough for {top}", f"Frame rate: enough for only {top}")
    enough = "any speed" if top_m_s > 4 * USUAL_SPEED_M_S else top
    return Finding(topic, "go", f"{measured}: enough for {enough}")


def disk_findings(config: UnitConfig, view: View, now: Snapshot) -> list[Finding]:
    """The hours of disk space left. Kept frames stop before the log does, so they have a row of their own."""
    log_bytes_h = LOG_BYTES_H[view] * len(config.cameras)
    findings = [_hours_finding("Disk", Disk(config.log), log_bytes_h, "no-go")]
    if now.keeping_fault:
        findings.append(Finding("Kept frames", "warn", now.keeping_fault))
    elif config.keep_frames:
        frames_bytes_h = 0.0
        for camera in now.cameras:
            frames_h = 3600 * USUAL_SPEED_M_S / _step_m(camera, view, now.fix)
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


def _step_m(camera: CameraState, view: View, fix: FixState) -> float:
    """The distance between the frames that a survey uses. It grows with a drone's height."""
    if view != "aerial":
        return STREET_STEP_M
    drop_m = max(USUAL_DROP_M, fix.pose.height_m or 0) if fix.pose else USUAL_DROP_M
    return aerial_step_m(camera.lens, drop_m) if camera.lens else drop_m / 6
