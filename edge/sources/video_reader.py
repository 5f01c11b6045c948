"""Reads a recording that is a video, in one file or in chapters."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge.arrays import Mask
from edge.errors import InputError
from edge.files.fingerprint import key_of, opening_key, sampled_key
from edge.geometry.camera import Camera, Rig
from edge.log.summary import UNREADABLE, Skipped
from edge.settings import Settings
from edge.sources.card import RecordingFiles, is_thermal_video
from edge.sources.frame import Picture
from edge.sources.media import printable
from edge.sources.photos import THERMAL
from edge.sources.reader import camera_hints, chosen_lens, mounted
from edge.sources.video import Video
from edge.sources.video_poses import VideoTelemetry, chapter_poses, find_telemetry, video_telemetry


def lost_frames(video: Video) -> list[Skipped]:
    """The frames that the header promises but the file lacks."""
    fault = f"{video.path}: truncated or damaged: {len(video)} of {len(video) + video.lost} frames remain"
    return [Skipped(UNREADABLE, video.lost, fault)] if video.lost else []


class VideoReader:
    """The frames of all the chapters, numbered as one video."""

    stills = False

    def __init__(self, recording: RecordingFiles, rig: Rig | None, settings: Settings) -> None:
        self.lost: list[Skipped] = []
        self._videos, logged = self._open_chapters(recording, settings)
        first, self._current = self._videos[0], 0
        self._starts = np.cumsum([0, *map(len, self._videos)])
        chapters = list(zip(self._videos, logged, strict=True))
        self.joined, self.sidecars = chapter_poses(
            recording, chapters, settings.telemetry, camera_hints(rig, settings)
        )
        self.track = self.joined.track
        self.speed_in_doubt = self.joined.unverified and first.clock.silent and first.clock.speed is None
        lens = chosen_lens(first.size, first.quarter_turns, logged[0].lens, rig, settings)
        self._camera = mounted(recording.path, lens, settings) if self.joined.airframe else lens
        self._opening_keys = [opening_key(video.path) for video in self._videos]
        keys = [sampled_key(video.path) for video in self._videos]
        self.key = keys[0] if len(keys) == 1 else key_of(key.encode() for key in keys)
        self.is_intra = np.concatenate([video.is_intra for video in self._videos])
        self.duration_s: float | None = sum(video.duration_s for video in self._videos) * (
            first.clock.speed or 1
        )
        flat = next((each.cues.flat_colour for each in logged if each.cues and each.cues.flat_colour), None)
        self.odd_colour = f"in flat colour ({flat})" if flat else None
        if is_thermal_video(recording.path):
            self.odd_colour = THERMAL

    def frame_key(self, index: int) -> str:
        chapter, frame = self._locate(index)
        return f"{self._opening_keys[chapter]}:{self._videos[chapter].times_s[frame]:.4f}"

    def name(self, index: int) -> str:
        chapter, frame = self._locate(index)
        video = self._videos[chapter]
        return f"{printable(video.path.name)}@{video.times_s[frame]:.3f}"

    def camera(self, index: int) -> Camera | None:
        return self._camera

    def fault(self, indices: Mask, cause: str) -> list[tuple[int, str]]:
        faults = []
        for video, own in zip(self._videos, np.split(indices, self._starts[1:-1]), strict=True):
            if len(times_s := video.times_s[own]):
                frames = f"{len(times_s)} of its frames from {times_s[0]:.1f} s to {times_s[-1]:.1f} s"
                faults.append((len(times_s), f"{video.path}: {frames}: {cause}"))
        return faults

    def read(self, index: int, width: int) -> Picture:
        video, frame = self._advance_to(index)
        return video.read(frame)

    def read_elsewhere(self, index: int, width: int) -> Callable[[], Picture] | None:
        video, frame = self._advance_to(index)
        return video.read_elsewhere(frame)

    def close(self) -> None:
        for video in self._videos:
            video.close()

    def _locate(self, index: int) -> tuple[int, int]:
        """A frame's chapter, and its number there."""
        chapter = int(self._starts.searchsorted(index, "right")) - 1
        return chapter, int(index - self._starts[chapter])

    def _advance_to(self, index: int) -> tuple[Video, int]:
        """The video and frame to read. Passed chapters free their decoders: a day's drive has hundreds."""
        chapter, frame = self._locate(index)
        for passed in self._videos[max(self._current - 1, 0) : max(chapter - 1, 0)]:
            passed.release()
        self._current = chapter
        return self._videos[chapter], frame

    def _open_chapters(
        self, recording: RecordingFiles, settings: Settings
    ) -> tuple[list[Video], list[VideoTelemetry]]:
        """Opens each chapter with its own telemetry. One that cannot be read is reported and left out."""
        videos: list[Video] = []
        logged, faults, given = [], [], settings.telemetry
        has_table = bool(given or find_telemetry(recording.path, recording.root))
        subtitles = given if given and given.suffix.lower() == ".srt" else None
        if subtitles and (len(recording.files) > 1 or recording.root.is_dir()):
            raise InputError(subtitles, "subtitles belong to one video: give that, not its folder")
        for path in recording.files:
            try:
                video = Video(path, hardware=settings.provider != "cpu")
                if videos and video.size != videos[0].size:
                    raise InputError(path, f"its pictures are not the size of {videos[0].path.name}'s")
                if settings.time_lapse:
                    video.clock = replace(video.clock, speed=settings.time_lapse)
                logged.append(_own_telemetry(video, subtitles, has_table, bool(given and not subtitles)))
            except InputError as error:
                faults.append(error)
                continue
            if videos:
                video.release()
            videos.append(video)
            self.lost += lost_frames(video)
        if not videos:
            raise faults[0]
        self.lost += [Skipped(UNREADABLE, fault=str(error)) for error in faults]
        return videos, logged


def _own_telemetry(video: Video, subtitles: Path | None, has_table: bool, optional: bool) -> VideoTelemetry:
    """It is `optional` where another device gives the poses, and then its faults do not matter."""
    try:
        return video_telemetry(video, subtitles, has_table)
    except InputError:
        if not optional:
            raise
        return VideoTelemetry(None, None)
