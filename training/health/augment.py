"""Draws each batch of crowns, and varies them as another camera, height and detector would have."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample, interpolate

from edge.arrays import Floats
from edge.errors import InputError
from training.health.examples import Crops, Examples

# Crops are held this much larger than the network's input, so that a tight box still has full detail.
HELD_SCALE = 4 / 3
# The other crops get this much of the changes of colour and box, and keep their detail.
MILD = 1 / 3
# A quarter of the disguised crops gets each. A 4 m crown held at 64 px is then seen at 6 to 13 cm a pixel.
RESOLUTIONS = (1, 1, 0.75, 0.5)
# Each edge of a detector's box strays by about this share of the crown's width.
BOX_ERROR = 0.08
# Half the crops get the blocks and smeared colour of a video codec: the step of its lowest frequencies.
COMPRESSED_SHARE = 0.5
COMPRESSION_STEP = (1.5, 14.0)
BLOCK_PX = 8
# Exposure, saturation and haze vary widely between cameras. Hue is the evidence, so it varies little.
EXPOSURE = (0.6, 1.15)
SATURATION = (0.65, 1.2)
HAZE = (-0.08, 0.2)
HAZE_LEVEL = 150
WHITE_BALANCE_ERROR = (0.05, 0.015, 0.02)
# Shade is lit by the sky alone. Under a clear one it gains up to this much blue, green and red.
SKYLIGHT, SHADE_LEVEL = (48.0, 6.0, 16.0), 190
LUMA = (0.114, 0.587, 0.299)

# Past this factor either way, a folder would never be seen or would drown the others.
SMALLEST_FACTOR = 0.001


def held_px(crop_px: int) -> int:
    return _whole_blocks(crop_px * HELD_SCALE)


class Augmenter:
    """Takes and gives crops as (batch, rows, columns, BGR). `upright` ones are mirrored but never turned.

    The last `disguised` share of each batch passes for another camera's.
    """

    def __init__(self, crop_px: int, upright: bool, disguised: float, device: torch.device) -> None:
        self._crop_px, self._upright, self._disguised, self._device = crop_px, upright, disguised, device
        self._luma = torch.tensor(LUMA, device=device).view(1, 3, 1, 1)
        self._balance = torch.tensor(WHITE_BALANCE_ERROR, device=device).view(1, 3, 1, 1)
        self._skylight = torch.tensor(SKYLIGHT, device=device).view(1, 3, 1, 1)
        steps = torch.arange(BLOCK_PX, device=device)
        self._cosines = torch.cos((2 * steps + 1) * steps[:, None] * math.pi / (2 * BLOCK_PX)) / 2
        self._cosines[0] /= math.sqrt(2)
        # As in JPEG's tables, the finest detail is kept about eight times more coarsely.
        self._coarseness = 1 + (steps + steps[:, None]) / 2

    def __call__(self, held: Tensor) -> Tensor:
        pixels, mild = held.permute(0, 3, 1, 2).float(), round(len(held) * (1 - self._disguised))
        strength = torch.where(torch.arange(len(held), device=self._device) < mild, MILD, 1).view(-1, 1, 1)
        pixels = torch.lerp(pixels, self._recolour(pixels), strength[..., None])
        shares = zip(pixels[mild:].tensor_split(len(RESOLUTIONS)), RESOLUTIONS, strict=True)
        parts = [pixels[:mild], *(self._coarsen(part, share) for part, share in shares if len(part))]
        grids = torch.split(self._loose_boxes(BOX_ERROR * strength), list(map(len, parts)))
        crops = [
            grid_sample(part, grid, padding_mode="reflection", align_corners=False)
            for part, grid in zip(parts, grids, strict=True)
        ]
        return torch.cat(crops).permute(0, 2, 3, 1).round().clamp(0, 255).to(torch.uint8).contiguous()

    def _uniform(self, count: int, low: float, high: float) -> Tensor:
        return torch.empty(count, 1, 1, 1, device=self._device).uniform_(low, high)

    def _grey(self, pixels: Tensor) -> Tensor:
        return (pixels * self._luma).sum(1, keepdim=True)

    def _recolour(self, pixels: Tensor) -> Tensor:
        count = len(pixels)
        mixed = torch.lerp(self._grey(pixels), pixels, self._uniform(count, *SATURATION))
        hazy = mixed + self._uniform(count, *HAZE) * (HAZE_LEVEL - mixed)
        shade = (1 - self._grey(pixels) / SHADE_LEVEL).clamp(min=0)
        hazy = hazy + shade * self._skylight * self._uniform(count, -1, 1).clamp(min=0)
        balance = 1 + self._balance * torch.randn(count, 3, 1, 1, device=self._device)
        return (hazy * (self._uniform(count, *EXPOSURE) * balance)).clamp(0, 255)

    def _coarsen(self, pixels: Tensor, share: float) -> Tensor:
        count, side = len(pixels), _whole_blocks(pixels.shape[-1] * share)
        pixels = interpolate(pixels, (side, side), mode="bilinear", antialias=True)
        grey, across = self._grey(pixels), side // BLOCK_PX
        tint = interpolate(avg_pool2d(pixels - grey, 2), (side, side), mode="bilinear")
        blocks = grey.reshape(count, across, BLOCK_PX, across, BLOCK_PX).transpose(2, 3)
        step = self._uniform(count, *COMPRESSION_STEP)[..., None] * self._coarseness
        kept = (self._cosines @ blocks @ self._cosines.T / step).round() * step
        grey = (self._cosines.T @ kept @ self._cosines).transpose(2, 3).reshape(grey.shape)
        return torch.where(self._uniform(count, 0, 1) < COMPRESSED_SHARE, grey + tint, pixels)

    def _loose_boxes(self, error: Tensor) -> Tensor:
        count = len(error)
        # A crop runs from -1 to 1. Its two edges stray, which moves its centre and changes its width.
        centre, half = math.sqrt(2) * error * torch.randn(2, count, 2, 1, device=self._device)
        heads = torch.rand(3, count, 1, 1, device=self._device) < 0.5
        mirror, upend = 1 - 2 * heads[:2].float()
        axes = torch.eye(2, device=self._device) * (1 + half)
        axes = axes * torch.cat([mirror, upend.abs() if self._upright else upend], 2)
        if not self._upright:
            axes = torch.where(heads[2], axes.flip(2), axes)
        return affine_grid(torch.cat([axes, centre], 2), [count, 3, self._crop_px, self._crop_px], False)


def _whole_blocks(side_px: float) -> int:
    return BLOCK_PX * round(side_px / BLOCK_PX)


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
