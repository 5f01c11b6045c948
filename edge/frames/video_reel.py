"""A video and its telemetry as a Reel."""

from collections.abc import Callable
from pathlib import Path

from edge.arrays import Mask
from edge.errors import InputError
from edge.frames.files import lone_sidecar, printable, sibling
from edge.frames.frame import Skipped
from edge.frames.picture import Picture
from edge.frames.reel import TRY_DETECT, chosen_lens
from edge.frames.video_file import Video
from edge.geometry.camera import Camera
from edge.geometry.camera_file import Rig
from edge.settings import Settings
from edge.telemetry.dji_srt import read_srt
from edge.telemetry.fingerprint import opening_key, sampled_key
from edge.telemetry.joining import video_poses
from edge.telemetry.pose_csv import is_pose_csv, read_pose_csv
from edge.telemetry.track import NoPositionError, Track


def find_telemetry(video: Path) -> Path | None:
    if subtitles := sibling(video, ".srt"):
        return subtitles
    table = sibling(video, ".csv")
    return table if table and is_pose_csv(table) else lone_sidecar(video, is_pose_csv)


def frame_poses(video: Video, telemetry: Path, offset_s: float = 0.0) -> Track:
    """A row for each frame."""
    if telemetry.suffix.lower() == ".srt":
        return read_srt(telemetry, video.created_s).at(video.times_s + offset_s)
    return video_poses(telemetry, read_pose_csv(telemetry).track, video.times_s, video.created_s, offset_s)


def lost_frames(video: Video) -> list[Skipped]:
    fault = f"{video.path}: truncated or damaged: {len(video)} of {len(video) + video.lost} frames remain"
    return [Skipped("unreadable", video.lost, fault)] if video.lost else []


class VideoReel:
    stills = False

    def __init__(self, source: Path, rig: Rig | None, settings: Settings) -> None:
        self._video = video = Video(source)
        telemetry = settings.telemetry or find_telemetry(source)
        if telemetry is None:
            cause = f"no positions: there is no {source.stem}.SRT beside it, nor a single pose CSV"
            raise InputError(source, f"{cause}: give --telemetry. {TRY_DETECT}")
        try:
            self.track = frame_poses(video, telemetry, rig.camera().mount.clock_offset if rig else 0.0)
        except NoPositionError as error:
            raise InputError(error.path, f"{error.cause}. {TRY_DETECT}") from error
        self._camera = chosen_lens(video.size, video.quarter_turns, None, rig, settings)
        self._opening_key = opening_key(source)
        self.key = sampled_key(source)
        self.cheap = video.is_key
        self.lost = lost_frames(video)
        self.duration_s: float | None = video.duration_s
        self.sidecars = [telemetry]

    def frame_key(self, index: int) -> str:
        return f"{self._opening_key}:{self._video.times_s[index]:.4f}"

    def name(self, index: int) -> str:
        return f"{printable(self._video.path.name)}@{self._video.times_s[index]:.3f}"

    def camera(self, index: int) -> Camera | None:
        return self._camera

    def fault(self, indices: Mask, cause: str) -> list[tuple[int, str]]:
        times_s = self._video.times_s[indices]
        frames = f"{len(times_s)} of its frames from {times_s[0]:.1f} s to {times_s[-1]:.1f} s"
        return [(len(times_s), f"{self._video.path}: {frames}: {cause}")]

    def read(self, index: int, width: int) -> Picture:
        return self._video.read(index)

    def read_elsewhere(self, index: int, width: int) -> Callable[[], Picture] | None:
        return self._video.read_elsewhere(index)

    def close(self) -> None:
        self._video.close()
