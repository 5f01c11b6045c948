"""Finds trees in an image with a model folder's detector."""

from edge.arrays import Image
from edge.errors import InputError
from edge.inference.detections import Detections
from edge.inference.models import Model
from edge.inference.session import Provider, open_session
from edge.inference.tiling import Tiling, detect_tiled


class Detector:
    """May be called from several threads at once."""

    def __init__(self, model: Model, provider: Provider = "auto", threads: int = 1) -> None:
        if model.manifest.detector is None:
            raise InputError(model.folder, "holds no detector: export one into it")
        self.spec = model.manifest.detector
        self._session = open_session(model.folder, self.spec.variants, provider, threads)
        self._tiling = Tiling(self.spec.size_multiple_px, self.spec.pad_value, self.spec.nms_iou)
        self.provider = self._session.provider
        self.precision = self._session.precision

    def __call__(self, image: Image, threshold: float | None = None) -> Detections:
        """`image` is of any size, and already at the scale that `spec` gives. Best boxes come first."""
        lowest = self.spec.threshold if threshold is None else threshold

        def find(tile: Image) -> Detections:
            xyxy, score, class_scores = self._session.run(tile[None])
            return Detections(xyxy[0], score[0], class_scores[0])[score[0] >= lowest]

        return detect_tiled(image, find, self._tiling)
