"""Rates crowns with a model folder's Siamese network."""

import numpy as np

from edge.arrays import Floats, Image
from edge.errors import InputError
from edge.inference.crowns import crop_crowns
from edge.inference.manifest import MANIFEST_NAME, HealthSpec
from edge.inference.models import Model
from edge.inference.references import class_probabilities
from edge.inference.session import Provider, open_session

# Spreads the cost of a call, while the network's activations still fit a core's cache.
BATCH = 32


class HealthRater:
    """Holds no state between calls, so threads may share one."""

    def __init__(self, model: Model, provider: Provider = "auto", threads: int = 1) -> None:
        if model.manifest.health is None:
            raise InputError(model.folder, "this model has no health network")
        self.spec: HealthSpec = model.manifest.health
        self._session = open_session(model.folder, self.spec.variants, provider, threads)
        self._references = [
            np.array(self.spec.references[label.name], np.float32) for label in self.spec.labels
        ]
        takes, gives = self._session.runtime.get_inputs()[0], self._session.runtime.get_outputs()[0]
        if takes.shape[1] != self.spec.crop_px or gives.shape[1] != self._references[0].shape[1]:
            raise InputError(
                model.folder / MANIFEST_NAME, "health: crop_px or references do not fit the network"
            )

    def __call__(self, image: Image, xyxy: Floats) -> Floats:
        """(N, labels) probabilities for N boxes in the image's pixels."""
        embeddings = np.empty((len(xyxy), self._references[0].shape[1]), np.float32)
        for start in range(0, len(xyxy), BATCH):
            batch = slice(start, start + BATCH)
            embeddings[batch] = self._session.run(crop_crowns(image, xyxy[batch], self.spec.crop_px))[0]
        return class_probabilities(embeddings, self._references, self.spec.temperature)
