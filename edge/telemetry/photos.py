"""What a photo's tags say: where and when it was taken, how the camera pointed, and its lens."""

import math
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from edge.files.cells import parse_time
from edge.geometry.camera import Camera, turned_lens
from edge.geometry.geodesy import WGS84
from edge.geometry.rotations import wrap_deg
from edge.telemetry.attitude import from_nadir, without_stuck_gimbal
from edge.telemetry.clocks import zone_s
from edge.telemetry.photo_tags import PhotoTags, xmp_number
from edge.telemetry.track import Track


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
    AngleTags(("Camera:Yaw", "Camera:Pitch", "Camera:Roll"), device="CAMERA XL715"),  # an Autel gimbal
    AngleTags(("Camera:Yaw", "Camera:Pitch", "Camera:Roll"), level_looks_down=True),  # Pix4D's convention
    AngleTags(("sensefly:Heading", "sensefly:PitchAngle", "sensefly:RollAngle"), level_looks_down=True),
)
# No airframe flies further nose down. Such a pitch is a gimbal's, written under the airframe's name.
BACKWARDS_DEG = -50.0
MAKER_NOTE_TAGS = (0x0A, 0x09, 0x0B, 0x07)  # DJI's camera yaw, pitch and roll, and its airframe's yaw
TIFF_FLOAT, TIFF_ENTRY_BYTES = 11, 12
PROJECTED_KEY, GEOGRAPHIC_KEY = 3072, 2048  # GeoKeys whose value is an EPSG code

# The standard's "46,50.556N" or "46,50,33.4N", and the plain degrees that some programs write instead.
XMP_DEGREES = re.compile(r"([-+]?)(\d+\.?\d*)(?:, ?(\d+\.?\d*))?(?:, ?(\d+\.?\d*))? ?([NSEW]?)")

FILM_DIAGONAL_MM = math.hypot(36, 24)  # an equivalent focal length refers to the whole sensor's diagonal
THREE_BY_TWO = ("DJI FC6310", "DJI FC3411", "HASSELBLAD L1D-20C")  # their 4:3 and 16:9 photos are crops
WIDEST_SENSOR = 1.55  # a wider photo is a crop, from 4:3 unless listed above
MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}  # FocalPlaneResolutionUnit
SENSOR_MM = (2.0, 60.0)  # any other width comes from tags that an editor left inconsistent
ZOOMS = (1.05, 60.0)  # less is stabilisation's margin, and more is no ratio
WIDEST_LENS_MM = 12.0  # as a 35 mm equivalent
PIXEL_MAIN_LENS_MM = 30.0  # at most. A longer one is a telephoto lens, or already counts the zoom
FOCAL_WIDTHS = (0.1, 50.0)  # 157° to 1° across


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
    rows = []
    for pose in poses:
        zone = usual if pose.zone_s is None else pose.zone_s
        rows.append((pose.clock_s - zone if utc else pose.clock_s, *pose.values))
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
    if not parts and (in_xmp := XMP_DEGREES.fullmatch(tags.xmp.get(name, ""))):
        sign, *texts, letter = in_xmp.groups("")
        parts = [float(text or 0) for text in texts]
        hemisphere = negative if sign == "-" else letter or hemisphere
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
            if row.level_looks_down and not pitch < BACKWARDS_DEG:
                yaw, pitch, roll = from_nadir(yaw, pitch, _first(roll, 0))
            break
    if tags.quarter_turns:  # the angles are the sensor's
        roll = wrap_deg(roll - 90 * tags.quarter_turns)
    compass = math.nan if tags.text("GPSImgDirectionRef") == "M" else tags.number("GPSImgDirection")
    mapillary = re.search(r'"TrueHeading": *(\d+\.?\d*)', tags.text("ImageDescription"))
    yaw = _first(yaw, compass, float(mapillary[1]) if mapillary else math.nan)
    return yaw, pitch, roll, _first(xmp_number(tags.xmp, "FlightYawDegree"), airframe_yaw)


def _maker_note_angles(tags: PhotoTags) -> list[float]:
    """Older DJI drones write a little-endian TIFF directory, with no header, whose floats are inline."""
    note, floats = tags.exif.get("MakerNote"), {}
    if isinstance(note, bytes) and note[10:14] == b"DJI\0":
        count = min(int.from_bytes(note[:2], "little"), (len(note) - 2) // TIFF_ENTRY_BYTES)
        entries = struct.iter_unpack("<HHIf", note[2 : 2 + count * TIFF_ENTRY_BYTES])
        floats = {tag: round(value, 4) for tag, kind, _, value in entries if kind == TIFF_FLOAT}
    return [_first(floats.get(tag, math.nan)) for tag in MAKER_NOTE_TAGS]


def _clock(tags: PhotoTags) -> tuple[float, float | None]:
    """The camera's clock, and how far it is ahead of UTC if any tag shows that."""
    fraction = tags.text("SubsecTimeOriginal")
    in_exif = tags.text("DateTimeOriginal") if "DateTimeOriginal" in tags.exif else ""  # XMP's has its zone
    clock_s = _tag_time(in_exif)[0]
    if fraction.isdecimal():
        clock_s += float(f"0.{fraction}")
    if math.isfinite(autopilot_s := _tag_time(tags.xmp.get("sensefly:UTCTime", ""))[0]):
        return autopilot_s, 0.0
    created_s, zoned = _tag_time(tags.xmp.get("exif:DateTimeOriginal") or tags.xmp.get("CreateDate", ""))
    if math.isnan(clock_s):
        mapillary = re.search(
            r'"MAPCaptureTime": *"(\d+)_(\d+)_(\d+)_(\d+)_(\d+)_(\d+)_(\d+)"', tags.text("ImageDescription")
        )
        if mapillary:
            return _tag_time("{}-{}-{}T{}:{}:{}.{}".format(*mapillary.groups()))[0], 0.0
        return created_s, 0.0 if zoned else None
    stated_s, stated = _tag_time(in_exif + tags.text("OffsetTimeOriginal"))
    day_s = sum(part * 60 ** (2 - n) for n, part in enumerate(tags.numbers("GPSTimeStamp")[:3]))
    # These give only the zone: a GPS stamp is the last fix's, and DJI's "UTC" is GPS time, 18 s ahead.
    in_utc = (
        _tag_time(tags.xmp.get("UTCAtExposure", ""))[0],
        stated_s if stated else math.nan,
        _tag_time(f"{tags.text('GPSDateStamp')} 00:00:00")[0] + day_s if day_s else math.nan,
        created_s if zoned else math.nan,
    )
    zones = (zone_s(clock_s, utc_s) for utc_s in in_utc if math.isfinite(utc_s))
    return clock_s, next((zone for zone in zones if zone is not None), None)


def _tag_time(text: str) -> tuple[float, bool]:
    if not re.match(r"[12]\d{3}[-:]\d\d[-:]\d\d[ T]\d\d:", text):
        return math.nan, False
    try:
        return parse_time(text[:10].replace(":", "-") + text[10:])
    except ValueError:
        return math.nan, False


def _first(*values: float) -> float:
    return next(filter(math.isfinite, values), math.nan)


def photo_lens(tags: PhotoTags) -> Camera | None:
    """The lens of the upright picture at its present size, or None if the tags do not tell."""
    width, height = tags.stored_size
    if tags.xmp.get("ProjectionType") == "equirectangular":
        return Camera.from_fov(*tags.size, 360) if abs(width - 2 * height) <= 2 else None
    zoom = _uncounted_zoom(tags)
    if zoom is None:
        return None
    lens = _dji_dewarp(tags)
    if lens is None:
        focal = next((focal for focal in _focal_lengths_px(tags) if _plausible(focal, width)), None)
        if focal is None:
            return None
        focal *= zoom
        lens = Camera(width=width, height=height, fx=focal, fy=focal, cx=width / 2, cy=height / 2)
    return turned_lens(lens, tags.quarter_turns)


def _uncounted_zoom(tags: PhotoTags) -> float | None:
    """The digital zoom that the focal length leaves out, or None if nothing says whether it does.

    An iPhone counts the zoom in its 35 mm figure, and a Pixel does not.
    """
    zoom, film_mm = tags.number("DigitalZoomRatio"), tags.number("FocalLengthIn35mmFilm")
    if tags.device.startswith("DJI"):
        return None if zoom > 1 else 1.0
    if not ZOOMS[0] < zoom < ZOOMS[1] or (tags.device.startswith("APPLE") and film_mm > 0):
        return 1.0
    is_pixel = tags.device.startswith("GOOGLE") and film_mm <= PIXEL_MAIN_LENS_MM
    return zoom if film_mm > 0 and (is_pixel or film_mm / zoom < WIDEST_LENS_MM) else None


def _plausible(focal_px: float, width: int) -> bool:
    return FOCAL_WIDTHS[0] < focal_px / width < FOCAL_WIDTHS[1]


def _dji_scale(tags: PhotoTags) -> float:
    """DJI's calibration is in the original's pixels, whose centre it states."""
    centre = xmp_number(tags.xmp, "CalibratedOpticalCenterX")
    return max(tags.stored_size) / (2 * centre) if centre > 0 else math.nan


def _dji_dewarp(tags: PhotoTags) -> Camera | None:
    """`date;fx,fy,cx,cy,k1,k2,p1,p2,k3`, with the centre counted from the middle of the photo."""
    (width, height), scale = tags.stored_size, _dji_scale(tags)
    if tags.xmp.get("DewarpFlag") != "0" or width < height:  # corrected in the camera, or turned by an editor
        return None
    try:
        fx, fy, cx, cy, *distortion = map(float, tags.xmp.get("DewarpData", "").split(";")[-1].split(","))
        lens = Camera(
            width=width,
            height=height,
            fx=fx * scale,
            fy=fy * scale,
            cx=width / 2 + cx * scale,
            cy=height / 2 + cy * scale,
            distortion=tuple(distortion),
        )
    except ValueError:
        return None
    return lens if _plausible(lens.fx, width) else None


def _focal_lengths_px(tags: PhotoTags) -> list[float]:
    """Every way to tell, the most exact first; NaN where its tags are missing."""
    long, short = max(tags.stored_size), min(tags.stored_size)
    aspect = long / short
    if tags.device.startswith(THREE_BY_TWO):
        aspect = 3 / 2
    elif aspect > WIDEST_SENSOR:
        aspect = 4 / 3
    diagonal_px = max(long, short * aspect) * math.hypot(1, 1 / aspect)
    unit_mm = MM_PER_UNIT.get(tags.exif.get("FocalPlaneResolutionUnit", 2), math.nan)
    exif_long = max(tags.number("ExifImageWidth"), tags.number("ExifImageHeight"))
    sensor_mm = exif_long * unit_mm / (tags.number("FocalPlaneXResolution") or math.nan)
    half_fov = math.radians(xmp_number(tags.xmp, "CameraHorizontalFOV")) / 2
    return [
        xmp_number(tags.xmp, "drone-dji:CalibratedFocalLength") * _dji_scale(tags),
        long / 2 / math.tan(half_fov) if half_fov > 0 else math.nan,
        tags.number("FocalLengthIn35mmFilm") / FILM_DIAGONAL_MM * diagonal_px,
        tags.number("FocalLength") / sensor_mm * long
        if SENSOR_MM[0] < sensor_mm < SENSOR_MM[1]
        else math.nan,
    ]


def geotiff_gsd_m(tags: PhotoTags) -> float | None:
    """The ground resolution of a georeferenced TIFF.

    It is measured on the ellipsoid, since map units may be degrees, feet or Mercator's stretched metres.
    """
    scale, tie, directory = map(tags.numbers, ("ModelPixelScale", "ModelTiepoint", "GeoKeyDirectory"))
    keys = dict(zip(directory[4::4], directory[7::4], strict=False))
    code = keys.get(PROJECTED_KEY) or keys.get(GEOGRAPHIC_KEY)
    if not code or len(scale) < 2 or len(tie) < 6:
        return None
    x, y = tie[3:5]
    try:
        crs = CRS.from_epsg(int(code))
        to_degrees = Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
        corner = to_degrees.transform([x, x, x + scale[0]], [y - scale[1], y, y])
    except (ProjError, ValueError):
        return None
    gsd_m = math.sqrt(math.prod(WGS84.line_lengths(*corner)))
    return gsd_m if 0 < gsd_m < math.inf else None
