"""Reading a photo's EXIF and XMP tags. `photos` says what they mean."""

import math
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import GPSTAGS, IFD, TAGS
from PIL.ImageFile import ImageFile

from edge.errors import InputError

# EXIF orientations, as the clockwise quarter turns that set the stored pixels upright.
QUARTER_TURNS = {3: 2, 4: 2, 5: 3, 6: 1, 7: 1, 8: 3}
EXIF_NAMES = TAGS | {33550: "ModelPixelScale", 33922: "ModelTiepoint", 34735: "GeoKeyDirectory"}
# What Pillow raises for a damaged file depends on the format and on where the damage is.
DAMAGE = (
    *(OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError, LookupError),
    *(struct.error, Image.DecompressionBombError),
)
XMP_NAMES = {"ExifImageWidth": "PixelXDimension", "ExifImageHeight": "PixelYDimension"}
HEIF_SUFFIXES = (".heic", ".heif", ".hif")

MAX_XMP_BYTES = 200_000  # a JPEG's is limited to 64 kB; editors pad a TIFF's with history
XMP_STRUCTURES = ("CameraOrientationNED",)

# Real packets have undeclared prefixes and broken ends, which an XML parser refuses.
_XMP_PROPERTY = re.compile(
    r"""(?<![\w-])([\w-]{1,40}):(\w{1,60})(?:\s*=\s*(?:"([^"<]*)"|'([^'<]*)')|>([^<]+)</)"""
)


@dataclass(frozen=True)
class PhotoTags:
    stored_size: tuple[int, int]
    quarter_turns: int
    exif: dict[str, Any]
    """By Pillow's names, GPS tags included."""
    xmp: dict[str, str]

    @property
    def size(self) -> tuple[int, int]:
        """Of the upright picture."""
        width, height = self.stored_size
        return (height, width) if self.quarter_turns % 2 else (width, height)

    @property
    def device(self) -> str:
        """Make and model, in capitals."""
        return " ".join(self.text(name) or self.xmp.get(name, "") for name in ("Make", "Model")).upper()

    def text(self, name: str) -> str:
        value = self.exif.get(name) or self._in_xmp(name)
        return (value.decode("latin-1") if isinstance(value, bytes) else str(value)).strip("\0 ")

    def numbers(self, name: str) -> list[float]:
        if name not in self.exif and math.isfinite(number := xmp_number({name: self._in_xmp(name)}, name)):
            return [number]
        value = self.exif.get(name, ())
        try:
            return [float(part) for part in (value if isinstance(value, tuple | bytes) else (value,))]
        except (TypeError, ValueError, ZeroDivisionError):
            return []

    def number(self, name: str) -> float:
        """NaN where there is none."""
        return next(filter(math.isfinite, self.numbers(name)), math.nan)

    def _in_xmp(self, name: str) -> str:
        """An editor may move an EXIF tag into XMP, and leave none behind."""
        return self.xmp.get(f"exif:{XMP_NAMES.get(name, name)}") or self.xmp.get(f"exifEX:{name}", "")


@cache
def _register_heif() -> None:
    """The plugin turns a picture upright as it decodes it, and reports its size and orientation so."""
    import pi_heif

    pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


@contextmanager
def opened_photo(path: Path) -> Iterator[ImageFile]:
    """Damage that is met inside the block becomes an InputError."""
    if path.suffix.lower() in HEIF_SUFFIXES:
        _register_heif()
    try:
        with Image.open(path) as photo:
            yield photo
    except UnidentifiedImageError as error:
        raise InputError(path, "not a readable picture") from error
    except DAMAGE as error:
        raise InputError(path, f"cannot be read: {getattr(error, 'strerror', None) or error}") from error


def read_tags(path: Path) -> PhotoTags:
    # Pillow warns of each odd tag, and of large pictures; neither is something the user can mend.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with opened_photo(path) as photo:
            exif = _exif(photo)
            packet = photo.info.get("xmp") or b""
            turns = QUARTER_TURNS.get(exif.get("Orientation", 1), 0)
            width, height = photo.size
            if photo.format == "TIFF" and turns % 2:  # Pillow reports a TIFF's size upright
                width, height = height, width
    xmp = read_xmp(packet if isinstance(packet, bytes) else str(packet).encode())
    if "GPSLatitude" not in exif and "GPSLatitude" not in xmp:
        xmp = _sidecar_xmp(path) | xmp
    return PhotoTags((width, height), turns, exif, xmp)


def _sidecar_xmp(photo: Path) -> dict[str, str]:
    """Geotagging programs that leave a photo as it is write NAME.xmp, or NAME.jpg.xmp, beside it."""
    for stem, suffix in product((photo.name, photo.stem), (".xmp", ".XMP")):
        with suppress(OSError), photo.with_name(stem + suffix).open("rb") as file:
            return read_xmp(file.read(MAX_XMP_BYTES))
    return {}


def _exif(photo: Image.Image) -> dict[str, Any]:
    if photo.format == "PNG" and "exif" not in photo.info:  # Pillow would decode it all, to look at its end
        return {}
    try:
        exif = photo.getexif()
        main, gps = {**exif, **exif.get_ifd(IFD.Exif)}, exif.get_ifd(IFD.GPSInfo)
    except DAMAGE:
        return {}  # the pixels may still be good, and a pose CSV can place them
    named = {EXIF_NAMES[tag]: value for tag, value in main.items() if tag in EXIF_NAMES}
    return named | {GPSTAGS[tag]: value for tag, value in gps.items() if tag in GPSTAGS}


def read_xmp(packet: bytes) -> dict[str, str]:
    """Each value as `Name` and as `prefix:Name`; a structure's fields as `Structure.Name`. The first wins."""
    text = packet[:MAX_XMP_BYTES].decode("utf-8", "replace")
    values: dict[str, str] = {}
    for structure in XMP_STRUCTURES:
        if found := re.search(rf":{structure}\b(.{{0,2000}}?)(/>|</[\w-]+:{structure}>)", text, re.DOTALL):
            for _, name, *forms in _XMP_PROPERTY.findall(found[1]):
                values[f"{structure}.{name}"] = "".join(forms).strip()
    for prefix, name, *forms in _XMP_PROPERTY.findall(text):
        values.setdefault(name, "".join(forms).strip())
        values.setdefault(f"{prefix}:{name}", "".join(forms).strip())
    return values


def xmp_number(values: dict[str, str], *names: str) -> float:
    """The first of these that is a real or a rational, or NaN."""
    for name in names:
        numerator, _, denominator = values.get(name, "").partition("/")
        try:
            value = float(numerator) / float(denominator or 1)
        except (ValueError, ZeroDivisionError):
            continue
        if math.isfinite(value):
            return value
    return math.nan
