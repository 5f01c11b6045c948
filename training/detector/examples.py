"""Labelled images, decoded once and held at about the scale that the network sees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats, Image, Ints
from edge.errors import InputError
from training.detector.settings import Settings
from training.pictures import read_picture, rescale
from training.yolo import DESCRIPTION_NAME, LabelledFolder


@dataclass(frozen=True)
class Example:
    image: Image
    xyxy: Floats
    classes: Ints
    zoom: float
    """Pixels of `image` to one pixel at the network's scale."""
    background_weight: float
    repeat: float


def load_examples(
    folder: LabelledFolder, settings: Settings, class_names: Sequence[str], zoom: float = 1.0
) -> list[Example]:
    """A `zoom` above 1 keeps detail for enlarged crops, where the image has it."""
    description = folder.description
    numbers = np.array([0 if len(class_names) == 1 else class_names.index(n) for n in folder.class_names])
    examples = []
    for file in folder.files:
        image = read_picture(file.path)
        to_network = _network_scale(folder, image, settings)
        factor = min(to_network * zoom, max(to_network, 1.0))
        image = rescale(image, factor, factor)
        xyxy = file.xyxy * np.array(image.shape[1::-1] * 2, np.float32)
        examples.append(
            Example(
                image=image,
                xyxy=xyxy,
                classes=numbers[file.classes],
                zoom=factor / to_network,
                background_weight=description.background_weight,
                repeat=description.repeat,
            )
        )
    return examples


def _network_scale(folder: LabelledFolder, image: Image, settings: Settings) -> float:
    if settings.view == "street":
        return settings.frame_px / math.sqrt(image.shape[0] * image.shape[1])
    gsd_m = folder.description.gsd_m or settings.image_gsd_m
    if gsd_m is None:
        raise InputError(
            folder.path, f"ground resolution unknown: give --gsd, or gsd_m in {DESCRIPTION_NAME}"
        )
    return gsd_m / settings.gsd_m
