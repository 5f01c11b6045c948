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
    """Halves and then interpolates: nearly as smooth as averaging, which is ten times slower."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return image if image.shape[1::-1] == size else cv2.resize(image, size)
