"""Health grades from a model folder's Siamese network.

Each crown is cropped and embedded. Its grade comes from the distance between that embedding and the
reference embeddings stored for each label.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from edge.arrays import Floats, Image, Mask
from edge.errors import InputError
from edge.inference.model_folder import MANIFEST_NAME, HealthSpec, Model
from edge.inference.session import Provider, open_session
from edge.inference.verdicts import is_species

# Linear sampling reads two pixels each way, so it aliases when shrinking by more. It is the faster.
MAX_LINEAR_SHRINK = 2
# The top share of a street box. Below it are the trunk, passers-by and number plates.
STREET_CROWN = 0.6
GREY_LEVELS = 3  # decoding and resizing leave a grey picture's channels this far apart
GREY_SAMPLES = 64  # pixels along the shorter side that are enough to tell whether a picture has colour

# Spreads the cost of a call, while the network's activations still fit a core's cache.
BATCH = 32


def is_monochrome(image: Image) -> bool:
    step = max(min(image.shape[:2]) // GREY_SAMPLES, 1)
    return bool(np.ptp(image[::step, ::step], axis=2).max() <= GREY_LEVELS)


def upper_parts(xyxy: Floats, share: float) -> Floats:
    """The top `share` of each box."""
    parts = xyxy.astype(float)
    parts[:, 3] = xyxy[:, 1] + share * (xyxy[:, 3] - xyxy[:, 1])
    return parts


def crop_crowns(image: Image, xyxy: Floats, crop_px: int) -> Image:
    """Each box stretched to a square: (N, crop_px, crop_px, 3). Boxes are cut at the image's edge."""
    size = np.array(image.shape[1::-1])
    corners = np.rint(xyxy).astype(int).reshape(-1, 2, 2)
    starts = corners[:, 0].clip(0, size - 1)
    ends = corners[:, 1].clip(starts + 1, size)
    crops = np.empty((len(corners), crop_px, crop_px, 3), np.uint8)
    for crop, (left, top), (right, bottom) in zip(crops, starts.tolist(), ends.tolist(), strict=True):
        large = max(right - left, bottom - top) > MAX_LINEAR_SHRINK * crop_px
        sampling = cv2.INTER_AREA if large else cv2.INTER_LINEAR
        cv2.resize(image[top:bottom, left:right], (crop_px, crop_px), dst=crop, interpolation=sampling)
    return crops


def unit_rows(rows: Floats) -> Floats:
    """Each row scaled to length one. A row of zeros stays zero."""
    unit: Floats = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.finfo(np.float32).tiny)
    return unit


def class_distances(embeddings: Floats, references: Sequence[Floats]) -> Floats:
    """(N, classes): each embedding's squared distance to the nearest unit reference of each class.

    A reference that is shorter than the embedding is compared with its first numbers.
    """
    unit = {length: unit_rows(embeddings[:, :length]) for length in {rows.shape[1] for rows in references}}
    return np.stack([2 - 2 * (unit[rows.shape[1]] @ rows.T).max(axis=1) for rows in references], axis=1)


def class_probabilities(embeddings: Floats, references: Sequence[Floats], temperature: float) -> Floats:
    """A softmax over the negated distances to each class."""
    squared = class_distances(embeddings, references)
    odds = np.exp((squared.min(axis=1, keepdims=True) - squared) / temperature)
    probabilities: Floats = odds / odds.sum(axis=1, keepdims=True)
    return probabilities


class References:
    """A health network's reference embeddings, which turn embeddings into label probabilities.

    The probabilities of the grades sum to one, and so do those of the species.
    """

    def __init__(self, spec: HealthSpec) -> None:
        self.rows = [np.array(spec.references[label.name], np.float32) for label in spec.labels]
        self.length = max((rows.shape[1] for rows in self.rows), default=0)
        species = np.array([is_species(label) for label in spec.labels], bool)
        groups = (~species, spec.temperature), (species, spec.species_temperature or spec.temperature)
        self.groups = [(np.flatnonzero(among), temperature) for among, temperature in groups if among.any()]
        """The indices of each group of labels that compete with each other, and its temperature."""

    def __call__(self, embeddings: Floats) -> Floats:
        probabilities = np.empty((len(embeddings), len(self.rows)), np.float32)
        for among, temperature in self.groups:
            probabilities[:, among] = class_probabilities(
                embeddings, [self.rows[n] for n in among], temperature
            )
        return probabilities


class HealthRater:
    """Rates crowns in an image. It holds no state between calls, so threads may share one."""

    def __init__(self, model: Model, provider: Provider = "auto", threads: int = 1) -> None:
        if model.manifest.health is None:
            raise InputError(model.folder, "this model has no health network")
        self.spec: HealthSpec = model.manifest.health
        self.session = open_session(model.folder, self.spec.variants, provider, threads)
        self._references = References(self.spec)
        takes, gives = self.session.runtime.get_inputs()[0], self.session.runtime.get_outputs()[0]
        self._length: int = gives.shape[1]
        if takes.shape[1] != self.spec.crop_px or self._length < self._references.length:
            raise InputError(
                model.folder / MANIFEST_NAME, "health: crop_px or references do not fit the network"
            )

    def __call__(self, image: Image, xyxy: Floats, wanted: Mask | None = None) -> Floats:
        """A row of label probabilities for each wanted box, or for every box if `wanted` is None.

        `xyxy` holds all the boxes of the image, in its pixels, since a crown's neighbours are its context.
        """
        crowns = upper_parts(xyxy if wanted is None else xyxy[wanted], self.spec.crown_share)
        return self._references(self.embed(crop_crowns(image, crowns, self.spec.crop_px)))

    def embed(self, crops: Image) -> Floats:
        embeddings = np.empty((len(crops), self._length), np.float32)
        for start in range(0, len(crops), BATCH):
            embeddings[start : start + BATCH] = self.session.run(crops[start : start + BATCH])[0]
        return embeddings
