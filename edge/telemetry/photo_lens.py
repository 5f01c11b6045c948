"""A photo's lens, from its tags."""

import math

from edge.geometry.camera import Camera, turned_lens
from edge.telemetry.photo_tags import PhotoTags
from edge.telemetry.xmp import xmp_number

FILM_DIAGONAL_MM = math.hypot(36, 24)  # an equivalent focal length refers to the whole sensor's diagonal
THREE_BY_TWO = ("DJI FC6310", "DJI FC3411", "HASSELBLAD L1D-20C")  # their 4:3 and 16:9 photos are crops
WIDEST_SENSOR = 1.55  # a wider photo is a crop, from 4:3 unless listed above
MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}  # FocalPlaneResolutionUnit
SENSOR_MM = (2.0, 60.0)  # any other width comes from tags that an editor left inconsistent
FOCAL_WIDTHS = (0.1, 50.0)  # 157° to 1° across


def photo_lens(tags: PhotoTags) -> Camera | None:
    """For the upright picture at its present size, or None if the tags do not tell."""
    width, height = tags.stored_size
    if tags.xmp.get("ProjectionType") == "equirectangular":
        return Camera.from_fov(*tags.size, 360) if abs(width - 2 * height) <= 2 else None
    if tags.device.startswith("DJI") and tags.number("DigitalZoomRatio") > 1:
        return None  # nothing says whether the focal length includes the zoom
    lens = _dji_dewarp(tags)
    if lens is None:
        focal = next((focal for focal in _focal_lengths_px(tags) if _plausible(focal, width)), None)
        if focal is None:
            return None
        lens = Camera(width=width, height=height, fx=focal, fy=focal, cx=width / 2, cy=height / 2)
    return turned_lens(lens, tags.quarter_turns)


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
