"""Reading unit.toml, which holds everything about a unit so that a run needs no options."""

import ipaddress
import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, SecretStr, ValidationError, model_validator

from edge.errors import InputError, TreeScoutError, first_fault
from edge.files.toml import parse_toml, read_toml_text
from edge.inference.model_folder import BUNDLED_NAMES
from edge.settings import MOSAIC_OPTIONS, Settings
from edge.sources.live_config import (
    STRICT,
    CameraConfig,
    LiveConfig,
    misplaced_camera,
    refuse_misplaced_camera,
)

TOKEN = re.compile(r"[A-Za-z0-9._~-]{12,200}")  # too long to guess, and the same in a URL and a cookie
GIVE_UP_S = 30.0  # for a source typed as an option: longer than a camera takes to start its stream
PATH_KEYS = ("log", "keep_frames", "camera", "terrain", "model")
WORD_KEYS = ("mounting", "provider", "format", "season", "sensitivity")
OWN_SETTINGS = ("camera", "pitch", "facing", "fov", "clock_offset")  # each camera can have these for itself


class StatusConfig(BaseModel):
    """Where the unit serves its page."""

    model_config = STRICT

    host: str = "127.0.0.1"
    port: int = Field(default=8765, ge=0, lt=2**16)
    """0 for no page."""
    token: SecretStr | None = None

    @property
    def loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @model_validator(mode="after")
    def _check_token(self) -> "StatusConfig":
        if self.token is not None and not TOKEN.fullmatch(self.token.get_secret_value()):
            raise ValueError("its token should be 12 to 200 characters: letters, digits and . _ ~ -")
        if self.port and self.token is None and not self.loopback:
            raise ValueError(f"other devices could open the page on {self.host}, so it needs a token")
        return self


class UnitConfig(LiveConfig):
    """A live survey's sources, and what the unit does with its results."""

    log: Path = Path("survey.db")
    keep_frames: Path | None = None
    announce: bool = True
    """Whether the pilot is told of dead and damaged trees."""
    give_up_s: float | None = Field(default=None, gt=0)
    """A run ends if a source has not worked this long after the start. With None, it waits for ever."""
    status: StatusConfig = StatusConfig()


UNIT_KEYS = {*UnitConfig.model_fields, *Settings.model_fields} - {"settings"}
CAMERA_KEYS = {*CameraConfig.model_fields, *OWN_SETTINGS} - {"settings"}


def unit_config(path: Path | None, **options: object) -> UnitConfig:
    """Reads the file, if any. Options that are not None override it, and `source` replaces its cameras."""
    given = {key: value for key, value in options.items() if value is not None}
    refuse_misplaced_camera(given)
    table = read_unit_table(path) if path else {}
    if "source" in given:
        table.pop("cameras", None)
        table.setdefault("give_up_s", GIVE_UP_S)
    try:
        return _validated(table | given, given)
    except ValueError as error:
        fault = first_fault(error) if isinstance(error, ValidationError) else str(error)
        fault = fault.replace("settings.", "").removeprefix("cameras..")
        key, _, cause = fault.partition(": ")
        if path and key not in given:
            raise InputError(path, fault) from None
        option = "SOURCE" if key == "source" else f"--{key.replace('_', '-')}"
        raise TreeScoutError(f"{option}: {cause}") from None  # pydantic's own error would repeat a password


def read_unit_table(path: Path) -> dict[str, Any]:
    """The file's keys and values, not yet validated. Relative paths are taken from the file's folder."""
    table = parse_toml(path, read_toml_text(path))
    if key := misplaced_camera(table):
        raise InputError(path, f"{key}: a camera's address belongs under the key source")
    table = _normalised(table, path)
    if "cameras" in table:
        table["cameras"] = {name: _normalised(own, path) for name, own in table["cameras"].items()}
    return table


def _normalised(table: dict[str, Any], path: Path) -> dict[str, Any]:
    """Strips spaces, lowers the case of keywords, splits sizes and makes paths absolute."""

    def absolute_path(text: str) -> Path:
        return path.absolute().parent / os.path.expanduser(text.strip())  # noqa: PTH111 - Path's can raise

    for key, value in table.items():
        if not isinstance(value, str):
            continue
        value = table[key] = value.strip()
        if key in WORD_KEYS or (key == "model" and value.lower() in BUNDLED_NAMES):
            table[key] = value.lower()
        elif key == "size":
            table[key] = re.split("[xX×,]", value)
        elif key in PATH_KEYS and not value:
            raise InputError(path, f"{key}: is empty. Give a path, or take the line out")
        elif key in PATH_KEYS:
            table[key] = str(absolute_path(value))
        elif key == "source" and value.lower().startswith("watch:"):
            table[key] = f"watch:{absolute_path(value.partition(':')[2])}"
    return table


def _validated(table: dict[str, Any], given: dict[str, object]) -> UnitConfig:
    """Sorts the flat keys into unit, camera and survey settings. `given` are those typed as options."""

    def pop_keys(keys: Any) -> dict[str, Any]:
        return {key: table.pop(key) for key in keys if key in table}

    _refuse_unknown(table, UNIT_KEYS | CAMERA_KEYS, "")
    if isinstance(table.get("status"), dict):
        _refuse_unknown(table["status"], set(StatusConfig.model_fields), "status.")
    for name, own in table.get("cameras", {}).items():
        _refuse_unknown(own, CAMERA_KEYS, f"cameras.{name}.")
    settings = pop_keys(Settings.model_fields.keys() - {"telemetry"})
    shared = pop_keys(CameraConfig.model_fields.keys() - {"settings"})
    if ("source" in shared) == bool(table.get("cameras")):
        raise ValueError("source: name one camera as source, or each as a table such as [cameras.left]")
    cameras = {}
    for name in table.get("cameras", ()):
        if not re.fullmatch(r"[\w-]{1,40}", name):
            raise ValueError(f"cameras: {name!r} should be a short name of letters, digits, _ and -")
    for name, own in (table.pop("cameras", None) or {"": {}}).items():
        lens = {key: own.pop(key) for key in OWN_SETTINGS if key in own}
        overriding = {key: given[key] for key in OWN_SETTINGS if key in given}
        cameras[name] = shared | own | {"settings": overridden(settings, lens, overriding)}
    unit = UnitConfig.model_validate(table | {"settings": settings, "cameras": cameras})
    for key in (*MOSAIC_OPTIONS, "area", "time_zone", "time_lapse"):
        if key in settings:
            raise ValueError(f"{key}: is only for recordings")
    if unit.telemetry is None and any(camera.source.kind != "watch" for camera in unit.cameras.values()):
        raise ValueError("telemetry: a live camera needs positions: gpsd://HOST:PORT or mavlink:ADDRESS")
    return unit


def overridden(*layers: dict[str, Any]) -> dict[str, Any]:
    """Merges settings, with later layers winning.

    A `fov` replaces the lens of a camera.toml, so a layer that names such a file drops any earlier `fov`.
    """
    settings: dict[str, Any] = {}
    for layer in layers:
        if "camera" in layer:
            settings.pop("fov", None)
        settings |= layer
    return settings


def _refuse_unknown(table: dict[str, Any], known: set[str], place: str) -> None:
    for key in table:
        if key in known:
            continue
        if key in UNIT_KEYS | CAMERA_KEYS:  # added at the end of the file
            raise ValueError(f"{place}{key}: belongs at the top of the file, above any [table]")
        if key in StatusConfig.model_fields:
            raise ValueError(f"{place}{key}: belongs under a line that reads [status]")
        guess = "".join(f". Is it {each}?" for each in get_close_matches(key, known, 1))
        raise ValueError(f"{place}{key}: no such key{guess}")
