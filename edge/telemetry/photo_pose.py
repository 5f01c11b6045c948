"""Where and when a photo was taken, and how its camera pointed, from its tags."""

import math
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge.geometry.camera import Mount
from edge.geometry.rotations import world_from_camera, wrap_deg, yaw_pitch_roll
from edge.telemetry import cells
from edge.telemetry.attitude import without_stuck_gimbal
from edge.telemetry.clocks import zone_s
from edge.telemetry.photo_tags import PhotoTags
from edge.telemetry.track import Track
from edge.telemetry.xmp import xmp_number


@dataclass(frozen=True)
class AngleTags:
    """The XMP names of one maker's yaw, pitch and roll."""

    names: tuple[str, str, str]
    level_looks_down: bool = False
    """They are an airframe's, whose camera looks straight down with the picture's top at the nose."""
    device: str = ""


# The first row of which a photo has any angle is used.
ANGLE_TAGS = (
    AngleTags(("GimbalYawDegree", "GimbalPitchDegree", "GimbalRollDegree")),  # DJI
    AngleTags(("CameraYawDegree", "CameraPitchDegree", "CameraRollDegree")),  # Parrot Anafi
    AngleTags(
        ("CameraOrientationNED.Yaw", "CameraOrientationNED.Pitch", "CameraOrientationNED.Roll")
    ),  # Skydio
    AngleTags(("CameraYaw", "CameraPitch", "CameraRoll")),  # Teal
    AngleTags(("Camera:Yaw", "", ""), device="PARROT DISCO"),  # its tilt is digital, and is not written
    AngleTags(("Camera:Yaw", "Camera:Pitch", "Camera:Roll"), level_looks_down=True),  # Pix4D's convention
    AngleTags(("sensefly:Heading", "sensefly:PitchAngle", "sensefly:RollAngle"), level_looks_down=True),
)
MAKER_NOTE_TAGS = (0x0A, 0x09, 0x0B, 0x07)  # DJI's camera yaw, pitch and roll, and its airframe's yaw
TIFF_FLOAT, TIFF_ENTRY_BYTES = 11, 12


@dataclass(frozen=True)
class PhotoPose:
    """NaN for what is unknown."""

    clock_s: float
    zone_s: float | None
    """How far that clock is ahead of UTC."""
    values: tuple[float, ...]
    """A Track's fields after the time, for the upright picture."""
    airframe_yaw_deg: float


def photo_pose(tags: PhotoTags) -> PhotoPose:
    *angles, airframe_yaw = _angles(tags)
    height = xmp_number(tags.xmp, "RelativeAltitude", "sensefly:Height")
    values = (*_position(tags), _altitude_m(tags), height, *angles, _accuracy_m(tags))
    return PhotoPose(*_clock(tags), values, airframe_yaw)


def photos_track(poses: Sequence[PhotoPose]) -> Track:
    """A row for each photo. Times are UTC if every one can be, and otherwise all on the camera's clock."""
    zones = {pose.zone_s for pose in poses if math.isfinite(pose.clock_s)}
    known = zones - {None}
    utc = None not in zones or len(known) == 1
    usual = next(iter(known), None) or 0.0
    rows = [
        (pose.clock_s - utc * (usual if pose.zone_s is None else pose.zone_s), *pose.values) for pose in poses
    ]
    track = Track.from_rows(rows, utc)
    airframe_yaw = np.array([pose.airframe_yaw_deg for pose in poses])
    dji = np.isfinite(airframe_yaw).any()
    return without_stuck_gimbal(track, airframe_yaw) if dji else track


def _position(tags: PhotoTags) -> tuple[float, float]:
    if tags.text("GPSStatus") == "V":  # "measurement interrupted": the position is an old one
        return math.nan, math.nan
    latitude, longitude = _degrees(tags, "GPSLatitude", "S"), _degrees(tags, "GPSLongitude", "W")
    if math.isfinite(latitude + longitude) and (latitude or longitude):
        return latitude, longitude
    return (
        xmp_number(tags.xmp, "GpsLatitude", "Latitude"),
        xmp_number(tags.xmp, "GpsLongitude", "GpsLongtitude", "Longitude"),
    )


def _degrees(tags: PhotoTags, name: str, negative: str) -> float:
    parts, hemisphere = tags.numbers(name), tags.text(f"{name}Ref").upper()
    if not parts and (
        found := re.fullmatch(r"(\d+),(\d+\.?\d*)(?:,(\d+\.?\d*))?([NSEW])", tags.xmp.get(name, ""))
    ):
        *texts, hemisphere = found.groups("0")
        parts = [float(text) for text in texts]
    if not parts:
        return math.nan
    degrees = sum(part / 60**n for n, part in enumerate(parts[:3]))
    return -abs(degrees) if hemisphere.startswith(negative) else degrees


def _altitude_m(tags: PhotoTags) -> float:
    sign = -1 if tags.number("GPSAltitudeRef") in (1, 3) else 1  # below sea level, or below the ellipsoid
    return _first(
        xmp_number(tags.xmp, "AltitudeAMSL"),
        sign * tags.number("GPSAltitude"),
        xmp_number(tags.xmp, "AbsoluteAltitude"),
    )


def _accuracy_m(tags: PhotoTags) -> float:
    rtk = math.hypot(xmp_number(tags.xmp, "RtkStdLat"), xmp_number(tags.xmp, "RtkStdLon")) / math.sqrt(2)
    stated = rtk, xmp_number(tags.xmp, "GPSXYAccuracy"), tags.number("GPSHPositioningError")
    return next((value for value in stated if value > 0), math.nan)


def _angles(tags: PhotoTags) -> tuple[float, float, float, float]:
    """The camera's yaw, pitch and roll, and a DJI airframe's yaw."""
    yaw, pitch, roll, airframe_yaw = _maker_note_angles(tags)
    for row in ANGLE_TAGS:
        if tags.device.startswith(row.device) and math.isfinite(xmp_number(tags.xmp, *row.names)):
            yaw, pitch, roll = (xmp_number(tags.xmp, name) for name in row.names)
            if row.level_looks_down:
                yaw, pitch, roll = _looking_down(yaw, pitch, _first(roll, 0))
            break
    if tags.quarter_turns:  # the angles are the sensor's
        roll = wrap_deg(roll - 90 * tags.quarter_turns)
    compass = math.nan if tags.text("GPSImgDirectionRef") == "M" else tags.number("GPSImgDirection")
    mapillary = re.search(r'"TrueHeading": *(\d+\.?\d*)', tags.text("ImageDescription"))
    yaw = _first(yaw, compass, float(mapillary[1]) if mapillary else math.nan)
    return yaw, pitch, roll, _first(xmp_number(tags.xmp, "FlightYawDegree"), airframe_yaw)


def _looking_down(yaw: float, pitch: float, roll: float) -> tuple[float, float, float]:
    if not roll or math.isnan(yaw + pitch):  # exact, and defined for straight down too
        return yaw, pitch - 90, 0.0
    return yaw_pitch_roll(world_from_camera(yaw, pitch, roll) @ Mount(pitch=-90).rotation)


def _maker_note_angles(tags: PhotoTags) -> list[float]:
    """Older DJI drones write a little-endian TIFF directory, with no header, whose floats are inline."""
    note, floats = tags.exif.get("MakerNote"), {}
    if isinstance(note, bytes) and note[10:14] == b"DJI\0":
        count = min(int.from_bytes(note[:2], "little"), (len(note) - 2) // TIFF_ENTRY_BYTES)
        entries = struct.iter_unpack("<HHIf", note[2 : 2 + count * TIFF_ENTRY_BYTES])
        floats = {tag: round(value, 4) for tag, kind, _, value in entries if kind == TIFF_FLOAT}
    return [_first(floats.get(tag, math.nan)) for tag in MAKER_NOTE_TAGS]


def _clock(tags: PhotoTags) -> tuple[float, float | None]:
    fraction = tags.text("SubsecTimeOriginal")
    clock_s = _moment(tags.text("DateTimeOriginal"))[0] + (
        float(f"0.{fraction}") if fraction.isdecimal() else 0
    )
    if math.isfinite(autopilot_s := _moment(tags.xmp.get("sensefly:UTCTime", ""))[0]):
        return autopilot_s, 0.0
    created_s, zoned = _moment(tags.xmp.get("exif:DateTimeOriginal") or tags.xmp.get("CreateDate", ""))
    if math.isnan(clock_s):
        mapillary = re.search(
            r'"MAPCaptureTime": *"(\d+)_(\d+)_(\d+)_(\d+)_(\d+)_(\d+)_(\d+)"', tags.text("ImageDescription")
        )
        if mapillary:
            return _moment("{}-{}-{}T{}:{}:{}.{}".format(*mapillary.groups()))[0], 0.0
        return created_s, 0.0 if zoned else None
    stated_s, stated = _moment(tags.text("DateTimeOriginal") + tags.text("OffsetTimeOriginal"))
    day_s = sum(part * 60 ** (2 - n) for n, part in enumerate(tags.numbers("GPSTimeStamp")[:3]))
    # These give only the zone: a GPS stamp is the last fix's, and DJI's "UTC" is GPS time, 18 s ahead.
    in_utc = (
        _moment(tags.xmp.get("UTCAtExposure", ""))[0],
        stated_s if stated else math.nan,
        _moment(f"{tags.text('GPSDateStamp')} 00:00:00")[0] + day_s if day_s else math.nan,
        created_s if zoned else math.nan,
    )
    zones = (zone_s(clock_s, utc_s) for utc_s in in_utc if math.isfinite(utc_s))
    return clock_s, next((zone for zone in zones if zone is not None), None)


def _moment(text: str) -> tuple[float, bool]:
    if not re.match(r"[12]\d{3}[-:]\d\d[-:]\d\d[ T]\d\d:", text):
        return math.nan, False
    try:
        return cells.moment(text[:10].replace(":", "-") + text[10:])
    except ValueError:
        return math.nan, False


def _first(*values: float) -> float:
    return next(filter(math.isfinite, values), math.nan)
