"""Several detectors as one: the folds of a cross-validation, or any checkpoints of one kind."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from edge.errors import InputError
from training.checkpoint import write_checkpoint
from training.detector.data import Data, read_validation, summarise, without_repeats
from training.detector.saved import TILING, check_alike, read_detector, saved_weights
from training.detector.settings import Settings
from training.detector.train import Progress, train_or_reuse
from training.detector.validation import Scores, predict_saved, score
from training.tuning.thresholds import KEEP_ALL_IOU, search_grid, suppressed


def train_folds(
    folds: Sequence[Data],
    out: Path,
    settings: Settings,
    resume: bool = False,
    on_step: Callable[[int, Progress], None] = lambda fold, progress: None,
) -> Scores:
    """Writes each fold's checkpoint beside `out`, then their ensemble.

    The ensemble has seen every image, so its scores and thresholds come from each member on its own fold.
    """
    _check_free(out)
    members, found = [], []
    for number, data in enumerate(folds, start=1):
        path = out.with_name(f"{out.stem}-fold{number}{out.suffix}")
        if not resume:
            _check_free(path)
        own = replace(settings, seed=settings.seed + number)
        members.append(train_or_reuse(data, path, own, partial(on_step, number)))
        found.append(
            predict_saved(members[-1], data.validation, settings, replace(TILING, nms_iou=KEEP_ALL_IOU))
        )
    by_folder = [[pair for fold in folder for pair in fold] for folder in zip(*found, strict=True)]
    class_count = len(folds[0].class_names)
    choice = search_grid(by_folder, settings.match_iou, range(class_count)).best_f1()
    kept = [suppressed(pairs, choice.nms_iou) for pairs in by_folder]
    scores = score(kept, class_count, settings.match_iou, choice.threshold)
    parts = zip(folds[0].training, folds[0].validation, strict=True)
    everything = summarise([replace(most, files=most.files + rest.files) for most, rest in parts])
    out_of_fold = [{**entry, "name": f"{entry['name']}, out of fold"} for entry in everything]
    write_checkpoint(
        out,
        {
            **_joined(members),
            **scores.record(),
            "nms_iou": choice.nms_iou,
            "trained_on": everything,
            "validated_on": out_of_fold,
        },
    )
    return scores


def join_checkpoints(paths: Sequence[Path], validation: Sequence[Path], out: Path) -> Scores:
    """The threshold is chosen anew, on `validation`."""
    _check_free(out)
    members = [read_detector(path) for path in paths]
    settings = replace(Settings(**members[0]["settings"]), device="auto", include=None)
    for path, member in zip(paths, members, strict=True):
        check_alike(path, member, settings, members[0]["class_names"])
    ensemble, folders = _joined(members), read_validation(validation, settings)
    scores = score(
        predict_saved(ensemble, folders, settings, TILING), len(ensemble["class_names"]), settings.match_iou
    )
    write_checkpoint(out, {**ensemble, **scores.record(), "validated_on": summarise(folders)})
    return scores


def _check_free(out: Path) -> None:
    if out.exists():
        raise InputError(out, "already exists: choose another --out")


def _joined(members: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {
        **{key: members[0][key] for key in ("kind", "settings", "class_names", "samples")},
        "trained_on": without_repeats(entry for member in members for entry in member["trained_on"]),
        "learner": {"step": members[0]["learner"]["step"]},
        "members": [weights for member in members for weights in saved_weights(member)],
    }
