"""Folders of crops in, a health checkpoint out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from edge.arrays import Floats, Ints, Mask
from edge.errors import InputError
from edge.inference.references import class_probabilities
from training.checkpoint import write_checkpoint
from training.health.augment import augment
from training.health.crops import Crops, class_folders, hold_out, name_labels, read_crops
from training.health.loss import contrastive_loss
from training.health.network import CROP_PX, Branch, branch_input
from training.health.references import fit_references, fit_temperature
from training.health.settings import Settings
from training.loop import Learner

# Hundreds of examples of even a rare class; a small set needs only a few views of each crop.
MOST_REFERENCE_DRAWS = 12_000
REFERENCE_DRAWS_PER_CROP = 8
# Enough for INT8 ranges to settle.
CALIBRATION_CROPS = 256
# Past this factor either way, a folder would never be seen or would drown the others.
SMALLEST_REPEAT = 0.001
# Bounds memory while embedding.
EMBEDDING_BATCH = 128


@dataclass(frozen=True)
class Tally:
    """How many of a class folder's validation crops got one of the classes that it names."""

    name: str
    right: int
    crops: int


def train_health(
    data: Sequence[Path],
    validation: Sequence[Path],
    out: Path,
    settings: Settings,
    on_step: Callable[[int, float], None],
) -> list[Tally]:
    """`on_step` gets each step's number and loss. The same data and settings give the same weights."""
    if out.exists():
        raise InputError(out, "already exists: choose another --out")
    folders, held_out = class_folders(data), class_folders(validation)
    labels = name_labels(folders, settings.grades)
    repeats = _repeats(folders, settings)
    crops = read_crops(folders, labels)
    crops, checks = (crops, read_crops(held_out, labels)) if held_out else hold_out(crops)
    if not checks:
        raise InputError(
            data[0], "has one crop of each class, so none can be held out: add more, or give --val"
        )
    out.parent.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(settings.seed)
    random, chances = np.random.default_rng(settings.seed), crops.chances(repeats)
    branch = Branch(settings.pretrained).to(memory_format=torch.channels_last)
    learner = Learner(branch, settings.learning_rate, settings.steps)
    while learner.step < settings.steps:
        pixels, candidates = _vary(crops, random.choice(len(crops), settings.batch, p=chances), random)
        loss = contrastive_loss(branch(pixels), candidates)
        learner.learn(loss)
        on_step(learner.step, loss.item())

    drawn = random.choice(
        len(crops), min(MOST_REFERENCE_DRAWS, REFERENCE_DRAWS_PER_CROP * len(crops)), p=chances
    )
    # Each folder's first crop joins them, since a class that is never drawn could have no reference.
    pixels, candidates = _vary(crops, np.append(drawn, np.unique(crops.folder, return_index=True)[1]), random)
    references = fit_references(_embed(learner.average, pixels), candidates)
    unseen = _embed(learner.average, torch.from_numpy(branch_input(checks.pixels))).numpy()
    temperature = fit_temperature(unseen, checks.candidates, list(references))
    chosen = class_probabilities(unseen, list(references), temperature).argmax(axis=1)
    tallies = _tally(checks, checks.candidates[np.arange(len(checks)), chosen], held_out or folders)
    checkpoint = {
        "kind": "health",
        "view": settings.view,
        "labels": [label.model_dump() for label in labels],
        "weights": learner.average.state_dict(),
        "references": torch.from_numpy(references),
        "temperature": temperature,
        "samples": pixels[:CALIBRATION_CROPS].clone(),
        "settings": {name: getattr(settings, name) for name in ("pretrained", "steps", "batch", "seed")},
        "trained_on": [(_name(path), int((crops.folder == n).sum())) for n, path in enumerate(folders)],
        "validated_on": [(tally.name, tally.right, tally.crops) for tally in tallies],
    }
    write_checkpoint(out, checkpoint)
    return tallies


def _repeats(folders: Sequence[Path], settings: Settings) -> Floats:
    resolved = [folder.resolve() for folder in folders]
    repeats = np.ones(len(folders))
    for path, factor in settings.repeats.items():
        if path.resolve() not in resolved:
            raise InputError(
                path, f"--repeat needs a class folder of the training data, such as {folders[0]}"
            )
        if not SMALLEST_REPEAT <= factor <= 1 / SMALLEST_REPEAT:
            raise InputError(path, f"--repeat must be from {SMALLEST_REPEAT} to {1 / SMALLEST_REPEAT:g}")
        repeats[resolved.index(path.resolve())] = factor
    return repeats


def _vary(crops: Crops, drawn: Ints, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    pixels = np.stack([augment(crops.pixels[n], CROP_PX, random) for n in drawn])
    return torch.from_numpy(pixels), torch.from_numpy(crops.candidates[drawn])


@torch.no_grad()
def _embed(branch: nn.Module, pixels: Tensor) -> Tensor:
    return torch.cat([branch(batch) for batch in torch.split(pixels, EMBEDDING_BATCH)])


def _tally(checks: Crops, right: Mask, folders: Sequence[Path]) -> list[Tally]:
    members = {n: checks.folder == n for n in np.unique(checks.folder)}
    return [
        Tally(_name(folders[n]), int(right[inside].sum()), int(inside.sum())) for n, inside in members.items()
    ]


def _name(folder: Path) -> str:
    return f"{folder.parent.resolve().name}/{folder.name}"
