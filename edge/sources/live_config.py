"""The addresses of live cameras and receivers, and the settings of each camera.

An address may hold a password. Its `str` never does, so that it can go into messages and logs.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, PlainValidator

from edge.addresses import holds_camera, host_only
from edge.errors import TreeScoutError
from edge.settings import Settings

GPSD_PORT = 2947
CAMERA_FORMS = "rtsp://…, /dev/video0, gst:PIPELINE or watch:FOLDER"
TELEMETRY_FORMS = "gpsd://HOST:PORT or mavlink:ADDRESS"
MAVLINK_FORMS = "udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT or a serial port such as /dev/ttyAMA0,57600"
MOST_CAMERAS = 16
STRICT = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_MAVLINK_NETWORK = re.compile(
    r"(?:(?:udp|udpin|udpout|udpbcast|mcast|tcp|tcpin):|(?!udp|tcp|mcast))[^:/\s]+:([0-9]{1,5})"
)
_MAVLINK_SERIAL = re.compile(r"(?:/[^,]+|COM[0-9]+)(?:,[1-9][0-9]{2,6})?", re.IGNORECASE)


@dataclass(frozen=True)
class CameraAddress:
    kind: Literal["rtsp", "v4l2", "gst", "watch"]
    target: str = field(repr=False)

    def __str__(self) -> str:
        """Safe to show."""
        if self.kind == "rtsp":
            return host_only(self.target)
        if self.kind == "gst":
            return f"gst:{re.split(r'[^a-zA-Z0-9_-]', self.target)[0]}"
        return f"watch:{self.target}" if self.kind == "watch" else self.target


@dataclass(frozen=True)
class TelemetryAddress:
    kind: Literal["gpsd", "mavlink"]
    target: str
    """gpsd's host, or a pymavlink address."""
    port: int = GPSD_PORT

    def __str__(self) -> str:
        return f"gpsd://{self.target}:{self.port}" if self.kind == "gpsd" else f"mavlink:{self.target}"


def is_live(source: object, telemetry: object = None) -> bool:
    """Whether `run` was given a live camera or receiver, rather than recorded files."""
    camera = str(source or "").lower()
    named = camera.startswith(("/dev/video", "/dev/v4l/", "gst:", "watch:", "rtsp:", "rtsps:"))
    return named or bool(_URL.match(camera)) or str(telemetry).lower().startswith(("gpsd:", "mavlink:"))


def misplaced_camera(table: Mapping[str, object]) -> str | None:
    """The key, if any, under which a camera's address stands although only `source` takes one."""
    for key, value in table.items():
        if isinstance(value, dict):
            if inner := misplaced_camera(value):
                return f"{key}.{inner}"
        elif key != "source" and holds_camera(value):
            return key
    return None


def refuse_misplaced_camera(options: Mapping[str, object]) -> None:
    if key := misplaced_camera(options):
        raise TreeScoutError(f"--{key.replace('_', '-')}: a camera's address belongs first, as SOURCE")


def camera_address(text: str) -> CameraAddress:
    """The ValueError for a bad address does not repeat it, because it may hold a password."""
    prefix, _, rest = text.strip().partition(":")
    prefix = prefix.lower()
    if prefix in ("rtsp", "rtsps") and rest.startswith("//") and rest[2:]:
        return CameraAddress("rtsp", f"{prefix}:{rest}")
    if prefix == "watch" and holds_camera(rest):
        raise ValueError("after watch: comes a folder")
    if prefix in ("gst", "watch") and rest.strip():
        return CameraAddress("gst" if prefix == "gst" else "watch", rest.strip())
    if text.startswith("/dev/"):
        return CameraAddress("v4l2", text)
    if " ! " in text:
        return CameraAddress("gst", text.strip())
    if os.path.isdir(text):  # noqa: PTH112 - Path raises for a name that is too long
        return CameraAddress("watch", text)
    raise ValueError(f"a live camera is {CAMERA_FORMS}")


def telemetry_address(text: str) -> TelemetryAddress:
    prefix, _, rest = text.strip().partition(":")
    if prefix.lower() == "gpsd" and (rest.startswith("//") or not rest):
        url = urlsplit(text.strip())
        return TelemetryAddress("gpsd", url.hostname or "127.0.0.1", url.port or GPSD_PORT)
    if prefix.lower() != "mavlink":
        raise ValueError(f"a live camera needs live positions: {TELEMETRY_FORMS}")
    rest = rest.removeprefix("//")
    network = _MAVLINK_NETWORK.fullmatch(rest)
    if not (0 < int(network[1]) < 2**16 if network else _MAVLINK_SERIAL.fullmatch(rest)):
        raise ValueError(f"after mavlink: comes {MAVLINK_FORMS}")
    return TelemetryAddress("mavlink", rest)


class CameraConfig(BaseModel):
    """One live camera: where it is, how it is mounted, and which video mode to ask for."""

    model_config = STRICT

    source: Annotated[CameraAddress, PlainValidator(lambda text: camera_address(str(text)))]
    settings: Settings
    """The unit's, with this camera's own `camera`, `pitch`, `facing`, `fov` and `clock_offset`."""
    mounting: Literal["auto", "gimbal", "airframe", "level"] = "auto"
    """Under MAVLink, whose angles the camera follows."""
    size: tuple[Annotated[int, Field(gt=0)], Annotated[int, Field(gt=0)]] | None = None
    rate: float | None = Field(default=None, gt=0)
    format: str | None = None
    """`size`, `rate` and `format` are requested from a V4L2 device."""


class LiveConfig(BaseModel):
    """The cameras of a live survey, and the receiver that gives their positions."""

    model_config = STRICT

    settings: Settings
    cameras: dict[str, CameraConfig] = Field(max_length=MOST_CAMERAS)
    """By name. A lone camera that was given none has the empty name."""
    telemetry: (
        Annotated[TelemetryAddress, PlainValidator(lambda text: telemetry_address(str(text)))] | None
    ) = None
