"""Teaches a health network new grades or species from a few example crops, without training it.

Only the reference embeddings are fitted. The network itself does not change.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge.arrays import Floats, Image, Ints, Mask
from edge.errors import InputError
from edge.geometry.pose import View
from edge.inference.health import class_distances, is_monochrome, unit_rows
from edge.inference.model_folder import HealthSpec, Label
from edge.inference.verdicts import HEALTHS, NO_SPECIES, NOT_A_TREE, Health, is_species
from training.datasets import plain
from training.health.examples import ClassTally, Examples, graded_label, refuse_strangers
from training.health.references import TINY, as_written, fit_references, fit_temperature

# Each example is also shown turned and mirrored, until there are about this many crops.
MOST_VIEWS = 4000
# The cost of moving a reference, in examples: with few, classes stay near where they start.
STIFFNESS = 3.0
# Classes count the same, up to this much for one example: two odd trees must not outweigh hundreds.
MOST_WEIGHT = 4.0
FOLDS = 5
# Where no class has two examples, nothing can be left out to measure with.
UNMEASURED_TEMPERATURE = 0.4

# What the whole rehearsal weighs, in examples. The least is used under which the model does not forget.
REHEARSAL_WEIGHTS = (25, 75, 250, 800, 3000)
LEAST_KEPT = 0.95  # of the rehearsal's sick crowns, and of its healthy ones
LEAST_LEAD = 0.15  # of mean recall over chance: on twenty examples, luck alone often gives a tenth
CLEAR_MARGIN = 0.1  # in squared distance: a crop this near another grade may change without harm

REJECTED_REFERENCES = 8  # lawns, roofs and rocks look nothing like each other, so each kind needs its own
REJECTED = Label(name=NOT_A_TREE)
HEALTHY, SICK = [HEALTHS.index("healthy")], [HEALTHS.index("damaged"), HEALTHS.index("dead")]
NO_SPECIES_NAMES = ("other", "unknown")


@dataclass(frozen=True)
class Trial:
    """The taught grades against those of the model that they started from."""

    examples: int
    """Those that could be left out of the fit."""
    right_before: int
    right_after: int
    worse_here: bool
    """Whether fewer of the examples get their grade, in all or in the mean of the grades."""
    sick_kept: float | None
    """Of rehearsal crops that were not fitted, the share of the sick ones that are still flagged."""
    healthy_kept: float | None

    @property
    def forgets(self) -> bool:
        return _too_few(self.sick_kept, self.healthy_kept)


@dataclass(frozen=True)
class Lesson:
    """The taught network's spec, and what became of each class."""

    spec: HealthSpec
    taught: dict[Label, ClassTally]
    """How many of each class's examples were right when left out of the fit."""
    kept: list[Label]
    """The model's own classes that it still has."""
    dropped: list[Label]
    trial: Trial | None = None
    """None if the model had no grades, or none were taught."""
    grades_withheld: bool = False
    """The model keeps its grades as they were, since the taught ones did worse."""

    @property
    def guesses(self) -> bool:
        """Whether its grades, or its species, are told apart hardly better than by chance."""
        recalls: dict[bool, list[float]] = {}
        for label, tally in self.taught.items():
            if tally.crops > 1:
                recalls.setdefault(label.health is None, []).append(tally.right / tally.crops)
        return any(np.mean(each) < 1 / len(each) + LEAST_LEAD for each in recalls.values() if len(each) > 1)


def learn(
    examples: Sequence[Examples],
    embed: Callable[[Image], Floats],
    spec: HealthSpec,
    view: View,
    grades: Mapping[str, Health],
    species: Mapping[str, str],
    keep: bool | None = None,
    rehearsal: Floats | None = None,
) -> Lesson:
    """Fits references to the examples. Grades and species are fitted apart, so teaching one keeps the other.

    By default the model keeps its own classes when all the examples come from reviewed logs. `rehearsal`
    holds embeddings of the crops that it was trained on, whose grades it then keeps too.
    """
    meanings = name_classes(examples, spec.labels, grades, species)
    references = {label: np.array(spec.references[label.name]) for label in spec.labels}
    temperatures, tallies, lone, trial, withheld = {}, {}, [], None, False
    needs_colour = spec.needs_colour
    for of_species, field in (False, "temperature"), (True, "species_temperature"):
        chosen = [pair for pair in zip(examples, meanings, strict=True) if is_species(pair[1]) == of_species]
        taught = list(dict.fromkeys(label for _, label in chosen))
        known = {label: references[label] for label in spec.labels if is_species(label) == of_species}
        keeping = bool(known) and (all(each.view for each, _ in chosen) if keep is None else keep)
        classes = merge_classes(taught, list(known), keeping)
        if not taught or len((classes if keeping else dict.fromkeys(taught)).keys() - {REJECTED}) < 2:
            lone += chosen
            continue
        crops = [each.crops(spec.crop_px, spec.crown_share) for each, _ in chosen]
        number = np.repeat([taught.index(label) for _, label in chosen], list(map(len, crops)))
        rehearsed = (
            _Rehearsal(rehearsal, known) if rehearsal is not None and known and not of_species else None
        )
        # With nothing to set them against, the look of one class's examples is only that of their site.
        length = max(rows.shape[1] for rows in known.values()) if len(taught) == 1 and not rehearsed else None
        views = _augmented(np.concatenate(crops), view)
        embeddings = np.stack([unit_rows(embed(each)[:, :length]) for each in views], 1)
        for weight in REHEARSAL_WEIGHTS if keeping and rehearsed else (0,):
            fit = _Fit(embeddings, number, classes, known, rehearsed, weight)
            if not fit.forgets():
                break
        right, temperature = fit.cross_validate()
        if known and not of_species:
            trial = fit.trial()
            withheld = keeping and (trial.worse_here or trial.forgets)
            if withheld:
                continue
        references = {
            label: rows for label, rows in references.items() if label not in known
        } | fit.references
        graded = (each for each, (_, label) in zip(crops, chosen, strict=True) if label.health)
        needs_colour &= not any(is_monochrome(np.concatenate(each)) for each in graded)
        if len(taught) > 1:
            temperatures[field] = temperature
        for n, label in enumerate(taught):
            tallies[label] = ClassTally(label.name, int(right[number == n].sum()), int((number == n).sum()))
    for each, label in lone:
        if not (each.view and (tallies or withheld)):  # a reviewer may name one species in passing
            kind = "species" if is_species(label) else "grade"
            raise InputError(each.source, f"has one {kind}, {label.name}: add examples of another")
    by_name = {label.name: as_written(rows) for label, rows in references.items()}
    if len(by_name) < len(references):
        raise InputError(examples[0].source, "gives a grade and a species of this model the same name")
    changes = {"labels": list(references), "references": by_name, "needs_colour": needs_colour}
    return Lesson(
        spec.model_copy(update=changes | temperatures),
        tallies,
        [label for label in spec.labels if label in references and label not in tallies],
        [label for label in spec.labels if label.name not in by_name],
        trial,
        withheld,
    )


def _augmented(crops: Image, view: View) -> list[Image]:
    """The crops as they are, mirrored and, if seen from above, turned."""
    turned = [np.rot90(crops, turns, (1, 2)) for turns in range(4 if view == "aerial" else 1)]
    views = [each for crops in turned for each in (crops, crops[:, :, ::-1])]
    return list(map(np.ascontiguousarray, views[: max(1, MOST_VIEWS // len(crops))]))


def _grade_numbers(labels: Iterable[Label]) -> Ints:
    return np.array([HEALTHS.index(label.health or "unrated") for label in labels])


def _grades_given(embeddings: Floats, references: Mapping[Label, Floats]) -> Ints:
    nearest: Ints = class_distances(embeddings, list(references.values())).argmin(1)
    return _grade_numbers(references)[nearest]


def _too_few(*kept: float | None) -> bool:
    return any(share is not None and share < LEAST_KEPT for share in kept)


class _Rehearsal:
    """Training crops that the model grades clearly, with those grades. Half are fitted, and half test."""

    def __init__(self, embeddings: Floats, known: Mapping[Label, Floats]) -> None:
        grades, squared = _grades_given(embeddings, known), class_distances(embeddings, list(known.values()))
        rival = np.where(_grade_numbers(known) == grades[:, None], np.inf, squared).min(1)
        clear = np.flatnonzero(rival - squared.min(1) > CLEAR_MARGIN)
        self.embeddings, self.grades = embeddings[clear[::2]], grades[clear[::2]]
        self._tests, self._test_grades = embeddings[clear[1::2]], grades[clear[1::2]]

    def kept(self, references: Mapping[Label, Floats]) -> tuple[float | None, float | None]:
        """The shares of the sick and of the healthy test crops that still are."""
        given = _grades_given(self._tests, references)
        was, still = (
            [np.isin(each, kind) for kind in (SICK, HEALTHY)] for each in (self._test_grades, given)
        )
        sick, healthy = (float(b[a].mean()) if a.any() else None for a, b in zip(was, still, strict=True))
        return sick, healthy


class _Fit:
    """One fit of references.

    `embeddings` is (examples, views, length), and `number` is the index in `classes` of each example's label.
    The whole rehearsal counts as much as `rehearsal_weight` examples.
    """

    def __init__(
        self,
        embeddings: Floats,
        number: Ints,
        classes: dict[Label, list[Label]],
        known: dict[Label, Floats],
        rehearsal: _Rehearsal | None,
        rehearsal_weight: float,
    ) -> None:
        self._embeddings, self._number, self._known = embeddings, number, known
        self._rehearsal, self._rehearsal_weight = rehearsal, rehearsal_weight
        self._labels = list(dict.fromkeys(label for meant in classes.values() for label in meant))
        candidates = np.array([[each in meant for each in self._labels] for meant in classes.values()])
        self._candidates, self._grades = candidates[number], _grade_numbers(classes)[number]
        self.references = dict(zip(self._labels, self._fitted(np.ones(len(number), bool)), strict=True))

    def _fitted(self, used: Mask) -> list[Floats]:
        """The references of each label, fitted to the examples that `used` selects."""
        _, views, length = self._embeddings.shape
        counts = np.bincount(self._number[used])
        weights = np.minimum(counts[counts > 0].mean() / counts[self._number[used]], MOST_WEIGHT) / views
        embeddings = self._embeddings[used].reshape(-1, length)
        candidates, weights = self._candidates[used].repeat(views, 0), weights.repeat(views)
        if self._rehearsal and self._rehearsal_weight:
            grades = self._rehearsal.grades
            shares = 1 / np.bincount(grades)[grades]  # each grade counts the same
            embeddings = np.vstack([embeddings, self._rehearsal.embeddings])
            candidates = np.vstack([candidates, grades[:, None] == _grade_numbers(self._labels)])
            weights = np.append(weights, self._rehearsal_weight * shares / shares.sum())
        starts = [self._start(n, used) for n in range(len(self._labels))]
        padded = [np.pad(rows, ((0, 0), (0, length - rows.shape[1]))) for rows in starts]
        return fit_references(embeddings, candidates, weights, padded, STIFFNESS)

    def _start(self, n: int, used: Mask) -> Floats:
        """A new class starts among the numbers that the old ones use, or its site would favour it."""
        if (label := self._labels[n]) in self._known:
            return self._known[label]
        shared = min(
            (self._known[each].shape[1] for each in self._labels if each in self._known), default=None
        )
        own = unit_rows(self._embeddings[used & self._candidates[:, n]].mean(1)[:, :shared])
        rows = unit_rows(own.sum(0, keepdims=True))
        for _ in range(min(len(own), REJECTED_REFERENCES) - 1 if label == REJECTED else 0):
            rows = np.vstack([rows, own[(own @ rows.T).max(1).argmin()]])
        return rows

    def forgets(self) -> bool:
        return self._rehearsal is not None and _too_few(*self._rehearsal.kept(self.references))

    @cached_property
    def _left_out(self) -> tuple[Mask, Floats]:
        """Which examples can be left out of the fit, and then their squared distances to each label.

        The only example of a class cannot be.
        """
        fold = np.full(len(self._number), -1)
        for members in (np.flatnonzero(self._number == n) for n in np.unique(self._number)):
            if len(members) > 1:  # in runs, since files named in order often show the same tree
                fold[members] = np.arange(len(members)) * FOLDS // len(members)
        squared = np.zeros(self._candidates.shape)
        for n in np.unique(fold[fold >= 0]):
            squared[fold == n] = class_distances(self._embeddings[fold == n, 0], self._fitted(fold != n))
        return fold >= 0, squared

    def cross_validate(self) -> tuple[Mask, float]:
        """Which examples are rated right when left out of the fit, and the temperature that suits them."""
        tried, squared = self._left_out
        right = tried & self._candidates[np.arange(len(tried)), squared.argmin(1)]
        if not tried.any():
            return right, UNMEASURED_TEMPERATURE
        return right, round(fit_temperature(squared[tried], self._candidates[tried]), 4)

    def trial(self) -> Trial:
        tried, squared = self._left_out
        grades = self._grades[tried]
        before = _grades_given(self._embeddings[tried, 0], self._known) == grades
        after = _grade_numbers(self._labels)[squared[tried].argmin(1)] == grades
        gain = after.astype(int) - before
        worse = gain.sum() < 0 or (gain / np.bincount(grades)[grades]).sum() < -TINY
        kept = self._rehearsal.kept(self.references) if self._rehearsal else (None, None)
        return Trial(len(grades), int(before.sum()), int(after.sum()), bool(worse), *kept)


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
    usual = [*(graded_label(each, each) for each in HEALTHS), REJECTED]
    meant = {plain(label.name): label for label in (*usual, *known)}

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
    if REJECTED in classes:
        classes[REJECTED] += [each for each in kept if each == Label(name=each.name)]
    return classes | {label: [label] for label in kept}


def _species_label(name: str, known: Sequence[Label]) -> Label:
    new = Label(name=name, species=NO_SPECIES if plain(name) in NO_SPECIES_NAMES else name.replace("_", " "))
    return next((each for each in known if is_species(each) and plain(each.name) == plain(name)), new)
