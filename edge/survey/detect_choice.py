"""Which model `detect` uses on a picture, and at what scale."""

import math
from collections import defaultdict
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edge.arrays import Image
from edge.errors import InputError, TreeScoutError
from edge.frames.scaling import scaled_size, street_factor
from edge.inference.model_folder import View
from edge.inference.networks import Networks, choose_models
from edge.inference.scaling import guess_view, search_scale
from edge.inference.session import Provider
from edge.survey.detect_sources import Subject
from edge.telemetry.attitude import AERIAL_PITCH_DEG

TRIAL_PICTURES = 4  # of a group, spread through it: one may show only a lawn
TRIAL_SIDE_PX = 2560  # enough for the finest scale that is tried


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
        self._given = Networks(*choose_models(model), provider) if model else None
        if gsd_m and self._given and not self._given.detector.spec.gsd_m:
            raise TreeScoutError(f"--gsd is for aerial models, and {self._given.name} scales pictures whole")
        self._bundled: dict[View, Networks] = {}
        self._groups: dict[Hashable, list[Subject]] = defaultdict(list)
        for subject in subjects:
            self._groups[_group(subject)].append(subject)
        self._multiples: dict[Hashable, float] = {}
        self._views: dict[Hashable, View] = {}

    @property
    def tells_species(self) -> bool:
        return self._given is not None and any(label.species for label in self._given.labels)

    def choose(self, subject: Subject) -> Choice:
        networks, why_model = self._networks(subject)
        spec = networks.detector.spec
        if spec.frame_px:
            factor = street_factor(subject.size, None, spec.frame_px_for(subject.size))
            return Choice(networks, factor, why_model, "")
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
            self._bundled[view] = Networks(*choose_models(view), self._provider)
        return self._bundled[view]

    def _search(self, subject: Subject, networks: Networks) -> float:
        if _group(subject) not in self._multiples:
            detector = networks.detector
            assert detector.spec.gsd_m
            self._multiples[_group(subject)] = search_scale(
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
