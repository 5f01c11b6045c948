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
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(path, f"not a camera file: it is larger than {MAX_FILE_BYTES:,} bytes")
    try:
        shared = _lower_keys(tomli.loads(path.read_text(encoding="utf-8-sig")))
    except (tomli.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(path, f"not valid TOML in UTF-8: {error}") from error
    named = shared.pop("cameras", {})
    if not isinstance(named, dict) or not all(isinstance(own, dict) for own in named.values()):
        raise InputError(path, "cameras: write each as a table, such as [cameras.left]")
    tables = {name: shared | _lower_keys(own) for name, own in named.items()} or {"": shared}
    return Rig(path, {name: _camera(path, name, table) for name, table in tables.items()})


def _lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    return {
        key.lower(): _lower_keys(value) if key.lower() == "mount" and isinstance(value, dict) else value
        for key, value in table.items()
    }


def _camera(path: Path, name: str, table: dict[str, Any]) -> Camera:
    try:
        return Camera.model_validate(table)
    except ValidationError as error:
        raise InputError(path, f"{f'cameras.{name}.' if name else ''}{first_fault(error)}") from error
