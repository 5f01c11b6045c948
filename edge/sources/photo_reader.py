"""Reads a recording that is photos: finds each one's pose and lens, and puts them in time order."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from edge.arrays import Ints, Mask
from edge.errors import InputError
from edge.files.fingerprint import key_of
from edge.geometry.camera import Camera, Rig
from edge.log.summary import Skipped
from edge.settings import Settings
from edge.sources.card import NAME_THE_MOSAIC, RecordingFiles
from edge.sources.frame import Picture
from edge.sources.media import CORRECTED_POSES, lone_telemetry
from edge.sources.photos import DecodedPhoto, PhotoHeader
from edge.sources.reader import TRY_DETECT, camera_hints, chosen_lens, mounted
from edge.telemetry.clocks import shifted_track
from edge.telemetry.formats import read_telemetry
from edge.telemetry.photos import photos_track
from edge.telemetry.sync import CameraHints, SyncedPoses, photo_poses
from edge.telemetry.track import Track


class PhotoReader:
    """The photos of one flight or drive, numbered in time order, without any copies."""

    stills = True
    speed_in_doubt = False

    def __init__(self, recording: RecordingFiles, rig: Rig | None, settings: Settings) -> None:
        self.joined, self.sidecars = _find_poses(recording, camera_hints(rig, settings), settings.telemetry)
        order = _distinct_in_time_order(recording.photos, self.joined.track)
        self._photos: list[PhotoHeader] = [recording.photos[n] for n in order]
        self.track = self.joined.track.take(order)
        self._cameras = _cameras(self._photos, rig, settings)
        if self.joined.airframe:
            self._cameras = [mounted(recording.shown, camera, settings) for camera in self._cameras]

        copies = len(recording.photos) - len(order)
        self.lost = [Skipped("a copy of another photo", copies)] if copies else []
        self.odd_colour = recording.photos[0].band
        self.key = key_of(key.encode() for key in sorted(photo.key for photo in self._photos))
        self.is_intra = np.ones(len(order), bool)
        times_s = self.track.time_s[np.isfinite(self.track.time_s)]
        self.duration_s = (float(np.ptp(times_s)) or None) if len(times_s) else None

    def frame_key(self, index: int) -> str:
        return self._photos[index].key

    def name(self, index: int) -> str:
        return self._photos[index].name

    def camera(self, index: int) -> Camera | None:
        return self._cameras[index]

    def fault(self, indices: Mask, cause: str) -> list[tuple[int, str]]:
        return [(1, f"{self._photos[n].path}: {cause}") for n in np.flatnonzero(indices)]

    def read(self, index: int, width: int) -> Picture:
        return DecodedPhoto(self._photos[index].path, self._photos[index].size, width)

    def read_elsewhere(self, index: int, width: int) -> Callable[[], Picture]:
        return partial(self.read, index, width)

    def close(self) -> None:
        """No file stays open between photos."""


def _find_poses(
    recording: RecordingFiles, hints: CameraHints, given: Path | None
) -> tuple[SyncedPoses, list[Path]]:
    """A pose for each photo, and the telemetry file that was read for them, if any.

    In order of precedence: the given file, corrected poses, the photos' tags, and a telemetry file nearby.
    """
    tagged = photos_track([photo.pose for photo in recording.photos])
    corrected = recording.path / CORRECTED_POSES
    if given:
        table = given
    elif corrected.is_file():
        table = corrected
    elif tagged.placed.any():
        return SyncedPoses(shifted_track(tagged, hints.offset_s)), []
    else:
        table = _telemetry_nearby(recording)
    names = [photo.name for photo in recording.photos]
    hints = replace(hints, others_s=recording.times_on_same_clock(recording.rivals(table, given=True)))
    return photo_poses(table, read_telemetry(table), names, tagged, hints, recording.other_photos), [table]


def _telemetry_nearby(recording: RecordingFiles) -> Path:
    if table := lone_telemetry(recording.path, recording.root):
        return table
    for photo in recording.photos:
        if photo.map_gsd_m:
            raise InputError(photo.path, NAME_THE_MOSAIC)
    cause = "no photo has a GPS position, and there is no single telemetry file in or beside it"
    raise InputError(recording.shown, f"{cause}: give --telemetry. {TRY_DETECT}")


def _distinct_in_time_order(photos: Sequence[PhotoHeader], track: Track) -> Ints:
    """The indices of the photos to use. Among copies of one photo, one that has a position is kept."""
    by_key: dict[str, int] = {}
    for n in np.argsort(~track.placed, kind="stable").tolist():
        by_key.setdefault(photos[n].key, n)
    distinct = np.array(sorted(by_key.values()))
    return distinct[np.argsort(track.time_s[distinct], kind="stable")]


def _cameras(photos: Sequence[PhotoHeader], rig: Rig | None, settings: Settings) -> list[Camera | None]:
    """A stray photo whose shape does not fit the lens gets None. That is an error only if none fits."""
    cameras: list[Camera | None] = []
    refusal = None
    for photo in photos:
        try:
            cameras.append(chosen_lens(photo.size, photo.quarter_turns, photo.lens, rig, settings))
        except InputError as error:
            cameras.append(None)
            refusal = error
    if refusal and not any(cameras):
        raise refusal
    return cameras
