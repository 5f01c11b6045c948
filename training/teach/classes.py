"""What each folder of examples means, and which of a model's own classes outlive the lesson."""

from collections.abc import Mapping, Sequence

from edge.errors import InputError
from edge.inference.model_folder import Label
from edge.inference.verdicts import HEALTHS, NO_SPECIES, Health, is_species
from training.health.crops import graded_label, refuse_strangers
from training.health.examples import Examples
from training.names import plain

NO_SPECIES_NAMES = ("other", "unknown")


def name_classes(
    examples: Sequence[Examples],
    known: Sequence[Label],
    grades: Mapping[str, Health],
    species: Mapping[str, str],
) -> list[Label]:
    """A label for each. A source in which no class has a grade holds species."""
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
