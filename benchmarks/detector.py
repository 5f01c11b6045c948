"""Prints a detector's accuracy on YOLO folders, with 95% intervals, and its speed, as Markdown.

python benchmarks/detector.py MODEL FOLDER[:IOU]...
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click
import cv2

from edge.arrays import Image
from edge.inference.detector import Detector
from edge.inference.model_folder import Model, find_model
from training.datasets import read_folder
from training.detector.data import load_examples
from training.detector.settings import Settings
from training.evaluation.metrics import LOWEST_SCORE, Pair, ap50_interval, as_truth, rank

TIMED_FRAME = (640, 384)
TIMED_RUNS = 100
CPU_PRECISIONS = ("fp32", "int8")


def each_precision(model: Model) -> list[Detector]:
    spec = Detector(model, "cpu").spec
    variants = [{name: variant} for name, variant in spec.variants.items() if name in CPU_PRECISIONS]
    specs = [spec.model_copy(update={"variants": one}) for one in variants]
    manifests = [model.manifest.model_copy(update={"detector": one}) for one in specs]
    return [Detector(replace(model, manifest=manifest), "cpu") for manifest in manifests]


def milliseconds(detector: Detector, frame: Image) -> float:
    """Processor time, which other work on the machine hardly changes."""
    detector(frame)
    start = time.process_time()
    for _ in range(TIMED_RUNS):
        detector(frame)
    return (time.process_time() - start) / TIMED_RUNS * 1000


def within(value: float, interval: tuple[float, float]) -> str:
    return f"{value:.3f} ({interval[0]:.2f} to {interval[1]:.2f})"


def rows(pairs: Sequence[Pair], names: Sequence[str], threshold: float, iou: float) -> Iterator[list[object]]:
    """All trees as one class; then, if there are several, each class and their mean."""
    classes = {name: rank(pairs, iou, number) for number, name in enumerate(names) if len(names) > 1}
    for name, ranking in {"any": rank(pairs, iou), **classes}.items():
        figures = ranking.figures(threshold)
        yield [
            name,
            figures.trees,
            within(figures.precision, figures.precision_interval),
            within(figures.recall, figures.recall_interval),
            within(figures.f1, figures.f1_interval),
            within(figures.ap50, ap50_interval([ranking])),
        ]
    if labelled := [ranking for ranking in classes.values() if ranking.trees.any()]:
        mean = sum(ranking.figures(threshold).ap50 for ranking in labelled) / len(labelled)
        yield ["mean", "", "", "", "", within(mean, ap50_interval(labelled))]
        offered = [rank(_offered(pairs, number), iou) for number in range(len(names))]
        offered = [ranking for ranking in offered if ranking.trees.any()]
        mean = sum(ranking.figures(threshold).ap50 for ranking in offered) / len(offered)
        yield ["mean, each box offered to every class", "", "", "", "", within(mean, ap50_interval(offered))]


def _offered(pairs: Sequence[Pair], number: int) -> list[Pair]:
    """As YOLO's own validation scores a class: every box, ranked by its score times that class's."""
    return [
        (replace(found, score=found.score * found.class_scores[:, number]), as_truth(truth).of_class(number))
        for found, truth in pairs
    ]


@click.command()
@click.argument("model")
@click.argument("folders", nargs=-1, required=True)
def main(model: str, folders: tuple[str, ...]) -> None:
    """Precision, recall and F1 are at the model's threshold, and at IoU 0.5 unless a folder names another."""
    found = find_model(model)
    detectors = each_precision(found)
    spec = detectors[0].spec
    names = [label.name for label in spec.labels]
    settings = Settings(
        found.manifest.view, gsd_m=spec.gsd_m or Settings.gsd_m, frame_px=spec.frame_px or Settings.frame_px
    )
    print(f"| Set | IoU | File | Class | Trees | Precision | Recall | F1 | AP50 |\n{'|---' * 9}|")
    for text in folders:
        name, _, overlap = (text, "", "0.5") if Path(text).exists() else text.rpartition(":")
        examples = load_examples(read_folder(Path(name)), settings, names)
        for detector in detectors:
            pairs: list[Pair] = [(detector(each.image, LOWEST_SCORE), each.truth) for each in examples]
            for row in rows(pairs, names, spec.threshold, float(overlap)):
                print("|", " | ".join(map(str, [Path(name).name, overlap, detector.precision, *row])), "|")
    frame = cv2.resize(examples[0].image, TIMED_FRAME)
    times = ", ".join(f"{each.precision} {milliseconds(each, frame):.1f} ms" for each in detectors)
    print(f"\nOne {TIMED_FRAME[0]}×{TIMED_FRAME[1]} frame on one thread, from pixels to boxes: {times}.")


if __name__ == "__main__":
    main()
