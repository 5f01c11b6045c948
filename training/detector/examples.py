"""Labelled images, decoded once and held at about the scale that the network sees."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats, Image, Ints, Mask
from edge.errors import InputError
from training.detector.settings import Settings
from training.evaluation import Truth
from training.pictures import read_picture, rescale
from training.yolo import DESCRIPTION_NAME, LabelledFile, LabelledFolder

# A tree of a class that the network does not have is still a tree.
OTHER_CLASS = -1
# The class, in classes.txt, of trees whose class nobody knows. They teach the network only where trees are.
UNKNOWN_CLASS_NAME = "?"
# Each holds one image at its full size.
DECODING_THREADS = 4


@dataclass(frozen=True)
class Example:
    image: Image
    xyxy: Floats
    classes: Ints
    zoom: float
    """Pixels of `image` to one pixel at the network's scale."""
    background_weight: float
    repeat: float
    ignored: Mask | None = None
    """True on unlabelled ground."""

    @property
    def truth(self) -> Truth:
        return Truth(self.xyxy, self.classes, self.ignored)


def load_examples(
    folder: LabelledFolder, settings: Settings, class_names: Sequence[str], zoom: float = 1.0
) -> list[Example]:
    """A `zoom` above 1 keeps detail for enlarged crops, where the image has it."""
    known = {name: number for number, name in enumerate(class_names)}
    unknown = 0 if len(class_names) == 1 else OTHER_CLASS
    numbers = np.array([known.get(name, unknown) for name in folder.class_names])

    def load(file: LabelledFile) -> Example:
        image = read_picture(file.path)
        if settings.view == "street":
            to_network = settings.frame_px / math.sqrt(image.shape[0] * image.shape[1])
        else:
            to_network = ground_resolution_m(folder, settings) / settings.gsd_m
        factor = min(to_network * zoom, max(to_network, 1.0))
        image = rescale(image, factor, factor)
        size = image.shape[1], image.shape[0]
        return Example(
            image=image,
            xyxy=file.xyxy * np.array(size * 2, np.float32),
            classes=numbers[file.classes],
            zoom=factor / to_network,
            background_weight=folder.description.background_weight,
            repeat=folder.description.repeat,
            ignored=file.ignored(size),
        )

    with ThreadPoolExecutor(DECODING_THREADS) as threads:
        return list(threads.map(load, folder.files))


def ground_resolution_m(folder: LabelledFolder, settings: Settings) -> float:
    gsd_m = folder.description.gsd_m or settings.image_gsd_m
    if gsd_m is None:
        raise InputError(
            folder.path, f"ground resolution unknown: give --gsd, or gsd_m in {DESCRIPTION_NAME}"
        )
    return gsd_m
