"""From votes for a model's labels to what is said of a tree."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from edge.arrays import Floats, Mask
from edge.inference.model_folder import Label

Health: TypeAlias = Literal["healthy", "damaged", "dead", "unrated"]
HEALTHS: tuple[Health, ...] = ("healthy", "damaged", "dead", "unrated")
NO_SPECIES = ""
"""The species of a class that stands for every tree that the other species classes do not."""
NOT_A_TREE = "not_a_tree"
"""The class that `teach` makes of rejected marks. It has no grade."""


class Verdicts(NamedTuple):
    """What is said of each tree, in the order of the log's columns."""

    health: list[Health]
    label: list[str | None]
    confidence: list[float]
    species: list[str | None]


def is_species(label: Label) -> bool:
    """Whether a label names a species and no grade. Such labels compete only with each other."""
    return label.species is not None and label.health is None


def sick_labels(labels: Sequence[Label]) -> Mask:
    return np.array([label.health in ("damaged", "dead") for label in labels], bool)


def verdicts(votes: Floats, labels: Sequence[Label]) -> Verdicts:
    """For each row of votes: the likeliest grade, its probability and likeliest label, and the species."""
    count = len(votes)
    if not labels:
        return Verdicts(["unrated"] * count, [None] * count, [np.nan] * count, [None] * count)
    species_votes = votes * [is_species(label) for label in labels]
    health_votes = votes - species_votes
    label_means = np.array(
        [[(label.health or "unrated") == health for health in HEALTHS] for label in labels]
    )
    total = health_votes.sum(1)
    unrated = HEALTHS.index("unrated")
    grade = np.where(total > 0, (health_votes @ label_means).argmax(1), unrated)
    grade_votes = health_votes * label_means.T[grade]
    confidence = grade_votes.sum(1) / np.where(grade == unrated, np.nan, total)

    names: list[str | None] = []
    species: list[str | None] = []
    for by_grade, by_species in zip(
        _likeliest(grade_votes, labels), _likeliest(species_votes, labels), strict=True
    ):
        naming, of_species = by_grade or by_species, by_species or by_grade
        names.append(naming.name if naming else None)
        species.append((of_species.species or None) if of_species else None)
    return Verdicts([HEALTHS[n] for n in grade], names, confidence.round(3).tolist(), species)


def _likeliest(votes: Floats, labels: Sequence[Label]) -> list[Label | None]:
    """The label with the most votes in each row, or None for a row without votes."""
    best = np.where(votes.any(1), votes.argmax(1), len(labels))
    choices = [*labels, None]
    return [choices[n] for n in best.tolist()]
