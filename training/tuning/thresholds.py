"""Tunes a detector's confidence threshold and NMS overlap, by a grid search on validation images.

The detector is a checkpoint, or a model folder, which needs no torch.
"""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from edge.arrays import Floats
from edge.errors import InputError, TreeScoutError
from edge.inference.detections import suppress_duplicates
from edge.inference.detector import SAME_CROWN_IOU, Detector
from edge.inference.model_folder import MANIFEST_NAME, Manifest, find_model
from training.datasets import LabelledFolder
from training.detector.data import load_examples, read_validation, summarise
from training.detector.settings import Settings
from training.evaluation.metrics import LOWEST_SCORE, THRESHOLDS, Pair, as_truth, found_classes, rank

# The black-pine paper's sixteen overlaps. Its sixteen confidences are among the evaluator's finer ones.
NMS_IOUS = np.linspace(0, SAME_CROWN_IOU, 17)[1:]
KEEP_ALL_IOU = 1.0

CARD_NOTE = """
## Thresholds

`treescout tune thresholds` set the threshold to {threshold:.2f} and the NMS overlap to {nms_iou:.2f},
on {sets}: precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}.
The figures above are at the earlier ones.
"""


@dataclass(frozen=True)
class OperatingPoint:
    """An NMS overlap and a threshold, with the figures that they give."""

    nms_iou: float
    threshold: float
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Grid:
    """Figures with a row for each of NMS_IOUS and a column for each of THRESHOLDS, averaged over the sets."""

    precision: Floats
    recall: Floats
    f1: Floats

    def at(self, row: int, column: int) -> OperatingPoint:
        figures = (float(each[row, column]) for each in (self.precision, self.recall, self.f1))
        return OperatingPoint(float(NMS_IOUS[row]), float(THRESHOLDS[column]), *figures)

    def best_f1(self) -> OperatingPoint:
        return self._best(self.f1)

    def balanced(self) -> OperatingPoint:
        """At the overlap with the best F1, the threshold that brings precision and recall closest."""
        row = NMS_IOUS.tolist().index(self.best_f1().nms_iou)
        gap = np.where(self.f1[row] > 0, np.abs(self.precision[row] - self.recall[row]), np.inf)
        return self.at(row, int(gap.argmin()))

    def with_recall(self, recall: float) -> OperatingPoint:
        """The most precise pair that finds at least this share of the trees."""
        if (most := self.recall.max()) < recall:
            raise TreeScoutError(f"no threshold reaches a recall of {recall:g}: the most is {most:.3f}")
        return self._best(np.where(self.recall >= recall, self.precision, -1))

    def _best(self, merit: Floats) -> OperatingPoint:
        """The point with the most merit. Among equals it is the middle one, which is furthest from doing
        worse.
        """
        equals = np.argwhere(merit == merit.max())
        spread = np.abs(equals - equals.mean(axis=0)) / merit.shape
        return self.at(*equals[spread.sum(axis=1).argmin()].tolist())


def search_grid(sets: Sequence[Sequence[Pair]], match_iou: float, classes: Sequence[int] = ()) -> Grid:
    """`sets` hold every candidate box, found with KEEP_ALL_IOU.

    With `classes`, only those count, and a box of the wrong class is both a false box and a miss.
    """
    curves = [
        [rank(_by_class(suppressed(pairs, nms_iou), classes), match_iou).curve() for pairs in sets]
        for nms_iou in NMS_IOUS.tolist()
    ]
    means = (
        np.mean([[getattr(curve, name) for curve in row] for row in curves], axis=1)
        for name in ("precision", "recall", "f1")
    )
    return Grid(*means)


def suppressed(pairs: Sequence[Pair], nms_iou: float) -> list[Pair]:
    """The images' boxes after non-maximum suppression at this overlap."""
    return [(suppress_duplicates(found, nms_iou), truth) for found, truth in pairs]


def _by_class(pairs: list[Pair], classes: Sequence[int]) -> list[Pair]:
    return [
        (found[found_classes(found) == number], as_truth(truth).of_class(number))
        for found, truth in pairs
        for number in classes
    ] or pairs


class Tunable(Protocol):
    """A detector whose thresholds can be tuned."""

    settings: Settings
    class_names: list[str]

    def candidates(self, folders: Sequence[LabelledFolder], settings: Settings) -> list[list[Pair]]:
        """Every box, before duplicates are removed."""

    def write_copy(self, out: Path, choice: OperatingPoint) -> None:
        """Saves a copy with the chosen thresholds. Call `candidates` first."""


def open_tunable(name: str) -> Tunable:
    """`name` is a checkpoint, a model folder or a bundled model."""
    return TunableCheckpoint(Path(name)) if Path(name).is_file() else TunableFolder(name)


def read_validation_for(tunable: Tunable, paths: Sequence[Path], settings: Settings) -> list[LabelledFolder]:
    """Reads the validation folders. A model of one named class is judged on that class alone."""
    folders, (name, *others) = read_validation(paths, settings), tunable.class_names
    labelled = {each.lower() for folder in folders for each in folder.class_names}
    if others or name == "tree" or name.lower() not in labelled:
        return folders
    return read_validation(paths, replace(settings, only_class=name))


class TunableCheckpoint:
    def __init__(self, path: Path) -> None:
        from training.detector.saved import read_detector

        self._checkpoint = read_detector(path)
        self.class_names: list[str] = self._checkpoint["class_names"]
        self.settings = replace(Settings(**self._checkpoint["settings"]), device="auto", include=None)

    def candidates(self, folders: Sequence[LabelledFolder], settings: Settings) -> list[list[Pair]]:
        from training.detector.saved import TILING
        from training.detector.validation import predict_saved

        self._folders, self._match_iou = folders, settings.match_iou
        self._sets = predict_saved(self._checkpoint, folders, settings, replace(TILING, nms_iou=KEEP_ALL_IOU))
        return self._sets

    def write_copy(self, out: Path, choice: OperatingPoint) -> None:
        from training.checkpoint import write_checkpoint
        from training.detector.validation import score

        sets = [suppressed(pairs, choice.nms_iou) for pairs in self._sets]
        scores = score(sets, len(self._checkpoint["class_names"]), self._match_iou, choice.threshold)
        changes = {
            "nms_iou": choice.nms_iou,
            "validated_on": summarise(self._folders),
            "settings": {**self._checkpoint["settings"], "match_iou": self._match_iou},
        }
        write_checkpoint(out, {**self._checkpoint, **scores.record(), **changes})


class TunableFolder:
    def __init__(self, name: str) -> None:
        self._model = find_model(name)
        if (spec := self._model.manifest.detector) is None:
            raise InputError(self._model.folder, "holds no detector")
        self._spec = spec
        self.class_names = [label.name for label in spec.labels]
        self.settings = Settings(
            self._model.manifest.view,
            spec.gsd_m or Settings.gsd_m,
            frame_px=spec.frame_px or Settings.frame_px,
        )

    def candidates(self, folders: Sequence[LabelledFolder], settings: Settings) -> list[list[Pair]]:
        self._folders = folders
        detector = Detector(replace(self._model, manifest=self._manifest(nms_iou=KEEP_ALL_IOU)))
        return [
            [
                (detector(each.image, LOWEST_SCORE), each.truth)
                for each in load_examples(folder, settings, self.class_names)
            ]
            for folder in folders
        ]

    def write_copy(self, out: Path, choice: OperatingPoint) -> None:
        if out.resolve().is_relative_to(self._model.folder.resolve()):
            raise InputError(out, "is inside the model that would be copied: choose another --out")
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as scratch:
            # The contents alone: an installed model is read-only.
            staged = Path(scratch, "model")
            shutil.copytree(self._model.folder, staged, copy_function=shutil.copyfile)
            staged.chmod(0o755)
            manifest = self._manifest(nms_iou=choice.nms_iou, threshold=choice.threshold)
            (staged / MANIFEST_NAME).write_bytes(manifest.to_bytes())
            sets = ", ".join(str(entry["name"]) for entry in summarise(self._folders))
            with (staged / "README.md").open("a", encoding="utf-8") as card:
                card.write(CARD_NOTE.format(sets=sets, **vars(choice)))
            staged.rename(out)

    def _manifest(self, **changes: float) -> Manifest:
        spec = self._spec.model_copy(update={**changes, "recall": None})  # measured at the old thresholds
        return self._model.manifest.model_copy(update={"detector": spec})
