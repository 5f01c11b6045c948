"""Teaches a health network new grades or species from a few example crops, without training it.

Only the reference embeddings are fitted. The network itself does not change.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats, Image, Ints, Mask
from edge.errors import InputError
from edge.geometry.pose import View
from edge.inference.health import class_distances, unit_rows
from edge.inference.model_folder import HealthSpec, Label
from edge.inference.verdicts import HEALTHS, NO_SPECIES, Health, is_species
from training.datasets import plain
from training.health.examples import Examples, Tally, graded_label, refuse_strangers
from training.health.references import as_written, fit_references, fit_temperature

# Each example is also shown turned and mirrored, until there are about this many crops.
MOST_VIEWS = 4000
# The cost of moving a reference, in examples: with few, classes stay near where they start.
STIFFNESS = 3.0
# Classes count the same, up to this much for one example: two odd trees must not outweigh hundreds.
MOST_WEIGHT = 4.0
FOLDS = 5
# Where no class has two examples, nothing can be left out to measure with.
UNMEASURED_TEMPERATURE = 0.4

NO_SPECIES_NAMES = ("other", "unknown")


@dataclass(frozen=True)
class Lesson:
    """The taught network's spec, and what became of each class."""

    spec: HealthSpec
    taught: dict[Label, Tally]
    """How many of each class's examples were right when left out of the fit."""
    kept: list[Label]
    """The model's own classes that it still has."""
    dropped: list[Label]


def learn(
    examples: Sequence[Examples],
    embed: Callable[[Image], Floats],
    spec: HealthSpec,
    view: View,
    grades: Mapping[str, Health],
    species: Mapping[str, str],
    keep: bool | None = None,
) -> Lesson:
    """Fits references to the examples. Grades and species are fitted apart, so teaching one keeps the other.

    By default the model keeps its own classes when all the examples come from reviewed logs.
    """
    meanings = name_classes(examples, spec.labels, grades, species)
    references = {label: np.array(spec.references[label.name]) for label in spec.labels}
    temperatures, tallies, lone = {}, {}, []
    for of_species, field in (False, "temperature"), (True, "species_temperature"):
        chosen = [
            (each, label)
            for each, label in zip(examples, meanings, strict=True)
            if is_species(label) == of_species
        ]
        taught = list(dict.fromkeys(label for _, label in chosen))
        known = {label: references[label] for label in spec.labels if is_species(label) == of_species}
        keeping = all(each.view for each, _ in chosen) if keep is None else keep
        classes = merge_classes(taught, list(known), keeping)
        if not taught or (len(taught) == 1 and not (keeping and len(classes) > 1)):
            lone += chosen
            continue
        crops = [each.crops(spec.crop_px, spec.crown_share) for each, _ in chosen]
        number = np.repeat([taught.index(label) for _, label in chosen], list(map(len, crops)))
        # With nothing to set them against, the look of one class's examples is only that of their site.
        length = max(rows.shape[1] for rows in known.values()) if len(taught) == 1 else None
        views = _augmented(np.concatenate(crops), view)
        fit = _Fit(
            np.stack([unit_rows(embed(each)[:, :length]) for each in views], 1), number, classes, known
        )
        references = {label: rows for label, rows in references.items() if label not in known}
        references |= dict(zip(fit.labels, fit.references(np.ones(len(number), bool)), strict=True))
        right, temperature = fit.cross_validate()
        if len(taught) > 1:
            temperatures[field] = temperature
        for n, label in enumerate(taught):
            tallies[label] = Tally(label.name, int(right[number == n].sum()), int((number == n).sum()))
    for each, label in lone:
        if not (each.view and tallies):  # a reviewer may name one species in passing, while grading
            kind = "species" if is_species(label) else "grade"
            raise InputError(each.source, f"has one {kind}, {label.name}: add examples of another")
    by_name = {label.name: as_written(rows) for label, rows in references.items()}
    if len(by_name) < len(references):
        raise InputError(examples[0].source, "gives a grade and a species of this model the same name")
    return Lesson(
        spec.model_copy(update={"labels": list(references), "references": by_name, **temperatures}),
        tallies,
        [label for label in spec.labels if label in references and label not in tallies],
        [label for label in spec.labels if label.name not in by_name],
    )


def _augmented(crops: Image, view: View) -> list[Image]:
    """The crops as they are, mirrored and, if seen from above, turned."""
    turned = [np.rot90(crops, turns, (1, 2)) for turns in range(4 if view == "aerial" else 1)]
    views = [each for crops in turned for each in (crops, crops[:, :, ::-1])]
    return list(map(np.ascontiguousarray, views[: max(1, MOST_VIEWS // len(crops))]))


class _Fit:
    """One fit of references.

    `embeddings` is (examples, views, length), and `number` is the index in `classes` of each example's label.
    """

    def __init__(
        self, embeddings: Floats, number: Ints, classes: dict[Label, list[Label]], known: dict[Label, Floats]
    ) -> None:
        self._embeddings, self._number = embeddings, number
        self.labels = list(dict.fromkeys(label for meant in classes.values() for label in meant))
        self._candidates = np.array([[each in meant for each in self.labels] for meant in classes.values()])[
            number
        ]
        self._known = [known.get(label) for label in self.labels]

    def references(self, used: Mask) -> list[Floats]:
        """The references of each label, fitted to the examples that `used` selects."""
        _, views, length = self._embeddings.shape
        # A new class starts among the numbers that the old ones use, or the examples' site would favour it.
        shared = min((rows.shape[1] for rows in self._known if rows is not None), default=length)
        means = self._candidates[used].T @ self._embeddings[used].mean(1)
        starts = (
            unit_rows(means[[n], :shared]) if rows is None else rows for n, rows in enumerate(self._known)
        )
        counts = np.bincount(self._number[used])
        weights = np.minimum(counts.mean() / counts[self._number[used]], MOST_WEIGHT) / views
        return fit_references(
            self._embeddings[used].reshape(-1, length),
            self._candidates[used].repeat(views, 0),
            weights.repeat(views),
            [np.pad(rows, ((0, 0), (0, length - rows.shape[1]))) for rows in starts],
            STIFFNESS,
        )

    def cross_validate(self) -> tuple[Mask, float]:
        """Which examples are rated right when left out of the fit, and the temperature that suits them.

        The only example of a class cannot be left out, so it never counts as right.
        """
        fold = np.full(len(self._number), -1)
        for members in (np.flatnonzero(self._number == n) for n in np.unique(self._number)):
            if len(members) > 1:  # in runs, since files named in order often show the same tree
                fold[members] = np.arange(len(members)) * FOLDS // len(members)
        squared, tried = np.zeros(self._candidates.shape), fold >= 0
        for n in np.unique(fold[tried]):
            squared[fold == n] = class_distances(self._embeddings[fold == n, 0], self.references(fold != n))
        right = tried & self._candidates[np.arange(len(fold)), squared.argmin(1)]
        if not tried.any():
            return right, UNMEASURED_TEMPERATURE
        return right, round(fit_temperature(squared[tried], self._candidates[tried]), 4)


def name_classes(
    examples: Sequence[Examples],
    known: Sequence[Label],
    grades: Mapping[str, Health],
    species: Mapping[str, str],
) -> list[Label]:
    """The label of each set of examples. A source in which no class has a grade is taken to hold species."""
    for option, given in ("--grade", grades), ("--species", species):
        refuse_strangers(option, given, examples)
    grade_of = {plain(name): grade for name, grade in grades.items()}
    species_of = {plain(name): each for name, each in species.items()}
    meant = {plain(label.name): label for label in (*(graded_label(each, each) for each in HEALTHS), *known)}

    def stated(each: Examples) -> Label | None:
        name = plain(each.name)
        label = None if each.species else meant.get(name)
        if name in grade_of:
            label = graded_label(label.name if label else each.name, grade_of[name])
        if name in species_of:
            label = (label or Label(name=each.name)).model_copy(update={"species": species_of[name]})
        return label

    with_grades = {each.source for each in examples if (label := stated(each)) and not is_species(label)}
    labels: list[Label] = []
    for each in examples:
        label = stated(each)
        if not label and each.source in with_grades and not each.species:
            choices = f"--grade {each.name}={'|'.join(HEALTHS)}, or --species {each.name}=NAME"
            raise InputError(each.path, f"is beside folders of grades and is not one: give {choices}")
        label = label or _species_label(each.name, known)
        first = next((other for other in labels if plain(other.name) == plain(label.name)), label)
        if is_species(first) != is_species(label):
            raise InputError(each.path, "is the name of both a grade and a species")
        labels.append(first)
    return labels


def merge_classes(taught: Sequence[Label], known: Sequence[Label], keep: bool) -> dict[Label, list[Label]]:
    """The classes that each taught label stands for; those with no examples stand for themselves.

    Where the model's classes are kept, a grade's examples teach its finer ones: `damaged` is light or high.
    """
    names = {label.name for label in taught}
    # A class with no grade, such as bare ground, is no part of a grading scheme and outlives it.
    kept = [each for each in known if each.name not in names and (keep or each == Label(name=each.name))]
    classes = {}
    for label in taught:
        finer = [each for each in kept if label.name == each.health]
        classes[label] = finer if finer and label not in known else [label]
    return classes | {label: [label] for label in kept}


def _species_label(name: str, known: Sequence[Label]) -> Label:
    new = Label(name=name, species=NO_SPECIES if plain(name) in NO_SPECIES_NAMES else name.replace("_", " "))
    return next((each for each in known if is_species(each) and plain(each.name) == plain(name)), new)
