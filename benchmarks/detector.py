"""Prints a detector's accuracy on YOLO folders, and its speed, in each precision, as Markdown.

python benchmarks/detector.py MODEL FOLDER...
"""

import time
from dataclasses import replace
from pathlib import Path

import click
import cv2

from edge.arrays import Image
from edge.inference.detector import Detector
from edge.inference.models import Model, find_model
from training.detector.examples import load_examples
from training.detector.settings import Settings
from training.evaluation import LOWEST_SCORE, evaluate
from training.yolo import read_folder

TIMED_FRAME = (640, 384)
TIMED_RUNS = 100


def each_precision(model: Model) -> list[Detector]:
    spec = Detector(model, "cpu").spec
    specs = [spec.model_copy(update={"variants": dict([variant])}) for variant in spec.variants.items()]
    manifests = [model.manifest.model_copy(update={"detector": one}) for one in specs]
    return [Detector(replace(model, manifest=manifest), "cpu") for manifest in manifests]


def milliseconds(detector: Detector, frame: Image) -> float:
    """Processor time, which other work on the machine hardly changes."""
    detector(frame)
    start = time.process_time()
    for _ in range(TIMED_RUNS):
        detector(frame)
    return (time.process_time() - start) / TIMED_RUNS * 1000


@click.command()
@click.argument("model")
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--iou", default=0.5, help="The overlap at which a box is right.")
def main(model: str, folders: tuple[Path, ...], iou: float) -> None:
    found = find_model(model)
    detectors = each_precision(found)
    spec = detectors[0].spec
    settings = Settings(
        found.manifest.view, gsd_m=spec.gsd_m or Settings.gsd_m, frame_px=spec.frame_px or Settings.frame_px
    )
    print(f"| Set | Boxes | File | Precision | Recall | F1 | AP{iou * 100:.0f} |\n{'|---' * 7}|")
    for folder in folders:
        examples = load_examples(read_folder(folder), settings, ["tree"])
        boxes = sum(len(example.xyxy) for example in examples)
        for detector in detectors:
            pairs = ((detector(example.image, LOWEST_SCORE), example.xyxy) for example in examples)
            figures = evaluate(pairs, spec.threshold, iou)
            print(
                f"| {folder.name} | {boxes} | {detector.precision} | {figures.precision:.3f} "
                f"| {figures.recall:.3f} | {figures.f1:.3f} | {figures.average_precision:.3f} |"
            )
    frame = cv2.resize(examples[0].image, TIMED_FRAME)
    times = ", ".join(f"{each.precision} {milliseconds(each, frame):.1f} ms" for each in detectors)
    print(f"\nOne {TIMED_FRAME[0]}×{TIMED_FRAME[1]} frame on one thread, from pixels to boxes: {times}.")


if __name__ == "__main__":
    main()
