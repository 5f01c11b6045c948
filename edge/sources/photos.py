"""Reading photos: their headers, and their pixels no more finely than they are needed."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import ImageOps
from PIL.Image import Image as PillowImage

from edge.arrays import Image
from edge.errors import InputError
from edge.files.fingerprint import sampled_key
from edge.geometry.camera import Camera
from edge.inference.scaling import Size, resized
from edge.log.summary import UNREADABLE, Skipped
from edge.sources.media import JPEG_END, find_photos
from edge.telemetry.photo_tags import PhotoTags, opened_photo, read_tags
from edge.telemetry.photos import PhotoPose, geotiff_gsd_m, photo_lens, photo_pose

THERMAL, BAND = "thermal", "a single band"
THERMAL_SIZES = ((640, 512), (1280, 1024), (336, 256), (320, 256))  # no colour sensor is 5:4
THERMAL_MAKERS = ("DJI", "FLIR", "TELEDYNE", "AUTEL", "SKYDIO", "PARROT")
FILLER_GREY = 128  # what a JPEG decoder puts where the data ended early
ENOUGH = 0.7  # a photo that was decoded at this share of the wanted width is not decoded again


@dataclass(frozen=True)
class PhotoHeader:
    """What is known of a photo without decoding it."""

    name: str
    """Its path inside the source folder."""
    path: Path
    key: str
    """A hash of samples of its content."""
    size: Size
    quarter_turns: int
    lens: Camera | None
    pose: PhotoPose
    map_gsd_m: float | None
    """Its ground resolution, if it is georeferenced."""
    device: str
    band: str | None
    """THERMAL or BAND, if it is not in colour."""


def list_photos(source: Path) -> tuple[list[PhotoHeader], list[Skipped]]:
    """The photos in the order of their names, and the unreadable ones. Raises if none is readable."""
    photos, left_out = find_photos(source)
    headers, errors = read_headers(photos)
    if not headers:
        raise errors[0]
    return headers, [Skipped(UNREADABLE, fault=str(error)) for error in errors + left_out]


def read_headers(photos: Mapping[str, Path]) -> tuple[list[PhotoHeader], list[InputError]]:
    """The headers of the readable photos, and an error for each of the others."""
    headers, errors = [], []
    for name, path in photos.items():
        try:
            tags, key = read_tags(path), sampled_key(path)
        except InputError as error:
            errors.append(error)
        except OSError as error:  # a failing card
            errors.append(InputError(path, f"cannot be read: {error.strerror}"))
        else:
            header = PhotoHeader(
                name=name,
                path=path,
                key=key,
                size=tags.size,
                quarter_turns=tags.quarter_turns,
                lens=photo_lens(tags),
                pose=photo_pose(tags),
                map_gsd_m=geotiff_gsd_m(tags),
                device=tags.device,
                band=_band(tags),
            )
            headers.append(header)
    return headers, errors


def _band(tags: PhotoTags) -> str | None:
    source = (tags.xmp.get("ImageSource") or tags.xmp.get("CameraSource", "")).upper()
    thermal_size = tags.stored_size in THERMAL_SIZES and tags.device.startswith(THERMAL_MAKERS)
    if "INFRARED" in source or "TlinearGain" in tags.xmp or (thermal_size and not source):
        return THERMAL
    one_band = "BandName" in tags.xmp and "," not in tags.xmp["BandName"]
    return BAND if one_band or source.startswith("MS_") else None


class DecodedPhoto:
    """A photo's upright pixels. A JPEG is decoded at a reduced size where that is enough."""

    def __init__(self, path: Path, size: Size, width: int) -> None:
        """`size` is the photo's full size, and `width` is how wide it is likely to be wanted."""
        self._path, self._size = path, size
        self._pixels = self._decode(width)

    def colour(self, size: Size) -> Image:
        if self._pixels.shape[1] < ENOUGH * min(size[0], self._size[0]):
            self._pixels = self._decode(size[0])
        return resized(self._pixels, size)

    def grey(self, size: Size) -> Image:
        return resized(cv2.cvtColor(self._pixels, cv2.COLOR_BGR2GRAY), size)

    def _decode(self, width: int) -> Image:
        with opened_photo(self._path) as photo:
            jpeg = photo.format in ("JPEG", "MPO")
            # A card that lost power leaves zeros, which decode without complaint.
            if jpeg and photo.fp and JPEG_END not in photo.fp.read():
                raise InputError(self._path, "cannot be read: the file is truncated")
            share = min(ENOUGH * width / self._size[0], 1)
            photo.draft("RGB", (int(photo.width * share) + 1, int(photo.height * share) + 1))
            photo.load()
            if jpeg and _ends_in_filler(photo):
                raise InputError(self._path, "cannot be read: the end of the picture is missing")
            ImageOps.exif_transpose(photo, in_place=True)
            if photo.mode.startswith("I;16"):
                grey: Image = (np.asarray(photo) >> 8).astype(np.uint8)
                return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
            rgb = photo if photo.mode == "RGB" else photo.convert("RGB")
            return cv2.cvtColor(np.asarray(rgb), cv2.COLOR_RGB2BGR)


def _ends_in_filler(photo: PillowImage) -> bool:
    """Whether the bottom row is all filler grey, in a picture whose top row mostly is not."""
    top_row, bottom_row = (np.asarray(photo.crop((0, y, photo.width, y + 1))) for y in (0, photo.height - 1))
    return bool((bottom_row == FILLER_GREY).all() and (top_row != FILLER_GREY).mean() > 0.5)
