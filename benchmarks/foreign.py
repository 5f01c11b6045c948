"""Checks imported models against the real tools: the same count of boxes, each at IoU 0.99 or more.

It needs an environment of its own, with treescout[train], ultralytics and yolov5:

python benchmarks/foreign_training.py ../shared/data/aerial/larch-casebearer WORK
python benchmarks/foreign.py WORK [CASE...]
"""

import csv
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

os.environ.update(
    YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLOv5_AUTOINSTALL="false", YOLO_VERBOSE="false"
)

import torch
from click.testing import CliRunner

from edge.inference.detections import intersection_over_union
from treescout.cli import main as treescout

# The tools call these, which the newest PyTorch keeps only under their private names.
torch.jit.trace, torch.jit.load = torch.jit._trace.trace, torch.jit._serialization.load

NAMES = ["other", "healthy", "damaged"]
CLASSES = ["--classes", ",".join(NAMES)]
SIDE_PX, GSD_M, LEAST_IOU = 128, 0.15, 0.99
OTHER_SIZES = [(256, 256), (1280, 720), (480, 640), (1024, 768), (96, 96), (1920, 1080)]


class Case(NamedTuple):
    file: Path
    options: list[Any]
    boxes: Callable[[Path], np.ndarray]
    """The tool's own rows of xyxy, score and class for an image."""
    images: str = "small"


def ultralytics(name: str, work: Path, scratch: Path, **export: Any) -> Case:
    from ultralytics import YOLO

    file = Path(shutil.copy(work / f"{name}.pt", scratch))
    if export.get("format") == "onnx":
        export["simplify"] = False
    size = export.pop("imgsz", SIDE_PX)
    if export:
        file = Path(YOLO(file).export(imgsz=size, **export))
    model = YOLO(file, task="detect")
    trust = [] if file.suffix == ".onnx" else ["--trust"]
    return Case(file, trust, lambda image: model(image, imgsz=size, device="cpu")[0].boxes.data.numpy())


def yolov5(work: Path, scratch: Path, form: str) -> Case:
    from yolov5 import export
    from yolov5.utils.augmentations import letterbox
    from yolov5.utils.general import non_max_suppression, scale_boxes

    model = torch.load(work / "yolov5n.pt", weights_only=False)["model"].float().eval()
    example, file = torch.zeros(1, 3, SIDE_PX, SIDE_PX), scratch / "yolov5n.pt"
    exported = torch.load(work / "yolov5n.pt", weights_only=False)["model"].float().eval()
    head, limits, options = exported.model[-1], (0.25, 0.45), []
    head.export, head.inplace, head.dynamic = True, False, form == "dynamic"
    exported(example)
    # The package was written when this was torch's only ONNX exporter.
    newest, torch.onnx.export = torch.onnx.export, partial(torch.onnx.export, dynamo=False)
    if form == "pickle":
        file, options = work / "yolov5n.pt", ["--trust", "--size", SIDE_PX]
    elif form == "torchscript":
        file, options = export.export_torchscript(exported, example, file, False)[0], ["--trust"]
    elif form == "raw":  # Scaled-YOLOv4's export.py on this head, which decodes as its own does
        head.forward = lambda maps: [type(head).forward(head.train(), list(maps))][0]
        torch.onnx.export(exported, example, file := scratch / "raw.onnx", opset_version=12)
        anchors = ",".join(map(str, (head.anchors * head.stride[:, None, None]).flatten().tolist()))
        options, limits = [*CLASSES, "--anchors", anchors], (0.4, 0.5)
    else:
        file = export.export_onnx(exported, example, file, 12, form == "dynamic", False)[0]
        options = ["--size", SIDE_PX] if form == "dynamic" else []
    torch.onnx.export = newest

    def boxes(path: Path) -> np.ndarray:
        image = cv2.imread(path)
        boxed = letterbox(image, SIDE_PX, auto=form == "dynamic")[0]
        batch = torch.from_numpy(boxed[..., ::-1].copy()).permute(2, 0, 1)[None] / 255
        with torch.no_grad():
            rows = non_max_suppression(model(batch), *limits)[0]
        rows[:, :4] = scale_boxes(boxed.shape[:2], rows[:, :4], image.shape)
        return rows.numpy()

    return Case(Path(file), options, boxes)


def retinanet(work: Path, scratch: Path) -> Case:
    from torchvision.models.detection import retinanet_resnet50_fpn

    model = retinanet_resnet50_fpn(weights_backbone=None, num_classes=3, score_thresh=0.1, nms_thresh=0.05)
    model.load_state_dict(torch.load(work / "retinanet.pt"))
    model.detections_per_img = 10_000  # its cap of 300 would drop real trees, and is not imported

    def boxes(path: Path) -> np.ndarray:
        with torch.no_grad():
            found = model.eval()(
                [torch.from_numpy(cv2.imread(path)[..., ::-1].copy()).permute(2, 0, 1) / 255]
            )[0]
        return np.column_stack([found["boxes"], found["scores"], found["labels"]])

    return Case(work / "retinanet.pt", CLASSES, boxes, "patch")


def resized(case: Callable[[Path, Path], Case], work: Path, scratch: Path) -> Case:
    """On pictures that are not of the network's size."""
    return case(work, scratch)._replace(images="resized")


CASES = {
    **{
        f"yolov5-{form}": partial(yolov5, form=form)
        for form in ("onnx", "dynamic", "torchscript", "pickle", "raw")
    },
    **{f"{name}-pt": partial(ultralytics, name) for name in ("yolov8n", "yolo11n", "yolo26n")},
    **{
        f"{name}-onnx": partial(ultralytics, name, format="onnx")
        for name in ("yolov8n", "yolo11n", "yolo26n")
    },
    "yolov8n-dynamic": partial(ultralytics, "yolov8n", format="onnx", dynamic=True),
    "yolov8n-batch": partial(ultralytics, "yolov8n", format="onnx", batch=2),
    "yolov8n-nms": partial(ultralytics, "yolov8n", format="onnx", nms=True),
    "yolo11n-torchscript": partial(ultralytics, "yolo11n", format="torchscript"),
    "yolo26n-end2end": partial(ultralytics, "yolo26n", format="onnx", nms=False),
    "yolo26n-end2end-dynamic": partial(
        ultralytics, "yolo26n", format="onnx", nms=False, dynamic=True, max_det=100
    ),
    "yolo11n-wide": partial(
        resized, partial(ultralytics, "yolo11n", format="onnx", imgsz=[96, 128], opset=11)
    ),
    "yolo26n-fp16": partial(ultralytics, "yolo26n", format="onnx", nms=False, half=True),
    "retinanet": retinanet,
}
RESIZED = ("yolov5-onnx", "yolov5-dynamic", "yolov8n-pt", "yolov8n-nms", "yolo26n-onnx")
CASES |= {f"{name}-resized": partial(resized, CASES[name]) for name in RESIZED}


def write_images(work: Path) -> None:
    """The crops, whole, cut short and resized; and a patch made of the corner that RetinaNet learnt."""
    crops = [cv2.imread(path) for path in sorted((work / "images").iterdir())]
    for name in "small", "resized", "patch":
        (work / name).mkdir(exist_ok=True)
    for number, crop in enumerate([*crops, crops[0][:90], crops[1][:, :70]]):
        cv2.imwrite(work / "small" / f"{number}.png", crop)
    for number, (crop, size) in enumerate(zip(crops, OTHER_SIZES, strict=False)):
        grain = np.random.default_rng(number).normal(0, 4, (*size[::-1], 3))
        cv2.imwrite(
            work / "resized" / f"{number}.jpg", (cv2.resize(crop, size) + grain).clip(0, 255).astype(np.uint8)
        )
    cv2.imwrite(work / "patch/0.png", np.tile(cv2.imread(work / "corner.png"), (7, 7, 1))[:400, :400])


def command(*arguments: Any) -> str:
    result = CliRunner().invoke(treescout, list(map(str, arguments)), catch_exceptions=False)
    if result.exit_code:
        raise click.ClickException(result.stderr)
    return result.stderr


def overlaps(case: Case, images: Path, scratch: Path) -> Iterator[tuple[int, int, float]]:
    """For each image: the tool's count, ours, and the least IoU of a pair of the same class."""
    scale = [] if case.images == "resized" else ["--gsd", GSD_M]
    options = [*case.options, *(scale or ["--view", "street"]), "--images", images]
    command("export", case.file, "--out", scratch / "model", "--precision", "fp32", *options)
    command("detect", images, "--model", scratch / "model", *scale, "--out", scratch / "boxes.csv")
    with (scratch / "boxes.csv").open() as file:
        table = list(csv.DictReader(file))
    for image in sorted(images.iterdir()):
        theirs = case.boxes(image)
        theirs = theirs[(theirs[:, 2:4] > theirs[:, :2]).all(axis=1)]
        rows = [row for row in table if Path(row["image_path"]).name == image.name and row["label"]]
        ours = np.array([[row[key] for key in ("xmin", "ymin", "xmax", "ymax")] for row in rows], float)
        alike = theirs[:, 5:] == [NAMES.index(row["label"]) for row in rows]
        iou = intersection_over_union(theirs[:, :4], ours.reshape(-1, 4)) * alike
        yield len(theirs), len(ours), iou[linear_sum_assignment(iou, maximize=True)].min(initial=1)


@click.command()
@click.argument("work", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
def main(work: Path, cases: tuple[str, ...]) -> None:
    write_images(work)
    print("| File | The tool's boxes | Ours | Least IoU | Result |\n|---|---|---|---|---|")
    failed = False
    for name in cases or CASES:
        with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
            case = CASES[name](work, Path(scratch))
            theirs, ours, iou = np.array(list(overlaps(case, work / case.images, Path(scratch)))).T
        same = theirs.any() and (theirs == ours).all() and iou.min() >= LEAST_IOU
        failed |= not same
        result = "same" if same else "DIFFERENT"
        print(f"| {name} | {theirs.sum():.0f} | {ours.sum():.0f} | {iou.min():.4f} | {result} |", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
