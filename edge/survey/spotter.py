"""The networks' part of a survey: boxes for each frame, then health and a photo from the best crops."""

import copy
from collections.abc import Mapping

import cv2
import numpy as np

from edge.arrays import Floats, Image, Mask
from edge.frames.frame import Frame
from edge.inference.boxes import areas
from edge.inference.crowns import STREET_CROWN, upper_parts
from edge.inference.models import Model
from edge.inference.networks import Networks
from edge.inference.scaling import search_scale
from edge.inference.session import Provider
from edge.mapping.sighted import Sighted

PHOTO_PX, PHOTO_QUALITY = 128, 80  # about 3 kB: enough to judge a crown, and 200,000 of them fit in a log
DOUBTFUL = 0.85  # of the model's threshold: boxes down to this are kept, for other views to confirm or not
FARTHEST_PX = 40  # a smaller street box, at the model's scale, blurs several trees far down the row
MOST_BOXES = 2000  # a frame; past it, the best are kept. A closed forest from 120 m shows some 600


class Spotter:
    def __init__(self, detecting: Model, rating: Model | None, provider: Provider) -> None:
        """`edge.inference.networks.choose_models` gives the two models."""
        self._networks = networks = Networks(detecting, rating, provider)
        self._detector, rater = networks.detector, networks.rater
        self._street = networks.view == "street"
        self.spec, self.labels = self._detector.spec, networks.labels
        self.description, self.advice = networks.description, networks.advice
        self.models = {
            "description": self.description,
            "detector": self._detector.session.sha256,
            "health": rater and {name: each.sha256 for name, each in rater.spec.variants.items()},
            "ran": {"detector": self._detector.session.record, "health": rater and rater.session.record},
        }

    def unrated(self) -> "Spotter":
        """For a recording in flat log colour or infrared: the same boxes and photos, and no grades."""
        blind = copy.copy(self)
        blind._networks = self._networks.unrated()
        return blind

    def scene_scale(self, image: Image, guess_m: float) -> float:
        """An aerial picture's metres a pixel, from its crowns."""
        assert self.spec.gsd_m is not None
        return guess_m * search_scale(self._detector, self.spec.gsd_m, [(image, guess_m)])

    def detect(self, frame: Frame, most: int | None = MOST_BOXES) -> Sighted:
        threshold = min(max(self._detector.spec.threshold, 0.01), 0.99)
        found = self._detector(frame.scaled, DOUBTFUL * threshold)
        if self._street:
            found = found[areas(found.xyxy) >= FARTHEST_PX**2]
        found = found[:most]
        score = np.interp(found.score, (0, threshold, 1), (0, 0.5, 1))  # one scale for every model
        return Sighted(score, self._networks.votes(found), xyxy=found.xyxy / _scale(frame, frame.scaled))

    def closer_look(self, frame: Frame, sighted: Sighted, wanted: Mask) -> tuple[Floats, Mapping[int, bytes]]:
        assert sighted.xyxy is not None
        xyxy, votes = sighted.xyxy[wanted] * _scale(frame, frame.sharp), sighted.votes.copy()
        votes[wanted] = self._networks.rated(votes[wanted], frame.sharp, xyxy)
        if self._street:
            xyxy = upper_parts(xyxy, STREET_CROWN)
        corners = np.column_stack([np.floor(xyxy[:, :2]), np.ceil(xyxy[:, 2:])]).astype(int).tolist()
        crops = zip(np.flatnonzero(wanted).tolist(), corners, strict=True)
        return votes, {
            n: _jpeg(frame.sharp[top:bottom, left:right]) for n, (left, top, right, bottom) in crops
        }


def _scale(frame: Frame, image: Image) -> Floats:
    """From the camera's pixels to the image's, for each of a box's four numbers."""
    camera = frame.shot.camera
    assert camera is not None
    return np.array([image.shape[1] / camera.width, image.shape[0] / camera.height] * 2)


def _jpeg(crop: Image) -> bytes:
    shrink = PHOTO_PX / max(crop.shape)
    if shrink < 1:
        size = max(round(crop.shape[1] * shrink), 1), max(round(crop.shape[0] * shrink), 1)
        crop = cv2.resize(crop, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", crop, (cv2.IMWRITE_JPEG_QUALITY, PHOTO_QUALITY))[1].tobytes()
