"""Mottled surfaces: grass, earth and sky."""

import cv2
import numpy as np
from numpy.random import Generator

from edge.arrays import Floats

Colour = tuple[int, int, int]


def noise(rng: Generator, shape: tuple[int, int], largest_px: float, roughness: float) -> Floats:
    """Blotches of every size up to `largest_px`, each half the size `roughness` times as strong."""
    field: Floats = np.zeros((2, 2), np.float32)
    for octave, blotch_px in enumerate(2.0 ** np.arange(int(np.log2(largest_px)), -1, -1)):
        rows, columns = np.ceil(np.divide(shape, blotch_px)).astype(int).tolist()
        field = cv2.resize(field, (columns, rows), interpolation=cv2.INTER_CUBIC)
        field += (rng.random((rows, columns), np.float32) - 0.5) * roughness**octave
    field /= field.std()
    return field


def blend(under: Floats | Colour, over: Floats | Colour, share: Floats) -> Floats:
    """`over` where the share is 1 or more, and `under` where it is 0 or less."""
    below, above = np.asarray(under, np.float32), np.asarray(over, np.float32)
    blended: Floats = below + (above - below) * share.clip(0, 1).astype(np.float32)[..., None]
    return blended
