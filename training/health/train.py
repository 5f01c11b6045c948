"""Labelled crowns in, a health checkpoint out."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from edge.arrays import Mask
from edge.errors import InputError
from edge.inference.health import STREET_CROWN, class_distances
from training.checkpoint import read_checkpoint, write_checkpoint
from training.detector.train import curves_path
from training.health.augment import Augmenter, Draws, folder_factors, held_px
from training.health.examples import (
    ClassTally,
    Crops,
    Examples,
    hold_out,
    name_labels,
    one_view,
    read_crops,
    square_crops,
)
from training.health.loss import class_loss, margin_loss, neighbour_loss, twin_loss
from training.health.network import ARCHITECTURES, Branch, load_branch
from training.health.references import example_references, fit_references, fit_temperature
from training.health.settings import Settings
from training.loop import Learner, choose_device, draw_curves, fast_precision

# Enough to keep the look informative, while the classes come first.
TWIN_WEIGHT = 0.2
# A run is validated and saved this many times, but not more often than the second figure.
SAVES, FEWEST_STEPS_BETWEEN_SAVES = 5, 50
# These decide what the weights mean, so a resumed run must repeat them.
FIXED = ("network", "pretrained", "freeze", "loss", "disguise", "optimiser", "batch", "seed")

# Hundreds of examples of even a rare class; a small set needs only a few views of each crop.
MOST_REFERENCE_DRAWS = 12_000
REFERENCE_DRAWS_PER_CROP = 8
# Fitting references may draw this share of the crops that training has drawn.
REFERENCE_SHARE = 0.1
# Only enough to hold references near real crops where the classes do not overlap.
REFERENCE_STIFFNESS = 1.0
# Enough for INT8 ranges to settle.
CALIBRATION_CROPS = 256
# Their embeddings go into the model folder, for `teach`: some hundreds of each grade, in 260 kB.
REHEARSAL_CROPS = 2048
# Bounds memory while embedding.
EMBEDDING_BATCH = 128


def train_health(
    data: Sequence[Examples],
    validation: Sequence[Examples],
    out: Path,
    settings: Settings,
    on_step: Callable[[Learner], None],
    resume: bool = False,
) -> list[ClassTally]:
    """On a CPU the same data and settings give the same weights, resumed or not."""
    if out.exists() and not resume:
        raise InputError(out, "already exists: continue it with --resume, or choose another --out")
    if curves_path(out).exists() and not resume:
        raise InputError(curves_path(out), "already exists: delete it, or choose another --out")
    device, view = choose_device(settings.device), one_view([*data, *validation], settings.view)
    data, validation = _of_health(data), _of_health(validation)
    labels = name_labels(data, settings.grades)
    repeats = folder_factors(data, settings.repeats, "--repeat")
    favours = folder_factors(data, settings.favours, "--favour")
    crop_px, crown_share = ARCHITECTURES[settings.network].crop_px, STREET_CROWN if view == "street" else 1
    crops = read_crops(data, labels, held_px(crop_px), crown_share)
    if validation:
        checks = read_crops(validation, labels, crop_px, crown_share)
    elif (held := hold_out(crops)).any():
        checks = Crops(
            square_crops(crops.pixels[held], crop_px, 1), crops.candidates[held], crops.folder[held]
        )
        crops = crops[~held]
    else:
        cause = "has one crop of each class, so none can be held out: add more, or give --val"
        raise InputError(data[0].source, cause)
    about: dict[str, Any] = {
        "kind": "health",
        "view": view,
        "labels": [label.model_dump() for label in labels],
        "crown_share": crown_share,
        "start": settings.start and settings.start.name,
        "settings": {name: getattr(settings, name) for name in FIXED},
        "trained_on": [(_name(each), int((crops.folder == n).sum())) for n, each in enumerate(data)],
        "data": hashlib.sha256(crops.pixels.data).hexdigest(),
    }
    earlier = _resumable(out, about) if resume else None
    out.parent.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(settings.seed)
    branch = Branch(
        settings.network, settings.pretrained and not (earlier or settings.start), settings.freeze
    )
    if settings.start and not earlier:
        branch.load_state_dict(_first_weights(settings.start, settings))
    branch.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    seconds = settings.minutes and 60 * settings.minutes
    learner = Learner(
        branch, settings.peak_rate, settings.steps, seconds=seconds, optimiser=settings.optimiser
    )
    curves: dict[str, list[tuple[int, float]]] = {}
    if earlier:
        learner.restore(earlier["learner"])
        curves = earlier["curves"]
    augmenter = Augmenter(crop_px, view == "street", settings.disguise, device)
    draws = Draws(crops, repeats, favours, augmenter, device)
    while True:
        _learn_until_a_save(learner, draws, settings, on_step)
        trained = learner.step * settings.batch // (1 if learner.finished else SAVES)
        fitted, right = fit_classifier(cast(Branch, learner.average), draws, trained, checks, settings)
        tallies = _tally(checks, right, validation or data)
        for tally in tallies:
            curves.setdefault(tally.name, []).append((learner.step, tally.right / tally.crops))
        state = learner.state()
        checkpoint = {
            **about,
            **fitted,
            "settings": {**about["settings"], "steps": learner.step},
            "weights": learner.average.state_dict(),
            "validated_on": [(tally.name, tally.right, tally.crops) for tally in tallies],
            "curves": curves,
            "learner": None if learner.finished else state,
        }
        write_checkpoint(out, checkpoint)
        draw_curves(curves_path(out), learner.losses, curves)
        if learner.finished:
            return tallies


def _of_health(examples: Sequence[Examples]) -> list[Examples]:
    graded = [each for each in examples if not each.species]
    if examples and not graded:
        raise InputError(
            examples[0].source, "its reviewed trees have no grades; `treescout teach` learns species"
        )
    return graded


def _learn_until_a_save(
    learner: Learner, draws: Draws, settings: Settings, on_step: Callable[[Learner], None]
) -> None:
    branch, first_step = cast(Branch, learner.network), learner.step
    next_save = (int(learner.progress * SAVES + 1e-9) + 1) / SAVES
    while not learner.finished and (
        learner.progress < next_save or learner.step < first_step + FEWEST_STEPS_BETWEEN_SAVES
    ):
        torch.manual_seed(int(np.random.SeedSequence([settings.seed, learner.step]).generate_state(1)[0]))
        learner.learn(_loss(branch, draws, settings))
        on_step(learner)


def _loss(branch: Branch, draws: Draws, settings: Settings) -> Tensor:
    # The disguised crops, which come last, are second views of the first ones.
    twins = int(settings.batch * min(settings.disguise, 0.5)) if settings.loss == "neighbours" else 0
    drawn = draws.choose(settings.batch - twins)
    drawn = torch.cat([drawn, drawn[:twins]])
    pixels, candidates, same_crop = draws.vary(drawn), draws.candidates[drawn], drawn[:, None] == drawn
    with fast_precision(pixels.device):
        features = branch.features(pixels).float()
    embeddings = branch.health(features)
    if settings.loss == "margin":
        # Uncentred, the embeddings start so close together that this loss has almost no slope.
        return margin_loss(embeddings - embeddings.mean(0), candidates, same_crop)
    loss = neighbour_loss(embeddings, candidates, same_crop) + class_loss(embeddings, candidates)
    if not twins:
        return loss
    paired = [*range(twins), *range(-twins, 0)]
    return loss + TWIN_WEIGHT * twin_loss(branch.projector(features[paired]), same_crop[paired][:, paired])


def _health_checkpoint(path: Path) -> dict[str, Any]:
    checkpoint = read_checkpoint(path)
    if checkpoint["kind"] != "health":
        raise InputError(path, f"holds a {checkpoint['kind']}, not a health network")
    return checkpoint


def _first_weights(path: Path, settings: Settings) -> dict[str, Tensor]:
    trained = load_branch(_health_checkpoint(path))
    if trained.architecture != ARCHITECTURES[settings.network]:
        raise InputError(path, f"holds {trained.architecture.description}: give that --network")
    return trained.state_dict()


def _resumable(out: Path, about: dict[str, Any]) -> dict[str, Any]:
    if not out.is_file():
        raise InputError(out, "does not exist, so there is nothing to --resume")
    earlier = _health_checkpoint(out)
    if not earlier.get("learner"):
        raise InputError(out, "has finished training, so there is nothing to --resume")
    for name, value in about["settings"].items():
        if (was := earlier["settings"].get(name, value)) != value:
            raise InputError(out, f"was started with {name} {was}: --resume needs the same")
    if any(earlier[key] != about[key] for key in ("view", "labels", "data")):
        raise InputError(out, "was started on other crops or classes: --resume needs the same")
    return earlier


def _tally(checks: Crops, right: Mask, examples: Sequence[Examples]) -> list[ClassTally]:
    members = {n: checks.folder == n for n in np.unique(checks.folder)}
    return [
        ClassTally(_name(examples[n]), int(right[inside].sum()), int(inside.sum()))
        for n, inside in members.items()
    ]


def _name(examples: Examples) -> str:
    return f"{examples.source.resolve().name}/{examples.name}"


@torch.no_grad()
def fit_classifier(
    branch: Branch, draws: Draws, trained: int, checks: Crops, settings: Settings
) -> tuple[dict[str, Any], Mask]:
    """What a checkpoint needs beside the weights, and which validation crops it gets right.

    `trained` is the number of training crops that the time spent here is weighed against.
    """
    affordable = max(int(REFERENCE_SHARE * trained), CALIBRATION_CROPS)
    count = min(MOST_REFERENCE_DRAWS, REFERENCE_DRAWS_PER_CROP * len(draws), affordable)
    # Each folder's first crop joins them, since a class that is never drawn could have no reference.
    drawn = torch.cat([draws.choose(count), draws.firsts])
    features = torch.cat([branch.features(draws.vary(part)) for part in torch.split(drawn, EMBEDDING_BATCH)])
    if settings.loss == "margin":
        branch.centre(features)
    branch.fit_look(features)
    embeddings, candidates = branch.health(features).cpu().numpy(), draws.candidates[drawn].cpu().numpy()
    start = example_references(embeddings, candidates, np.random.default_rng(settings.seed))
    weights = draws.favours[drawn.cpu().numpy()]
    references = fit_references(embeddings, candidates, weights, start, REFERENCE_STIFFNESS)
    unseen = torch.split(torch.from_numpy(checks.pixels), EMBEDDING_BATCH)
    squared = class_distances(
        torch.cat([branch(part.to(drawn.device)) for part in unseen]).cpu().numpy(), references
    )
    kept = features[:REHEARSAL_CROPS]
    fitted = {
        "references": torch.from_numpy(np.stack(references)).float(),
        "temperature": fit_temperature(squared, checks.candidates),
        "rehearsal": torch.cat([branch.health(kept), branch.look(kept)], 1).cpu(),
        "samples": draws.vary(drawn[:CALIBRATION_CROPS]).cpu(),
    }
    return fitted, checks.candidates[np.arange(len(checks)), squared.argmin(1)]
