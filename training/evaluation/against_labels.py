"""Scores boxes against labelled ones. The boxes come from a table of detections, or from running a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from edge.arrays import Columns, Floats, first_true
from edge.errors import InputError
from edge.files.layers import read_layer
from edge.inference.detections import Detections
from edge.inference.predictor import Predictions, Predictor
from edge.inference.scaling import scaled_size, sharp_size
from edge.inference.session import Provider
from edge.inference.verdicts import verdicts
from edge.sources.preparation import scaled_and_sharp
from edge.sources.standalone import ModelChooser, StandalonePicture, open_pictures
from training.datasets import plain
from training.evaluation.metrics import (
    ANY_CLASS,
    LOWEST_SCORE,
    Figures,
    Interval,
    Pair,
    Ranking,
    Truth,
    ap50_interval,
    confusion,
    mean_figures,
    rank,
)
from training.labels.annotations import PathMatcher
from training.labels.options import EvaluateOptions
from training.labels.point_boxes import predict_on_canvas, size_points
from training.labels.reading import MOST_CLASSES, read_labels
from training.labels.rows import EDGES, IMAGE, boxes_of, rows_by_image
from training.labels.scene import Canvas, Labels, Scene, Texts, mark_ground, unlabelled
from training.labels.splits import read_sites

NAMINGS = {"label": ("label", "class"), "health": ("health",), "species": ("species",)}

MASK_SIDE_PX = 8192  # of the unlabelled ground: a quarter of a metre over 2 km


@dataclass
class NamedBoxes(Columns):
    """One scene's found boxes, with every name that each was given."""

    xyxy: Floats
    score: Floats
    names: Texts
    """A column for each way of naming a tree, such as its label, health and species."""


@dataclass(frozen=True)
class FoundBoxes:
    """The boxes to be scored."""

    boxes: list[NamedBoxes]
    """For each scene."""
    threshold: float
    notes: list[str]


def boxes_from_table(path: Path, scenes: Sequence[Scene], every: Sequence[Scene]) -> FoundBoxes:
    """Reads each scene's boxes from a table of detections.

    `every` also holds the scenes that are not scored, since their names may differ only by their folder.
    """
    table = read_layer(
        path, {**IMAGE, **EDGES, **NAMINGS, "score": ("score", "scores", "confidence", "conf")}
    ).table
    if missing := [name for name in ("image", *EDGES) if name not in table.columns]:
        raise InputError(path, f"is not a table of detections: it has no column for {', '.join(missing)}")
    corners = np.sort(boxes_of(table).reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    score = table.numbers("score", 0, 1) if "score" in table.columns else np.ones(len(corners))
    boxed = np.isfinite(corners[:, 0])
    if (row := first_true(boxed & np.isnan(score))) is not None:
        raise table.fault(row, "the box has no score")
    boxes = NamedBoxes(corners, score, np.array([table.texts(name) for name in NAMINGS], object).T)
    if (classes := max(len(set(naming)) for naming in boxes.names.T)) > MOST_CLASSES:
        raise InputError(path, f"has {classes:,} classes, and at most {MOST_CLASSES} can be scored")
    rows: dict[str, list[int]] = {_scene_key(scene): [] for scene in every}
    known, scored, unlisted = PathMatcher(rows), set(map(_scene_key, scenes)), []
    for image, own in rows_by_image(table).items():
        closest = known.closest(image)
        if len(closest := [each for each in closest if each in scored] or closest[:1]) > 1:
            raise InputError(path, f"{image} could be {closest[0]} or {closest[1]}: give its folder too")
        if closest:
            rows[closest[0]] += [row for row in own if boxed[row]]
        else:
            unlisted.append(image)
    if unlisted and not any(rows.values()):
        raise InputError(
            path, f"its pictures, such as {unlisted[0]}, are not the labels', such as {scenes[0].name}"
        )
    notes = []
    if unlisted:
        notes.append(
            f"Pictures that the labels do not list were left out: {len(unlisted):,}, such as {unlisted[0]}"
        )
    return FoundBoxes([boxes[np.array(rows[_scene_key(scene)], int)] for scene in scenes], 0.0, notes)


def _scene_key(scene: Scene) -> str:
    return scene.path.absolute().as_posix() if scene.path else scene.name


def boxes_from_model(
    model: str,
    scenes: Sequence[Scene],
    classes: Sequence[str],
    lowest: float | None,
    provider: Provider,
    step: Callable[[], None],
) -> FoundBoxes:
    """Runs a model on each scene, and calls `step` after each. Photos are scaled as `detect` scales them."""
    predictor = Predictor(model, provider=provider)
    spec = predictor.spec
    lowest = min(LOWEST_SCORE, spec.threshold if lowest is None else lowest)
    health_labels = predictor.labels[len(spec.labels) :]
    graded = {plain(name or "") for each in health_labels for name in (each.name, each.health, each.species)}
    if graded.isdisjoint(map(plain, classes)):
        predictor.rater = None  # its verdicts would not be used, and take most of the time

    photos = {
        number: _standalone(scene)
        for number, scene in enumerate(scenes)
        if not (spec.gsd_m and Canvas(scene).mosaic)
    }
    unscaled = [photo for number, photo in photos.items() if not (spec.gsd_m and scenes[number].gsd_m)]
    chooser = ModelChooser(unscaled, predictor)
    boxes, estimates_m = [], []
    for number, scene in enumerate(scenes):
        photo = photos.get(number)
        if photo is None:
            found = predict_on_canvas(Canvas(scene), predictor, lowest)
        elif spec.gsd_m and scene.gsd_m:
            found = _predict_in_photo(
                photo, predictor, predictor.scale_factor(photo.size, scene.gsd_m), lowest
            )
        else:
            photo = photo.read_once()
            choice = chooser.choose(photo)
            if choice.gsd_m and choice.gsd_m != photo.by_height_m and not photo.gsd_known:
                estimates_m.append(choice.gsd_m)
            found = _predict_in_photo(photo, predictor, choice.factor, lowest)
        boxes.append(_named(found, predictor))
        step()
    notes = [f"Model: {predictor.description}"]
    if estimates_m:
        usual_m = np.median(estimates_m)
        notes.append(
            f"Pictures whose scale was estimated: {len(estimates_m):,}, at {usual_m:.2g} m a pixel. See --gsd"
        )
    return FoundBoxes(boxes, spec.threshold, notes)


def _predict_in_photo(
    photo: StandalonePicture, predictor: Predictor, factor: float, lowest: float
) -> Predictions:
    decoded = photo.read(sharp_size(photo.size, scaled_size(photo.size, factor))[0])
    scaled, sharp = scaled_and_sharp(decoded, photo.size, factor)
    return predictor.predict(scaled, sharp, photo.size, lowest)


def _named(found: Predictions, predictor: Predictor) -> NamedBoxes:
    """Names each box by the detector's class, and by the verdict's label, health and species."""
    said = verdicts(found.votes, predictor.labels)
    classes = [predictor.spec.labels[number].name for number in found.class_scores.argmax(1)]
    namings = [classes, said.label, said.health, said.species]
    names = np.array([[name or "" for name in naming] for naming in namings], object).T
    return NamedBoxes(found.xyxy, found.score.astype(float), names)


def _standalone(scene: Scene) -> StandalonePicture:
    with open_pictures(Canvas(scene).path) as (pictures, _):
        return pictures[0]


@dataclass(frozen=True)
class BoxScores:
    """The result of scoring boxes against labels."""

    pictures: int
    iou: float
    any_class: Figures
    """With all classes as one."""
    any_class_ap50_interval: Interval
    classes: dict[str, Figures]
    """Empty where there is one class, or the two sides share none."""
    mean: dict[str, float]
    """Over the classes that have labelled trees."""
    mean_ap50_interval: Interval | None
    confusion: list[list[int]]
    """Labelled classes down, found ones across; then a row of false boxes and a column of missed trees."""
    notes: list[str]


def against_labels(
    subject: str, source: Path, options: EvaluateOptions, progress: Callable[[int, int], None]
) -> tuple[BoxScores, dict[str, Ranking]]:
    """Scores a model or a table of detections. Also returns each class's ranking, for plots."""
    labels = read_labels([source], options)
    every = labels.scenes
    scenes = labels.scenes = _chosen_scenes(labels, source, options)
    if any(scene.trees.from_point.any() for scene in scenes) and options.iou:
        labels.notes.append(
            "The labels were points, so their boxes are estimates: --iou 0 matches by any overlap"
        )
    size_points(labels, options.box or "neighbours")
    for scene in scenes:
        mark_ground(scene, options, "all")
    done = count(1)
    if Path(subject).is_file():
        found = boxes_from_table(Path(subject), scenes, every)
    else:
        wanted = [*labels.class_names, *options.new_names]
        found = boxes_from_model(
            subject,
            scenes,
            wanted,
            options.threshold,
            options.provider,
            lambda: progress(next(done), len(scenes)),
        )
    notes = labels.notes + found.notes
    threshold = found.threshold if options.threshold is None else options.threshold

    names, said = _shared_names(labels.class_names, found, options.new_names)
    if not names and len(labels.class_names) > 1 and any(map(len, found.boxes)):
        notes.append("The boxes and the labels share no class name, so classes are not scored: see --rename")
    pairs = [
        _pair(scene, boxes, own, names) for scene, boxes, own in zip(scenes, found.boxes, said, strict=True)
    ]
    whole = rank(pairs, options.iou)
    any_class = whole.figures(threshold)
    if not any_class.trees:
        raise InputError(source, "none of its trees is in the part that was chosen")
    if excused := int((whole.score >= threshold).sum()) - any_class.boxes:
        notes.append(f"Boxes on unlabelled ground or doubtful trees are not counted: {excused:,}")
    rankings = {name: rank(pairs, options.iou, number) for number, name in enumerate(names)}
    classes = {name: ranking.figures(threshold) for name, ranking in rankings.items()}
    scores = BoxScores(
        pictures=len(scenes),
        iou=options.iou,
        any_class=any_class,
        any_class_ap50_interval=ap50_interval([whole]),
        classes=classes,
        mean=mean_figures(classes.values()) if names else {},
        mean_ap50_interval=ap50_interval(list(rankings.values())) if names else None,
        confusion=confusion(pairs, max(len(names), 1), threshold, options.iou).tolist(),
        notes=notes,
    )
    labelled = {name: ranking for name, ranking in rankings.items() if classes[name].trees}
    return scores, {"any class": whole} | labelled


def _chosen_scenes(labels: Labels, source: Path, options: EvaluateOptions) -> list[Scene]:
    """The scenes to score. By default that is the held-out part, since the training part would flatter."""
    read_sites(labels, [source], None)
    scenes, splits = labels.scenes, {scene.split for scene in labels.scenes}
    if options.site:
        scenes = [scene for scene in scenes if plain(scene.site) in map(plain, options.site)]
    held_out = "all"
    if len(splits) > 1 and not options.site:
        held_out = next((name for name in ("test", "val") if name in splits), "all")
    if (split := options.split or held_out) != "all":
        scenes = [scene for scene in scenes if scene.split == split]
        if not options.split:
            labels.notes.append(f"Only the {split} split is scored: see --split")
    if not scenes:
        sites = ", ".join(sorted({scene.site for scene in labels.scenes} - {""})[:20]) or "none"
        raise InputError(
            source,
            f"has no such part. Its splits: {', '.join(sorted(splits - {''})) or 'none'}; its sites: {sites}",
        )
    return scenes


def _shared_names(
    labelled: list[str], found: FoundBoxes, new_names: dict[str, str]
) -> tuple[list[str], list[list[str]]]:
    """The classes to score, and each scene's box names, in the naming that is most like the labels'."""
    spellings = {plain(name): name for name in labelled}
    columns = np.concatenate([boxes.names for boxes in found.boxes]).T
    namings = []
    for column in columns:
        renamed = {name: new_names.get(plain(name), name) for name in sorted(set(column))}
        namings.append({name: spellings.get(plain(new), new or "unnamed") for name, new in renamed.items()})
    best = int(np.argmax([len(set(naming.values()) & set(labelled)) for naming in namings]))
    names = list(dict.fromkeys([*labelled, *namings[best].values()]))
    scored = len(names) > 1 and not set(namings[best].values()).isdisjoint(labelled)
    by_scene = [[namings[best][name] for name in boxes.names[:, best]] for boxes in found.boxes]
    return (names if scored else []), by_scene


def _pair(scene: Scene, boxes: NamedBoxes, said: Sequence[str], names: list[str]) -> Pair:
    """A scene's boxes and labels in the form that the metrics take."""
    numbers, trees = {name: number for number, name in enumerate(names)}, scene.trees
    xyxy, ignored, factor = trees.xyxy, None, 1.0
    if scene.path and (scene.ground is not None or scene.ignore_path or trees.from_point.any()):
        size = Canvas(scene).size
        xyxy = xyxy.clip(0, size * 2)
        if scene.ground is not None or scene.ignore_path:
            factor = min(MASK_SIDE_PX / max(size), 1.0)
            small = max(round(size[0] * factor), 1), max(round(size[1] * factor), 1)
            ignored = unlabelled(scene, size, np.array([0, 0, *size]), small)
    classes = np.array([numbers.get(name, 0) if name else ANY_CLASS for name in trees.name], int)
    one_hot = np.eye(max(len(names), 1), dtype=np.float32)[[numbers.get(name, 0) for name in said]]
    xyxy, sure = xyxy * factor, ~trees.doubtful
    truth = Truth(xyxy[sure], classes[sure], ignored, xyxy[~sure], classes[~sure])
    return Detections(boxes.xyxy * factor, boxes.score, one_hot), truth
