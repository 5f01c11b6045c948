"""Makes a classifier of a trained branch: its look, references and temperature."""

from typing import Any

import numpy as np
import torch

from edge.arrays import Mask
from edge.inference.references import class_distances
from training.health.crops import Crops
from training.health.draws import Draws
from training.health.network import Branch
from training.health.references import example_references, fit_references, fit_temperature
from training.health.settings import Settings

# Hundreds of examples of even a rare class; a small set needs only a few views of each crop.
MOST_REFERENCE_DRAWS = 12_000
REFERENCE_DRAWS_PER_CROP = 8
# Fitting references may draw this share of the crops that training has drawn.
REFERENCE_SHARE = 0.1
# Only enough to hold references near real crops where the classes do not overlap.
REFERENCE_STIFFNESS = 1.0
# Enough for INT8 ranges to settle.
CALIBRATION_CROPS = 256
# Bounds memory while embedding.
EMBEDDING_BATCH = 128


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
    fitted = {
        "references": torch.from_numpy(np.stack(references)).float(),
        "temperature": fit_temperature(squared, checks.candidates),
        "samples": draws.vary(drawn[:CALIBRATION_CROPS]).cpu(),
    }
    return fitted, checks.candidates[np.arange(len(checks)), squared.argmin(1)]
