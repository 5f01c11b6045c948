"""`treescout export`."""

import math
import re
import sys
from pathlib import Path
from typing import Any

import click

from treescout.commands.options import FOLDER, SHARE, Finite
from treescout.commands.train_health import grades, species

SIDES_PX = range(8, 8193)


def _size(text: str) -> tuple[int, int]:
    sides = [int(side) for side in re.split("[x×,]", text.lower())]
    if len(sides) > 2 or not all(side in SIDES_PX for side in sides):
        raise ValueError(f"give a side, or WIDTHxHEIGHT, from {SIDES_PX[0]} to {SIDES_PX[-1]} pixels")
    return sides[0], sides[-1]


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _numbers(text: str) -> list[float]:
    numbers = [float(number) for number in re.split(r"[\s,;\[\]]+", text) if number]
    if not all(0 < number < math.inf for number in numbers):
        raise ValueError("sizes must be above 0")
    return numbers


def _say(step: str) -> None:
    if sys.stderr.isatty():
        click.echo(step, err=True)


@click.command()
@click.argument("checkpoint")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="A new model folder, or one that lacks this kind of network.",
)
@click.option("--images", type=FOLDER, help="Your own pictures, to calibrate INT8 and to compare on.")
@click.option(
    "--precision",
    type=click.Choice(["fp32", "fp16", "int8"]),
    help="Write only this one, not each that passes.",
)
@click.option("--tolerance", type=SHARE, help="The share of trees that may be lost, gained or regraded.")
@click.option("--tensorrt", is_flag=True, help="Build this machine's TensorRT engines now.")
@click.option("--trust", is_flag=True, help="Open a file that can run code. Only for a source you trust.")
@click.option("--factory", metavar="MODULE:NAME", help="What builds the network for a state dict.")
@click.option("--view", type=click.Choice(["aerial", "street"]), help="What the network was trained on.")
@click.option(
    "--gsd",
    type=Finite(0.001, 10),
    metavar="METRES",
    help="Aerial: the ground that one pixel of the network's input covered in training.",
)
@click.option("--size", type=_size, metavar="PX|WxH", help="The input's size, where the file lacks it.")
@click.option(
    "--pixels",
    type=click.Choice(["rgb", "imagenet", "centred", "rgb-255", "bgr-255"]),
    help="How the input is scaled: rgb is 0 to 1, as every YOLO takes it; centred is -1 to 1.",
)
@click.option(
    "--layout",
    type=click.Choice(["yolov5", "scaled-yolov4", "yolov8", "yolo26", "treescout"]),
    help="What the outputs mean, where the file does not say.",
)
@click.option("--anchors", type=_numbers, metavar="W,H,...", help="Scaled-YOLOv4: pixels, finest map first.")
@click.option("--classes", type=_names, metavar="A,B,...", help="The class names, in the network's order.")
@grades
@species
@click.option("--ignore", multiple=True, metavar="CLASS", help="A class that is not a tree.")
@click.option("--threshold", type=SHARE, help="The lowest score of a tree, in place of the source's own.")
@click.option(
    "--nms-iou",
    type=Finite(0, 1, min_open=True),
    help="The overlap past which two boxes are one, in place of the source's own.",
)
@click.option("--references", type=FOLDER, help="A Siamese net's example crops, a sub-folder for each class.")
@click.option("--branch", metavar="NAME", help="The Siamese net's module or method that embeds one crop.")
def export(checkpoint: str, out: Path | None, tensorrt: bool, **options: Any) -> None:
    """Turn a trained detector or Siamese net into a model folder, and compare the two.

    CHECKPOINT is a file from `treescout train`, PyTorch, DeepForest or Ultralytics, or an ONNX file. With
    --tensorrt it may be a model folder or a bundled model's name, whose engines are then built.
    """
    given: dict[str, Any] = {name: each for name, each in options.items() if each or isinstance(each, float)}
    from edge.inference.model_folder import BUNDLED_NAMES, find_model

    if tensorrt and not (out or given or Path(checkpoint).is_file()):
        from export.folder import build_engines

        click.echo("\n".join(build_engines(find_model(checkpoint))), err=True)
        return
    if not out:
        raise click.UsageError("Missing option '--out'.")
    from export import exporting
    from export.request import ExportRequest

    table = exporting.export(ExportRequest(Path(checkpoint), out, tensorrt=tensorrt, **given), _say)
    name = f"./{out}" if str(out) in BUNDLED_NAMES else out
    click.echo(f"{table}\n\nSaved {out}. Use it with --model {name}", err=True)
