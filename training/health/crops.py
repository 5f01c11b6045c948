"""Labelled crowns in memory, all of one size, and the classes that they make."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats, Image, Ints, Mask
from edge.errors import InputError
from edge.inference.manifest import Label
from edge.inference.verdicts import HEALTHS, Health
from training.health.examples import EITHER, Examples
from training.names import plain

# Enough to measure with, while most crops still train.
HELD_OUT_SHARE, MOST_HELD_OUT = 0.15, 200
LONGEST_RUN = 20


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
class Tally:
    """How many of a class folder's validation crops got one of the classes that it names."""

    name: str
    right: int
    crops: int


def name_labels(examples: Sequence[Examples], grades: Mapping[str, Health]) -> list[Label]:
    """The classes that have a folder to themselves, from healthy to dead, each as it is first spelt."""
    named = {plain(each.name): each for each in reversed(examples) if EITHER not in each.name}
    refuse_strangers("--grade", grades, examples)
    grade_of = {plain(name): grade for name, grade in grades.items()}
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
