"""camera.toml: one camera at the top level, and a rig's as `[cameras.NAME]` tables that add to it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli
from pydantic import ValidationError

from edge.errors import InputError, first_fault
from edge.geometry.camera import Camera

MAX_FILE_BYTES = 1_000_000  # a rig of twenty cameras takes 5 kB


@dataclass(frozen=True)
class Rig:
    """The cameras of one camera.toml. The top level's is named by the empty string."""

    path: Path
    cameras: dict[str, Camera]

    def camera(self, name: str = "") -> Camera:
        if name in self.cameras:
            return self.cameras[name]
        if len(self.cameras) == 1 and (not name or "" in self.cameras):
            return next(iter(self.cameras.values()))
        wanted = f"no camera named {name!r}" if name else "no camera at its top level"
        raise InputError(self.path, f"{wanted}; it has {', '.join(filter(None, self.cameras))}")


def read_rig(path: Path) -> Rig:
    return parse_rig(path, read_camera_text(path))


def read_camera_text(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(path, f"not a camera file: it is larger than {MAX_FILE_BYTES:,} bytes")
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(path, f"not valid TOML in UTF-8: {error}") from error


def parse_rig(path: Path, text: str) -> Rig:
    try:
        shared = _lower_keys(path, tomli.loads(text))
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise InputError(path, f"not valid TOML: {error}") from error
    named = shared.pop("cameras", {})
    if not isinstance(named, dict) or not all(isinstance(own, dict) for own in named.values()):
        raise InputError(path, "cameras: write each as a table, such as [cameras.left]")
    tables = {name: _added(shared, _lower_keys(path, own)) for name, own in named.items()} or {"": shared}
    return Rig(path, {name: _camera(path, name, table) for name, table in tables.items()})


def _lower_keys(path: Path, table: dict[str, Any]) -> dict[str, Any]:
    lowered: dict[str, Any] = {}
    for key, value in table.items():
        if key.lower() in lowered:
            raise InputError(path, f"{key.lower()}: given twice, in different capitals")
        is_mount = key.lower() == "mount" and isinstance(value, dict)
        lowered[key.lower()] = _lower_keys(path, value) if is_mount else value
    return lowered


def _added(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A camera that sets its own yaw keeps the rig's lever arm and clock offset."""
    table = shared | own
    if isinstance(shared.get("mount"), dict) and isinstance(own.get("mount"), dict):
        table["mount"] = shared["mount"] | own["mount"]
    return table


def _camera(path: Path, name: str, table: dict[str, Any]) -> Camera:
    try:
        return Camera.model_validate(table)
    except ValidationError as error:
        raise InputError(path, f"{f'cameras.{name}.' if name else ''}{first_fault(error)}") from error
