"""camera.toml: one camera at the top level, and a rig's as `[cameras.NAME]` tables that add to it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from edge.errors import InputError, first_fault
from edge.geometry.camera import Camera
from edge.toml_files import parse_toml, read_toml_text

SHORTEST_FOCAL = 0.04  # of the picture's width: 171° across a pinhole
LONGEST_ARM_M = 20.0  # an articulated bus: a larger number is in centimetres
CORNER = 0.05  # of the picture's sides: no lens has its axis this near two of them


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
    return parse_rig(path, read_toml_text(path))


def parse_rig(path: Path, text: str) -> Rig:
    shared = parse_toml(path, text)
    tables = {name: _added(shared, own) for name, own in shared.pop("cameras", {}).items()} or {"": shared}
    return Rig(path, {name: _camera(path, name, table) for name, table in tables.items()})


def _added(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A camera that sets its own yaw keeps the rig's lever arm and clock offset."""
    table = shared | own
    if isinstance(shared.get("mount"), dict) and isinstance(own.get("mount"), dict):
        table["mount"] = shared["mount"] | own["mount"]
    return table


def _camera(path: Path, name: str, table: dict[str, Any]) -> Camera:
    place = f"cameras.{name}." if name else ""
    if isinstance(table.get("model"), str):
        table = table | {"model": table["model"].strip().lower()}
    try:
        camera = Camera.model_validate(table)
    except ValidationError as error:
        raise InputError(path, f"{place}{first_fault(error)}") from error
    if cause := _wrong_units(camera):
        raise InputError(path, f"{place}{cause}")
    return camera


def _wrong_units(camera: Camera) -> str | None:
    """Data sheets give millimetres, and other programs shares of the picture or offsets from its middle."""
    if min(camera.fx, camera.fy) < SHORTEST_FOCAL * camera.width:
        return "fx and fy: too small. They are in pixels: focal length / sensor's width * picture's width"
    if min(abs(camera.cx / camera.width - 0.5), abs(camera.cy / camera.height - 0.5)) > 0.5 - CORNER:
        middle = f"{camera.width / 2:g} and {camera.height / 2:g}"
        return f"cx and cy: should be pixels from the top left corner, near {middle} for this size"
    if max(map(abs, camera.mount.lever_arm)) > LONGEST_ARM_M:
        return f"mount.lever_arm: should be in metres, up to {LONGEST_ARM_M:g}"
    return None
