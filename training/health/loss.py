"""The contrastive loss, over every pair of crops in a batch."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

# Squared distance over which a neighbour's pull falls by e. Unit embeddings lie 0 to 4 apart.
PAIR_TEMPERATURE = 0.2
# Stands for a pair left out; minus infinity would make the gradient NaN.
EXCLUDED = -1e4


def squared_distances(embeddings: Tensor, others: Tensor) -> Tensor:
    return 2 - 2 * normalize(embeddings) @ normalize(others).T


def contrastive_loss(embeddings: Tensor, candidates: Tensor) -> Tensor:
    """Draws each crop towards crops of a class it may have, and away from those it cannot match.

    This is the soft-nearest-neighbour form: a crop need only be near some of its class, so a green
    larch and a green palm are not forced together. A partly labelled crop attracts nothing itself.
    """
    overlap = candidates.float() @ candidates.float().T > 0
    alike = overlap & (candidates.sum(1) == 1) & ~torch.eye(len(candidates), dtype=torch.bool)
    closeness = -squared_distances(embeddings, embeddings) / PAIR_TEMPERATURE
    near_alike = closeness.masked_fill(~alike, EXCLUDED).logsumexp(1)
    near_any = closeness.masked_fill(overlap & ~alike, EXCLUDED).logsumexp(1)
    paired = alike.any(1)
    return ((near_any - near_alike) * paired).sum() / paired.sum().clamp(min=1)
