"""The poses that a video, a folder or a telemetry file holds, as they were recorded.

The photo and video modules are imported where they are needed, because importing them takes longer than
reading a telemetry file does.
"""

from pathlib import Path

import numpy as np

from edge.errors import InputError
from edge.sources.media import VIDEO_SUFFIXES, find_media, is_photo, is_photos, sibling, siblings
from edge.telemetry.dji_srt import read_srt
from edge.telemetry.formats import read_telemetry
from edge.telemetry.track import NO_FIX, Cues, NoPositionError, PoseTable, Track


def read_poses(source: Path) -> PoseTable:
    if is_photos(source):
        return _of_folder(source)
    if source.suffix.lower() in VIDEO_SUFFIXES:
        return _of_video(source)
    if source.suffix.lower() != ".srt":
        return read_telemetry(source)
    from edge.sources.video import read_chapter

    video = next(iter(siblings(source, VIDEO_SUFFIXES)), None)
    return _of_cues(read_srt(source, read_chapter(video).start_s if video else None))


def _of_cues(cues: Cues) -> PoseTable:
    if not cues.cues.placed.any():
        raise NoPositionError(cues.path, NO_FIX)
    return PoseTable.of(cues.track)


def _of_video(path: Path, shared: bool = True) -> PoseTable:
    """With `shared`, a telemetry file nearby is used even if it does not have the video's name."""
    from edge.sources.video import Video
    from edge.sources.video_poses import find_telemetry, is_named_for, no_positions, video_telemetry

    try:
        cues = video_telemetry(Video(path)).cues
    except InputError:
        if not (subtitles := sibling(path, ".srt")):
            raise
        cues = read_srt(subtitles)  # the video was cut off, but they were not
    table = None if cues and cues.cues.placed.any() else find_telemetry(path)
    if table and (shared or is_named_for(table, path)):
        return read_telemetry(table)
    if cues is None:
        raise NoPositionError(path, no_positions(path))
    return _of_cues(cues)


def _of_folder(source: Path) -> PoseTable:
    """The poses of its photos in time order, and then those of each video."""
    listing = find_media(source)
    media, errors = listing.media, listing.faults + [error for _, error in listing.unread]
    tables = []
    if photos := {name: path for name, path in media.items() if is_photo(path)}:
        tables.append(_of_photos(photos, errors))
    for video in [path for path in media.values() if not is_photo(path)]:
        try:
            tables.append(_of_video(video, shared=False))
        except InputError as error:
            errors.append(error)
    if not any(table.track.placed.any() for table in tables):
        if len(errors) == 1:
            raise errors[0]
        raise NoPositionError(source, "no photo or video has a GPS position")
    images = [image for table in tables for image in table.images]
    track, faults = Track.chained([table.track for table in tables]), [str(error) for error in errors]
    if len({table.track.utc for table in tables if table.track.placed.any()}) > 1:
        faults.append(f"{source}: some clocks state no zone, so all times are shown without one")
    return PoseTable(track, images, faults=tuple(faults))


def _of_photos(photos: dict[str, Path], errors: list[InputError]) -> PoseTable:
    """Appends to `errors` one for each photo that is unreadable or has no position."""
    from edge.sources.photos import read_headers
    from edge.telemetry.photos import photos_track

    headers, unreadable = read_headers(photos)
    track = photos_track([still.pose for still in headers])
    errors += unreadable
    errors += [NoPositionError(headers[n].path, "no GPS position") for n in np.flatnonzero(~track.placed)]
    order = np.argsort(track.time_s, kind="stable")
    return PoseTable(track.take(order), [headers[n].name for n in order])
