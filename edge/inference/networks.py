"""A model's detector and health network together: which are used, and how each votes on a box."""

import copy

import numpy as np

from edge.arrays import Floats, Image
from edge.inference.detections import Detections
from edge.inference.detector import Detector
from edge.inference.health import HealthRater
from edge.inference.model_folder import Label, Model
from edge.inference.predictor import choose_models as choose_models
from edge.inference.session import Provider
from edge.inference.verdicts import NO_SPECIES, is_species

# Decoding and resizing leave a grey picture's channels this far apart. It is judged on a grid this wide.
GREY_LEVELS, GREY_SAMPLES = 3, 64

HOW_TO_TEACH = (
    "The {name} model has no health grades, so its trees are unrated. Grade a few in `treescout review`, "
    "then run `treescout teach LOG --out FOLDER` and survey with `--model FOLDER`"
)


class Networks:
    """Votes have a column for each of `labels`: the detector's classes, then the health network's."""

    def __init__(self, detecting: Model, rating: Model | None, provider: Provider) -> None:
        self.view = detecting.manifest.view
        self.name = (rating or detecting).name
        self.detector = Detector(detecting, provider)
        self.rater = HealthRater(rating, provider) if rating else None
        own = self.detector.spec.labels
        if any(map(is_species, own)):  # its other classes then mean "none of these species"
            own = [each if each.health or each.species else _no_species(each) for each in own]
        self.labels = [*own, *(self.rater.spec.labels if self.rater else [])]
        # Beside a health net, a class that means neither grade nor species has nothing to say.
        self._voting = np.array([bool(each.health) or is_species(each) or not rating for each in own])
        names = " with ".join(dict.fromkeys([detecting.name, self.name]))
        self.description = f"{names} ({self.detector.session.description})"

    @property
    def advice(self) -> str | None:
        """What to tell someone whose trees this cannot grade."""
        return None if any(label.health for label in self.labels) else HOW_TO_TEACH.format(name=self.name)

    def unrated(self) -> "Networks":
        """The same networks and labels, for pictures whose colour says nothing of health."""
        blind = copy.copy(self)
        blind.rater = None
        blind._voting = np.array([is_species(label) for label in self.labels[: len(self._voting)]])
        return blind

    def votes(self, found: Detections) -> Floats:
        """The detector's alone."""
        votes = np.zeros((len(found), len(self.labels)))
        votes[:, : len(self._voting)] = found.class_scores * self._voting
        return votes

    def rated(self, votes: Floats, image: Image, xyxy: Floats) -> Floats:
        """With the health network's as well, for the same boxes in this image's pixels."""
        # From above, colour is the evidence, and every crown of a monochrome picture would look dead.
        if not (self.rater and len(xyxy)) or (self.view == "aerial" and _is_monochrome(image)):
            return votes
        return np.hstack([votes[:, : len(self._voting)], self.rater(image, xyxy)])


def _is_monochrome(image: Image) -> bool:
    step = max(min(image.shape[:2]) // GREY_SAMPLES, 1)
    return bool(np.ptp(image[::step, ::step], axis=2).max() <= GREY_LEVELS)


def _no_species(label: Label) -> Label:
    return Label(name=label.name, species=NO_SPECIES)
