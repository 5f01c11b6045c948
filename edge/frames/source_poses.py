"""The poses that any one source carries, as they were recorded."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from edge.errors import InputError
from edge.frames.files import VIDEO_SUFFIXES, is_photos, sibling
from edge.frames.photo_reel import list_stills
from edge.frames.video_file import Video
from edge.frames.video_reel import find_telemetry
from edge.telemetry.dji_srt import read_srt
from edge.telemetry.photo_pose import photos_track
from edge.telemetry.pose_csv import PoseTable, read_pose_csv
from edge.telemetry.track import NoPositionError


def read_poses(source: Path) -> tuple[PoseTable, list[str]]:
    """With a line for each photo that is unreadable or has no position."""
    if is_photos(source):
        return _of_photos(source)
    telemetry, videos = source, [sibling(source, suffix) for suffix in VIDEO_SUFFIXES]
    if source.suffix.lower() in VIDEO_SUFFIXES:
        found = find_telemetry(source)
        if found is None:
            raise NoPositionError(source, f"no positions: there is no {source.stem}.SRT beside it")
        telemetry, videos = found, [source]
    if telemetry.suffix.lower() != ".srt":
        return read_pose_csv(telemetry), []
    track = read_srt(telemetry, _created_s(next(filter(None, videos), None))).track
    return PoseTable(track, [""] * len(track)), []


def _created_s(video: Path | None) -> float | None:
    if video:
        with suppress(InputError):  # the zone then stays unknown
            return Video(video).created_s
    return None


def _of_photos(source: Path) -> tuple[PoseTable, list[str]]:
    stills, lost = list_stills(source)
    track = photos_track([still.pose for still in stills])
    if not track.placed.any():
        raise NoPositionError(source, "no photo has a GPS position" if source.is_dir() else "no GPS position")
    faults = [skipped.fault for skipped in lost if skipped.fault]
    faults += [f"{stills[n].path}: no position" for n in np.flatnonzero(~track.placed)]
    order = np.argsort(track.time_s, kind="stable")
    return PoseTable(track.take(order), [stills[n].name for n in order]), faults
