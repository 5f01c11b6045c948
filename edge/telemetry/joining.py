"""Giving frames their poses from a table that another device wrote."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from edge.arrays import Floats
from edge.errors import InputError
from edge.telemetry.cells import EARLIEST_DATE_S
from edge.telemetry.clock_match import Changes, shift_by_positions, shift_by_stops
from edge.telemetry.clocks import (
    GPS_ERA_S,
    WIDEST_ZONE_S,
    ZONE_STEP_S,
    fitting_zones_s,
    shifted_track,
    zone_s,
)
from edge.telemetry.interpolation import poses_at, smoothed_if_coarse
from edge.telemetry.pose_csv import PoseTable
from edge.telemetry.table import folded
from edge.telemetry.track import FIELDS, Track

SAME_LENGTH_S = 1.5  # a track this close to a video's length, besides one fix, was logged along with it
WHOLE_SECOND_S = 1.5  # a video's creation time has no fraction
# A measured difference this small is the measurement's own error, and the clocks are believed.
PHOTO_DOUBT_S, STOPS_DOUBT_S, CUES_DOUBT_S = 2.0, 1.0, 0.3
AIM_REACH_S = 0.5  # how far the first and last attitudes are carried
ASK_OFFSET = "give the seconds to add to the camera's clock as --clock-offset"


@dataclass(frozen=True)
class Told:
    """What the user, and the rest of its card, say of the camera."""

    offset_s: float = 0.0
    offset_is_final: bool = False
    zone_s: float | None = None
    facing_deg: float = 0.0
    others_s: tuple[tuple[float, float], ...] = ()
    """The start and end, on its clock, of its other recordings that the table may be meant for."""


@dataclass(frozen=True)
class Footage:
    """A row for each of a video's frames."""

    video_s: Floats
    own: Track
    """All that its camera logged, on the camera's clock."""
    exact: bool = False
    """That clock was logged with positions, and is not just a creation time."""
    changes: Changes | None = None
    sole: bool = True
    """The table can be meant for no other video. Otherwise only the clocks can tie the two together."""


@dataclass(frozen=True)
class Joined:
    track: Track
    """A row for each frame. What the table lacks, apart from a position, is the camera's own."""
    airframe: bool = False
    """The angles are those of an airframe, to which the camera is fixed."""
    notes: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()


def photo_poses(
    path: Path, table: PoseTable, names: Sequence[str], own: Track, told: Told, neighbours: Sequence[str] = ()
) -> Joined:
    """`neighbours` are other photos that the table's names might mean."""
    if any(table.images):
        rows = _rows_by_name(path, table.images, names, neighbours)
        listed = shifted_track(table.track, told.offset_s)
        poses = Track.from_rows(np.where(rows[:, None] < 0, np.nan, listed.rows[rows]), listed.utc)
        if np.isnan(poses.time_s).all():
            poses = replace(poses, time_s=own.time_s, utc=own.utc)
        return _completed(table, poses, own, told)
    if np.isnan(own.time_s).all():
        raise InputError(path, "the photos have no times to match it by: add an image column")
    own = replace(own, time_s=own.time_s + told.offset_s)
    table = _timed(path, table, own)
    measured_s = None if told.offset_is_final else shift_by_positions(own, _fixes(table))
    return _by_clock(path, table, own, told, measured_s, PHOTO_DOUBT_S, "the photos' own positions")


def video_poses(path: Path, table: PoseTable, footage: Footage, told: Told) -> Joined:
    own, video_s = replace(footage.own, time_s=footage.own.time_s + told.offset_s), footage.video_s
    stamped = bool(np.isfinite(own.time_s[0]))
    table = _timed(path, table, own)
    if table.track.time_s[0] < EARLIEST_DATE_S and table.clock_repeats_s is None:  # seconds of the video
        if not footage.sole:
            raise InputError(path, "its times are seconds of one video, of several: give it that one's name")
        joined = _at(table, video_s + told.offset_s, own, told)
        return (
            replace(joined, track=replace(joined.track, time_s=own.time_s, utc=own.utc))
            if stamped
            else joined
        )
    if not footage.exact and (start_s := _logged_start_s(table, footage, told)) is not None:
        return _at(table, start_s + video_s + told.offset_s, own, told)
    if not footage.exact and told.zone_s is not None and table.track.utc:
        own = replace(own, utc=False)
    fixes, start_s = _fixes(table), own.time_s[0] - video_s[0] if stamped else 0.0
    measured_s, doubt_s, by = None, CUES_DOUBT_S, "the video's own positions"
    if footage.exact and not told.offset_is_final:
        measured_s = shift_by_positions(own, fixes)
    elif footage.changes and not told.offset_is_final:
        measured_s, doubt_s, by = shift_by_stops(start_s, footage.changes, fixes), STOPS_DOUBT_S, "its stops"
    if stamped:
        return _by_clock(path, table, own, told, measured_s, doubt_s, by)
    if measured_s is None and not told.offset_is_final:
        cause = f"it lasts {np.ptp(table.track.time_s):.0f} s and the video, which has no start time, "
        fix = "give the second of the track at which the video starts as --clock-offset"
        raise InputError(path, f"{cause}{np.nanmax(video_s):.0f} s: {fix}")
    return _at(table, video_s + (measured_s or table.track.time_s[0] + told.offset_s), own, told)


def aimed(track: Track, aims: Track) -> Track:
    at = poses_at(aims, track.time_s, AIM_REACH_S)
    return replace(track, yaw_deg=at.yaw_deg % 360, pitch_deg=at.pitch_deg, roll_deg=at.roll_deg)


def _logged_start_s(table: PoseTable, footage: Footage, told: Told) -> float | None:
    """Where the table itself shows when the video started: by its own length, or by saying so."""
    time_s, length_s, created_s = table.track.time_s, np.nanmax(footage.video_s), footage.own.time_s[0]
    filmed_s = [start for start, end in table.filming_s if abs(end - start - length_s) <= SAME_LENGTH_S]
    if len(filmed_s) > 1 or not footage.sole:
        filmed_s = [s for s in filmed_s if math.isfinite(created_s) and zone_s(s, created_s) is not None]
    first_s, span_s = float(time_s[0]), np.ptp(time_s)
    if abs(told.offset_s) >= span_s:
        return None
    if len(filmed_s) == 1:
        return filmed_s[0]
    if not footage.sole or abs(span_s - length_s) > SAME_LENGTH_S + span_s / len(time_s):
        return None
    late_s = abs(first_s - created_s - (zone_s(first_s, created_s) or 0)) if math.isfinite(created_s) else 0
    # Within a second the track's start is the more exact. Far off, the stamp is an editor's or the end's.
    return None if WHOLE_SECOND_S < late_s < span_s / 2 else first_s


def _timed(path: Path, table: PoseTable, own: Track) -> PoseTable:
    """In time order, and on the frames' date if its clock repeats."""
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
    path: Path, table: PoseTable, own: Track, told: Told, measured_s: float | None, doubt_s: float, by: str
) -> Joined:
    if measured_s is None:
        shift_s = _zone_shift_s(path, own, table.track, told)
        joined = _at(table, own.time_s + shift_s, own, told)
        note = f"{path}: {shift_s / 3600:+g} h was added to the camera's clock, as the only zone that fits"
        return replace(joined, notes=(note,)) if shift_s and told.zone_s is None else joined
    zone = round(measured_s / ZONE_STEP_S) * ZONE_STEP_S
    if abs(measured_s - zone) <= doubt_s and abs(zone) <= WIDEST_ZONE_S:
        return _at(table, own.time_s + zone, own, told)
    note = f"{path}: {measured_s:+.1f} s was added to the camera's clock, as measured by {by}"
    return replace(_at(table, own.time_s + measured_s, own, told), notes=(note,))


def _zone_shift_s(path: Path, own: Track, track: Track, told: Told) -> float:
    """What to add to the frames' times to get the track's."""
    zone = (told.zone_s or 0.0) * (own.utc - track.utc)
    times_s = own.time_s + zone
    overlaps = ((times_s >= track.time_s[0]) & (times_s <= track.time_s[-1])).any()
    if overlaps and (own.utc == track.utc or told.zone_s is not None or abs(told.offset_s) >= ZONE_STEP_S):
        return zone
    shifts = _shared_zones_s(own, track, told) if told.zone_s is None else []
    if len(shifts) == 1:
        return shifts[0]
    if shifts:
        zones = sorted(shift / 3600 * (-1 if track.utc else 1) + 0.0 for shift in shifts)
        hours = (
            " or ".join(f"{each:+g}" for each in zones)
            if len(zones) < 4
            else f"{zones[0]:+g} to {zones[-1]:+g}"
        )
        clock = "the camera's clock" if track.utc else "its clock"
        raise InputError(path, f"{clock} could be {hours} hours from UTC: say which with --time-zone")
    if overlaps:
        return 0.0
    apart_s = track.time_s[0] - np.nanmin(times_s)
    raise InputError(path, f"its times miss the frames', starting {apart_s:+.0f} s from them: {ASK_OFFSET}")


def _shared_zones_s(own: Track, track: Track, told: Told) -> list[float]:
    """Those that suit all of the camera's recordings; or all that suit any, if they disagree."""
    shifts = set(fitting_zones_s(own.time_s, track))
    others = [set(fitting_zones_s(np.linspace(*span, 9) + told.offset_s, track)) for span in told.others_s]
    return sorted(shifts and (shifts.intersection(*filter(None, others)) or shifts.union(*others)))


def _at(table: PoseTable, times_s: Floats, own: Track, told: Told) -> Joined:
    poses = poses_at(table.track, times_s)
    return _completed(table, aimed(poses, table.aims) if table.aims else poses, own, told)


def _completed(table: PoseTable, poses: Track, own: Track, told: Told) -> Joined:
    airframe = table.angles == "airframe" and bool(np.isnan(own.pitch_deg).all())
    if table.angles != "camera" and not airframe:  # of a vehicle's angles, only its heading is of use
        yaw_deg = _either(own.yaw_deg, (poses.yaw_deg + told.facing_deg) % 360)
        poses = replace(poses, yaw_deg=yaw_deg, pitch_deg=own.pitch_deg, roll_deg=own.roll_deg)
    rows = poses.rows
    own_fields = slice(FIELDS.index("altitude_m"), FIELDS.index("yaw_deg" if airframe else "accuracy_m"))
    rows[:, own_fields] = _either(rows[:, own_fields], own.rows[:, own_fields])
    return Joined(Track.from_rows(rows, poses.utc), airframe, faults=table.faults)


def _either(first: Floats, second: Floats) -> Floats:
    return np.where(np.isnan(first), second, first)


def _rows_by_name(path: Path, images: list[str], names: Sequence[str], neighbours: Sequence[str]) -> Floats:
    """For each photo, its row or -1: by the longest end of its path that is not ambiguous."""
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
    """`a/b.jpg`, `b.jpg`, `b`."""
    path = PurePosixPath(folded(name).replace("\\", "/"))
    return list(dict.fromkeys([*("/".join(path.parts[n:]) for n in range(len(path.parts))), path.stem]))
