"""What the readers of photos and of video share: their protocol, and the choice of lens and mount."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from edge.arrays import Mask
from edge.errors import InputError
from edge.geometry.camera import Camera, Rig, fitted_lens
from edge.inference.scaling import Size
from edge.log.summary import Skipped
from edge.settings import Settings
from edge.sources.frame import Picture
from edge.telemetry.attitude import on_airframe
from edge.telemetry.sync import CameraHints, SyncedPoses
from edge.telemetry.track import Track

NO_LENS = (
    "the lens is not recorded, or a digital zoom hides it: "
    "give --fov (degrees across the picture) or --camera camera.toml"
)
TRY_DETECT = "`treescout detect` finds trees in pictures without positions"


class FrameReader(Protocol):
    """A recording's readable frames, numbered in time order."""

    key: str
    track: Track
    """A row for each frame, with the clock offset applied."""
    is_intra: Mask
    """The frames that can be decoded by themselves: all photos, and a video's intra frames."""
    stills: bool
    """Photos, each taken on purpose, as against a video's stream."""
    lost: list[Skipped]
    """Source frames that have no number."""
    duration_s: float | None
    sidecars: list[Path]
    """The telemetry that was read."""
    joined: SyncedPoses
    """How that telemetry was matched to the frames."""
    speed_in_doubt: bool
    """It is a video that may be a time-lapse: only its playing speed spread its frames along the track."""
    odd_colour: str | None
    """Why its colours say nothing of health: it is "thermal", or "in flat colour"."""

    def frame_key(self, index: int) -> str: ...

    def name(self, index: int) -> str: ...

    def camera(self, index: int) -> Camera | None: ...

    def fault(self, indices: Mask, cause: str) -> list[tuple[int, str]]:
        """Counts of these frames, each with a line that names them and the cause."""
        ...

    def read(self, index: int, width: int) -> Picture:
        """Raises an InputError for damage. `width` is how wide the picture is likely to be wanted."""
        ...

    def read_elsewhere(self, index: int, width: int) -> Callable[[], Picture] | None:
        """`read` as a job for another thread; None for a frame that must be decoded in turn."""
        ...

    def close(self) -> None: ...


def chosen_lens(
    size: Size, quarter_turns: int, own: Camera | None, rig: Rig | None, settings: Settings
) -> Camera | None:
    """The lens for pictures of this size, whose tags give `own`.

    --fov and --camera come first. A camera.toml that was only found beside the pictures is used if they have
    no lens of their own, or if it is for exactly their size.
    """
    if rig:
        stated = rig.camera()
        lens = fitted_lens(stated, size, quarter_turns)
        if settings.fov is not None:
            return Camera.from_fov(*size, settings.fov).model_copy(update={"mount": stated.mount})
        if own is None or settings.camera or sorted(size) == sorted((stated.width, stated.height)):
            if lens is None:
                shapes = f"is for {stated.width}×{stated.height} pictures, but these are {size[0]}×{size[1]}"
                raise InputError(rig.path, f"{shapes}, another shape: give their own --camera, or --fov")
            return lens
    return own if settings.fov is None else Camera.from_fov(*size, settings.fov)


def mounted(source: Path, camera: Camera | None, settings: Settings) -> Camera | None:
    """The camera with its mount, where the logged angles are those of the airframe that it is fixed to."""
    if camera is None:
        return None
    mount = on_airframe(camera.mount, settings)
    if mount is None:
        cause = "its telemetry has the airframe's angles, and no gimbal's"
        raise InputError(source, f"{cause}: give the camera's tilt on the airframe as --pitch (-90 is down)")
    return camera.model_copy(update={"mount": mount})


def camera_hints(rig: Rig | None, settings: Settings) -> CameraHints:
    """What the user and camera.toml say of how the camera's clock relates to the telemetry's."""
    offset_s = (rig.camera().mount.clock_offset if rig else 0.0) + (settings.clock_offset or 0.0)
    zone_s = None if settings.time_zone is None else settings.time_zone * 3600
    return CameraHints(offset_s, settings.clock_offset is not None, zone_s, settings.facing or 0.0)
