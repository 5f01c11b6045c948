"""The page that a running unit serves. It only reads, and works only while somebody is looking at it."""

import platform
import re
import threading
import time
from collections.abc import Callable, Hashable
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any, Generic, TypeVar

import cv2
import numpy as np

from edge.errors import InputError
from edge.inference.providers import find_gpu
from edge.inference.scaling import resized
from edge.log.database import reading
from edge.log.trees import health_counts
from edge.sources.state import CameraState, Snapshot
from edge.unit import findings, paths
from edge.unit.config import UnitConfig
from edge.unit.route import RouteRecorder
from edge.unit.status import Finding, Report, RunningUnit, settings_digest
from edge.unit.status_map import FootprintCache, blank_map, draw_map
from edge.unit.web import Endpoint, Request, Response, as_json, as_text, static

FILES = Path(__file__).with_name("page")
PICTURE_PX, PICTURE_QUALITY = 800, 70  # twice a phone's width, in about 80 kB
BOX_BGR = (0, 255, 255)
STALLED_S = 5.0  # the loop finishes several passes a second, even with nothing to do
WORK_SHARE = 0.05  # of the time that each cached value may take to make
LONGEST_CACHE_S = 15.0  # so that a large log on a small computer still gets a map that moves
STARTING = Finding("Survey", "no-go", "still starting", "Still starting")

T = TypeVar("T")


class ThrottledCache(Generic[T]):
    """Keeps costly work to a small share of the time, however many phones ask and however often.

    One thread at a time makes a value. Meanwhile, and for a while afterwards, others get the last one.
    """

    def __init__(self, shortest_s: float) -> None:
        self._shortest_s, self._lock = shortest_s, threading.Lock()
        self._made: dict[Hashable, tuple[T, float]] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if not self._lock.acquire(blocking=key not in self._made):
            return self._made[key][0]
        try:
            if key not in self._made or time.monotonic() >= self._made[key][1]:
                started_s = time.thread_time()
                value = make()
                keep_s = min((time.thread_time() - started_s) / WORK_SHARE, LONGEST_CACHE_S)
                self._made[key] = value, time.monotonic() + max(keep_s, self._shortest_s)
            return self._made[key][0]
        finally:
            self._lock.release()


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
        self._recorder, self._footprints = RouteRecorder(aerial=False), FootprintCache()
        self._reports: ThrottledCache[Report] = ThrottledCache(0.25)
        self._counts: ThrottledCache[dict[str, int] | None] = ThrottledCache(1.0)
        self._maps: ThrottledCache[str] = ThrottledCache(1.0)
        self._pictures: ThrottledCache[bytes | None] = ThrottledCache(0.5)

    def watch(self, unit: RunningUnit) -> None:
        self._config, self._identity["log"] = unit.config, str(unit.config.log.resolve())
        self._watchdogs = {
            name: findings.PhotoWatchdog(unit.view == "aerial", unit.config.telemetry is not None)
            for name, camera in unit.config.cameras.items()
            if camera.source.kind == "watch"
        }
        self._recorder, self._unit = RouteRecorder(unit.view == "aerial"), unit
        self.record_position()

    def record_position(self) -> None:
        """Adds the unit's present position to its route."""
        assert self._unit
        now, now_s = self._unit.snapshot(), time.monotonic()
        self._recorder.update(now, now_s)
        for camera in now.cameras:
            if watchdog := self._watchdogs.get(camera.name):
                watchdog.update(camera, now.fix, now_s)

    def stop(self, cause: str) -> None:
        self._stopped = cause

    def routes(self) -> dict[str, Endpoint]:
        return {
            "GET /": static(FILES / "index.html"),
            "GET /page.css": static(FILES / "page.css"),
            "GET /page.js": static(FILES / "page.js"),
            "GET /status.json": lambda _: as_json(self._report().model_dump()),
            "GET /frame.jpg": self._picture,
            "GET /map.svg": self._map,
        }

    def _report(self) -> Report:
        unit = self._unit
        if self._stopped:
            stopped = Finding("Survey", "no-go", f"stopped: {self._stopped}", f"Stopped: {self._stopped}")
            return Report(**self._identity, state="stopped", findings=[stopped])
        if unit is None:
            return Report(**self._identity, state="starting", findings=[STARTING])
        return self._reports.get(None, lambda: self._surveying(unit))

    def _surveying(self, unit: RunningUnit) -> Report:
        now, now_s, route = unit.snapshot(), time.monotonic(), self._recorder.route
        stalled_s = now_s - now.progress_s
        return Report(
            **self._identity,
            state="surveying",
            stalled=stalled_s > STALLED_S,
            findings=[self._survey_finding(stalled_s), *self._findings(unit, now)],
            cameras=[camera.name for camera in now.cameras],
            look_ages_s=[now_s - each.look.moment_s if each.look else None for each in now.cameras],
            trees=self._counts.get(None, self._count_trees),
            running_s=now_s - now.started_s,
            frames_used=sum(camera.used for camera in now.cameras),
            travelled_m=route.length_m,
            gaps=len(route.gaps),
            missed_m=route.missed_m,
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

    def _count_trees(self) -> dict[str, int] | None:
        try:
            with reading(self._config.log) as database:
                return {str(health): count for health, count in health_counts(database).items()}
        except InputError:  # the faults are still worth showing
            return None

    def _map(self, request: Request) -> Response:
        near, route = "near" in request.query, self._recorder.route

        def draw() -> str:
            with reading(self._config.log) as database:
                return draw_map(database, route, self._footprints, near)

        svg = self._maps.get(near, draw) if len(route.points) else blank_map("No position yet")
        return Response(svg.encode(), "image/svg+xml")

    def _picture(self, request: Request) -> Response:
        cameras = self._unit.snapshot().cameras if self._unit else ()
        name, live = request.query.get("camera"), "live" in request.query
        camera = next((camera for camera in cameras if name in (None, camera.name)), None)
        jpeg = camera and self._pictures.get((camera.name, live), lambda: _jpeg(camera, live))
        return Response(jpeg, "image/jpeg") if jpeg else as_text("No picture yet.", HTTPStatus.NOT_FOUND)


def _drive_is_mounted() -> bool:
    return paths.DRIVE.exists() and paths.DRIVE.stat().st_dev != paths.DRIVE.parent.stat().st_dev


@cache
def _gpu_name() -> str | None:
    gpu = find_gpu()
    return gpu.name if gpu else None


def _jpeg(camera: CameraState, live: bool) -> bytes | None:
    """The last frame that was used, with its boxes; or, with `live`, the newest frame, for aiming."""
    if camera.look and not live:
        height, width = camera.look.image.shape[:2]
        size = _picture_size(width, height)
        image = resized(camera.look.image, size).copy()
        boxes = np.rint(camera.look.xyxy * size[0] / width).astype(np.int32)
        corners = list(boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2))
        thickness = 3 if len(boxes) < 100 else 1
        cv2.polylines(image, corners, True, (0, 0, 0), thickness + 2)
        cv2.polylines(image, corners, True, BOX_BGR, thickness)
    elif camera.picture and camera.size:
        image = camera.picture.colour(_picture_size(*camera.size))
    else:
        return None
    return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, PICTURE_QUALITY))[1].tobytes()


def _picture_size(width: int, height: int) -> tuple[int, int]:
    scale = PICTURE_PX / max(width, height)
    return max(round(width * scale), 1), max(round(height * scale), 1)
