"""Completing the angles that a recorder left out, and telling a flight from a drive."""

from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from edge.arrays import Floats
from edge.geometry.camera import Mount
from edge.geometry.rotations import mount_rotation
from edge.settings import Settings
from edge.telemetry.heading import headings_deg
from edge.telemetry.track import Track

View: TypeAlias = Literal["aerial", "street"]

AERIAL_PITCH_DEG = -20.0  # a vehicle's camera is never tilted further down, nor a surveying drone's less
AERIAL_SHARE = 0.25  # a drone also looks ahead while it flies to its site, but a van never looks down
REFINED_DEG = 10.0  # a measured mount this near to --pitch and --facing is a better value for them
NO_PITCH = "the camera's pitch is not recorded: give --pitch (-90 is straight down, 0 is level)"


def completed(track: Track, settings: Settings) -> Track:
    """For rows in time order. Yaw stays NaN where nothing moves, and pitch where nothing gives it."""
    yaw = track.yaw_deg
    if np.isnan(yaw[track.placed]).any():
        yaw = np.where(np.isnan(yaw), (headings_deg(track) + (settings.facing or 0)) % 360, yaw)
    pitch = track.pitch_deg if settings.pitch is None else np.full(len(track), settings.pitch)
    return replace(track, yaw_deg=yaw, pitch_deg=pitch, roll_deg=np.nan_to_num(track.roll_deg))


def without_stuck_gimbal(track: Track, airframe_yaw_deg: Floats) -> Track:
    """Some DJI cameras write 0 for the yaw, or for all three angles, throughout."""
    logged = np.isfinite(track.yaw_deg)
    if not logged.any() or track.yaw_deg[logged].any():
        return track
    track = replace(track, yaw_deg=airframe_yaw_deg)
    if track.pitch_deg[logged].any() or track.roll_deg[logged].any():
        return track
    return replace(track, pitch_deg=np.full(len(track), np.nan))


def axis_pitch_deg(track: Track, mount: Mount) -> Floats:
    """The pitch of the lens's axis: the logged one with the mount's angles."""
    right, down, forward = mount.rotation[:, 2]
    pitch, roll = np.radians(track.pitch_deg), np.radians(track.roll_deg)
    up = forward * np.sin(pitch) - np.cos(pitch) * (right * np.sin(roll) + down * np.cos(roll))
    degrees: Floats = np.degrees(np.arcsin(up.clip(-1, 1)))
    return degrees


def view_of(pitch_deg: Floats | float) -> View:
    """Whether a camera is a drone's or a vehicle's, by its `axis_pitch_deg` in one frame or in many."""
    pitches_deg = np.atleast_1d(pitch_deg)
    known = pitches_deg[np.isfinite(pitches_deg)]
    if len(known) and (known < AERIAL_PITCH_DEG).mean() >= AERIAL_SHARE:
        return "aerial"
    return "street"


def on_airframe(mount: Mount, settings: Settings) -> Mount | None:
    """For a camera whose logged angles are its airframe's: --pitch and --facing say how it is fixed to it.

    None if nothing says so, since a level airframe is no sign of a level camera.
    """
    if settings.pitch is None and "pitch" not in mount.model_fields_set:
        return None
    stated = {"pitch": settings.pitch, "yaw": settings.facing}
    given = mount.model_copy(update={name: value for name, value in stated.items() if value is not None})
    return mount if _refines(mount, given, settings.facing is not None) else given


def _refines(mount: Mount, given: Mount, faced: bool) -> bool:
    """People type whole degrees, and `calibrate mount` writes hundredths."""
    if "pitch" not in mount.model_fields_set or not (mount.yaw % 1 or mount.pitch % 1 or mount.roll % 1):
        return False
    if not faced:
        return abs(mount.pitch - given.pitch) < REFINED_DEG
    apart = mount.rotation.T @ mount_rotation(given.yaw, given.pitch, 0)
    return bool((np.trace(apart) - 1) / 2 > np.cos(np.radians(REFINED_DEG)))
