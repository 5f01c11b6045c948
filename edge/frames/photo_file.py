"""Decoding a photo, no more finely than it is needed."""

from pathlib import Path

import cv2
import numpy as np
from PIL import ImageOps

from edge.arrays import Image
from edge.errors import InputError
from edge.frames.picture import Size, resized
from edge.telemetry.photo_tags import opened_photo

JPEG_END = b"\xff\xd9"
FILLER_GREY = 128  # what a JPEG decoder puts where the data ended early
ENOUGH = 0.7  # pixels this much coarser than those asked for are not worth decoding again


class Photo:
    """A Picture. `size` is the photo's own, and `width` how wide it is likely to be wanted."""

    def __init__(self, path: Path, size: Size, width: int) -> None:
        self._path, self._size = path, size
        self._pixels = self._decoded(width)

    def colour(self, size: Size) -> Image:
        if self._pixels.shape[1] < ENOUGH * min(size[0], self._size[0]):
            self._pixels = self._decoded(size[0])
        return resized(self._pixels, size)

    def grey(self, size: Size) -> Image:
        return resized(cv2.cvtColor(self._pixels, cv2.COLOR_BGR2GRAY), size)

    def _decoded(self, width: int) -> Image:
        with opened_photo(self._path) as photo:
            jpeg = photo.format in ("JPEG", "MPO")
            # A card that lost power leaves zeros, which decode without complaint.
            if jpeg and photo.fp and JPEG_END not in photo.fp.read():
                raise InputError(self._path, "cannot be read: the file is truncated")
            share = min(ENOUGH * width / self._size[0], 1)
            photo.draft("RGB", (int(photo.width * share) + 1, int(photo.height * share) + 1))
            photo.load()
            if jpeg and _ends_in_filler(
                *(np.asarray(photo.crop((0, y, photo.width, y + 1))) for y in (0, photo.height - 1))
            ):
                raise InputError(self._path, "cannot be read: the end of the picture is missing")
            ImageOps.exif_transpose(photo, in_place=True)
            if photo.mode.startswith("I;16"):
                grey: Image = (np.asarray(photo) >> 8).astype(np.uint8)
                return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
            rgb = photo if photo.mode == "RGB" else photo.convert("RGB")
            return cv2.cvtColor(np.asarray(rgb), cv2.COLOR_RGB2BGR)


def _ends_in_filler(top_row: Image, bottom_row: Image) -> bool:
    return bool((bottom_row == FILLER_GREY).all() and (top_row != FILLER_GREY).mean() > 0.5)
