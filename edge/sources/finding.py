"""Finds the pictures of a log's frames again. The log keeps none whole, but knows each by its content."""

import glob
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from edge.arrays import Floats, Image
from edge.errors import InputError
from edge.files.fingerprint import opening_key
from edge.geometry.pose import PosedFrame
from edge.inference.scaling import Size, scaled_size
from edge.log.observations import Survey
from edge.sources.card import find_recordings
from edge.sources.kept_frames import is_kept
from edge.sources.photos import ENOUGH, DecodedPhoto, PhotoHeader
from edge.telemetry.pose_csv import read_pose_csv

if TYPE_CHECKING:  # the decoder is slow to load
    from edge.sources.video import Video

SAME_MOMENT_S = 0.002  # a kept frame's time is written to the millisecond


def recording_place(log: Path, name: str, survey: Survey) -> Path | None:
    """Where the survey's recording was, or else the same name beside the log. `name` is `surveys.source`."""
    places = Path(survey.details.get("path") or name), log.parent / name, log.parent / Path(name).name
    return None if survey.details.get("live") else next(filter(os.path.exists, places), None)


class PictureFinder:
    """Knows the photos and videos in some places by their keys. One video is open at a time."""

    def __init__(self) -> None:
        self._searched: set[Path] = set()
        self._photos: dict[str, PhotoHeader] = {}
        self._named: dict[str, PhotoHeader] = {}
        self._kept: list[tuple[str, Floats, Sequence[PhotoHeader | None]]] = []
        """For each folder of kept frames: its camera's name, and each row's time and photo."""
        self._videos: dict[str, Path] = {}
        self._video: Video | None = None

    def search(self, place: Path) -> None:
        if place in self._searched:
            return
        self._searched.add(place)
        for recording in find_recordings(place).recordings:
            named = {photo.path.name: photo for photo in recording.photos}
            self._photos |= {photo.key: photo for photo in recording.photos}
            self._named |= named
            if not recording.photos:
                # A log names only a video's first chapter, and the others lie beside it.
                beside = place.parent.glob(f"[!.]*{glob.escape(place.suffix)}") if place.is_file() else ()
                paths = filter(Path.is_file, (*beside, *recording.files))
                self._videos |= {opening_key(path): path for path in paths}
            elif is_kept(recording.path):
                table = read_pose_csv(recording.path / "poses.csv")
                camera_name = recording.path.name.partition("-")[2]
                self._kept.append((camera_name, table.track.time_s, [*map(named.get, table.images)]))

    def has(self, frame: PosedFrame) -> bool:
        return frame.key.partition(":")[0] in self._videos or self.photo(frame) is not None

    def image(self, frame: PosedFrame, side_px: int) -> Image | Callable[[], Image]:
        """Of a frame that it has, no larger than this. A photo comes as a job for any thread."""
        own = _size(frame)
        size = min(scaled_size(own, side_px / max(own)), own)
        if photo := self.photo(frame):
            return partial(_decoded, photo, size)
        from edge.sources.video import Video

        key, _, second = frame.key.partition(":")
        if self._video is None or self._video.path != self._videos[key]:
            self.close()
            self._video = Video(self._videos[key])
        apart_s = abs(self._video.times_s - float(second))
        if apart_s.min() > SAME_MOMENT_S:
            raise InputError(self._video.path, "is shorter than the video that was surveyed")
        return self._video.read(int(apart_s.argmin())).colour(size)

    def photo(self, frame: PosedFrame) -> PhotoHeader | None:
        """A live frame's key is not from its content: it is known by its time, or a watched file's name."""
        key, _, count = frame.key.partition(":")
        if not count.isdecimal():
            return self._photos.get(key)
        for camera_name, times_s, photos in self._kept:
            apart_s = abs(times_s - (frame.pose.time_s or 0))
            if camera_name == frame.camera_name and apart_s.min() < SAME_MOMENT_S:
                return photos[int(apart_s.argmin())]
        photo = self._named.get(frame.name)
        return photo if photo and photo.size == _size(frame) else None

    def close(self) -> None:
        if self._video:
            self._video.release()


def _size(frame: PosedFrame) -> Size:
    assert frame.camera
    return frame.camera.width, frame.camera.height


def _decoded(photo: PhotoHeader, size: Size) -> Image:
    return DecodedPhoto(photo.path, photo.size, round(size[0] / ENOUGH)).colour(size)
