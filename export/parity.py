"""Compares an ONNX file with its source, in the user's terms."""

import os
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from edge.arrays import Floats, Image, Ints
from edge.inference.detections import Detections, intersection_over_union
from edge.inference.detector import find_boxes, tiling_of
from edge.inference.health import References
from edge.inference.model_folder import DetectorSpec, HealthSpec, Label, Parity, Precision
from export.network import Run

SAME_TREE_IOU = 0.4  # a tree that the other side boxes differently is a shift, not a loss and a gain
CROPS_A_CALL = 8
MOST_THREADS = 8


@dataclass(frozen=True)
class Tolerance:
    share: float
    """Of the source's trees, that may be lost; and as many may be gained, and regraded."""
    spare: int
    """Trees allowed however few there are: one that lies on the threshold may fall either way."""
    shift_share: float


TOLERANCES: dict[Precision, Tolerance] = {
    "fp32": Tolerance(0.002, 0, 0.002),
    "fp16": Tolerance(0.02, 1, 0.01),
    "int8": Tolerance(0.1, 2, 0.05),
    "int8-tensorrt": Tolerance(0.1, 2, 0.05),
}


@dataclass(frozen=True)
class Trial:
    """What a network made of the samples."""

    results: list[Any]
    """Detections for each picture, or embeddings for each few crops."""
    seconds: float
    """The median for one of those, in processor time, which other work on the machine hardly changes."""


def try_out(run: Run, spec: DetectorSpec | HealthSpec, samples: Sequence[Image]) -> Trial:
    if isinstance(spec, HealthSpec):
        starts = range(0, len(samples), CROPS_A_CALL)
        return _timed(lambda crops: run(crops)[0], [np.stack(samples[n : n + CROPS_A_CALL]) for n in starts])

    def rounded(tiles: Image) -> list[Floats]:
        """Or the last bit of a float would decide which of two equal boxes stays."""
        xyxy, score, class_scores = run(tiles)
        return [xyxy, score.round(3), class_scores]

    return _timed(lambda image: find_boxes(rounded, image, tiling_of(spec), spec.threshold), samples)


def compare(source: Trial, exported: Trial, spec: DetectorSpec | HealthSpec) -> Parity:
    speed_up = round(source.seconds / exported.seconds, 2)
    if isinstance(spec, HealthSpec):
        before, after = (_rated(np.concatenate(trial.results), spec) for trial in (source, exported))
        return Parity(trees=len(before), regraded=int((before != after).sum()), speed_up=speed_up)
    pairs = [_paired(*each) for each in zip(source.results, exported.results, strict=True)]
    shifts = np.concatenate([np.abs(old.xyxy - new.xyxy) for old, new in pairs])
    sides = np.concatenate([np.tile(old.xyxy[:, 2:] - old.xyxy[:, :2], 2) for old, _ in pairs])
    trees, meant = sum(map(len, source.results)), _meanings(spec.labels)
    return Parity(
        trees=trees,
        lost=trees - len(shifts),
        gained=sum(map(len, exported.results)) - len(shifts),
        regraded=sum(
            int((meant[old.class_scores.argmax(1)] != meant[new.class_scores.argmax(1)]).sum())
            for old, new in pairs
        ),
        shift_px=round(float(shifts.mean()), 3) if len(shifts) else 0,
        shift_share=round(float((shifts / sides).mean()), 4) if len(shifts) else 0,
        speed_up=speed_up,
    )


def fault(parity: Parity, precision: Precision, share: float | None = None) -> str | None:
    """How it is past the tolerance, if it is. `share` takes the place of the usual one."""
    usual = TOLERANCES[precision]
    allowed = (
        max(int(usual.share * parity.trees), usual.spare) if share is None else int(share * parity.trees)
    )
    for count, what in (parity.lost, "lost"), (parity.gained, "gained"), (parity.regraded, "regraded"):
        if count > allowed:
            return f"{count} trees {what} in {parity.trees}, where {allowed} are allowed"
    if parity.shift_share > (most := max(usual.shift_share, (share or 0) / 2)):
        return f"box edges shift by {parity.shift_share:.1%} of a side, where {most:.1%} is allowed"
    return None


def _timed(work: Callable[[Image], Any], items: Sequence[Image]) -> Trial:
    def one(item: Image) -> tuple[Any, float]:
        start = time.thread_time()
        return work(item), time.thread_time() - start

    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        results, seconds = zip(*pool.map(one, items), strict=True)
    return Trial(list(results), max(statistics.median(seconds), 1e-6))


def _paired(old: Detections, new: Detections) -> tuple[Detections, Detections]:
    overlap = intersection_over_union(old.xyxy, new.xyxy)
    # Where one box has a row for each of two classes, each pairs with its own.
    alike = old.class_scores.argmax(1)[:, None] == new.class_scores.argmax(1)
    rows, columns = linear_sum_assignment((overlap + alike) * (overlap >= SAME_TREE_IOU), maximize=True)
    near = overlap[rows, columns] >= SAME_TREE_IOU
    return old[rows[near]], new[columns[near]]


def _meanings(labels: Sequence[Label]) -> Ints:
    """Equal for labels of the same grade and species."""
    meant = [(label.health, label.species) for label in labels]
    return np.array([meant.index(each) for each in meant], int)


def _rated(embeddings: Floats, spec: HealthSpec) -> Ints:
    """Equal for crops of the same grade and species."""
    references, meant = References(spec), _meanings(spec.labels)
    probabilities, rated = references(embeddings), np.zeros(len(embeddings), int)
    for among, _ in references.groups:
        rated = rated * len(meant) + meant[among[probabilities[:, among].argmax(1)]]
    return rated
