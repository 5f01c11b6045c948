"""Which labelled images a detector learns from and is judged on, and those images in memory."""

import hashlib
import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from itertools import compress
from pathlib import Path

import numpy as np

from edge.arrays import Floats, Image, Ints, Mask
from edge.errors import InputError, TreeScoutError
from training.datasets import (
    DESCRIPTION_NAME,
    LabelledFile,
    LabelledFolder,
    read_picture,
    read_splits,
    rescale,
    with_squares,
)
from training.detector.settings import Settings
from training.evaluation.metrics import Truth

# Without a validation folder, one of this many parts of each folder is held out.
HELD_OUT_PARTS = 10

# A tree of a class that the network does not have is still a tree.
OTHER_CLASS = -1
# The class, in classes.txt, of trees whose class nobody knows. They teach the network only where trees are.
UNKNOWN_CLASS_NAME = "?"
# Each holds one image at its full size.
DECODING_THREADS = 4


@dataclass(frozen=True)
class Data:
    training: list[LabelledFolder]
    validation: list[LabelledFolder]
    class_names: list[str]

    @property
    def fingerprint(self) -> str:
        """Changes when an image is added, or a box or class is corrected."""
        digest = hashlib.sha256()
        for folder in self.training + self.validation:
            digest.update(repr((folder.class_names, folder.description, len(folder.files))).encode())
            for file in folder.files:
                digest.update(os.fsencode(file.path.name) + file.xyxy.tobytes() + file.classes.tobytes())
        return digest.hexdigest()


def read_data(paths: Sequence[Path], validation: Sequence[Path], settings: Settings) -> Data:
    """The test part of a split folder is never used."""
    training, checks = _read_parts(paths, settings)
    checks = read_validation(validation, replace(settings, include=None)) or checks
    if not checks:
        training, checks = _fold(training, HELD_OUT_PARTS, HELD_OUT_PARTS - 1)
    return _checked(training, checks, settings)


def read_folds(paths: Sequence[Path], settings: Settings, count: int) -> list[Data]:
    """The training and validation parts are pooled, and each image validates in one fold."""
    training, checks = _read_parts(paths, settings)
    pooled: dict[Path, LabelledFolder] = {}
    for folder in training + checks:
        whole = folder.path if folder.path in paths else folder.path.parent
        files = pooled[whole].files if whole in pooled else []
        pooled[whole] = replace(folder, path=whole, files=files + folder.files)
    for folder in pooled.values():
        if (groups := len(set(map(_group, folder.files)))) < count:
            raise InputError(folder.path, f"has {groups} sites, blocks or images: too few for {count} folds")
    return [_checked(*_fold(list(pooled.values()), count, number), settings) for number in range(count)]


def read_validation(paths: Sequence[Path], settings: Settings) -> list[LabelledFolder]:
    """Plain folders whole, and the validation part of split ones."""
    folders = []
    for path in paths:
        if path.resolve().name == "test" and (path.resolve().parent / "train/images").is_dir():
            raise InputError(path, "is the test part, on which nothing may be chosen: give the val part")
        parts = read_splits(path)
        if "val" not in parts and not (path / "images").is_dir():
            raise InputError(path, "is split, but has no val part")
        folders.append(parts.get("val") or parts["train"])
    folders = _narrowed(folders, settings)
    if folders and not _boxes(folders):
        raise InputError(folders[0].path, "no boxes to validate on")
    return folders


def summarise(folders: Sequence[LabelledFolder]) -> list[dict[str, str | int]]:
    """For the model card."""
    return [
        {
            "name": "/".join(
                folder.path.resolve().parts[-2 if folder.path.name in ("train", "val") else -1 :]
            ),
            "images": len(folder.files),
            "boxes": _boxes([folder]),
            "credit": folder.description.credit,
        }
        for folder in folders
    ]


def without_repeats(summaries: Iterable[dict[str, str | int]]) -> list[dict[str, str | int]]:
    return list({tuple(entry.values()): entry for entry in summaries}.values())


def _read_parts(
    paths: Sequence[Path], settings: Settings
) -> tuple[list[LabelledFolder], list[LabelledFolder]]:
    splits = [read_splits(path) for path in paths]
    for path, parts in zip(paths, splits, strict=True):
        if "train" not in parts:
            raise InputError(path, "is split, but has no train part")
    training = _narrowed([parts["train"] for parts in splits], settings)
    checks = [parts["val"] for parts in splits if "val" in parts]
    # A sub-area may lie wholly in the training part, and then holds out some of its own images.
    return training, _narrowed(checks, settings, may_be_empty=True)


def _narrowed(
    folders: list[LabelledFolder], settings: Settings, may_be_empty: bool = False
) -> list[LabelledFolder]:
    """To the images, class and boxes that the settings ask for."""
    if folders and (pattern := settings.include):
        first = folders[0].path
        folders = [replace(each, files=[f for f in each.files if _fits(f, pattern)]) for each in folders]
        folders = [folder for folder in folders if folder.files]
        if not (folders or may_be_empty):
            raise InputError(first, f"no image's name or group fits --include {pattern}")
    if folders and (name := settings.only_class):
        if not any(name.lower() == each.lower() for folder in folders for each in folder.class_names):
            raise InputError(
                folders[0].path, f"has no class {name}, only {', '.join(folders[0].class_names)}"
            )
        folders = [_only(folder, name) for folder in folders]
    if settings.box_m:
        if settings.view == "street":
            raise TreeScoutError("a box size in metres is for aerial images only")
        folders = [
            with_squares(each, settings.box_m / ground_resolution_m(each, settings)) for each in folders
        ]
    return folders


def _fits(file: LabelledFile, pattern: str) -> bool:
    return any(fnmatch(text.lower(), pattern.lower()) for text in (file.path.name, file.group))


def _only(folder: LabelledFolder, name: str) -> LabelledFolder:
    files = []
    for file in folder.files:
        kept = np.array([each.lower() == name.lower() for each in folder.class_names])[file.classes]
        points = None if file.points is None else file.points[kept]
        files.append(replace(file, xyxy=file.xyxy[kept], classes=np.zeros(kept.sum(), int), points=points))
    return replace(folder, class_names=[name], files=files)


def _group(file: LabelledFile) -> str:
    return file.group or str(file.path)


def _fold(
    folders: Sequence[LabelledFolder], count: int, number: int
) -> tuple[list[LabelledFolder], list[LabelledFolder]]:
    """Holds out a run of each folder's groups or names, not a random few: neighbouring photos overlap."""
    training, checks = [], []
    for folder in folders:
        groups = list(Counter(map(_group, folder.files)))
        if len(groups) == 1:  # one site alone can only be parted by name
            folder = replace(folder, files=[replace(file, group="") for file in folder.files])
            groups = list(map(_group, folder.files))
        if len(groups) < 2:
            raise InputError(folder.path, "has one image, so none can be held out: give --val")
        held = set(groups[len(groups) * number // count : len(groups) * (number + 1) // count])
        is_held = np.array([_group(file) in held for file in folder.files])
        training.append(replace(folder, files=list(compress(folder.files, ~is_held))))
        checks.append(replace(folder, files=list(compress(folder.files, is_held))))
    return training, checks


def _boxes(folders: Sequence[LabelledFolder]) -> int:
    return sum(len(file.xyxy) for folder in folders for file in folder.files)


def _checked(training: list[LabelledFolder], checks: list[LabelledFolder], settings: Settings) -> Data:
    for folders, use in (training, "train"), (checks, "validate"):
        if not _boxes(folders):
            raise InputError(folders[0].path, f"no boxes to {use} on")
    learnt = {file.path.resolve() for folder in training for file in folder.files}
    for folder in checks:
        if any(file.path.resolve() in learnt for file in folder.files):
            raise InputError(
                folder.path, "is trained on, so it cannot also validate: give --val other images"
            )
    names = dict.fromkeys(name for folder in training for name in folder.class_names)
    names.pop(UNKNOWN_CLASS_NAME, None)
    return Data(training, checks, ["tree"] if settings.single_class or not names else list(names))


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
