"""Checks a recording's tags against the motion between a few pairs of its pictures, before it is surveyed.

Some faults leave no trace in the tags: a pitch that counts from straight down, and a time-lapse's speed.
"""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from edge.arrays import Floats, Ints
from edge.errors import InputError
from edge.geometry.geodesy import distances_along_m, step_lengths_m
from edge.inference.scaling import scaled_size
from edge.reconstruction.features import PHOTO_EFFORT, find_features
from edge.reconstruction.pitch import PicturePair, measure_pitch_deg
from edge.settings import Settings
from edge.sources.reader import FrameReader
from edge.telemetry.attitude import from_nadir, headings_deg, view_of
from edge.telemetry.track import Track

# The pitch.
PITCH_PAIRS, PITCH_BASE_M = 9, 8.0  # from which a missing pitch is measured, and the least travel in each
LONGEST_BASE_M = 12.0  # from 20 m up, the two still share a third of their view
FIRST_PAIRS = 3  # of a camera that is logged as level: most often it is, and these show it
ONE_SIDE_SHARE = 0.8  # of the frames; a drone that flies its strips sideways changes sides at each
SAME_PITCH_DEG = 20.0  # a measured pitch is a round figure, and a slope changes it

# The speed. With rotation taken out, the faster quarter of a street's corners move as if they were some 40 m
# away, and less for a camera that faces the kerb. A time-lapse divides that by its speed.
PLACES = (0.5, 0.3, 0.7, 0.15, 0.85, 0.0)  # where in the video pairs are taken, in this order
VOTES = 2  # pairs that must agree
AHEAD_M, KERB_M, BELOW_M = 7.0, 2.5, 6.0  # anything nearer is no real scene
STREET_STEP_M, FLIGHT_STEP_M = 0.25, 1.2  # between the pictures of a pair
SLOWEST_M_S = 0.7  # any slower, the travel may be the GPS's own wandering
FLOW_WIDTH_PX, CORNERS, FEWEST_CORNERS = 400, 200, 50
FOLLOWED_SHARE = 0.45  # of the corners: a street keeps three quarters over a metre, and this share over 3 m


def with_checked_pitch(
    path: Path, reader: FrameReader, track: Track, settings: Settings
) -> tuple[Track, tuple[str, ...], bool]:
    """Takes the pitch from the pictures where none is logged, or where they look down and it says level.

    Many geotag tables list the airframe's angles, in which a pitch of 0 looks straight down. --pitch is
    always obeyed. Returns the track, notes for the user, and whether the pitch is now a measured one.
    """
    logged = bool(np.isfinite(track.pitch_deg).any())
    if logged and not (_may_look_down(reader, track, settings) and _pitch_deg(reader, track, FIRST_PAIRS)):
        return track, (), False
    pitch_deg = _pitch_deg(reader, track, PITCH_PAIRS)
    if pitch_deg is None:
        return track, (), False
    shown = f"the pictures show about {pitch_deg:.0f}°"
    if settings.pitch is not None:
        return track, (f"{path}: {shown}, not {settings.pitch:g}°. For straight down, --pitch is -90",), False
    if logged:
        for turned in _from_nadir(track), _negated(track):
            if abs(np.nanmedian(turned.pitch_deg) - pitch_deg) < SAME_PITCH_DEG:
                note = f"{path}: {shown}, so the recorded pitch was taken to look down. --pitch overrules it"
                return turned, (note,), False
    cause = "the recorded pitch is wrong" if logged else "no pitch is recorded"
    measured = replace(track, pitch_deg=np.full(len(track), pitch_deg))
    return measured, (f"{cause}, and {shown}. --pitch overrules it",), True


def _may_look_down(reader: FrameReader, track: Track, settings: Settings) -> bool:
    """A video's own pitch is measured by gravity or a gimbal, and a mount was stated on purpose."""
    camera = reader.camera(0)
    if (
        not track.placed.any()
        or reader.joined.airframe
        or (camera and (camera.mount.pitch or camera.mount.yaw))
    ):
        return False
    in_doubt = reader.stills or (bool(reader.sidecars) and settings.pitch is None)
    if not in_doubt or view_of(track.pitch_deg[track.placed]) == "aerial":
        return False
    # A wood that slides past a side window looks like ground, so a camera that keeps to one side is believed.
    to_right = np.sin(np.radians(track.yaw_deg - headings_deg(track)))[track.placed]
    return bool(max((to_right > 0.5).mean(), (to_right < -0.5).mean()) < ONE_SIDE_SHARE)


def _pitch_deg(reader: FrameReader, track: Track, count: int) -> float | None:
    """From pairs of frames all along the recording, since it may begin and end on the ground."""
    indices = np.flatnonzero(track.placed)
    if len(indices) < 2:
        return None
    path_m = track.take(track.placed).path_m()
    travelled_m = distances_along_m(path_m)
    starts_m = (np.arange(count) + 0.5) / count * (travelled_m[-1] - PITCH_BASE_M)
    firsts, is_intra = (np.searchsorted(travelled_m, starts_m, "right") - 1).clip(0), reader.is_intra[indices]
    # A video's intra frames are preferred, since any other costs all the frames before it.
    intra = np.maximum.accumulate(np.arange(len(is_intra)) * is_intra)[firsts]
    firsts = np.where(travelled_m[firsts] - travelled_m[intra] < travelled_m[-1] / count / 2, intra, firsts)
    pairs = []
    for first in np.unique(firsts).tolist():
        apart_m = np.hypot(*(path_m[first:] - path_m[first]).T)
        step = int((apart_m >= PITCH_BASE_M).argmax())
        if is_intra[first + step :].any():
            later = step + int(is_intra[first + step :].argmax())
            step = later if PITCH_BASE_M <= apart_m[later] <= LONGEST_BASE_M else step
        both = indices[[first, first + step]].tolist()
        camera = reader.camera(both[0])
        if step and camera and camera == reader.camera(both[1]):
            size = PHOTO_EFFORT.size(camera)
            with suppress(InputError):  # it is reported when its turn comes
                before, after = (
                    find_features(reader.read(index, size[0]).grey(size), PHOTO_EFFORT.features)
                    for index in both
                )
                pairs.append(PicturePair(before, after, camera, float(apart_m[step])))
    return measure_pitch_deg(pairs)


def _negated(track: Track) -> Track:
    return replace(track, pitch_deg=-track.pitch_deg)


def _from_nadir(track: Track) -> Track:
    angles = zip(track.yaw_deg.tolist(), track.pitch_deg.tolist(), track.roll_deg.tolist(), strict=True)
    yaw, pitch, roll = np.array([from_nadir(*row) for row in angles]).T
    return replace(track, yaw_deg=yaw, pitch_deg=pitch, roll_deg=roll)


def _is_across(angle_deg: float) -> bool:
    """Whether it is over 30° from straight ahead and from straight back."""
    return abs(math.sin(math.radians(angle_deg))) > 0.5


def is_time_lapse(reader: FrameReader, track: Track, aerial: bool) -> bool:
    """Whether a video's picture moves far more than the track's travel from frame to frame explains."""
    path_m, step_m = track.path_m(), FLIGHT_STEP_M if aerial else STREET_STEP_M
    speed_m_s = step_lengths_m(path_m) / np.maximum(np.diff(track.time_s), 1e-3)
    too_fast = real = 0
    for start in _spread(np.flatnonzero((speed_m_s > SLOWEST_M_S) & reader.is_intra[:-1])):
        end = _row_after(start, step_m, np.flatnonzero(track.placed), path_m)
        camera, parallax, travel_m = reader.camera(start), None, path_m[end] - path_m[start]
        with suppress(InputError):
            parallax = _parallax_rad(reader, (start, end), aerial) if end > start else None
        # After a long step, losing the corners says nothing.
        if parallax is None or (math.isinf(parallax) and math.hypot(*travel_m) > 2.5 * step_m):
            continue
        facing_deg = track.yaw_deg[start] + (camera.mount.yaw if camera else 0)
        street_m = KERB_M if _is_across(facing_deg - math.degrees(math.atan2(*travel_m))) else AHEAD_M
        if parallax * (BELOW_M if aerial else street_m) > math.hypot(*travel_m):
            too_fast += 1
        else:
            real += 1
        if real - too_fast == VOTES or too_fast - real > VOTES:
            break
    return too_fast >= VOTES and too_fast > real


def _parallax_rad(reader: FrameReader, pair: tuple[int, int], aerial: bool) -> float | None:
    """How far the near scene moved. Infinite if it cannot be followed, and None if it is blank."""
    camera = reader.camera(pair[0])
    if camera is None:
        return None
    size = scaled_size((camera.width, camera.height), min(FLOW_WIDTH_PX / camera.width, 1))
    before, after = (reader.read(row, size[0]).grey(size) for row in pair)
    was = cv2.goodFeaturesToTrack(before, CORNERS, 0.01, 8)
    if was is None or len(was) < FEWEST_CORNERS:
        return None
    now, found, _ = cv2.calcOpticalFlowPyrLK(before, after, was, was.copy())
    back, found_back, _ = cv2.calcOpticalFlowPyrLK(after, before, now, now.copy())
    followed = np.logical_and(found, found_back).ravel() & (np.abs(back - was).max((1, 2)) < 1)
    if followed.mean() < FOLLOWED_SHARE:
        return math.inf
    first, second = (camera.unproject((xy[followed, 0] + 0.5) * camera.width / size[0]) for xy in (was, now))
    if aerial:  # the ground slides as a whole, which looks like a rotation
        return float(np.linalg.norm(np.median(second - first, axis=0)))
    left, _, right = np.linalg.svd(first.T @ second)
    return float(np.percentile(np.linalg.norm(first @ left @ right - second, axis=1), 75))


def _spread(rows: Ints) -> list[int]:
    """A few of the rows, from all through the recording."""
    chosen = rows[np.round(np.multiply(PLACES, len(rows) - 1)).astype(int)] if len(rows) else rows
    return list(dict.fromkeys(chosen.tolist()))


def _row_after(start: int, step_m: float, rows: Ints, path_m: Floats) -> int:
    """The first of the rows that is a step further on, or `start` if there is none."""
    later = rows[rows > start]
    far = later[np.hypot(*(path_m[later] - path_m[start]).T) >= step_m]
    return int(far[0]) if len(far) else start
