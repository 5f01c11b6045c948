"""A decoded frame, before it is known how large it is wanted."""

from typing import Protocol, TypeAlias

import cv2

from edge.arrays import Image

Size: TypeAlias = tuple[int, int]
"""Width and height in pixels."""


class Picture(Protocol):
    """Both are upright and show the whole frame."""

    def colour(self, size: Size) -> Image: ...

    def grey(self, size: Size) -> Image: ...


def resized(image: Image, size: Size) -> Image:
    """Without aliasing. Averaging is only fast for whole factors, so the odd part is interpolated first."""
    width, height = size
    if image.shape[1::-1] == size:
        return image
    factor = 1
    while 2 * factor * width <= image.shape[1]:
        factor *= 2
    if image.shape[1::-1] != (factor * width, factor * height):
        image = cv2.resize(image, (factor * width, factor * height), interpolation=cv2.INTER_LINEAR)
    while factor > 1:
        factor //= 2
        image = cv2.resize(image, (factor * width, factor * height), interpolation=cv2.INTER_AREA)
    return image
