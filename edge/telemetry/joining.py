"""Giving frames their poses from a table that another device wrote."""

from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from edge.arrays import Floats
from edge.errors import InputError
from edge.telemetry.cells import EARLIEST_DATE_S
from edge.telemetry.clocks import fitting_zones_s, shifted_track, zone_s
from edge.telemetry.interpolation import poses_at, smoothed_if_coarse
from edge.telemetry.pose_csv import PoseTable
from edge.telemetry.track import FIELDS, Track

SAME_LENGTH_S = 1.5  # a track this close to a video's length, besides one fix, was logged along with it
WHOLE_SECOND_S = 1.5  # a video's creation time has no fraction
ASK_OFFSET = "give the difference in seconds as clock_offset under [mount] in --camera"


def photo_poses(path: Path, table: PoseTable, names: list[str], own: Track, offset_s: float) -> Track:
    """A row for each photo. What the table lacks, apart from a position, comes from the photo's `own`."""
    if any(table.images):
        rows = _rows_by_name(path, table.images, names)
        listed = shifted_track(table.track, offset_s)
        joined = Track.from_rows(np.where(rows[:, None] < 0, np.nan, listed.rows[rows]), listed.utc)
    elif np.isnan(own.time_s).all():
        raise InputError(path, "the photos have no times to match it by: add an image column")
    else:
        track = _timed(path, table.track)
        times_s = own.time_s + offset_s
        joined = poses_at(track, times_s + _zone_shift_s(path, times_s, own.utc, track))
    extras = {field: _either(getattr(joined, field), getattr(own, field)) for field in FIELDS[3:-1]}
    if np.isnan(joined.time_s).all():
        return replace(joined, **extras, time_s=own.time_s, utc=own.utc)
    return replace(joined, **extras, utc=joined.utc)


def video_poses(path: Path, track: Track, video_s: Floats, created_s: float | None, offset_s: float) -> Track:
    """A row for each of the video's seconds."""
    track = _timed(path, track)
    first_s, span_s = track.time_s[0], np.ptp(track.time_s)
    times_s = video_s + offset_s
    if first_s < EARLIEST_DATE_S:  # seconds of the video
        poses = poses_at(track, times_s)
        return poses if created_s is None else replace(poses, time_s=times_s + created_s, utc=True)
    alongside = abs(span_s - video_s[-1]) <= SAME_LENGTH_S + span_s / len(track)
    if created_s is None:
        if not alongside:
            cause = f"it lasts {span_s:.0f} s and the video, which has no start time, {video_s[-1]:.0f} s"
            raise InputError(path, f"{cause}: write its times as seconds from the video's start")
        return poses_at(track, first_s + times_s)
    late_s = abs(first_s - created_s - (zone_s(first_s, created_s) or 0))
    # Within a second the track's start is the more exact. Far off, the stamp is an editor's or the end's.
    if alongside and abs(offset_s) < span_s and not WHOLE_SECOND_S < late_s < span_s / 2:
        return poses_at(track, first_s + times_s)
    times_s = times_s + created_s
    return poses_at(track, times_s + _zone_shift_s(path, times_s, True, track))


def _either(first: Floats, second: Floats) -> Floats:
    return np.where(np.isnan(first), second, first)


def _timed(path: Path, track: Track) -> Track:
    timed = np.flatnonzero(np.isfinite(track.time_s))
    if not track.placed[timed].any():
        raise InputError(path, "no position in it has a time, to match frames by")
    return smoothed_if_coarse(track.take(timed[np.argsort(track.time_s[timed], kind="stable")]))


def _zone_shift_s(path: Path, times_s: Floats, utc: bool, track: Track) -> float:
    """What to add to the frames' times to get the track's."""
    overlaps = ((times_s >= track.time_s[0]) & (times_s <= track.time_s[-1])).any()
    if overlaps and utc == track.utc:
        return 0.0
    shifts = fitting_zones_s(times_s, track)
    if len(shifts) == 1:
        return shifts[0]
    if shifts:
        hours = " or ".join(f"{shift / 3600:+g}" for shift in shifts[:4])
        fix = "write its times as the camera's clock showed them, with no zone, or add an image column"
        raise InputError(path, f"its clock could be {hours} hours from the camera's: {fix}")
    if overlaps:
        return 0.0
    apart_s = track.time_s[0] - np.nanmin(times_s)
    raise InputError(path, f"its times miss the frames', starting {apart_s:+.0f} s from them: {ASK_OFFSET}")


def _rows_by_name(path: Path, images: list[str], names: list[str]) -> Floats:
    """For each photo, its row or -1: by the longest end of its path that is not ambiguous."""
    listed = [_spellings(image) if image else [] for image in images]
    photos = [_spellings(name) for name in names]
    rows_with = Counter(spelling for spellings in listed for spelling in spellings)
    photos_with = Counter(spelling for spellings in photos for spelling in spellings)
    row_of = {spelling: row for row, spellings in enumerate(listed) for spelling in spellings}
    rows = np.full(len(names), -1)
    for n, spellings in enumerate(photos):
        spelling = next((each for each in spellings if each in row_of), None)
        if spelling and rows_with[spelling] > 1 and photos_with[spelling] == 1:
            raise InputError(path, f"several rows are for {names[n]}: keep one")
        if spelling and photos_with[spelling] == 1:
            rows[n] = row_of[spelling]
    if (rows < 0).all():
        example = next(filter(None, images))
        raise InputError(path, f"its image column names none of the photos: {example!r} against {names[0]!r}")
    return rows


def _spellings(name: str) -> list[str]:
    """`a/b.jpg`, `b.jpg`, `b`."""
    path = PurePosixPath(name.replace("\\", "/").casefold())
    return list(dict.fromkeys([*("/".join(path.parts[n:]) for n in range(len(path.parts))), path.stem]))
