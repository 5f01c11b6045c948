"""From the user's files to posed frames at a detector's scale."""

from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from edge.errors import InputError
from edge.frames.card import Take
from edge.frames.course import Course
from edge.frames.files import is_camera_file, lone_sidecar
from edge.frames.frame import Frame, Skipped
from edge.frames.mixed_card import own_settings
from edge.frames.playback import Logged, Playback, SceneScale
from edge.frames.reel import NO_LENS, TRY_DETECT
from edge.geometry.camera import Mount
from edge.geometry.camera_file import Rig, read_rig
from edge.inference.manifest import DetectorSpec, View
from edge.settings import Settings
from edge.telemetry.attitude import AERIAL_PITCH_DEG, NO_PITCH, axis_pitch_deg, completed, view_of
from edge.telemetry.clocks import in_utc

if TYPE_CHECKING:
    from edge.frames.photo_reel import PhotoReel
    from edge.frames.video_reel import VideoReel


@dataclass(frozen=True)
class Recording:
    key: str
    """From the content of the whole recording."""
    view: View
    total: int
    """Source frames, which the Frames and the counts of the Skipped add up to."""
    duration_s: float | None
    sidecars: list[Path]
    """The telemetry and camera files in use, whether given or found."""
    odd_colour: str | None
    """Why its colours say nothing of health: it is "thermal", or "in flat colour"."""
    notes: tuple[str, ...]
    faults: tuple[str, ...]
    _course: Course
    _unusable: list[Skipped]
    _every_frame: bool

    def frames(
        self, spec: DetectorSpec, logged: Logged, scene_scale: SceneScale | None = None
    ) -> Generator[Frame | Skipped, None, None]:
        """Those that cannot be used at all, and then the rest in time order.

        `logged` gives the Shot of a key that the log has. Such a frame is not decoded, but the choice of
        frames goes on as if it had been.
        """
        yield from self._unusable
        if len(self._course):
            yield from Playback(self._course, spec, self._every_frame, logged).frames(scene_scale)


def open_recording(take: Take, settings: Settings) -> Recording:
    """Every refusal happens here; later damage is only skipped."""
    settings, notes = _for_kept_frames(take, own_settings(take, settings))
    source, (reel, rig) = take.shown, _open_reel(take, settings)
    in_mount = {"pitch": None, "facing": None} if reel.joined.airframe else {}
    track = completed(in_utc(reel.track, settings.time_zone), settings.model_copy(update=in_mount))
    cameras = [reel.camera(n) for n in range(len(track))]
    has_lens = np.array([camera is not None for camera in cameras])
    mount = next((camera.mount for camera in cameras if camera), Mount())
    pitch_deg = axis_pitch_deg(track, mount)
    usable = track.placed
    if not usable.any():
        raise InputError(source, f"no frame has a position in {(reel.sidecars or [source])[0]}. {TRY_DETECT}")
    needed = (("no pitch", np.isfinite(pitch_deg), NO_PITCH), ("no lens", has_lens, NO_LENS))
    if lacking := [cause for _, has, cause in needed if not (has & usable).any()]:
        raise InputError(source, "; and ".join(lacking))
    view = view_of(pitch_deg[usable])
    unusable, usable = list(reel.lost), np.ones(len(track), bool)
    for reason, has, cause in (
        ("no position", track.placed, "no position"),
        *needed,
        ("no heading", np.isfinite(track.yaw_deg), "no yaw is recorded, and the camera does not travel"),
    ):
        if (usable & ~has).any():
            unusable += [Skipped(reason, count, fault) for count, fault in reel.fault(usable & ~has, cause)]
        usable &= has
    if not usable.any():
        raise InputError(source, f"no yaw is recorded, and the camera does not travel. {TRY_DETECT}")
    if view == "aerial" and (level := usable & (pitch_deg >= AERIAL_PITCH_DEG)).any():
        unusable.append(Skipped("not looking down", int(level.sum())))
        usable &= ~level
    course = Course.of(reel, np.flatnonzero(usable), track.take(usable), view == "aerial")
    total = len(track) + sum(skipped.count for skipped in reel.lost)
    sidecars = reel.sidecars + ([rig.path] if rig else [])
    told = reel.odd_colour, reel.joined.notes + notes, reel.joined.faults
    return Recording(
        reel.key, view, total, reel.duration_s, sidecars, *told, course, unusable, settings.every_frame
    )


def _for_kept_frames(take: Take, settings: Settings) -> tuple[Settings, tuple[str, ...]]:
    """On an airframe the live run's --pitch is in the kept mount, and would be applied twice."""
    if settings.pitch is None or settings.camera or not take.stills:
        return settings, ()
    from edge.live.keeping import is_kept

    if not is_kept(take.path):
        return settings, ()
    note = "kept frames have their own angles, so --pitch was not used. It counts with --camera"
    return settings.model_copy(update={"pitch": None}), (note,)


def _open_reel(take: Take, settings: Settings) -> tuple["PhotoReel | VideoReel", Rig | None]:
    """Each kind imports its own decoder, which takes a noticeable part of a short survey's time."""
    for given in (settings.telemetry, settings.camera):
        if given and not given.is_file():
            raise InputError(given, "no such file")
    camera_file = settings.camera
    if camera_file is None and settings.fov is None:
        camera_file = lone_sidecar(take.path, is_camera_file, take.root)
    rig = read_rig(camera_file) if camera_file else None
    if take.stills:
        from edge.frames.photo_reel import PhotoReel

        return PhotoReel(take, rig, settings), rig
    from edge.frames.video_reel import VideoReel

    return VideoReel(take, rig, settings), rig
