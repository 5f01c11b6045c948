"""Takes the least needed channels out of a network's hidden layers, and refits the layers that read them."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Of the inputs' mean variance. Keeps the fit from leaning on channels that are almost never on.
RIDGE = 1e-3
# Crops in one pass, which bounds the memory.
CHUNK_CROPS = 8


@torch.no_grad()
def slim(network: nn.Module, widths: Mapping[str, int], samples: Tensor | None = None) -> None:
    """`widths` names convolutions that only the next one reads, perhaps through a depthwise one.

    Without `samples`, which are crops of the data, the first channels are kept: only the shapes are right.
    """
    layers: list[Any] = [each for each in network.modules() if isinstance(each, (nn.Conv2d, nn.BatchNorm2d))]
    for name, width in widths.items():
        first = layers.index(network.get_submodule(name))
        *between, reader, norm = layers[first : first + (4 if layers[first + 2].groups == 1 else 6)]
        kept = torch.arange(width)
        if samples is not None:
            kept = _refit(reader, norm, *_moments(network.eval(), reader, samples), width)
        reader.weight.data, reader.in_channels = reader.weight[:, kept], width
        for layer in between:
            for tensor in *layer.parameters(), *layer.buffers():
                tensor.data = tensor[kept] if tensor.ndim else tensor
            if isinstance(layer, nn.BatchNorm2d):
                layer.num_features = width
            elif layer.groups == 1:
                layer.out_channels = width
            else:
                layer.in_channels = layer.out_channels = layer.groups = width


def _moments(network: nn.Module, reader: Any, samples: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and covariance of the patches that a convolution reads."""
    sums: list[tuple[int, Tensor, Tensor]] = []

    def add(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        patches = functional.unfold(inputs[0], reader.kernel_size, 1, reader.padding, reader.stride)
        patches = patches.transpose(1, 2).flatten(0, 1)
        sums.append((len(patches), patches.sum(dim=0).double(), (patches.T @ patches).double()))

    with reader.register_forward_pre_hook(add):
        for chunk in torch.split(samples, CHUNK_CROPS):
            network(chunk)
    count, total, products = (sum(parts[1:], parts[0]) for parts in zip(*sums, strict=True))
    mean = total / count
    return mean, products / count - mean.outer(mean)


def _refit(reader: Any, norm: Any, mean: Tensor, covariance: Tensor, width: int) -> Tensor:
    """Drops, one by one, the channel that the others stand in for best: Optimal Brain Surgeon."""
    channels, taps = reader.in_channels, reader.weight[0, 0].numel()
    before = reader.weight.flatten(1).T.double()
    weights, gain = before.clone(), (norm.weight / (norm.running_var + norm.eps).sqrt()).double()
    inverse = torch.linalg.inv(covariance + torch.eye(len(mean)) * RIDGE * covariance.diagonal().mean())
    kept, rows = torch.arange(channels), torch.arange(len(mean)).view(channels, taps)
    while len(kept) > width:
        own = rows[kept]
        undone = torch.linalg.inv(inverse[own[:, :, None], own[:, None, :]])
        scaled = weights[own] * gain
        cheapest = int((scaled * (undone @ scaled)).sum(dim=(1, 2)).argmin())
        shares = inverse[:, own[cheapest]] @ undone[cheapest]
        weights -= shares @ weights[own[cheapest]]
        inverse -= shares @ inverse[own[cheapest]]
        kept = kept[kept != kept[cheapest]]
    reader.weight.copy_(weights.T.reshape(reader.weight.shape))
    norm.running_mean += (mean @ (weights - before)).float()
    return kept
