"""The two things whose thresholds can be tuned: a checkpoint, and a model folder, which needs no torch."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from edge.errors import InputError
from edge.inference.detector import Detector
from edge.inference.model_folder import MANIFEST_NAME, Manifest, find_model
from training.detector.data import read_validation, summarise
from training.detector.examples import load_examples
from training.detector.settings import Settings
from training.evaluation import LOWEST_SCORE, Pair
from training.tuning.grid import KEEP_ALL_IOU, Choice, suppressed
from training.yolo import LabelledFolder

CARD_NOTE = """
## Thresholds

`treescout tune thresholds` set the threshold to {threshold:.2f} and the NMS overlap to {nms_iou:.2f},
on {sets}: precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}.
The figures above are at the earlier ones.
"""


class Subject(Protocol):
    settings: Settings
    class_names: list[str]

    def candidates(self, folders: Sequence[LabelledFolder], settings: Settings) -> list[list[Pair]]:
        """Every box, before duplicates are removed."""

    def write_copy(self, out: Path, choice: Choice) -> None:
        """After `candidates`."""


def open_subject(name: str) -> Subject:
    """`name` is a checkpoint, a model folder or a bundled model."""
    return CheckpointSubject(Path(name)) if Path(name).is_file() else FolderSubject(name)


def read_checks(subject: Subject, paths: Sequence[Path], settings: Settings) -> list[LabelledFolder]:
    """A model of one named class is judged on that class alone, where the labels have it among others."""
    folders, (name, *others) = read_validation(paths, settings), subject.class_names
    labelled = {each.lower() for folder in folders for each in folder.class_names}
    if others or name == "tree" or name.lower() not in labelled:
        return folders
    return read_validation(paths, replace(settings, only_class=name))


class CheckpointSubject:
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

    def write_copy(self, out: Path, choice: Choice) -> None:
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


class FolderSubject:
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

    def write_copy(self, out: Path, choice: Choice) -> None:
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
        return self._model.manifest.model_copy(update={"detector": self._spec.model_copy(update=changes)})
