"""Scores a network in training on labelled images, as the runtime would run it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

import torch
from torch import nn

from edge.arrays import Floats, Image
from edge.inference.detector import Tiling, find_boxes
from training.datasets import LabelledFolder
from training.detector.data import Example, load_examples
from training.detector.saved import scoring_network
from training.detector.settings import Settings
from training.evaluation.metrics import (
    LOWEST_SCORE,
    Figures,
    Pair,
    best_threshold,
    evaluate,
    evaluate_classes,
    mean_figures,
)
from training.loop import choose_device

# The bark-beetle paper's fitness is mostly mAP50-95, with this share of mAP50.
FITNESS_AP50_SHARE = 0.1


@dataclass(frozen=True)
class Scores:
    trees: Figures
    """With all classes as one."""
    class_means: dict[str, float]

    def record(self) -> dict[str, Any]:
        """As a checkpoint holds it."""
        return {"figures": asdict(self.trees), "class_means": self.class_means}


@torch.no_grad()
def predict(scoring: nn.Module, examples: Sequence[Example], tiling: Tiling) -> list[Pair]:
    device = next(scoring.parameters()).device

    def network(tiles: Image) -> list[Floats]:
        return [output.cpu().numpy() for output in scoring(torch.from_numpy(tiles).to(device))]

    return [(find_boxes(network, each.image, tiling, LOWEST_SCORE), each.truth) for each in examples]


def predict_saved(
    checkpoint: dict[str, Any], folders: Sequence[LabelledFolder], settings: Settings, tiling: Tiling
) -> list[list[Pair]]:
    network = scoring_network(checkpoint).to(choose_device(settings.device))
    sets = (load_examples(folder, settings, checkpoint["class_names"]) for folder in folders)
    return [predict(network, examples, tiling) for examples in sets]


def fitness(class_means: dict[str, float]) -> float:
    return FITNESS_AP50_SHARE * class_means["ap50"] + (1 - FITNESS_AP50_SHARE) * class_means["ap50_95"]


def score(
    sets: Sequence[Sequence[Pair]], class_count: int, iou: float, threshold: float | None = None
) -> Scores:
    """At the threshold with the best mean F1 over the sets, unless one is given."""
    threshold = best_threshold(sets, iou) if threshold is None else threshold
    pairs = list(chain(*sets))
    trees = evaluate(pairs, threshold, iou)
    classes = [trees] if class_count == 1 else evaluate_classes(pairs, class_count, threshold, iou)
    return Scores(trees, mean_figures(classes))
