"""Trees in pictures that need have no position: a table of boxes, and annotated copies."""

import math
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np

from edge.arrays import Floats, Image
from edge.errors import InputError, TreeScoutError
from edge.frames.scaling import scaled_and_sharp, scaled_size, sharp_size
from edge.inference.session import Provider
from edge.inference.verdicts import verdicts
from edge.survey.detect_choice import Choice, Chooser
from edge.survey.detect_drawing import annotated_jpeg
from edge.survey.detect_outputs import Box, Outputs
from edge.survey.detect_sources import Subject, open_subjects
from edge.threads import map_in_order

DRAWN_SIDE_PX = 1600  # fills a screen; a picture that was searched more finely is drawn that finely
GSD_RANGE_M = (0.001, 2.0)  # outside it, the number is in some other unit
OFF_SCALE = 1.3  # the detector copes with this much error in a picture's scale


@dataclass(frozen=True)
class Detected:
    boxes: list[Box]
    pictures: int
    """How many were looked at."""
    out: Path
    draw: Path
    models: list[str]
    """Each model that was used, and why."""
    scales: list[str]
    """For aerial pictures, the metres a pixel and how they were found."""
    faults: list[str]
    """Pictures that were skipped or could not be scaled, each with its cause."""
    set_aside: Path | None
    """Where an earlier table at `out` was moved."""
    runs_on: list[str]
    """The precision and provider, and why."""


_Pixels: TypeAlias = tuple[Image, Image, Image]
"""A picture for the detector, for the health network, and for drawing on."""
_Job: TypeAlias = tuple[Subject, Choice, _Pixels | InputError | None]


class _Look(NamedTuple):
    subject: Subject
    choice: Choice
    boxes: list[Box]
    jpeg: bytes


def detect(
    source: str | PathLike[str],
    *,
    model: str | PathLike[str] | None = None,
    gsd: float | None = None,
    out: str | PathLike[str] | None = None,
    draw: str | PathLike[str] | None = None,
    provider: Provider = "auto",
    progress: Callable[[int, int], None] | None = None,
) -> Detected:
    """Finds the trees in a photo, a folder of photos or a video. The arguments are the command's options."""
    if gsd is not None and not GSD_RANGE_M[0] <= gsd <= GSD_RANGE_M[1]:
        raise TreeScoutError("--gsd: should be metres a pixel, from {:g} to {:g}".format(*GSD_RANGE_M))
    outputs = Outputs(Path(out) if out else None, Path(draw) if draw else None)
    boxes: list[Box] = []
    choices: list[Choice] = []
    with open_subjects(Path(source)) as (subjects, faults), outputs:
        chooser = Chooser(subjects, Path(model) if isinstance(model, PathLike) else model, gsd, provider)
        unreadable = []
        looks = outputs.enter_context(closing(map_in_order(_look, _jobs(subjects, chooser))))
        for done, look in enumerate(looks, 1):
            if isinstance(look, InputError):
                unreadable.append(look)
            else:
                outputs.add(look.boxes, look.subject.stem, look.jpeg, chooser.tells_species)
                boxes += look.boxes
                choices.append(look.choice)
                faults += _scale_faults(look.subject, look.choice)
            if progress:
                progress(done, len(subjects))
    if not choices:
        raise unreadable[0]
    faults = list(dict.fromkeys([*map(str, unreadable), *faults]))
    models = list(dict.fromkeys(f"{choice.networks.name} ({choice.why_model})" for choice in choices))
    runs_on = list(dict.fromkeys(choice.networks.detector.session.description for choice in choices))
    scales = _scales(choices)
    return Detected(
        boxes, len(choices), outputs.out, outputs.draw, models, scales, faults, outputs.set_aside, runs_on
    )


def _jobs(subjects: list[Subject], chooser: Chooser) -> Generator[_Job, None, None]:
    for subject in subjects:
        choice = chooser.choose(subject)
        yield subject, choice, _read(subject, choice) if subject.in_turn else None


def _read(subject: Subject, choice: Choice) -> _Pixels | InputError:
    size, searched = subject.size, scaled_size(subject.size, choice.factor)
    drawn = min(max(scaled_size(size, DRAWN_SIDE_PX / max(size)), searched), size)
    as_source = choice.networks.detector.resizes_as_source(searched)
    try:
        picture = subject.read(size[0] if as_source else max(sharp_size(size, searched)[0], drawn[0]))
        scaled, sharp = scaled_and_sharp(picture, size, choice.factor)
        if as_source:  # one bilinear step from the whole picture, as the YOLO tools take it
            scaled = cv2.resize(picture.colour(size), searched)
        return scaled, sharp, picture.colour(drawn)
    except InputError as error:
        return error


def _look(job: _Job) -> _Look | InputError:
    subject, choice, pixels = job
    pixels = pixels or _read(subject, choice)
    if isinstance(pixels, InputError):
        return pixels
    (scaled, sharp, drawn), networks = pixels, choice.networks
    found = networks.detector(scaled, as_source=True)
    shares = found.xyxy.astype(float) / _edges(scaled)
    said = verdicts(networks.rated(networks.votes(found), sharp, shares * _edges(sharp)), networks.labels)
    classes = networks.detector.spec.labels
    # A detector with one class says only "tree", and the health network's finer grade says more.
    labels = [
        finer if finer and len(classes) == 1 else classes[n].name
        for n, finer in zip(found.class_scores.argmax(1), said.label, strict=True)
    ]
    corners, scores = (shares * (subject.size * 2)).round(2).tolist(), found.score.tolist()
    boxes = [
        Box(subject.name, left, top, right, bottom, label, round(score, 3), health, species)
        for (left, top, right, bottom), label, score, health, species in zip(
            corners, labels, scores, said.health, said.species, strict=True
        )
    ]
    return _Look(subject, choice, boxes, annotated_jpeg(drawn, shares * _edges(drawn), said.health))


def _edges(image: Image) -> Floats:
    return np.array(image.shape[1::-1] * 2)


def _scale_faults(subject: Subject, choice: Choice) -> list[str]:
    ratio = scaled_size(subject.size, choice.factor)[0] / subject.size[0] / choice.factor
    if choice.gsd_m is None or abs(math.log(ratio)) < math.log(OFF_SCALE):
        return []
    cause = "covers too much ground, or is too coarse," if ratio < 1 else "covers too little ground"
    return [f"{subject.name}: {cause} at {choice.gsd_m:.2g} m a pixel to reach the model's scale"]


def _scales(choices: list[Choice]) -> list[str]:
    by_reason: dict[str, list[float]] = {}
    for choice in choices:
        if choice.gsd_m:
            by_reason.setdefault(choice.why_scale, []).append(choice.gsd_m)
    return [
        f"{' to '.join(dict.fromkeys(f'{gsd_m:.2g}' for gsd_m in (min(each), max(each))))} m a pixel ({why})"
        for why, each in by_reason.items()
    ]
