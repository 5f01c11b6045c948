"""Logged frames as they would have been logged with other cameras."""

from collections.abc import Sequence
from dataclasses import replace

from edge.errors import InputError
from edge.frames.frame import Shot
from edge.geometry.camera import Camera
from edge.geometry.camera_file import Rig
from edge.geometry.lens_fitting import fitted
from edge.telemetry.clocks import shifted_shots


def recalibrated(shots: Sequence[Shot], rig: Rig) -> list[Shot]:
    """For shots that have cameras. Their poses move by the change in each camera's clock offset."""
    cameras: dict[tuple[str, Camera | None], Camera] = {}
    shift_s: dict[str, float] = {}
    for name, old in {(shot.camera_name, shot.camera) for shot in shots}:
        assert old is not None
        given = rig.camera(name)
        new = fitted(given, (old.width, old.height), 0)
        if new is None:
            sizes = f"{given.width}×{given.height} pictures, not the log's {old.width}×{old.height}"
            raise InputError(rig.path, f"is for {sizes}")
        cameras[name, old] = new
        shift_s[name] = new.mount.clock_offset - old.mount.clock_offset
    return shifted_shots(
        [replace(shot, camera=cameras[shot.camera_name, shot.camera]) for shot in shots], shift_s
    )
