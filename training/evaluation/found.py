"""The boxes to be judged, from a model or from a table, with every name that each was given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge.arrays import Columns, Floats, Image
from edge.errors import InputError
from edge.frames.scaling import scaled_and_sharp, scaled_size, sharp_size
from edge.inference.detections import Detections
from edge.inference.detector import Detector
from edge.inference.networks import Networks, choose_models
from edge.inference.session import Provider
from edge.inference.verdicts import verdicts
from edge.survey.detect_choice import Chooser
from edge.survey.detect_sources import Subject, open_subjects
from office.layers import read_layer
from training.evaluation.figures import LOWEST_SCORE
from training.labels.canvas import Canvas
from training.labels.finding import Rate, boxes_on
from training.labels.image_files import Names
from training.labels.reading import MOST_CLASSES
from training.labels.rows import EDGES, IMAGE, boxes_of, rows_by_image
from training.labels.scene import Scene, Texts
from training.names import plain

NAMINGS = {"label": ("label", "class"), "health": ("health",), "species": ("species",)}


@dataclass
class Named(Columns):
    xyxy: Floats
    score: Floats
    names: Texts
    """A column for each way of naming a tree, such as its label, health and species."""


@dataclass(frozen=True)
class Found:
    boxes: list[Named]
    """For each scene."""
    threshold: float
    notes: list[str]


def from_table(path: Path, scenes: Sequence[Scene], every: Sequence[Scene]) -> Found:
    """`every` also has the scenes that are not scored, whose names may differ only by their folder."""
    table = read_layer(
        path, {**IMAGE, **EDGES, **NAMINGS, "score": ("score", "scores", "confidence", "conf")}
    ).table
    if missing := [name for name in ("image", *EDGES) if name not in table.columns]:
        raise InputError(path, f"is not a table of detections: it has no column for {', '.join(missing)}")
    corners = np.sort(boxes_of(table).reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    score = table.numbers("score", 0, 1) if "score" in table.columns else np.ones(len(corners))
    boxed = np.isfinite(corners[:, 0])
    for row in np.flatnonzero(boxed & np.isnan(score))[:1]:
        raise table.fault(row, "the box has no score")
    boxes = Named(corners, score, np.array([table.texts(name) for name in NAMINGS], object).T)
    if (classes := max(len(set(naming)) for naming in boxes.names.T)) > MOST_CLASSES:
        raise InputError(path, f"has {classes:,} classes, and at most {MOST_CLASSES} can be scored")
    rows: dict[str, list[int]] = {_place(scene): [] for scene in every}
    known, scored, strangers = Names(rows), set(map(_place, scenes)), []
    for image, own in rows_by_image(table).items():
        closest = known.closest(image)
        if len(closest := [each for each in closest if each in scored] or closest[:1]) > 1:
            raise InputError(path, f"{image} could be {closest[0]} or {closest[1]}: give its folder too")
        if closest:
            rows[closest[0]] += [row for row in own if boxed[row]]
        else:
            strangers.append(image)
    if strangers and not any(rows.values()):
        raise InputError(
            path, f"its pictures, such as {strangers[0]}, are not the labels', such as {scenes[0].name}"
        )
    notes = [
        f"Pictures that the labels do not list were left out: {len(strangers):,}, such as {each}"
        for each in strangers[:1]
    ]
    return Found([boxes[np.array(rows[_place(scene)], int)] for scene in scenes], 0.0, notes)


def _place(scene: Scene) -> str:
    return scene.path.absolute().as_posix() if scene.path else scene.name


def from_model(
    model: str,
    scenes: Sequence[Scene],
    classes: Sequence[str],
    lowest: float | None,
    provider: Provider,
    step: Callable[[], None],
) -> Found:
    """Photos are scaled as `detect` scales them."""
    networks = Networks(*choose_models(model), provider)
    spec = networks.detector.spec
    lowest = min(LOWEST_SCORE, spec.threshold if lowest is None else lowest)
    graded = {
        plain(name)
        for each in networks.labels[len(spec.labels) :]
        for name in (each.name, each.health or "", each.species or "")
    }
    if graded.isdisjoint(map(plain, classes)):
        networks.rater = None  # its verdicts would not be used, and take most of the time

    def rate(found: Detections, image: Image, xyxy: Floats) -> Floats:
        return np.hstack([found.class_scores, networks.rated(networks.votes(found), image, xyxy)])

    subjects = {
        n: _subject(scene) for n, scene in enumerate(scenes) if not (spec.gsd_m and Canvas(scene).mosaic)
    }
    unscaled = [subject for n, subject in subjects.items() if not (spec.gsd_m and scenes[n].gsd_m)]
    chooser = Chooser(unscaled, model, None, provider) if unscaled else None
    boxes, estimates = [], []
    for number, scene in enumerate(scenes):
        if subject := subjects.get(number):
            if spec.gsd_m and scene.gsd_m:
                factor = scene.gsd_m / spec.gsd_m
            else:
                assert chooser
                choice = chooser.choose(subject)
                factor = choice.factor
                estimates += [choice.gsd_m] if choice.gsd_m and not subject.gsd_known else []
            found = _in_photo(subject, factor, networks.detector, lowest, rate)
        else:
            found = boxes_on(Canvas(scene), networks.detector, lowest, rate=rate)
        boxes.append(_named(found, networks))
        step()
    notes = [f"Model: {networks.description}"]
    if estimates:
        usual_m = np.median(estimates)
        notes.append(
            f"Pictures whose scale was estimated: {len(estimates):,}, at {usual_m:.2g} m a pixel. See --gsd"
        )
    return Found(boxes, spec.threshold, notes)


def _in_photo(subject: Subject, factor: float, detector: Detector, lowest: float, rate: Rate) -> Detections:
    picture = subject.read(sharp_size(subject.size, scaled_size(subject.size, factor))[0])
    scaled, sharp = scaled_and_sharp(picture, subject.size, factor)
    found = detector(scaled, lowest)
    shares = found.xyxy.astype(float) / (scaled.shape[1::-1] * 2)
    scores = rate(found, sharp, shares * (sharp.shape[1::-1] * 2))
    return Detections(shares * (subject.size * 2), found.score, scores)


def _named(found: Detections, networks: Networks) -> Named:
    """Its class scores are the detector's, and then the votes for all of the model's labels."""
    labels = networks.detector.spec.labels
    own, votes = np.hsplit(found.class_scores, [len(labels)])
    said = verdicts(votes, networks.labels)
    namings = [[labels[n].name for n in own.argmax(1)], said.label, said.health, said.species]
    names = np.array([[name or "" for name in each] for each in namings], object).T
    return Named(found.xyxy, found.score.astype(float), names)


def _subject(scene: Scene) -> Subject:
    with open_subjects(Canvas(scene).path) as (subjects, _):
        return subjects[0]
