"""What a network's classes mean: a health grade, a species, or only a tree."""

from collections.abc import Sequence

from edge.errors import InputError
from edge.inference.model_folder import GRADES, Label
from export.request import Request


def label_for(name: str) -> Label:
    grade = name.strip().lower()
    return Label.model_validate({"name": name, "health": grade if grade in GRADES else None})


def mapped(labels: Sequence[Label], request: Request) -> list[Label]:
    """With the grades and species that the user gave."""
    names = [label.name for label in labels]
    for option, given in ("grade", request.grades), ("species", request.species), ("ignore", request.ignore):
        if unknown := [name for name in given if name not in names]:
            cause = f"--{option} names '{unknown[0]}', but its classes are {', '.join(names)}"
            raise InputError(request.checkpoint, cause)
    return [
        Label(
            name=label.name,
            health=label_for(request.grades[label.name]).health
            if label.name in request.grades
            else label.health,
            species=request.species.get(label.name, label.species),
        )
        for label in labels
    ]
