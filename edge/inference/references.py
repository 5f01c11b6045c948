"""Classifying embeddings by their distance to reference embeddings."""

from collections.abc import Sequence

import numpy as np

from edge.arrays import Floats


def class_probabilities(embeddings: Floats, references: Sequence[Floats], temperature: float) -> Floats:
    """(N, classes), from each embedding's squared distance to the nearest unit reference of each class."""
    length = np.linalg.norm(embeddings, axis=1, keepdims=True)
    unit = embeddings / np.maximum(length, np.finfo(np.float32).tiny)
    squared = np.stack([2 - 2 * (unit @ rows.T).max(axis=1) for rows in references], axis=1)
    odds = np.exp((squared.min(axis=1, keepdims=True) - squared) / temperature)
    probabilities: Floats = odds / odds.sum(axis=1, keepdims=True)
    return probabilities
