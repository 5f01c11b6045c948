"""Labelled folders in, a detector checkpoint out."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from edge.arrays import Image
from edge.errors import InputError, TreeScoutError
from edge.inference.boxes import areas
from edge.inference.detections import Detections
from edge.inference.tiling import Tiling, detect_tiled
from training.backbone import PIXEL_MEAN
from training.checkpoint import read_checkpoint, write_checkpoint
from training.detector.augment import VARIATIONS, CropSampler
from training.detector.examples import Example, load_examples
from training.detector.loss import detection_loss
from training.detector.network import SIZE_MULTIPLE_PX, DetectorNetwork, ScoringDetector
from training.detector.settings import Settings
from training.evaluation import LOWEST_SCORE, Figures, best_threshold, evaluate
from training.loop import Learner
from training.yolo import LabelledFolder, read_folder

# Neighbouring crowns seldom overlap by more than this, and two boxes on one crown nearly always do.
TILING = Tiling(SIZE_MULTIPLE_PX, PIXEL_MEAN, nms_iou=0.4)
# About a minute and a half of one core: the most that an interruption loses.
STEPS_BETWEEN_CHECKPOINTS = 250
# Enough for INT8 ranges to settle.
CALIBRATION_CROPS = 32
# Without a validation folder, this share of each folder's images is held out.
HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class Progress:
    step: int
    loss: float
    figures: Figures | None
    """On the validation images, at the steps that write a checkpoint."""


def train_detector(
    data: Sequence[Path], validation: Sequence[Path], out: Path, settings: Settings, resume: bool = False
) -> Iterator[Progress]:
    """Yields after each step. The same data and settings give the same weights, resumed or not."""
    if settings.crop_px % SIZE_MULTIPLE_PX:
        raise TreeScoutError(f"--crop-px must be a multiple of {SIZE_MULTIPLE_PX}")
    if out.exists() and not resume:
        raise InputError(out, "already exists: continue it with --resume, or choose another --out")
    folders, held_out = [read_folder(path) for path in data], [read_folder(path) for path in validation]
    if not held_out:
        folders, held_out = map(list, zip(*map(_hold_out, folders), strict=True))
    for group, use in (folders, "train"), (held_out, "validate"):
        if not any(len(file.xyxy) for folder in group for file in folder.files):
            raise InputError(group[0].path, f"no boxes to {use} on")
    names = dict.fromkeys(name for folder in folders for name in folder.class_names)
    class_names = ["tree"] if settings.single_class else list(names)
    earlier = _resumable(out, settings, class_names) if resume else None

    variation = VARIATIONS[settings.view]
    checks = [load_examples(folder, settings, ["tree"]) for folder in held_out]
    examples = [
        example
        for folder in folders
        for example in load_examples(folder, settings, class_names, variation.largest_scale)
    ]
    sampler = CropSampler(examples, variation, settings.crop_px)
    random = np.random.default_rng(settings.seed)
    record = {
        "kind": "detector",
        "settings": asdict(settings),
        "class_names": class_names,
        "trained_on": [_summary(folder) for folder in folders],
        "validated_on": [_summary(folder) for folder in held_out],
        "samples": torch.from_numpy(np.stack([sampler.draw(random).image for _ in range(CALIBRATION_CROPS)])),
    }

    torch.manual_seed(settings.seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = DetectorNetwork(len(class_names), pretrained=settings.pretrained and not earlier)
    if settings.pretrained:
        network.freeze_first_layers()
    sides_px = np.concatenate([np.sqrt(areas(example.xyxy)) / example.zoom for example in examples])
    network.start_boxes_at(max(float(np.median(sides_px)), 1.0))
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    learner = Learner(network, settings.learning_rate, settings.steps)
    if earlier:
        learner.restore(earlier["learner"])
    out.parent.mkdir(parents=True, exist_ok=True)

    while learner.step < settings.steps:
        random = np.random.default_rng([settings.seed, learner.step + 1])
        crops = [sampler.draw(random) for _ in range(settings.batch)]
        xyxy, tree_logits, class_logits = network(
            torch.from_numpy(np.stack([c.image for c in crops])).to(device)
        )
        loss = detection_loss(xyxy, tree_logits, class_logits, crops)
        learner.learn(loss)
        figures = None
        if learner.step % STEPS_BETWEEN_CHECKPOINTS == 0 or learner.step == settings.steps:
            figures = _validate(learner.average, checks, device)
            write_checkpoint(out, {**record, "learner": learner.state(), "figures": asdict(figures)})
        yield Progress(learner.step, loss.item(), figures)


def _hold_out(folder: LabelledFolder) -> tuple[LabelledFolder, LabelledFolder]:
    """The last images by name, not a random few: neighbouring photos overlap."""
    if len(folder.files) < 2:
        raise InputError(folder.path, "has one image, so none can be held out: give --val")
    count = max(1, round(len(folder.files) * HELD_OUT_SHARE))
    return replace(folder, files=folder.files[:-count]), replace(folder, files=folder.files[-count:])


def _resumable(path: Path, settings: Settings, class_names: list[str]) -> dict[str, Any]:
    checkpoint = read_checkpoint(path)
    if checkpoint["kind"] != "detector":
        raise InputError(path, f"holds a {checkpoint['kind']} network, not a detector")
    if checkpoint["class_names"] != class_names:
        raise InputError(path, f"was trained on other classes: {', '.join(checkpoint['class_names'])}")
    for name in "view", "gsd_m", "frame_px":
        if checkpoint["settings"][name] != getattr(settings, name):
            raise InputError(path, f"was trained with another {name}: {checkpoint['settings'][name]}")
    if checkpoint["learner"]["step"] >= settings.steps:
        raise InputError(path, f"has already done {checkpoint['learner']['step']} steps: raise --steps")
    return checkpoint


def _summary(folder: LabelledFolder) -> dict[str, str | int]:
    return {
        "name": folder.path.resolve().name,
        "images": len(folder.files),
        "boxes": sum(len(file.xyxy) for file in folder.files),
        "credit": folder.description.credit,
    }


@torch.no_grad()
def _validate(network: nn.Module, sets: Sequence[Sequence[Example]], device: torch.device) -> Figures:
    scoring = ScoringDetector(network)

    def find(tile: Image) -> Detections:
        outputs = scoring(torch.from_numpy(tile[None]).to(device))
        found = Detections(*(output[0].cpu().numpy() for output in outputs))
        return found[found.score >= LOWEST_SCORE]

    pairs = [[(detect_tiled(each.image, find, TILING), each.xyxy) for each in examples] for examples in sets]
    return evaluate(chain(*pairs), best_threshold(pairs))
