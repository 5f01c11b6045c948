"""Folders of crown crops: a sub-folder for each class, or for several joined by `+`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge.arrays import Floats, Image, Ints, Mask
from edge.errors import InputError
from edge.inference.manifest import GRADES, Grade, Label
from training.pictures import read_picture, rescale
from training.yolo import list_images

EITHER = "+"
# Twice the network's input keeps all the detail that it can use, and bounds memory.
LARGEST_SIDE_PX = 96
# Enough to measure with, while most crops still train.
HELD_OUT_SHARE = 0.15


@dataclass(frozen=True)
class Crops:
    """`candidates[n, k]` says whether crop n may be of class k; `folder[n]` numbers its class folder."""

    pixels: list[Image]
    candidates: Mask
    folder: Ints

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, chosen: Mask) -> "Crops":
        pixels = [self.pixels[n] for n in np.flatnonzero(chosen)]
        return Crops(pixels, self.candidates[chosen], self.folder[chosen])

    def chances(self, repeats: Floats) -> Floats:
        """Each folder is drawn as the square root of its size, so that small classes and sources count."""
        weights: Floats = (repeats / np.sqrt(np.bincount(self.folder)))[self.folder]
        return weights / float(weights.sum())


def class_folders(sources: Sequence[Path]) -> list[Path]:
    folders = []
    for source in sources:
        found = sorted(path for path in source.iterdir() if path.is_dir() and not path.name.startswith("."))
        if not found:
            raise InputError(source, "not a folder of crops: it needs a sub-folder for each class")
        folders += found
    return folders


def name_labels(folders: Sequence[Path], grades: Mapping[str, Grade]) -> list[Label]:
    """The classes that have a folder to themselves, from healthy to dead."""
    named = {folder.name: folder for folder in folders if EITHER not in folder.name}
    if unknown := sorted(grades.keys() - named.keys()):
        raise InputError(folders[0].parent, f"--grade names {unknown[0]}, but no class folder has that name")
    if len(named) < 2:
        raise InputError(
            folders[0].parent, "training needs two classes or more, each with a folder to itself"
        )
    labels = []
    for name, folder in named.items():
        if (grade := grades.get(name, name.lower())) not in GRADES:
            raise InputError(folder, f"this class has no grade: give --grade {name}={'|'.join(GRADES)}")
        labels.append(Label.model_validate({"name": name, "health": grade}))
    return sorted(labels, key=lambda label: (GRADES.index(label.health), label.name))


def read_crops(folders: Sequence[Path], labels: Sequence[Label]) -> Crops:
    names = [label.name for label in labels]
    for folder in folders:
        if unknown := sorted(set(folder.name.split(EITHER)) - set(names)):
            raise InputError(folder, f"class '{unknown[0]}' has no training folder to itself")
    files = [list_images(folder) for folder in folders]
    candidates = np.array([np.isin(names, folder.name.split(EITHER)) for folder in folders])
    number = np.repeat(np.arange(len(folders)), [len(paths) for paths in files])
    return Crops([read_crop(path) for paths in files for path in paths], candidates[number], number)


def read_crop(path: Path) -> Image:
    pixels = read_picture(path)
    factor = LARGEST_SIDE_PX / max(pixels.shape[:2])
    return rescale(pixels, factor, factor) if factor < 1 else pixels


def hold_out(crops: Crops) -> tuple[Crops, Crops]:
    """Each folder's last crops by name validate, not a random few: neighbouring photos overlap."""
    held = np.zeros(len(crops), bool)
    for folder in np.unique(crops.folder):
        members = np.flatnonzero(crops.folder == folder)
        held[members[1:][-max(1, round(HELD_OUT_SHARE * len(members))) :]] = True
    return crops[~held], crops[held]
