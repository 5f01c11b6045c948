"""Choosing each class's reference embeddings, and the temperature that calibrates their distances."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn.functional import normalize

from edge.arrays import Floats, Mask
from edge.inference.references import class_probabilities
from training.health.loss import EXCLUDED, PAIR_TEMPERATURE, squared_distances

# A class has a few looks (conifer, broadleaf, shaded); more references only lengthen the manifest.
REFERENCES_PER_CLASS = 4
FITTING_STEPS, FITTING_RATE = 300, 0.02
# A small validation set with no mistakes would otherwise drive every probability to 0 or 1.
TEMPERATURE_BOUNDS = (PAIR_TEMPERATURE / 2, PAIR_TEMPERATURE * 10)


def fit_references(embeddings: Tensor, candidates: Tensor) -> Floats:
    """(classes, references, length): examples of each class, moved until the nearest is the right one."""
    certain = candidates & (candidates.sum(1, keepdim=True) == 1)
    examples = torch.multinomial(certain.T.float(), REFERENCES_PER_CLASS, replacement=True)
    references = normalize(embeddings)[examples].requires_grad_()
    optimiser = torch.optim.Adam([references], FITTING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, FITTING_STEPS)
    for _ in range(FITTING_STEPS):
        squared = squared_distances(embeddings, references.flatten(0, 1)).view(-1, *examples.shape)
        log_probabilities = (-squared.amin(2) / PAIR_TEMPERATURE).log_softmax(1)
        optimiser.zero_grad()
        torch.autograd.backward(-log_probabilities.masked_fill(~candidates, EXCLUDED).logsumexp(1).mean())
        optimiser.step()
        schedule.step()
    return normalize(references.detach(), dim=2).numpy()


def fit_temperature(embeddings: Floats, candidates: Mask, references: Sequence[Floats]) -> float:
    """The temperature under which unseen crops' labels are likeliest. It never changes the nearest class."""

    def surprise(temperature: float) -> float:
        probabilities = class_probabilities(embeddings, references, temperature)
        return float(-np.log((probabilities * candidates).sum(axis=1)).mean())

    return float(minimize_scalar(surprise, bounds=TEMPERATURE_BOUNDS).x)
