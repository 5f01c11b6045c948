"""A folder that a tethered camera drops photos into."""

import math
import os
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from edge.errors import InputError
from edge.sources.connection import CameraFeed, Capture, ClockSync, FrameInfo
from edge.sources.live_config import CameraConfig
from edge.sources.media import PHOTO_SUFFIXES, UNREAD
from edge.sources.photos import DecodedPhoto
from edge.sources.state import Unreadable
from edge.telemetry.photo_tags import read_tags
from edge.telemetry.photos import photo_lens, photo_pose, photos_track

POLL_S = 0.05
LISTING_SHARE = 0.05  # of the time may go on listing, so a folder of many thousands is listed less often
UNFINISHED_S = 5.0  # a photo that is unreadable and has not grown for this long is damaged
SUSPECT_S = 1.0  # after this long the pilot is told of it, though it may yet be finished
LISTED_SUFFIXES = (*PHOTO_SUFFIXES, *UNREAD)  # a camera that is set to raw must not seem silent
FIRST_WIDTH_PX = 1500  # a photo is decoded to prove it whole; at this width most need no second decoding


@dataclass
class _Incoming:
    """A file that may still be being written."""

    first_seen_s: float
    size: int = -1
    grown_s: float = 0.0
    error: InputError | None = None


class WatchedFolder(CameraFeed):
    WAITING = 4  # each photo was taken on purpose, and a camera hands over a few at once

    def __init__(self, config: CameraConfig, frame_arrived: threading.Event) -> None:
        super().__init__(str(config.source), frame_arrived)
        self._folder, self._clock = Path(config.source.target), ClockSync()
        self._incoming: dict[str, _Incoming] = {}
        self._known: set[str] | None = None
        """The photos listed so far. Those there at the start are ignored, as their poses are unknown."""

    def start(self) -> None:
        if self._folder.is_dir():
            self._known = self._list_photos()
        super().start()

    @property
    def unreadable(self) -> Unreadable | None:
        now_s = time.monotonic()
        for incoming in reversed(self._incoming.copy().values()):
            if (error := incoming.error) and now_s - incoming.grown_s > SUSPECT_S:
                return self._with_one_more(error, incoming.first_seen_s)
        return self._unreadable

    def _read(self) -> None:
        wait_s = 0.0
        while not self._closing.wait(wait_s):
            now_s, listed = time.monotonic(), self._list_photos()
            wait_s = max(POLL_S, (time.monotonic() - now_s) / LISTING_SHARE)
            new = set() if self._known is None else listed - self._known
            self._known, self._failure = listed, ""
            self._incoming |= {name: _Incoming(now_s) for name in sorted(new)}
            for name, incoming in list(self._incoming.items()):
                if name not in listed or self._try_reading(Path(name), incoming):
                    del self._incoming[name]

    def _list_photos(self) -> set[str]:
        os.scandir(self._folder).close()  # raises if the folder has gone, which os.walk would ignore
        photos = set()
        for folder, folders, names in os.walk(self._folder):
            folders[:] = [name for name in folders if not name.startswith(".")]
            photos |= {
                f"{folder}{os.sep}{name}"
                for name in names
                if name.lower().endswith(LISTED_SUFFIXES) and name[0] != "."
            }
        return photos

    def _try_reading(self, path: Path, incoming: _Incoming) -> bool:
        """Reads the file once it has stopped growing. Returns whether it is now read or given up on."""
        size, now_s = path.stat().st_size, time.monotonic()
        if size != incoming.size:
            incoming.size, incoming.grown_s, incoming.error = size, now_s, None
            return False
        last_try = now_s - incoming.grown_s > UNFINISHED_S
        if kind := UNREAD.get(path.suffix.lower()):
            if last_try and not self._has_readable_twin(path):
                self.refuse(InputError(path, f"is {kind.partition(':')[0]}: set the camera to JPEG"), now_s)
            return last_try
        if incoming.error and not last_try:
            return False
        try:
            self._enqueue(*self._capture(path, incoming.first_seen_s))
        except InputError as error:
            incoming.error = error
            if last_try:
                self.refuse(error, incoming.first_seen_s)
            return last_try
        return True

    def _has_readable_twin(self, path: Path) -> bool:
        suffixes = (*PHOTO_SUFFIXES, *map(str.upper, PHOTO_SUFFIXES))
        return any(str(path.with_suffix(suffix)) in (self._known or ()) for suffix in suffixes)

    def _capture(self, path: Path, arrived_s: float) -> Capture:
        tags = read_tags(path)
        picture, own = DecodedPhoto(path, tags.size, FIRST_WIDTH_PX), photo_pose(tags)
        track = photos_track([own])
        # A timestamp in whole seconds is less exact than the moment at which the file appeared.
        exact = math.isfinite(own.clock_s) and (own.clock_s % 1 or tags.text("SubsecTimeOriginal"))
        moment_s = self._clock.update(own.clock_s, arrived_s) if exact else arrived_s
        pose = track.pose(0) if track.placed[0] else None
        info = FrameInfo(tags.size, moment_s, arrived_s, tags.quarter_turns, path, photo_lens(tags), pose)
        return info, picture
