"""A folder of photos as a Reel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from edge.arrays import Mask
from edge.errors import InputError
from edge.frames.files import find_photos, lone_sidecar
from edge.frames.frame import Skipped
from edge.frames.photo_file import Photo
from edge.frames.picture import Picture, Size
from edge.frames.reel import TRY_DETECT, chosen_lens
from edge.geometry.camera import Camera
from edge.geometry.camera_file import Rig
from edge.settings import Settings
from edge.telemetry.clocks import shifted_track
from edge.telemetry.fingerprint import key_of, sampled_key
from edge.telemetry.geotiff import geotiff_gsd_m
from edge.telemetry.joining import photo_poses
from edge.telemetry.photo_lens import photo_lens
from edge.telemetry.photo_pose import PhotoPose, photo_pose, photos_track
from edge.telemetry.photo_tags import read_tags
from edge.telemetry.pose_csv import is_pose_csv, read_pose_csv


@dataclass(frozen=True)
class Still:
    """One photo, as far as it is known without decoding."""

    name: str
    path: Path
    key: str
    size: Size
    quarter_turns: int
    lens: Camera | None
    pose: PhotoPose
    map_gsd_m: float | None
    """If it is georeferenced."""


def list_stills(source: Path) -> tuple[list[Still], list[Skipped]]:
    """In the order of their names. At least one is readable."""
    stills, faults = [], []
    for name, path in find_photos(source).items():
        try:
            tags = read_tags(path)
        except InputError as error:
            faults.append(error)
        else:
            told = photo_lens(tags), photo_pose(tags), geotiff_gsd_m(tags)
            stills.append(Still(name, path, sampled_key(path), tags.size, tags.quarter_turns, *told))
    if not stills:
        raise faults[0]
    return stills, [Skipped("unreadable", fault=str(error)) for error in faults]


class PhotoReel:
    stills = True

    def __init__(self, source: Path, rig: Rig | None, settings: Settings) -> None:
        stills, self.lost = list_stills(source)
        track = photos_track([still.pose for still in stills])
        offset_s = rig.camera().mount.clock_offset if rig else 0.0
        table = settings.telemetry
        if table is None and not track.placed.any():
            table = lone_sidecar(source, is_pose_csv)
            if table is None:
                cause = "no photo has a GPS position, and there is no single pose CSV in or beside it"
                raise InputError(source, f"{cause}: give --telemetry. {TRY_DETECT}")
        if table:
            names = [still.name for still in stills]
            track = photo_poses(table, read_pose_csv(table), names, track, offset_s)
        else:
            track = shifted_track(track, offset_s)
        self.sidecars = [table] if table else []
        by_key: dict[str, int] = {}
        for n in np.argsort(~track.placed, kind="stable").tolist():
            by_key.setdefault(stills[n].key, n)
        if len(by_key) < len(stills):
            self.lost.append(Skipped("a copy of another photo", len(stills) - len(by_key)))
        order = np.array(sorted(by_key.values()))
        order = order[np.argsort(track.time_s[order], kind="stable")]
        self._stills = [stills[n] for n in order]
        self._cameras = self._lenses(rig, settings)
        self.track = track.take(order)
        self.key = key_of(key.encode() for key in sorted(by_key))
        self.cheap = np.ones(len(order), bool)
        times_s = self.track.time_s[np.isfinite(self.track.time_s)]
        self.duration_s = float(np.ptp(times_s)) or None if len(times_s) else None

    def _lenses(self, rig: Rig | None, settings: Settings) -> list[Camera | None]:
        """A stray picture of another shape has no lens; it is refused only if all are."""
        cameras: list[Camera | None] = []
        refusal = None
        for still in self._stills:
            try:
                cameras.append(chosen_lens(still.size, still.quarter_turns, still.lens, rig, settings))
            except InputError as error:
                cameras.append(None)
                refusal = error
        if refusal and not any(cameras):
            raise refusal
        return cameras

    def frame_key(self, index: int) -> str:
        return self._stills[index].key

    def name(self, index: int) -> str:
        return self._stills[index].name

    def camera(self, index: int) -> Camera | None:
        return self._cameras[index]

    def fault(self, indices: Mask, cause: str) -> list[tuple[int, str]]:
        return [(1, f"{self._stills[n].path}: {cause}") for n in np.flatnonzero(indices)]

    def read(self, index: int, width: int) -> Picture:
        return Photo(self._stills[index].path, self._stills[index].size, width)

    def read_elsewhere(self, index: int, width: int) -> Callable[[], Picture]:
        return partial(self.read, index, width)

    def close(self) -> None:
        """No file stays open between photos."""
