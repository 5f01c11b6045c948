"""Labelled crowns, from folders of crops and from reviewed logs, and the classes that they make."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from edge.arrays import Floats, Image, Ints, Mask
from edge.errors import InputError
from edge.geometry.pose import View
from edge.inference.health import STREET_CROWN, crop_crowns, upper_parts
from edge.inference.model_folder import Label
from edge.inference.verdicts import HEALTHS, NOT_A_TREE, Health
from edge.log.database import reading
from office.examples import reviewed_photos, surely_healthy_photos
from training.datasets import list_images, plain, read_picture

EITHER = "+"

# Enough to measure with, while most crops still train.
HELD_OUT_SHARE, MOST_HELD_OUT = 0.15, 200
LONGEST_RUN = 20


@dataclass(frozen=True)
class Examples:
    """The crowns of one class from one source."""

    source: Path
    name: str
    """The class, or several joined by `+` where it is not known which."""
    pictures: Callable[[], Iterable[Image]]
    """Each holds one tree's box, edge to edge."""
    top_share: float = 1
    """How much of the box each holds: a log keeps only the crown of a street tree."""
    view: View | None = None
    """Known only of a log's."""
    species: bool = False
    """A log says that this is a species."""

    @property
    def path(self) -> Path:
        return self.source / self.name

    def crops(self, side_px: int, crown_share: float) -> Image:
        """Cut as a network that sees the top `crown_share` of each box would have cut them."""
        if crown_share > self.top_share:
            cause = "its photos show only the crowns, and this model's health network needs whole trees"
            raise InputError(self.source, cause)
        return square_crops(self.pictures(), side_px, crown_share / self.top_share)


def square_crops(pictures: Iterable[Image], side_px: int, top_share: float) -> Image:
    return np.concatenate(
        [
            crop_crowns(picture, upper_parts(np.array([[0, 0, *picture.shape[1::-1]]]), top_share), side_px)
            for picture in pictures
        ]
    )


def find_examples(sources: Sequence[Path]) -> list[Examples]:
    return [each for source in sources for each in (_in_folder if source.is_dir() else _in_log)(source)]


def one_view(examples: Sequence[Examples], chosen: View | None) -> View:
    """The view that was chosen, which logs must agree with; or else the logs'; or else aerial."""
    view = chosen or next((each.view for each in examples if each.view), "aerial")
    for each in examples:
        if each.view not in (None, view):
            raise InputError(each.source, f"holds {each.view} photos, and the model is for {view} views")
    return view


def _in_folder(source: Path) -> list[Examples]:
    # Archives made on a Mac hold a __MACOSX folder of metadata.
    found = sorted(
        path for path in source.iterdir() if path.is_dir() and not path.name.startswith((".", "__"))
    )
    if not found:
        raise InputError(source, "not a folder of crops: it needs a sub-folder for each class")
    if parts := [folder for folder in found if folder.name.lower() == "train"]:
        raise InputError(source, f"holds splits, not classes: give one of them, such as {parts[0]}")
    return [Examples(source, folder.name, partial(_read_files, folder)) for folder in found]


def _read_files(folder: Path) -> Iterator[Image]:
    return map(read_picture, list_images(folder))


def _in_log(log: Path) -> list[Examples]:
    photos: dict[tuple[str, bool, bool], list[bytes]] = defaultdict(list)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    with reading(log) as database:
        for health, species, jpeg, sensor in reviewed_photos(database):
            if health != "unrated":
                photos[health, False, sensor == "street"].append(jpeg)
            if name := " ".join((species or "").split()):
                spellings[name.casefold()][name] += 1
                photos[name.casefold(), True, sensor == "street"].append(jpeg)
    if not photos:
        raise InputError(
            log, "has no reviewed trees with a photo and a grade or species: see `treescout review`"
        )
    return [
        Examples(
            log,
            max(sorted(spellings[name]), key=spellings[name].__getitem__) if species else name,
            partial(_decode, log, jpegs),
            STREET_CROWN if street else 1,
            "street" if street else "aerial",
            species,
        )
        for (name, species, street), jpegs in sorted(photos.items())
    ]


def unreviewed_healthy(of_log: Examples, most: int) -> Examples | None:
    """Crowns from the same log that the model calls healthy, and nobody has doubted."""
    with reading(of_log.source) as database:
        jpegs = surely_healthy_photos(database, most)
    return replace(of_log, name="healthy", pictures=partial(_decode, of_log.source, jpegs)) if jpegs else None


def _decode(log: Path, jpegs: list[bytes]) -> Iterator[Image]:
    for jpeg in jpegs:
        picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR) if jpeg else None
        if picture is None:
            raise InputError(log, "holds a damaged photo")
        yield picture


@dataclass(frozen=True)
class Crops:
    """`candidates[n, k]` says whether crop n may be of class k; `folder[n]` numbers its class folder."""

    pixels: Image
    candidates: Mask
    folder: Ints

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, chosen: Mask) -> "Crops":
        return Crops(self.pixels[chosen], self.candidates[chosen], self.folder[chosen])

    def chances(self, repeats: Floats) -> Floats:
        """Each folder is drawn as the square root of its size, so that small classes and sources count."""
        weights: Floats = (repeats / np.sqrt(np.bincount(self.folder)))[self.folder]
        return weights / float(weights.sum())


@dataclass(frozen=True)
class ClassTally:
    """How many of a class folder's validation crops got one of the classes that it names."""

    name: str
    right: int
    crops: int


def name_labels(examples: Sequence[Examples], grades: Mapping[str, Health]) -> list[Label]:
    """The classes that have a folder to themselves, from healthy to dead, each as it is first spelt."""
    named = {plain(each.name): each for each in reversed(examples) if EITHER not in each.name}
    refuse_strangers("--grade", grades, examples)
    grade_of = {plain(name): grade for name, grade in {NOT_A_TREE: "unrated", **grades}.items()}
    if len(named) < 2:
        raise InputError(
            examples[0].source, "training needs two classes or more, each with a folder to itself"
        )
    graded = []
    for name, each in named.items():
        if (grade := grade_of.get(name, name)) not in HEALTHS:
            choices = f"--grade {each.name}={'|'.join(HEALTHS)}"
            raise InputError(each.path, f"this class has no grade: give {choices}")
        graded.append((HEALTHS.index(grade), each.name))
    return [graded_label(name, HEALTHS[grade]) for grade, name in sorted(graded)]


def refuse_strangers(option: str, given: Iterable[str], examples: Sequence[Examples]) -> None:
    known = {plain(each.name) for each in examples}
    if unknown := [name for name in given if plain(name) not in known]:
        raise InputError(examples[0].source, f"{option} names {unknown[0]}, but no class has that name")


def graded_label(name: str, grade: Health) -> Label:
    return Label(name=name, health=None if grade == "unrated" else grade)


def read_crops(
    examples: Sequence[Examples], labels: Sequence[Label], side_px: int, crown_share: float
) -> Crops:
    names = [plain(label.name) for label in labels]
    for each in examples:
        if unknown := [name for name in each.name.split(EITHER) if plain(name) not in names]:
            raise InputError(each.path, f"class '{unknown[0]}' has no training folder to itself")
    candidates = np.array([np.isin(names, plain(each.name).split(EITHER)) for each in examples])
    pixels = [each.crops(side_px, crown_share) for each in examples]
    number = np.repeat(np.arange(len(examples)), list(map(len, pixels)))
    return Crops(np.concatenate(pixels), candidates[number], number)


def hold_out(crops: Crops) -> Mask:
    """Runs of crops by name validate, not a random few, since neighbouring photos overlap.

    They are spread through each folder, so that training does not lose the sites that are named last.
    """
    held = np.zeros(len(crops), bool)
    for folder in np.unique(crops.folder):
        members = np.flatnonzero(crops.folder == folder)
        count = min(max(1, round(HELD_OUT_SHARE * len(members))), MOST_HELD_OUT)
        runs = math.ceil(count / LONGEST_RUN)
        for part in np.array_split(members[1:], runs):
            held[part[-(count // runs) :]] = True
    return held
