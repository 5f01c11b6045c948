"""Decodes training images, refusing damaged ones."""

from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps

from edge.arrays import Image
from edge.errors import InputError


def read_picture(path: Path) -> Image:
    """Through Pillow, since OpenCV pads a truncated JPEG with grey and says nothing."""
    try:
        with PIL.Image.open(path) as picture:
            rgb = np.asarray((PIL.ImageOps.exif_transpose(picture) or picture).convert("RGB"))
    except (OSError, PIL.Image.DecompressionBombError) as error:
        raise InputError(path, f"not a readable image: {error}") from error
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)


def rescale(image: Image, x_factor: float, y_factor: float) -> Image:
    size = max(1, round(image.shape[1] * x_factor)), max(1, round(image.shape[0] * y_factor))
    shrinking = x_factor * y_factor < 1
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)
