"""VOC and COCO state the size at which a picture was labelled, which it may no longer have."""

from pathlib import Path

import numpy as np

from edge.arrays import Floats
from edge.errors import InputError
from edge.telemetry.photo_tags import read_tags
from training.labels.canvas import size_of
from training.labels.scene import Trees

SAME_SHAPE = 0.02  # of the aspect ratio: a picture that differs more was not merely resized
# The EXIF orientations that swap the axes, and whether each first reverses the stored x and y.
SIDEWAYS = {5: (False, False), 6: (False, True), 7: (True, True), 8: (True, False)}


def fit_to(trees: Trees, labelled_size: tuple[float, float], picture: Path, source: Path) -> None:
    """Follows a picture that was resized after it was labelled, or labelled by a tool that ignores EXIF."""
    if not all(labelled_size):
        return
    width, height = size_of(picture)
    if (
        width != height
        and labelled_size == (height, width)
        and (turn := read_tags(picture).exif.get("Orientation")) in SIDEWAYS
    ):
        _set_upright(trees, labelled_size, turn)
        return
    factor = np.array([width, height]) / labelled_size
    if abs(factor[0] / factor[1] - 1) > SAME_SHAPE:
        sizes = "{:g}×{:g}, but upright it is {}×{}".format(*labelled_size, width, height)
        raise InputError(source, f"{picture.name} was labelled at {sizes}: it has been turned or cropped")
    trees.xyxy, trees.point = trees.xyxy * np.tile(factor, 2), trees.point * factor


def _set_upright(trees: Trees, stored_size: tuple[float, float], orientation: int) -> None:
    def moved(points: Floats) -> Floats:
        return np.where(SIDEWAYS[orientation], np.subtract(stored_size, points), points)[..., ::-1]

    trees.point = moved(trees.point)
    trees.xyxy = np.sort(moved(trees.xyxy.reshape(-1, 2, 2)), axis=1).reshape(-1, 4)
