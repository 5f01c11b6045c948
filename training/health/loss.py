"""What training minimises. The contrastive losses are over every pair of crops in a batch."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from training.health.references import PAIR_TEMPERATURE

# Stands for a pair left out; minus infinity would make the gradient NaN.
EXCLUDED = -1e4
# The distance past which unlike crops cost nothing. Unit embeddings lie 0 to 2 apart.
MARGIN = 1.0


def squared_distances(embeddings: Tensor) -> Tensor:
    unit = normalize(embeddings)
    return 2 - 2 * unit @ unit.T


def neighbour_loss(embeddings: Tensor, candidates: Tensor, same_crop: Tensor) -> Tensor:
    """Draws each crop towards other crops of a class it may have, and away from those it cannot match.

    This is the soft-nearest-neighbour form: a crop need only be near some of its class, so a green
    larch and a green palm are not forced together. A partly labelled crop attracts nothing itself.
    """
    alike, unlike = _pairs(candidates, same_crop)
    closeness = -squared_distances(embeddings) / PAIR_TEMPERATURE
    near_alike = closeness.masked_fill(~alike, EXCLUDED).logsumexp(1)
    near_any = closeness.masked_fill(~(alike | unlike), EXCLUDED).logsumexp(1)
    return _mean(near_any - near_alike, alike.any(1))


def margin_loss(embeddings: Tensor, candidates: Tensor, same_crop: Tensor) -> Tensor:
    """The eucalyptus paper's equation 2, with as much weight on like pairs as on unlike ones."""
    alike, unlike = _pairs(candidates, same_crop)
    squared = squared_distances(embeddings).clamp(min=torch.finfo().eps)
    shortfall = (MARGIN - squared.sqrt()).clamp(min=0)
    return (_mean(squared, alike & alike.T) + _mean(shortfall.square(), unlike)) / 2


def class_loss(embeddings: Tensor, candidates: Tensor) -> Tensor:
    """A softmax, with an axis of the embedding for each class. It needs no partner, so it learns sooner."""
    scores = embeddings @ torch.eye(embeddings.shape[1], candidates.shape[1], device=embeddings.device)
    return (scores.logsumexp(1) - scores.masked_fill(~candidates, EXCLUDED).logsumexp(1)).mean()


def twin_loss(embeddings: Tensor, same_crop: Tensor) -> Tensor:
    """The batch's halves are two views of the same crops, and each view must pick out its twin.

    Classes alone would let the network forget all but health, and nothing new could then be taught.
    """
    twin = torch.arange(len(embeddings), device=embeddings.device).roll(len(embeddings) // 2)
    others = same_crop.scatter(1, twin[:, None], False)
    return cross_entropy(
        (-squared_distances(embeddings) / PAIR_TEMPERATURE).masked_fill(others, EXCLUDED), twin
    )


def _pairs(candidates: Tensor, same_crop: Tensor) -> tuple[Tensor, Tensor]:
    overlap = candidates.float() @ candidates.float().T > 0
    return overlap & (candidates.sum(1) == 1) & ~same_crop, ~overlap


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
