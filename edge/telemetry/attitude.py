"""A camera's attitude: filling in the angles that a recorder left out, and telling a flight from a drive."""

import math
from dataclasses import replace

import numpy as np

from edge.arrays import Floats
from edge.geometry.camera import Mount
from edge.geometry.pose import View
from edge.geometry.rotations import mount_rotation, world_from_camera, yaw_pitch_roll
from edge.settings import Settings
from edge.telemetry.track import Track

AERIAL_PITCH_DEG = -20.0  # a vehicle's camera is never tilted further down, nor a surveying drone's less
AERIAL_SHARE = 0.25  # a drone also looks ahead while it flies to its site, but a van never looks down
REFINED_DEG = 10.0  # a measured mount this near to --pitch and --facing is a better value for them
NO_PITCH = "the camera's pitch is not recorded: give --pitch (-90 is straight down, 0 is level)"

# Where no yaw is logged, it is the direction of travel along straight legs of the track.
LEG_M = 3.0  # over less, a receiver's jitter is many degrees of heading
LEG_ACCURACIES = 2.0  # a receiver that admits to being worse needs longer legs,
LONGEST_LEG_M = 10.0  # but most of its error is common to both ends
CREEP_M_S = 0.2  # a parked receiver wanders more slowly than this
CORNER_DEG = 30.0  # a sharper bend between two legs is the end of a strip, not a curve
CUSP_DEG = 120.0  # and with this one the track doubles back: the vehicle reverses, or has turned on the spot


def with_missing_angles(track: Track, settings: Settings) -> Track:
    """Fills in the yaw from the direction of travel, the pitch from --pitch, and a roll of 0.

    The rows are in time order. The yaw stays NaN if nothing moves, and the pitch if nothing gives it.
    """
    yaw = track.yaw_deg
    if np.isnan(yaw[track.placed]).any():
        yaw = np.where(np.isnan(yaw), (headings_deg(track) + (settings.facing or 0)) % 360, yaw)
    pitch = track.pitch_deg if settings.pitch is None else np.full(len(track), settings.pitch)
    return replace(track, yaw_deg=yaw, pitch_deg=pitch, roll_deg=np.nan_to_num(track.roll_deg))


def without_stuck_gimbal(track: Track, airframe_yaw_deg: Floats) -> Track:
    """Some DJI cameras write 0 for the yaw, or for all three angles, throughout. Those are not believed."""
    logged = np.isfinite(track.yaw_deg)
    if not logged.any() or track.yaw_deg[logged].any():
        return track
    track = replace(track, yaw_deg=airframe_yaw_deg)
    if track.pitch_deg[logged].any() or track.roll_deg[logged].any():
        return track
    return replace(track, pitch_deg=np.full(len(track), np.nan))


def from_nadir(yaw_deg: float, pitch_deg: float, roll_deg: float) -> tuple[float, float, float]:
    """A camera's angles from its airframe's, if it looks straight down with its picture's top at the nose."""
    if not roll_deg or math.isnan(yaw_deg + pitch_deg):  # exact, and defined for straight down too
        return yaw_deg, pitch_deg - 90, 0.0
    return yaw_pitch_roll(world_from_camera(yaw_deg, pitch_deg, roll_deg) @ mount_rotation(0, -90, 0))


def view_of(pitch_deg: Floats | float) -> View:
    """Whether a camera is a drone's or a vehicle's, by `Mount.axis_pitch_deg` in one frame or many."""
    pitches_deg = np.atleast_1d(pitch_deg)
    known = pitches_deg[np.isfinite(pitches_deg)]
    if len(known) and (known < AERIAL_PITCH_DEG).mean() >= AERIAL_SHARE:
        return "aerial"
    return "street"


def on_airframe(mount: Mount, settings: Settings) -> Mount | None:
    """The mount of a camera whose logged angles are its airframe's, by --pitch, --facing and camera.toml.

    None if nothing gives its pitch, since a level airframe is no sign of a level camera.
    """
    if settings.pitch is None and "pitch" not in mount.model_fields_set:
        return None
    stated = {"pitch": settings.pitch, "yaw": settings.facing}
    given = mount.model_copy(update={name: value for name, value in stated.items() if value is not None})
    return mount if _refines(mount, given, settings.facing is not None) else given


def _refines(mount: Mount, given: Mount, facing_given: bool) -> bool:
    """Whether the mount was measured, and agrees with the options."""
    # People type whole degrees, and `calibrate mount` writes hundredths.
    if "pitch" not in mount.model_fields_set or not (mount.yaw % 1 or mount.pitch % 1 or mount.roll % 1):
        return False
    if not facing_given:
        return abs(mount.pitch - given.pitch) < REFINED_DEG
    apart = mount.rotation.T @ mount_rotation(given.yaw, given.pitch, 0)
    return bool((np.trace(apart) - 1) / 2 > np.cos(np.radians(REFINED_DEG)))


def headings_deg(track: Track) -> Floats:
    """The direction of travel of rows in time order. It is held through a stop, and NaN if nothing moves."""
    headings = np.full(len(track), np.nan)
    fixes = track.take(track.placed)
    if len(fixes) < 2:
        return headings
    path = fixes.path_m()
    leg_m = min(max(LEG_M, LEG_ACCURACIES * np.median(np.nan_to_num(fixes.accuracy_m))), LONGEST_LEG_M)
    ends = _leg_ends(path, leg_m)
    if len(ends) < 2:
        return headings
    legs = np.diff(path[ends], axis=0)
    length_m = np.hypot(*legs.T)
    moving = ~(length_m < CREEP_M_S * np.diff(fixes.time_s[ends]))
    if not moving.any():
        return headings
    # A leg on which the receiver only wandered takes the course of the last one on which it moved.
    held = np.maximum.accumulate(np.where(moving, np.arange(len(legs)), moving.argmax()))
    course = np.unwrap(np.degrees(np.arctan2(*legs.T))[held], period=360)
    at_ends = _headings_at_ends(course)
    leg = np.minimum(np.searchsorted(ends, np.arange(len(path)), "right") - 1, len(legs) - 1)
    share = ((path - path[ends][leg]) * legs[leg]).sum(1) / length_m[leg] ** 2
    turn = np.diff(at_ends)[leg]
    share = np.where(abs(turn) > CUSP_DEG, share > 0.5, share.clip(0, 1))
    headings[track.placed] = (at_ends[leg] + share * turn) % 360
    return headings


def _leg_ends(path_m: Floats, leg_m: float) -> list[int]:
    """The rows that cut the path into legs of at least this length."""
    ends, last = [0], path_m[0].tolist()
    for row, point in enumerate(path_m.tolist()):
        if math.dist(point, last) >= leg_m:
            ends.append(row)
            last = point
    return ends


def _headings_at_ends(course_deg: Floats) -> Floats:
    """The mean of the legs on either side; at a corner, the one that is part of a straight line."""
    arriving, leaving = np.r_[course_deg[0], course_deg], np.r_[course_deg, course_deg[-1]]
    bend = np.abs(leaving - arriving)
    straighter = np.where(np.r_[0, bend[:-1]] <= np.r_[bend[1:], 0], arriving, leaving)
    return np.where(bend > CORNER_DEG, straighter, (arriving + leaving) / 2)
