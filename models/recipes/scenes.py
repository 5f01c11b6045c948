"""Labelled pictures as the aerial recipes pass them around, and as YOLO folders."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import tomlkit

from edge.arrays import Floats, Image, Ints, Mask
from training.datasets import read_folder, read_picture

CLASSES = ("healthy", "light_damage", "high_damage", "dead", "?")
HEALTHY, LIGHT_DAMAGE, HIGH_DAMAGE, DEAD, UNKNOWN = range(len(CLASSES))


@dataclass
class Scene:
    name: str
    image: Image
    xyxy: Floats
    """In pixels."""
    classes: Ints
    ignored: Mask | None = None
    """True where it is not known whether there are trees."""


def read_scenes(folder: Path, pattern: str = "*") -> Iterator[Scene]:
    for file in read_folder(folder).files:
        if file.path.match(pattern):
            image = read_picture(file.path)
            size = image.shape[1], image.shape[0]
            yield Scene(file.path.stem, image, file.xyxy * np.tile(size, 2), file.classes, file.ignored(size))


def write_scenes(folder: Path, scenes: Iterable[Scene], **description: float | str) -> None:
    for part in "images", "labels", "ignore":
        (folder / part).mkdir(parents=True, exist_ok=True)
    for scene in scenes:
        cv2.imwrite(folder / f"images/{scene.name}.jpg", scene.image)
        xyxy = (scene.xyxy / np.tile(scene.image.shape[1::-1], 2)).clip(0, 1)
        rows = np.column_stack([scene.classes, (xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]])
        np.savetxt(folder / f"labels/{scene.name}.txt", rows, "%d %.5f %.5f %.5f %.5f")
        if scene.ignored is not None:
            cv2.imwrite(folder / f"ignore/{scene.name}.png", scene.ignored.astype(np.uint8) * 255)
    (folder / "classes.txt").write_text("\n".join(CLASSES))
    (folder / "dataset.toml").write_text(tomlkit.dumps(description))
