"""Which crops a batch holds, and how much each counts."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from edge.arrays import Floats
from edge.errors import InputError
from training.health.augment import Augmenter
from training.health.crops import Crops
from training.health.examples import Examples

# Past this factor either way, a folder would never be seen or would drown the others.
SMALLEST_FACTOR = 0.001


class Draws:
    """The training crops on the device, drawn at random and varied."""

    def __init__(
        self, crops: Crops, repeats: Floats, favours: Floats, augmenter: Augmenter, device: torch.device
    ) -> None:
        self._pixels = torch.from_numpy(crops.pixels).to(device)
        self.candidates = torch.from_numpy(crops.candidates).to(device)
        self._chances = torch.from_numpy(crops.chances(repeats)).float().to(device)
        self.firsts = torch.from_numpy(np.unique(crops.folder, return_index=True)[1]).to(device)
        self.favours = favours[crops.folder]
        self._augmenter = augmenter

    def __len__(self) -> int:
        return len(self._pixels)

    def choose(self, count: int) -> Tensor:
        return torch.multinomial(self._chances, count, replacement=True)

    def vary(self, drawn: Tensor) -> Tensor:
        return self._augmenter(self._pixels[drawn])


def folder_factors(data: Sequence[Examples], given: Mapping[Path, float], option: str) -> Floats:
    resolved = [each.path.resolve() for each in data]
    factors = np.ones(len(data))
    for path, factor in given.items():
        if path.resolve() not in resolved:
            raise InputError(
                path, f"{option} needs a class folder of the training data, such as {data[0].path}"
            )
        if not SMALLEST_FACTOR <= factor <= 1 / SMALLEST_FACTOR:
            raise InputError(path, f"{option} must be from {SMALLEST_FACTOR} to {1 / SMALLEST_FACTOR:g}")
        factors[resolved.index(path.resolve())] = factor
    return factors
