"""Synchronising photos or a video with telemetry that another device wrote, to give each frame a pose.

docs/inputs.md lists the ways in the order in which they are tried.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from edge.arrays import Floats
from edge.errors import InputError
from edge.files.cells import EARLIEST_DATE_S, folded
from edge.telemetry.clocks import (
    GPS_ERA_S,
    WIDEST_ZONE_S,
    ZONE_STEP_S,
    PictureChanges,
    fitting_zones_s,
    shift_by_positions,
    shift_by_stops,
    shifted_track,
    zone_s,
)
from edge.telemetry.shutters import shutter_times_s
from edge.telemetry.track import FIELDS, PoseTable, Track, poses_at, smoothed_if_coarse, with_attitudes

SAME_LENGTH_S = 1.5  # a track this close to a video's length, besides one fix, was logged along with it
WHOLE_SECOND_S = 1.5  # a video's creation time has no fraction
# A measured difference this small is the measurement's own error, and the clocks are believed.
PHOTO_DOUBT_S, STOPS_DOUBT_S, CUES_DOUBT_S = 2.0, 1.0, 0.3
SHUTTER_REACH_S = 1.0  # a photo's time may have no fraction
SAME_PLACE_DEG = 0.005  # about 500 m
ASK_OFFSET = "give the seconds to add to the camera's clock as --clock-offset"


@dataclass(frozen=True)
class CameraHints:
    """What the options, and the other recordings on the card, say about the camera and its clock."""

    offset_s: float = 0.0
    offset_is_final: bool = False
    """The user gave the offset, so it is not measured."""
    zone_s: float | None = None
    facing_deg: float = 0.0
    others_s: tuple[tuple[float, float], ...] = ()
    """The start and end, on its clock, of its other recordings that the table may be meant for."""


@dataclass(frozen=True)
class VideoTiming:
    """What a video itself knows about when its frames were taken."""

    video_s: Floats
    """For each frame, the real seconds since the first."""
    own: Track
    """What the camera logged for each frame, on the camera's clock."""
    exact: bool = False
    """That clock was logged with positions, and is not just a creation time."""
    changes: PictureChanges | None = None
    sole: bool = True
    """The table can be meant for no other video. Otherwise only the clocks can tie the two together."""
    speed: float = 1.0
    """How many times faster than life it plays."""
    interrupted: bool = False
    """If its start is unknown, that is because its stamps contradict its length."""


@dataclass(frozen=True)
class SyncedPoses:
    track: Track
    """A row for each frame. What the table lacks, apart from a position, is the camera's own."""
    airframe: bool = False
    """The angles are those of an airframe, to which the camera is fixed."""
    notes: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    unverified: bool = False
    """Only a video's start and playing speed tie it to the track."""


def photo_poses(
    path: Path,
    table: PoseTable,
    names: Sequence[str],
    own: Track,
    hints: CameraHints,
    neighbours: Sequence[str] = (),
) -> SyncedPoses:
    """A pose for each photo, by its name if the table lists names, and otherwise by its time.

    `own` is what the photos' tags say. `neighbours` are other photos that the table's names might mean.
    """
    if any(table.images):
        rows = _rows_by_name(path, table.images, names, neighbours)
        listed = shifted_track(table.track, hints.offset_s)
        poses = Track.from_rows(np.where(rows[:, None] < 0, np.nan, listed.rows[rows]), listed.utc)
        if np.isnan(poses.time_s).all():
            poses = replace(poses, time_s=own.time_s, utc=own.utc)
        _refuse_exchanged_axes(path, poses, own)
        return _with_cameras_own(table, poses, own, hints)
    if np.isnan(own.time_s).all():
        raise InputError(path, "the photos have no times to match it by: add an image column")
    own = replace(own, time_s=own.time_s + hints.offset_s)
    table = _in_time_order(path, table, own)
    taken_s = None if hints.offset_is_final else shutter_times_s(own.time_s, np.array(table.shutters_s))
    if taken_s is not None:
        note = f"{path}: the photos were timed by its shutter messages"
        if table.only_shutters:  # a photo without a row has no position
            taken_s = _nearest_shutters_s(table, taken_s)
        return replace(_poses_at(table, taken_s, own, hints), notes=(note,))
    if table.only_shutters:
        return _at_nearest_shutters(path, table, own, hints)
    measured_s = None if hints.offset_is_final else shift_by_positions(own, _fixes(table))
    return _by_clock(path, table, own, hints, measured_s, PHOTO_DOUBT_S, "the photos' own positions")


def _refuse_exchanged_axes(path: Path, listed: Track, own: Track) -> None:
    """A table may correct the photos' tags by any distance, but not by just exchanging their coordinates."""
    both = listed.placed & own.placed
    if both.any():
        tagged, given = (np.array([track.latitude[both], track.longitude[both]]) for track in (own, listed))
        if np.median(abs(given[::-1] - tagged)) < SAME_PLACE_DEG < np.median(abs(given - tagged)) / 10:
            raise InputError(path, "by the photos' own GPS tags, its latitude and longitude are exchanged")


def _at_nearest_shutters(path: Path, table: PoseTable, own: Track, hints: CameraHints) -> SyncedPoses:
    """Where the intervals do not pair photos with rows, their clocks must agree, apart from a zone."""
    track, told_s = table.track, None if hints.zone_s is None or own.utc else -hints.zone_s
    zones_s = [0.0] if own.utc else [told_s] if told_s is not None else np.arange(-56, 57) * ZONE_STEP_S
    paired = [_nearest_shutters_s(table, own.time_s + zone) for zone in zones_s]
    paired = [taken_s for taken_s in paired if np.isfinite(taken_s).mean() > 0.5]
    if len(paired) != 1:
        apart_s = track.time_s[0] - np.nanmin(own.time_s)
        raise InputError(
            path, f"its shutters miss the photos' times, starting {apart_s:+.0f} s from them: {ASK_OFFSET}"
        )
    return _poses_at(table, paired[0], own, hints)


def _nearest_shutters_s(table: PoseTable, times_s: Floats) -> Floats:
    """NaN for a time that is not near one."""
    shutters_s = np.sort(table.shutters_s)
    nearest_s = shutters_s[np.searchsorted((shutters_s[1:] + shutters_s[:-1]) / 2, times_s)]
    return np.where(np.abs(nearest_s - times_s) <= SHUTTER_REACH_S, nearest_s, np.nan)


def video_poses(path: Path, table: PoseTable, video: VideoTiming, hints: CameraHints) -> SyncedPoses:
    """A pose for each frame of a video, from the table that was read from `path`."""
    own, video_s = replace(video.own, time_s=video.own.time_s + hints.offset_s), video.video_s
    stamped = bool(np.isfinite(own.time_s[0]))
    table = _in_time_order(path, table, own)
    if table.track.time_s[0] < EARLIEST_DATE_S and table.clock_repeats_s is None:  # seconds of the video
        if not video.sole:
            raise InputError(path, "its times are seconds of one video, of several: give it that one's name")
        last_s, real_s = table.track.time_s[-1], np.nanmax(video_s)
        as_played = abs(last_s - real_s / video.speed) < abs(last_s - real_s)
        synced = _poses_at(table, video_s / (video.speed if as_played else 1) + hints.offset_s, own, hints)
        if last_s > 2 * real_s + SAME_LENGTH_S and not hints.offset_is_final:
            note = (
                f"{path} lasts {last_s:.0f} s and the video {real_s:.0f} s. If they did not start together, "
            )
            note += "give the second of the table at which the video starts as --clock-offset"
            synced = replace(synced, notes=(note,), unverified=True)
        if not stamped:
            return synced
        return replace(synced, track=replace(synced.track, time_s=own.time_s, utc=own.utc))
    if not video.exact and (start_s := _logged_start_s(table, video, hints)) is not None:
        return _poses_at(table, start_s + video_s + hints.offset_s, own, hints)
    if not video.exact and hints.zone_s is not None and table.track.utc:
        own = replace(own, utc=False)
    fixes = _fixes(table)
    start_s = own.time_s[0] - video_s[0] if stamped else 0.0
    measured_s, doubt_s, evidence = None, CUES_DOUBT_S, "the video's own positions"
    if video.exact and not hints.offset_is_final:
        measured_s = shift_by_positions(own, fixes)
    elif video.changes and not hints.offset_is_final:
        measured_s = shift_by_stops(start_s, video.changes, fixes)
        doubt_s, evidence = STOPS_DOUBT_S, "its stops"
    unverified = not video.exact and measured_s is None
    if stamped:
        return replace(
            _by_clock(path, table, own, hints, measured_s, doubt_s, evidence), unverified=unverified
        )
    if measured_s is None and not hints.offset_is_final:
        if video.interrupted:
            cause = (
                "the video's start cannot be told: it was paused or cut, lacks a chapter, or is a time-lapse"
            )
            raise InputError(path, f"{cause}. Give --time-lapse, or its start on the track as --clock-offset")
        cause = f"it lasts {np.ptp(table.track.time_s):.0f} s and the video, which has no start time, "
        fix = "give the second of the track at which the video starts as --clock-offset"
        raise InputError(path, f"{cause}{np.nanmax(video_s):.0f} s: {fix}")
    times_s = video_s + (measured_s or table.track.time_s[0] + hints.offset_s)
    return replace(_poses_at(table, times_s, own, hints), unverified=unverified)


def _logged_start_s(table: PoseTable, video: VideoTiming, hints: CameraHints) -> float | None:
    """When the video started, if the table marks it as filming or is just as long as the video."""
    time_s, length_s, created_s = table.track.time_s, np.nanmax(video.video_s), video.own.time_s[0]
    filmed_s = [start for start, end in table.filming_s if abs(end - start - length_s) <= SAME_LENGTH_S]
    if len(filmed_s) > 1 or not video.sole:
        filmed_s = [s for s in filmed_s if math.isfinite(created_s) and zone_s(s, created_s) is not None]
    first_s, span_s = float(time_s[0]), np.ptp(time_s)
    if abs(hints.offset_s) >= span_s:
        return None
    if len(filmed_s) == 1:
        return filmed_s[0]
    if not video.sole or abs(span_s - length_s) > SAME_LENGTH_S + span_s / len(time_s):
        return None
    late_s = abs(first_s - created_s - (zone_s(first_s, created_s) or 0)) if math.isfinite(created_s) else 0
    # Within a second of the creation time, the track's start is the more exact of the two. A creation time
    # that is far off is an editor's, or marks the video's end. Only in between is it believed.
    return None if WHOLE_SECOND_S < late_s < span_s / 2 else first_s


def _in_time_order(path: Path, table: PoseTable, own: Track) -> PoseTable:
    """The table's timed rows in order, moved to the frames' date if its clock repeats."""
    track = table.track
    earliest_s = EARLIEST_DATE_S if table.clock_repeats_s == GPS_ERA_S else -np.inf  # 1901 stands for none
    timed = np.flatnonzero(track.time_s >= earliest_s)
    if not track.placed[timed].any():
        raise InputError(path, "no position in it has a time, to match frames by")
    track = smoothed_if_coarse(track.take(timed[np.argsort(track.time_s[timed], kind="stable")]))
    if table.clock_repeats_s and np.isfinite(own.time_s).any():
        apart_s = np.nanmedian(own.time_s) - np.median(track.time_s[track.placed])
        repeats_s = round(apart_s / table.clock_repeats_s) * table.clock_repeats_s
        if repeats_s > 0 and abs(apart_s - repeats_s) < 7 * 86400:
            track = replace(track, time_s=track.time_s + repeats_s)
    return replace(table, track=track)


def _fixes(table: PoseTable) -> Track:
    return table.track.take(table.track.placed)


def _by_clock(
    path: Path,
    table: PoseTable,
    own: Track,
    hints: CameraHints,
    measured_s: float | None,
    doubt_s: float,
    evidence: str,
) -> SyncedPoses:
    """Poses at the frames' times plus the measured offset, or else plus the time zone that fits."""
    if measured_s is None:
        shift_s = _zone_shift_s(path, own, table.track, hints)
        synced = _poses_at(table, own.time_s + shift_s, own, hints)
        note = f"{path}: {shift_s / 3600:+g} h was added to the camera's clock, as the only zone that fits"
        return replace(synced, notes=(note,)) if shift_s and hints.zone_s is None else synced
    zone = round(measured_s / ZONE_STEP_S) * ZONE_STEP_S
    if abs(measured_s - zone) <= doubt_s and abs(zone) <= WIDEST_ZONE_S:
        return _poses_at(table, own.time_s + zone, own, hints)
    note = f"{path}: {measured_s:+.1f} s was added to the camera's clock, as measured by {evidence}"
    return replace(_poses_at(table, own.time_s + measured_s, own, hints), notes=(note,))


def _zone_shift_s(path: Path, own: Track, track: Track, hints: CameraHints) -> float:
    """What to add to the frames' times to get the track's."""
    zone = (hints.zone_s or 0.0) * (own.utc - track.utc)
    times_s = own.time_s + zone
    overlaps = ((times_s >= track.time_s[0]) & (times_s <= track.time_s[-1])).any()
    if overlaps and (own.utc == track.utc or hints.zone_s is not None or abs(hints.offset_s) >= ZONE_STEP_S):
        return zone
    shifts = _shared_zones_s(own, track, hints) if hints.zone_s is None else []
    if len(shifts) == 1:
        return shifts[0]
    if shifts:
        zones = sorted(shift / 3600 * (-1 if track.utc else 1) + 0.0 for shift in shifts)
        hours = " or ".join(f"{each:+g}" for each in zones)
        if len(zones) > 3:
            hours = f"{zones[0]:+g} to {zones[-1]:+g}"
        clock = "the camera's clock" if track.utc else "its clock"
        raise InputError(path, f"{clock} could be {hours} hours from UTC: say which with --time-zone")
    if overlaps:
        return 0.0
    apart_s = track.time_s[0] - np.nanmin(times_s)
    raise InputError(path, f"its times miss the frames', starting {apart_s:+.0f} s from them: {ASK_OFFSET}")


def _shared_zones_s(own: Track, track: Track, hints: CameraHints) -> list[float]:
    """The zones that suit all of the camera's recordings or, if there is none, all that suit any."""
    shifts = set(fitting_zones_s(own.time_s, track))
    others = [set(fitting_zones_s(np.linspace(*span, 9) + hints.offset_s, track)) for span in hints.others_s]
    if not shifts:
        return []
    return sorted(shifts.intersection(*filter(None, others)) or shifts.union(*others))


def _poses_at(table: PoseTable, times_s: Floats, own: Track, hints: CameraHints) -> SyncedPoses:
    poses = poses_at(table.track, times_s)
    return _with_cameras_own(
        table, with_attitudes(poses, table.attitudes) if table.attitudes else poses, own, hints
    )


def _with_cameras_own(table: PoseTable, poses: Track, own: Track, hints: CameraHints) -> SyncedPoses:
    """Fills the heights and angles that the table lacks with those that the camera logged."""
    airframe = table.angles == "airframe" and bool(np.isnan(own.pitch_deg).all())
    if table.angles != "camera" and not airframe:  # of a vehicle's angles, only its heading is of use
        yaw_deg = _either(own.yaw_deg, (poses.yaw_deg + hints.facing_deg) % 360)
        poses = replace(poses, yaw_deg=yaw_deg, pitch_deg=own.pitch_deg, roll_deg=own.roll_deg)
    rows = poses.rows
    own_fields = slice(FIELDS.index("altitude_m"), FIELDS.index("yaw_deg" if airframe else "accuracy_m"))
    rows[:, own_fields] = _either(rows[:, own_fields], own.rows[:, own_fields])
    return SyncedPoses(Track.from_rows(rows, poses.utc), airframe, table.notes, table.faults)


def _either(first: Floats, second: Floats) -> Floats:
    return np.where(np.isnan(first), second, first)


def _rows_by_name(path: Path, images: list[str], names: Sequence[str], neighbours: Sequence[str]) -> Floats:
    """Each photo's row, or -1. It is matched by the longest end of its path that the table lists."""
    listed = [_spellings(image) if image else [] for image in images]
    photos = [_spellings(name) for name in names]
    rows_with = Counter(spelling for spellings in listed for spelling in spellings)
    photos_with = Counter(
        spelling for spellings in (*photos, *map(_spellings, neighbours)) for spelling in spellings
    )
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
    """The ways to name a photo, longest first: `a/b.jpg`, `b.jpg` and `b`."""
    path = PurePosixPath(folded(name).replace("\\", "/"))
    return list(dict.fromkeys([*("/".join(path.parts[n:]) for n in range(len(path.parts))), path.stem]))
