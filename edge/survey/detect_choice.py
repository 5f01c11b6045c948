"""Which model `detect` uses on a picture, and at what scale."""

import math
from collections import defaultdict
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge.arrays import Floats, Image
from edge.errors import InputError, TreeScoutError
from edge.frames.scale_search import best_multiple
from edge.frames.scaling import scaled_size, street_factor
from edge.frames.viewpoint import guess_view
from edge.inference.detections import Detections
from edge.inference.detector import Detector
from edge.inference.health import HealthRater
from edge.inference.manifest import GRADES, Label, View
from edge.inference.models import Model, find_model
from edge.inference.session import Provider
from edge.survey.detect_sources import Subject
from edge.telemetry.attitude import AERIAL_PITCH_DEG

TRIAL_PICTURES = 4  # of a group, spread through it: one may show only a lawn
TRIAL_SIDE_PX = 2560  # enough for the finest scale that is tried


class Networks:
    """A model's detector and health net. A health net alone joins the bundled detector."""

    def __init__(self, model: Model, provider: Provider) -> None:
        self.name, self.view = model.name, model.manifest.view
        self.detector = Detector(model if model.manifest.detector else find_model(self.view), provider)
        self._rater = HealthRater(model, provider) if model.manifest.health else None

    def health(self, found: Detections, image: Image, xyxy: Floats) -> list[str]:
        """`xyxy` are the same boxes in the image's pixels. A detector whose classes are grades votes too."""
        votes = found.class_scores @ _grades_of(self.detector.spec.labels)
        if self._rater:
            votes = votes + self._rater(image, xyxy) @ _grades_of(self._rater.spec.labels)
        else:  # it is mostly of a class that means no grade
            votes[votes.sum(1) < 0.5] = 0
        return [GRADES[vote.argmax()] if vote.any() else "unrated" for vote in votes]


@dataclass(frozen=True)
class Choice:
    networks: Networks
    factor: float
    """By which to scale the picture."""
    why_model: str
    why_scale: str
    gsd_m: float | None = None


class Chooser:
    """What a picture's file does not say is tried out once for all the pictures of its folder and size."""

    def __init__(
        self, subjects: list[Subject], model: str | Path | None, gsd_m: float | None, provider: Provider
    ) -> None:
        self._gsd_m, self._provider = gsd_m, provider
        self._given = Networks(find_model(model), provider) if model else None
        if gsd_m and self._given and not self._given.detector.spec.gsd_m:
            raise TreeScoutError(f"--gsd is for aerial models, and {self._given.name} scales pictures whole")
        self._bundled: dict[View, Networks] = {}
        self._groups: dict[Hashable, list[Subject]] = defaultdict(list)
        for subject in subjects:
            self._groups[_group(subject)].append(subject)
        self._multiples: dict[Hashable, float] = {}
        self._views: dict[Hashable, View] = {}

    def choose(self, subject: Subject) -> Choice:
        networks, why_model = self._networks(subject)
        spec = networks.detector.spec
        if spec.frame_px:
            return Choice(networks, street_factor(subject.size, None, spec.frame_px), why_model, "")
        assert spec.gsd_m
        if self._gsd_m:
            gsd_m, why_scale = self._gsd_m, "from --gsd"
        elif subject.gsd_known:
            gsd_m, why_scale = subject.gsd_m, "from the file's tags"
        else:
            gsd_m = subject.gsd_m * self._search(subject, networks)
            why_scale = "estimated from the crowns; --gsd sets it"
        return Choice(networks, gsd_m / spec.gsd_m, why_model, why_scale, gsd_m)

    def _networks(self, subject: Subject) -> tuple[Networks, str]:
        if self._given:
            return self._given, "from --model"
        if self._gsd_m:
            return self._of_view("aerial"), "since --gsd is given"
        if math.isfinite(subject.pitch_deg):
            view: View = "aerial" if subject.pitch_deg < AERIAL_PITCH_DEG else "street"
            return self._of_view(view), "from the camera's pitch"
        if _group(subject) not in self._views:
            self._views[_group(subject)] = guess_view([image for image, _ in self._trials(subject)])
        return self._of_view(self._views[_group(subject)]), "from the look of the picture; --model sets it"

    def _of_view(self, view: View) -> Networks:
        if view not in self._bundled:
            self._bundled[view] = Networks(find_model(view), self._provider)
        return self._bundled[view]

    def _search(self, subject: Subject, networks: Networks) -> float:
        if _group(subject) not in self._multiples:
            detector = networks.detector
            assert detector.spec.gsd_m
            self._multiples[_group(subject)] = best_multiple(
                detector, detector.spec.gsd_m, self._trials(subject)
            )
        return self._multiples[_group(subject)]

    def _trials(self, subject: Subject) -> list[tuple[Image, float]]:
        """Some pictures of its group, each with the guess at its metres a pixel."""
        group, trials = self._groups[_group(subject)], []
        count = min(TRIAL_PICTURES, len(group))
        size = scaled_size(subject.size, min(TRIAL_SIDE_PX / max(subject.size), 1))
        for each in (group[(2 * n + 1) * len(group) // (2 * count)] for n in range(count)):
            with suppress(InputError):  # it is reported when its turn comes
                trials.append((each.read(size[0]).colour(size), each.gsd_m * each.size[0] / size[0]))
        return trials


def _group(subject: Subject) -> Hashable:
    return subject.stem.parent, subject.size, subject.gsd_known


def _grades_of(labels: list[Label]) -> Floats:
    return np.array([[label.health == grade for grade in GRADES] for label in labels], float)
