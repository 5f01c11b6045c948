"""A model's or a table's boxes against labelled ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from edge.errors import InputError
from edge.inference.detections import Detections
from training.evaluation.figures import Figures, Interval, Ranking, ap50_interval, mean_figures, rank
from training.evaluation.found import Found, Named, from_model, from_table
from training.evaluation.matching import ANY_CLASS, Pair, Truth, confusion
from training.evaluation.options import Evaluating
from training.labels.canvas import Canvas
from training.labels.ground import mark_ground, unlabelled
from training.labels.reading import read_labels, size_points
from training.labels.scene import Labels, Scene
from training.labels.splits import read_sites
from training.names import plain

MASK_SIDE_PX = 8192  # of the unlabelled ground: a quarter of a metre over 2 km


@dataclass(frozen=True)
class BoxScores:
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
    subject: str, source: Path, options: Evaluating, progress: Callable[[int, int], None]
) -> tuple[BoxScores, dict[str, Ranking]]:
    """Also returns the rankings, for plots."""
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
        found = from_table(Path(subject), scenes, every)
    else:
        wanted = [*labels.class_names, *options.new_names]
        found = from_model(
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
    return scores, {"any class": whole} | {
        name: each for name, each in rankings.items() if classes[name].trees
    }


def _chosen_scenes(labels: Labels, source: Path, options: Evaluating) -> list[Scene]:
    """Of a set that is split, its test part: a figure on the training part would flatter."""
    read_sites(labels, [source], None)
    scenes, splits = labels.scenes, {scene.split for scene in labels.scenes}
    if options.site:
        scenes = [scene for scene in scenes if plain(scene.site) in map(plain, options.site)]
    held_out = next(
        (name for name in ("test", "val") if name in splits and len(splits) > 1 and not options.site), "all"
    )
    if (split := options.split or held_out) != "all":
        scenes = [scene for scene in scenes if scene.split == split]
        labels.notes += [f"Only the {split} split is scored: see --split"] * (not options.split)
    if not scenes:
        sites = ", ".join(sorted({scene.site for scene in labels.scenes} - {""})[:20]) or "none"
        raise InputError(
            source,
            f"has no such part. Its splits: {', '.join(sorted(splits - {''})) or 'none'}; its sites: {sites}",
        )
    return scenes


def _shared_names(
    labelled: list[str], found: Found, new_names: dict[str, str]
) -> tuple[list[str], list[list[str]]]:
    """The classes to score, and the boxes' names by scene, in the naming that is most like the labels'."""
    spellings = {plain(name): name for name in labelled}
    columns = np.concatenate([boxes.names for boxes in found.boxes]).T
    namings = []
    for column in columns:
        renamed = {name: new_names.get(plain(name), name) for name in sorted(set(column))}
        namings.append({name: spellings.get(plain(new), new or "unnamed") for name, new in renamed.items()})
    best = int(np.argmax([len(set(naming.values()) & set(labelled)) for naming in namings]))
    names = list(dict.fromkeys([*labelled, *namings[best].values()]))
    scored = len(names) > 1 and not set(namings[best].values()).isdisjoint(labelled)
    return names if scored else [], [
        [namings[best][name] for name in boxes.names[:, best]] for boxes in found.boxes
    ]


def _pair(scene: Scene, boxes: Named, said: Sequence[str], names: list[str]) -> Pair:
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
