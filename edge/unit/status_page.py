"""The page that a running unit serves. It only reads, and works only while somebody is looking at it."""

import platform
import re
import time
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edge import web_map
from edge.inference.providers import find_gpu
from edge.inference.scaling import resized
from edge.sources.state import CameraState, Snapshot
from edge.unit import findings, paths
from edge.unit.config import UnitConfig
from edge.unit.status import Finding, RunningUnit, StatusReport, settings_digest
from edge.unit.status_map import StatusMap
from edge.unit.throttling import ThrottledCache
from edge.unit.web import Endpoint, Request, Response, as_json, as_text, static

FILES = Path(__file__).with_name("page")
PICTURE_PX, PICTURE_QUALITY = 800, 70  # twice a phone's width, in about 80 kB
BOX_BGR = (0, 255, 255)
STALLED_S = 5.0  # the loop finishes several passes a second, even with nothing to do
STARTING = Finding("Survey", "no-go", "still starting", "Still starting")


class StatusPage:
    """The page's routes. It says "starting" until `watch` gives it a running unit."""

    def __init__(self, config: UnitConfig) -> None:
        self._config, log = config, str(config.log.resolve())
        self._identity: dict[str, Any] = {
            "unit": platform.node(),
            "log": log,
            "configured_log": log,
            "settings": settings_digest(config),
        }
        self._unit: RunningUnit | None = None
        self._stopped: str | None = None
        self._watchdogs: dict[str, findings.PhotoWatchdog] = {}
        self._map = StatusMap()
        self._reports: ThrottledCache[StatusReport] = ThrottledCache(0.25)
        self._pictures: ThrottledCache[tuple[bytes, float] | None] = ThrottledCache(0.5)

    def watch(self, unit: RunningUnit) -> None:
        self._config, self._identity["log"] = unit.config, str(unit.config.log.resolve())
        self._watchdogs = {
            name: findings.PhotoWatchdog(unit.view == "aerial", unit.config.telemetry is not None)
            for name, camera in unit.config.cameras.items()
            if camera.source.kind == "watch"
        }
        self._map.watch(unit)
        self._unit = unit

    def watch_cameras(self) -> None:
        assert self._unit
        now, now_s = self._unit.snapshot(), time.monotonic()
        for camera in now.cameras:
            if watchdog := self._watchdogs.get(camera.name):
                watchdog.update(camera, now.fix, now_s)

    def stop(self, cause: str) -> None:
        self._stopped = cause

    def routes(self) -> dict[str, Endpoint]:
        files = *web_map.SCRIPTS, web_map.STYLE, *FILES.glob("*.js"), FILES / "page.css"
        return {
            "GET /": static(FILES / "index.html"),
            **{f"GET /{file.name}": static(file) for file in files},
            "GET /status.json": lambda request: as_json(self._report("brief" in request.query).model_dump()),
            "GET /frame.jpg": self._picture,
            **self._map.routes(),
        }

    def _report(self, brief: bool) -> StatusReport:
        unit = self._unit
        if self._stopped:
            stopped = Finding("Survey", "no-go", f"stopped: {self._stopped}", f"Stopped: {self._stopped}")
            return StatusReport(**self._identity, state="stopped", findings=[stopped])
        if unit is None:
            return StatusReport(**self._identity, state="starting", findings=[STARTING])
        report = self._reports.get(None, lambda: self._surveying(unit))
        return report if brief else report.model_copy(update=self._map.figures())

    def _surveying(self, unit: RunningUnit) -> StatusReport:
        now, now_s = unit.snapshot(), time.monotonic()
        stalled_s = now_s - now.progress_s
        return StatusReport(
            **self._identity,
            state="surveying",
            stalled=stalled_s > STALLED_S,
            findings=[self._survey_finding(stalled_s), *self._findings(unit, now)],
            cameras=[camera.name for camera in now.cameras],
            look_ages_s=[
                now_s - each.last_detected.moment_s if each.last_detected else None for each in now.cameras
            ],
            position=now.fix.position,
            running_s=now_s - now.started_s,
            frames_used=sum(camera.used for camera in now.cameras),
            copying=_drive_is_mounted(),
        )

    def _findings(self, unit: RunningUnit, now: Snapshot) -> list[Finding]:
        # The description reads like "street (INT8 on cpu)".
        name, provider = re.split(r" \((?=\w+ on )|$", (now.model or "").removesuffix(")"), maxsplit=1)
        return [
            *findings.source_findings(self._config, unit.view, now, self._watchdogs),
            Finding("Model", "go", name),
            findings.provider_finding(self._config, provider, _gpu_name()),
            findings.rate_finding(self._config, unit.view, now),
            *findings.disk_findings(self._config, unit.view, now),
        ]

    def _survey_finding(self, stalled_s: float) -> Finding:
        if stalled_s > STALLED_S:
            return Finding("Survey", "no-go", f"stalled for {stalled_s:.0f} s")
        if self._identity["log"] != self._identity["configured_log"]:
            return Finding("Survey", "warn", f"its log is in use, so it writes to {self._config.log.name}")
        return Finding("Survey", "go", "running")

    def _picture(self, request: Request) -> Response:
        """The header Age says how many seconds ago it arrived."""
        cameras = self._unit.snapshot().cameras if self._unit else ()
        name, live = request.query.get("camera"), "live" in request.query
        camera = next((camera for camera in cameras if name in (None, camera.name)), None)
        if not (picture := camera and self._pictures.get((camera.name, live), lambda: _jpeg(camera, live))):
            return as_text("No picture yet.", HTTPStatus.NOT_FOUND)
        jpeg, moment_s = picture
        return Response(jpeg, "image/jpeg", headers={"Age": f"{max(time.monotonic() - moment_s, 0):.0f}"})


def _drive_is_mounted() -> bool:
    return paths.DRIVE.exists() and paths.DRIVE.stat().st_dev != paths.DRIVE.parent.stat().st_dev


@cache
def _gpu_name() -> str | None:
    gpu = find_gpu()
    return gpu.name if gpu else None


def _jpeg(camera: CameraState, live: bool) -> tuple[bytes, float] | None:
    """The last frame used with its boxes, or with `live` the newest frame, and its moment."""
    if camera.last_detected and not live:
        moment_s, (height, width) = camera.last_detected.moment_s, camera.last_detected.image.shape[:2]
        size = _picture_size(width, height)
        image = resized(camera.last_detected.image, size).copy()
        boxes = np.rint(camera.last_detected.xyxy * size[0] / width).astype(np.int32)
        corners = list(boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2))
        thickness = 3 if len(boxes) < 100 else 1
        cv2.polylines(image, corners, True, (0, 0, 0), thickness + 2)
        cv2.polylines(image, corners, True, BOX_BGR, thickness)
    elif camera.picture and camera.size:
        moment_s = time.monotonic() - (camera.age_s or 0)
        image = camera.picture.colour(_picture_size(*camera.size))
    else:
        return None
    return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, PICTURE_QUALITY))[1].tobytes(), moment_s


def _picture_size(width: int, height: int) -> tuple[int, int]:
    scale = PICTURE_PX / max(width, height)
    return max(round(width * scale), 1), max(round(height * scale), 1)
