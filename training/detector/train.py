"""Labelled folders in, a detector checkpoint out."""

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from edge.errors import InputError, TreeScoutError
from edge.inference.detections import areas
from training.checkpoint import write_checkpoint
from training.detector.augment import CropSampler
from training.detector.batches import batches
from training.detector.cells import SIZE_MULTIPLE_PX, ScoringDetector, heads
from training.detector.data import OTHER_CLASS, Data, Example, load_examples, summarise, without_repeats
from training.detector.loss import label_loss, teacher_loss, trusted_cells
from training.detector.network import SLIM_WIDTHS, DetectorNetwork
from training.detector.saved import TILING, build_network, check_alike, read_detector, saved_networks
from training.detector.settings import HOW_RUN, Settings
from training.detector.slimming import slim
from training.detector.start import read_start, start_from
from training.detector.transformer import rate_factor
from training.detector.validation import Scores, fitness, predict, score
from training.loop import Learner, choose_device, draw_curves, fast_precision

# The most that an interruption loses, unless validating that often would take over this share of the run.
SECONDS_BETWEEN_CHECKPOINTS = 30.0
VALIDATING_SHARE = 0.03
# Enough for INT8 ranges to settle.
CALIBRATION_CROPS = 32


@dataclass(frozen=True)
class Progress:
    step: int
    share: float
    """Of the run, from 0 to 1."""
    loss: float
    scores: Scores | None
    """On the validation images, at the steps that write a checkpoint."""


def train_detector(
    data: Data,
    out: Path,
    settings: Settings,
    resume: bool = False,
    on_step: Callable[[Progress], None] = lambda progress: None,
) -> Scores:
    """Gives the scores of the weights that are kept.

    On a CPU, the same data and settings give the same weights, resumed or not.
    """
    if settings.crop_px % SIZE_MULTIPLE_PX:
        raise TreeScoutError(f"--crop-px must be a multiple of {SIZE_MULTIPLE_PX}")
    if out.exists() and not resume:
        raise InputError(out, "already exists: continue it with --resume, or choose another --out")
    if curves_path(out).exists() and not resume:
        raise InputError(curves_path(out), "already exists: delete it, or choose another --out")
    device, names = choose_device(settings.device), data.class_names
    earlier = _resumable(out, settings, names) if resume else {}
    out.parent.mkdir(parents=True, exist_ok=True)

    checks = [load_examples(folder, settings, names) for folder in data.validation]
    examples = [
        example
        for folder in data.training
        for example in load_examples(folder, settings, names, settings.scale)
    ]
    sampler = CropSampler(examples, settings)
    random = np.random.default_rng(settings.seed)
    samples = torch.from_numpy(np.stack([sampler.draw(random).image for _ in range(CALIBRATION_CROPS)]))
    record: dict[str, Any] = {
        "kind": "detector",
        "settings": asdict(settings),
        "class_names": names,
        "trained_on": without_repeats([*earlier.get("trained_on", []), *summarise(data.training)]),
        "validated_on": summarise(data.validation),
        "fingerprint": data.fingerprint,
        "samples": samples,
        "history": earlier.get("history", []),
    }

    torch.manual_seed(settings.seed)
    network = _placed(_first_network(settings, names, examples, samples, bool(earlier)), device)
    strides_px = [head.stride_px for head in heads(network)]
    teacher = _placed(_teacher(settings, names, strides_px), device) if settings.teacher else None
    learner = Learner(
        network,
        settings.learning_rate,
        settings.steps,
        seconds=settings.minutes and settings.minutes * 60,
        weight_decay=settings.weight_decay,
        rate_factor=rate_factor,
    )
    class_weights = _class_weights(examples, len(names), settings.balance).to(device)

    def validate(weights: nn.Module) -> Scores:
        found = [predict(ScoringDetector(weights), each, TILING) for each in checks]
        return score(found, len(names), settings.match_iou)

    kept, kept_scores = learner.average, None
    if earlier:
        learner.restore(earlier["learner"])
        if learner.finished:
            raise InputError(out, f"has already done {learner.step} steps: raise --steps or --minutes")
        if settings.keep_best:
            kept = _placed(saved_networks(earlier)[0], device)
            kept_scores = validate(kept)

    due = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
    for batch in batches(sampler, settings, strides_px, learner.step, device):
        with fast_precision(device):
            cells = network(batch.images)
            taught = teacher(batch.images) if teacher else None
        loss = label_loss(cells, batch, settings, class_weights)
        if taught:
            trusted = trusted_cells(taught, batch) if settings.teacher_share < 1 else None
            loss = torch.lerp(loss, teacher_loss(cells, taught, settings, trusted), settings.teacher_share)
        learner.learn(loss)

        scores = None
        if learner.finished or time.monotonic() >= due:
            began, state = time.monotonic(), learner.state()
            scores = validate(learner.average)
            if not (settings.keep_best and kept_scores) or fitness(scores.class_means) >= fitness(
                kept_scores.class_means
            ):
                kept = copy.deepcopy(learner.average) if settings.keep_best else learner.average
                kept_scores = scores
            record["history"].append({"step": learner.step, **_curve_points(scores)})
            record.update(learner=state, members=[kept.state_dict()], finished=learner.finished)
            _save(out, {**record, **kept_scores.record()})
            now = time.monotonic()
            due = now + max(SECONDS_BETWEEN_CHECKPOINTS, (now - began) / VALIDATING_SHARE)
        loss_read = learner.losses[-1][1] if learner.losses else float("nan")
        on_step(Progress(learner.step, learner.progress, loss_read, scores))
        if learner.finished:
            break
    assert kept_scores is not None
    return kept_scores


def train_or_reuse(
    data: Data, out: Path, settings: Settings, on_step: Callable[[Progress], None]
) -> dict[str, Any]:
    """The checkpoint of one run among many: as it is if it was finished, and otherwise trained to its end."""
    if out.exists():
        checkpoint = read_detector(out)
        saved = replace(
            Settings(**checkpoint["settings"]), **{key: getattr(settings, key) for key in HOW_RUN}
        )
        if saved != settings or checkpoint.get("fingerprint") != data.fingerprint:
            raise InputError(out, "was trained with other data or options: choose another --out")
        if checkpoint.get("finished"):
            return checkpoint
    train_detector(data, out, settings, out.exists(), on_step)
    return read_detector(out)


def curves_path(checkpoint: Path) -> Path:
    return checkpoint.with_name(f"{checkpoint.stem}-curves.png")


def _placed(network: nn.Module, device: torch.device) -> nn.Module:
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


def _first_network(
    settings: Settings, names: list[str], examples: Sequence[Example], samples: Tensor, resuming: bool
) -> nn.Module:
    start = read_start(settings.start) if settings.start and not resuming else None
    pretrained = settings.pretrained and not (resuming or start)
    kind = settings.network
    if start:
        kind = start.settings["network"]
    elif pretrained and kind == "slim":
        kind = "treescout"  # the shape that ImageNet's weights have
    slimming = (kind, settings.network) == ("treescout", "slim")
    if kind != settings.network and not slimming:
        raise InputError(Path(str(settings.start)), f"is a {kind} network, not a {settings.network} one")
    network = build_network(kind, len(names), pretrained)
    sides_px = np.concatenate([np.sqrt(areas(example.xyxy)) / example.zoom for example in examples])
    for head in heads(network):
        head.start_boxes_at(max(float(np.median(sides_px)), 1.0))
    if start:
        start_from(start, network, names, samples)
    if slimming:
        slim(network, SLIM_WIDTHS, samples)
    if settings.freeze and (settings.pretrained or settings.start) and isinstance(network, DetectorNetwork):
        network.freeze_first_layers()
    return network


def _teacher(settings: Settings, names: list[str], strides_px: list[int]) -> nn.Module:
    path, start = Path(str(settings.teacher)), read_start(str(settings.teacher))
    if len(start.class_names) > 1 and start.class_names != names:
        raise InputError(path, f"was trained on other classes: {', '.join(start.class_names)}")
    if start.settings["view"] != settings.view:
        raise InputError(path, f"was trained with another view: {start.settings['view']}")
    if [head.stride_px for head in heads(start.network)] != strides_px:
        raise InputError(path, f"cannot teach a {settings.network} network, whose cells differ from its own")
    return start.network.eval().requires_grad_(False)


def _resumable(path: Path, settings: Settings, names: list[str]) -> dict[str, Any]:
    checkpoint = read_detector(path)
    check_alike(path, checkpoint, settings, names)
    if "optimiser" not in checkpoint["learner"]:
        raise InputError(path, "holds an ensemble, which cannot be trained further")
    return checkpoint


def _class_weights(examples: Sequence[Example], class_count: int, balance: float) -> Tensor:
    """Their mean over the trees is 1."""
    classes = np.concatenate([example.classes for example in examples])
    counts = np.bincount(classes[classes != OTHER_CLASS], minlength=class_count)
    weights = counts.clip(1) ** -float(balance)
    return torch.tensor(weights * counts.sum() / (weights @ counts), dtype=torch.float32)


def _curve_points(scores: Scores) -> dict[str, float]:
    means = scores.class_means
    return {"F1 of trees": scores.trees.f1, "mAP50": means["ap50"], "mAP50-95": means["ap50_95"]}


def _save(out: Path, checkpoint: dict[str, Any]) -> None:
    write_checkpoint(out, checkpoint)
    history = checkpoint["history"]
    curves = {name: [(row["step"], row[name]) for row in history] for name in history[0] if name != "step"}
    draw_curves(curves_path(out), checkpoint["learner"]["losses"], curves)
