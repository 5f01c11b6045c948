"""The one predictor that every command uses: a detector and a health network, from pixels to votes.

Its methods take up to three forms of one picture. `scaled` is at the detector's scale. `sharp` is up to twice
as fine, and crops are cut from it. `size` is the picture's own width and height, and boxes that go in or come
out are in those pixels.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from edge.arrays import Floats, Image, Mask
from edge.errors import InputError
from edge.geometry.camera import Camera
from edge.geometry.pose import Pose, View
from edge.inference.detections import Detections, Sightings, areas
from edge.inference.detector import Detector
from edge.inference.health import STREET_CROWN, HealthRater, is_monochrome, upper_parts
from edge.inference.model_folder import Label, Model, find_model
from edge.inference.photos import Photo, cut_photo, horizon_share
from edge.inference.scaling import Size, search_scale, street_factor
from edge.inference.season import is_leaf_off, leaf_off_votes, with_season_labels
from edge.inference.session import Provider
from edge.inference.verdicts import NO_SPECIES, NOT_A_TREE, is_species, sick_labels
from edge.settings import Season, Sensitivity

# Of the model's threshold: boxes down to this are kept, for other views to confirm or not.
DOUBTFUL: dict[View, float] = {"aerial": 0.7, "street": 0.85}
FARTHEST_PX = 40  # a smaller street box, at the model's scale, blurs several trees far down the row
MOST_BOXES = 2000  # a frame; past it, the best are kept. A closed forest from 120 m shows some 600
FEWEST_NEIGHBOURS = 5  # crowns that tell how sick a stand is

# For each sensitivity: the factor on the odds that a crown is sick, and the factor on a sick crown's score.
LEANINGS: dict[Sensitivity, tuple[float, float]] = {"low": (0.25, 1), "normal": (1, 1.5), "high": (8, 2.2)}

# The health network sees a crown alone, and the detector sees it among its neighbours. So a sick
# grade is weighed by the detector's probability of sickness, at least this floor, to this power. That only
# withdraws alarms. The floor lets what was taught prevail.
CONTEXT_FLOOR, CONTEXT_POWER = 0.02, 0.7

NEEDS_COLOUR = "No tree has a grade. Grades need pictures that are in colour, and not dark or fogged"
HOW_TO_TEACH = (
    "The {name} model has no health grades, so its trees are unrated. Grade a few in `treescout review`, "
    "then run `treescout teach LOG --out FOLDER` and survey with `--model FOLDER`"
)


@dataclass(frozen=True)
class Predictions(Detections):
    """Detections with the detector's own scores, and with every box rated."""

    votes: Floats
    """A probability for each of the predictor's labels."""


class Predictor:
    """Finds and rates trees. It holds no state between calls, so threads may share one.

    `model` is a bundled model's name or a folder. Without one, the bundled model for `view` is used.
    """

    def __init__(
        self, model: str | Path | None, view: View | None = None, provider: Provider = "auto"
    ) -> None:
        detector_model, health_model = choose_models(model, view)
        self.view = detector_model.manifest.view
        self.name = (health_model or detector_model).name
        self.detector = Detector(detector_model, provider)
        self.spec = self.detector.spec
        self.rater = HealthRater(health_model, provider) if health_model else None

        classes = _detector_labels(self.spec.labels)
        self.labels = [*classes, *(self.rater.spec.labels if self.rater else [])]
        """The columns of all votes: the detector's classes, and then the health network's."""
        self._season: Season = "leaf-on"
        self._sick_odds, self._sick_gain = LEANINGS["normal"]
        # Beside a health network, a class that names neither a grade nor a species has no vote.
        self._voting = np.array([bool(each.health) or is_species(each) or not self.rater for each in classes])
        rated = self.rater.spec.labels if self.rater else []
        self._context = np.array([bool(each.health) and each.species is None for each in classes])
        self._context &= any(label.health for label in rated)
        """The detector's classes that only weigh the health network's grades."""

        names = " with ".join(dict.fromkeys([detector_model.name, self.name]))
        self.description = f"{names} ({self.detector.session.description})"
        self.models = self._provenance()
        """Which files ran on which provider, as the log records it."""

    def _provenance(self) -> dict[str, Any]:
        rater = self.rater
        return {
            "description": self.description,
            "detector": self.detector.session.sha256,
            "recall": self.spec.recall,
            "health": rater and {name: each.sha256 for name, each in rater.spec.variants.items()},
            "ran": {"detector": self.detector.session.record, "health": rater and rater.session.record},
        }

    @property
    def advice(self) -> str | None:
        """What to tell the user if this model cannot grade health."""
        return None if any(label.health for label in self.labels) else HOW_TO_TEACH.format(name=self.name)

    @property
    def weighs_grades(self) -> bool:
        """Whether all of the detector's classes only weigh the health network's."""
        return bool(self._context.all())

    def unrated(self) -> "Predictor":
        """A copy that gives the same boxes, species and photos but no grades, for flat or infrared colour."""
        unrated = copy.copy(self)
        unrated.rater = None
        unrated._voting = np.array([is_species(label) for label in self.labels[: len(self._voting)]])
        return unrated

    def in_season(self, season: Season) -> "Predictor":
        """A copy that leaves autumn and winter crowns unrated. Its last labels are the season's."""
        seasonal = copy.copy(self)
        seasonal._season, seasonal.labels = season, with_season_labels(self.labels)
        return seasonal

    def with_sensitivity(self, sensitivity: Sensitivity) -> "Predictor":
        """A copy that is more or less ready to call a crown sick."""
        leaning = copy.copy(self)
        leaning._sick_odds, leaning._sick_gain = LEANINGS[sensitivity]
        return leaning

    def scale_factor(self, size: Size, gsd_m: float | None, camera: Camera | None = None) -> float:
        """By how much to scale a picture for the detector. Only an aerial model needs its `gsd_m`."""
        if self.spec.frame_px:
            return street_factor(size, camera, self.spec.frame_px_for(size))
        assert self.spec.gsd_m
        assert gsd_m is not None
        return gsd_m / self.spec.gsd_m

    def search_scale(self, guessed: Sequence[tuple[Image, float]]) -> float | None:
        """For aerial pictures with guesses at their metres a pixel, the factor that corrects the guesses."""
        assert self.spec.gsd_m is not None
        return search_scale(self.detector, self.spec.gsd_m, guessed)

    def estimate_gsd_m(self, image: Image, guess_m: float) -> float:
        """One aerial picture's metres a pixel, from the size of its crowns."""
        return guess_m * (self.search_scale([(image, guess_m)]) or 1)

    def detect(self, scaled: Image, size: Size, most: int | None = MOST_BOXES) -> Sightings:
        """A survey frame's boxes, best first, with only the detector's votes.

        Boxes a little under the model's threshold are included, because other frames may confirm them.
        """
        threshold = min(max(self.spec.threshold, 0.01), 0.99)
        found = self._find(scaled, DOUBTFUL[self.view] * threshold)
        if self.view == "street":
            found = found[areas(found.xyxy) >= FARTHEST_PX**2]
        found = found[:most]
        score = np.interp(found.score, (0, threshold, 1), (0, 0.5, 1))
        return Sightings(score, self._detector_votes(found), xyxy=found.xyxy / _box_scale(scaled, size))

    def rate(
        self,
        sharp: Image,
        size: Size,
        sightings: Sightings,
        wanted: Mask,
        pose: Pose | None = None,
        camera: Camera | None = None,
    ) -> tuple[Floats, Mapping[int, Photo]]:
        """Rates the wanted sightings of a frame, and cuts a photo of each.

        Returns the votes of all the sightings, and the photos by the index of their sighting. `pose` gives
        the place and the date, for the season. With `camera`, it shows how high people reach in a street.
        """
        assert sightings.xyxy is not None
        xyxy = sightings.xyxy * _box_scale(sharp, size)
        votes = self._with_health_votes(sightings.votes, sharp, xyxy, wanted)
        votes = self._with_season_votes(self._leaning(votes), sharp, xyxy, pose)
        horizon = horizon_share(camera, pose) if self.view == "street" and camera and pose else None
        rows = np.flatnonzero(wanted).tolist()
        return votes, {n: cut_photo(sharp, xyxy[n], self.view, horizon) for n in rows}

    def predict(
        self,
        scaled: Image,
        sharp: Image,
        size: Size,
        lowest: float | None = None,
        as_source: bool = False,
        pose: Pose | None = None,
    ) -> Predictions:
        """Detects and rates every tree of a picture that stands alone, outside a survey.

        `lowest` replaces the model's threshold. For `as_source`, see `Detector`.
        """
        found = self._find(scaled, self.spec.threshold if lowest is None else lowest, as_source)
        shares = found.xyxy.astype(float) / (scaled.shape[1::-1] * 2)
        in_sharp, every = shares * (sharp.shape[1::-1] * 2), np.ones(len(found), bool)
        votes = self._with_health_votes(self._detector_votes(found), sharp, in_sharp, every)
        votes = self._with_season_votes(self._leaning(votes), sharp, in_sharp, pose)
        return Predictions(shares * (size * 2), found.score, found.class_scores, votes)

    def _find(self, scaled: Image, lowest: float, as_source: bool = False) -> Detections:
        """A bare or thin crown hardly looks like a tree, so one that looks sick has its score raised.

        That holds only among healthy crowns. Where most are sick, the threshold already suits them.
        """
        if self._sick_gain == 1 or not (sick := sick_labels(self.spec.labels)).any():
            return self.detector(scaled, lowest, as_source)
        found = self.detector(scaled, lowest / self._sick_gain, as_source)
        looks_sick, sure = found.class_scores[:, sick].sum(1), found.score >= self.spec.threshold
        usual = np.median(looks_sick[sure]) if sure.sum() >= FEWEST_NEIGHBOURS else 0
        score = (found.score * self._sick_gain ** (looks_sick - usual).clip(0)).clip(max=1)
        return replace(found, score=score)[np.argsort(-score, kind="stable")[: np.sum(score >= lowest)]]

    def _leaning(self, votes: Floats) -> Floats:
        return _weighed(votes, self.labels, np.where(sick_labels(self.labels), self._sick_odds, 1))

    def _detector_votes(self, found: Detections) -> Floats:
        votes = np.zeros((len(found), len(self.labels)))
        votes[:, : len(self._voting)] = found.class_scores * self._voting
        return votes

    def _with_health_votes(self, votes: Floats, image: Image, xyxy: Floats, wanted: Mask) -> Floats:
        """A copy of `votes` with the wanted rows rated. `xyxy` holds all the image's boxes, in its pixels."""
        first, votes = len(self._voting), votes.copy()
        classes = votes[wanted, :first]
        looks_healthy = classes @ (self._context & ~sick_labels(self.labels[:first]))
        votes[:, :first] *= ~self._context
        if not self.rater or not wanted.any():
            return votes
        # From above, colour is always the evidence: every crown of a monochrome picture would look dead.
        if (self.view == "aerial" or self.rater.spec.needs_colour) and is_monochrome(image):
            return votes
        labels, looks_sick = self.rater.spec.labels, (1 - looks_healthy[:, None]).clip(CONTEXT_FLOOR)
        weights = np.where(sick_labels(labels), looks_sick**CONTEXT_POWER, 1)
        votes[wanted, first : first + len(labels)] = _weighed(
            self.rater(image, xyxy, wanted), labels, weights
        )
        # What a reviewer rejected outranks the detector, which `teach` cannot change.
        votes[:, :first] *= 1 - votes[:, [label.name == NOT_A_TREE for label in self.labels]].sum(1)[:, None]
        return votes

    def _with_season_votes(self, votes: Floats, image: Image, xyxy: Floats, pose: Pose | None) -> Floats:
        if not is_leaf_off(self._season, pose):
            return votes
        street = self.view == "street"
        crowns = upper_parts(xyxy, STREET_CROWN if street else 1)
        return leaf_off_votes(votes, self.labels, image, crowns, street)


def choose_models(choice: str | Path | None, view: View | None = None) -> tuple[Model, Model | None]:
    """The model folder with the detector, and the one with the health network if there is one.

    A folder that holds only a health network is joined by the bundled detector for its view.
    """
    assert choice or view
    model = find_model(choice or str(view))
    manifest = model.manifest
    if view and manifest.view != view:
        looks = "down" if view == "aerial" else "ahead"
        cause = f"is for {manifest.view} views, but this camera looks {looks}: see --pitch"
        raise InputError(model.folder, cause)
    detector_model = model if manifest.detector else find_model(manifest.view)
    health_model = model if manifest.health and manifest.health.labels else None
    return detector_model, health_model


def _detector_labels(labels: list[Label]) -> list[Label]:
    """In a detector that tells species, a class with no meaning of its own means "none of these species"."""
    if not any(map(is_species, labels)):
        return labels
    return [
        each if each.health or each.species else Label(name=each.name, species=NO_SPECIES) for each in labels
    ]


def _weighed(votes: Floats, labels: Sequence[Label], weights: Floats) -> Floats:
    """Moves votes between the grades. Their sum in each row stays the same, as do all other votes."""
    graded = np.array([bool(label.health) for label in labels])
    weighed = votes * graded * weights
    kept = (votes @ graded / np.maximum(weighed.sum(1), np.finfo(float).tiny))[:, None]
    return np.where(graded, weighed * kept, votes)


def _box_scale(image: Image, size: Size) -> Floats:
    """The factors that take a box from the pixels of `size` to those of the image."""
    return np.array([image.shape[1] / size[0], image.shape[0] / size[1]] * 2)
