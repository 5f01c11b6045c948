"""Choosing each class's reference embeddings, and the temperature that calibrates their distances."""

import io
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import softmax

from edge.arrays import Floats, Mask
from edge.inference.health import unit_rows

# Squared distance over which a neighbour's pull falls by e. Unit embeddings lie 0 to 4 apart.
PAIR_TEMPERATURE = 0.2
# A class has a few looks (conifer, broadleaf, shaded); more references only lengthen the manifest.
REFERENCES_PER_CLASS = 4
FITTING_STEPS = 150
# A small validation set with no mistakes would otherwise drive every probability to 0 or 1.
TEMPERATURE_BOUNDS = (PAIR_TEMPERATURE / 2, PAIR_TEMPERATURE * 10)
TINY = 1e-12
# Far finer than INT8 resolves, and it keeps the manifest short.
DECIMALS = 4


def example_references(embeddings: Floats, candidates: Mask, random: np.random.Generator) -> list[Floats]:
    """A few embeddings that are surely of each class."""
    certain = candidates & (candidates.sum(1, keepdims=True) == 1)
    return [unit_rows(random.choice(embeddings[members], REFERENCES_PER_CLASS)) for members in certain.T]


def fit_references(
    embeddings: Floats, candidates: Mask, weights: Floats, start: Sequence[Floats], stiffness: float
) -> list[Floats]:
    """Moves each class's references until an embedding's nearest is of a class that it may have.

    A move costs `stiffness` times its square, against the weighted sum of the embeddings' surprise.
    A class that no embedding may have stays where it is.
    """
    unit, first = unit_rows(embeddings).astype(float), np.concatenate(start).astype(float)
    counts = list(map(len, start))
    owner, edges = np.repeat(np.arange(len(start)), counts), np.cumsum([0, *counts[:-1]])
    free = candidates.sum(0)[owner, None] > 0

    def cost(flat: Floats) -> tuple[float, Floats]:
        move = flat.reshape(first.shape)
        length = np.linalg.norm(first + move, axis=1, keepdims=True).clip(TINY)
        references = (first + move) / length
        closeness = unit @ references.T * (2 / PAIR_TEMPERATURE)
        best = np.maximum.reduceat(closeness, edges, axis=1)
        chances = softmax(best, axis=1)
        right = (chances * candidates).sum(1, keepdims=True).clip(TINY)
        by_class = weights[:, None] * chances * (1 - candidates / right)
        slope = (by_class[:, owner] * (closeness == best[:, owner])).T @ unit * (2 / PAIR_TEMPERATURE)
        along = (slope - references * (slope * references).sum(1, keepdims=True)) / length
        total = stiffness * (flat @ flat) - weights @ np.log(right[:, 0])
        return float(total), ((along + 2 * stiffness * move) * free).ravel()

    fit = minimize(
        cost, np.zeros(first.size), jac=True, method="L-BFGS-B", options={"maxiter": FITTING_STEPS}
    )
    return np.split(unit_rows(first + fit.x.reshape(first.shape)), edges[1:])


def as_written(references: Floats) -> list[list[float]]:
    rows: list[list[float]] = references.astype(float).round(DECIMALS).tolist()
    return rows


def pack_rehearsal(embeddings: Floats) -> bytes:
    """Only an embedding's direction counts, so each is scaled to fill eight bits."""
    largest = abs(embeddings).max(1, keepdims=True).clip(TINY)
    np.save(file := io.BytesIO(), np.rint(127 * embeddings / largest).astype(np.int8))
    return file.getvalue()


def unpack_rehearsal(packed: bytes) -> Floats:
    return unit_rows(np.load(io.BytesIO(packed)).astype(np.float32))


def fit_temperature(squared: Floats, candidates: Mask) -> float:
    """The temperature under which unseen crops' labels are likeliest. It never changes the nearest class."""

    def surprise(temperature: float) -> float:
        return float(-np.log((softmax(-squared / temperature, axis=1) * candidates).sum(1) + TINY).mean())

    return float(minimize_scalar(surprise, bounds=TEMPERATURE_BOUNDS).x)
