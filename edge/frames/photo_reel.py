"""A folder of photos as a Reel."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from edge.arrays import Mask
from edge.errors import InputError
from edge.frames.card import Take
from edge.frames.files import CORRECTED_POSES, lone_telemetry
from edge.frames.frame import Skipped
from edge.frames.photo_file import Photo
from edge.frames.picture import Picture
from edge.frames.reel import TRY_DETECT, chosen_lens, mounted, told_clock
from edge.geometry.camera import Camera
from edge.geometry.camera_file import Rig
from edge.settings import Settings
from edge.telemetry.clocks import shifted_track
from edge.telemetry.fingerprint import key_of
from edge.telemetry.formats import read_telemetry
from edge.telemetry.joining import Joined, photo_poses
from edge.telemetry.photo_pose import photos_track


class PhotoReel:
    stills = True

    def __init__(self, take: Take, rig: Rig | None, settings: Settings) -> None:
        stills, told = take.stills, told_clock(rig, settings)
        own = photos_track([still.pose for still in stills])
        corrected = take.path / CORRECTED_POSES
        table = settings.telemetry or (corrected if corrected.is_file() else None)
        if table is None and not own.placed.any():
            table = lone_telemetry(take.path, take.root)
            if table is None and (mosaic := next((each for each in stills if each.map_gsd_m), None)):
                raise InputError(
                    mosaic.path, "is an orthomosaic: name the file itself, or use `treescout batch`"
                )
            if table is None:
                cause = "no photo has a GPS position, and there is no single telemetry file in or beside it"
                raise InputError(take.shown, f"{cause}: give --telemetry. {TRY_DETECT}")
        if table:
            names = [still.name for still in stills]
            told = replace(told, others_s=take.on_its_clock(take.rivals(table, given=True)))
            self.joined = photo_poses(table, read_telemetry(table), names, own, told, take.neighbours)
        else:
            self.joined = Joined(shifted_track(own, told.offset_s))
        track = self.joined.track
        self.sidecars = [table] if table else []
        self.lost: list[Skipped] = []
        self.odd_colour = stills[0].band
        by_key: dict[str, int] = {}
        for n in np.argsort(~track.placed, kind="stable").tolist():
            by_key.setdefault(stills[n].key, n)
        if len(by_key) < len(stills):
            self.lost.append(Skipped("a copy of another photo", len(stills) - len(by_key)))
        order = np.array(sorted(by_key.values()))
        order = order[np.argsort(track.time_s[order], kind="stable")]
        self._stills = [stills[n] for n in order]
        self._cameras = self._lenses(rig, settings)
        if self.joined.airframe:
            self._cameras = [mounted(take.shown, camera, settings) for camera in self._cameras]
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
