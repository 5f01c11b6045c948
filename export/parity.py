"""Compares an ONNX file with its source in the user's terms: trees lost, gained, regraded and shifted."""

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

DETECTOR_COLUMNS = ("File", "Trees", "Lost", "Gained", "Grades changed", "Box shift", "Speed-up", "Result")
HEALTH_COLUMNS = ("File", "Trees", "Grades changed", "Speed-up", "Result")


@dataclass(frozen=True)
class Tolerance:
    share: float
    """The share of the source's trees that may be lost. As many again may be gained, and regraded."""
    spare: int
    """The count that is always allowed, since a tree that scores on the threshold may fall either way."""
    shift_share: float


TOLERANCES: dict[Precision, Tolerance] = {
    "fp32": Tolerance(0.002, 0, 0.002),
    "fp16": Tolerance(0.02, 1, 0.01),
    "int8": Tolerance(0.1, 2, 0.05),
    "int8-tensorrt": Tolerance(0.1, 2, 0.05),
}


@dataclass(frozen=True)
class ParityTrial:
    """What a network made of the samples."""

    results: list[Any]
    """Detections for each picture, or embeddings for each few crops."""
    seconds: float
    """The median for one of those, in processor time, which other work on the machine hardly changes."""


@dataclass(frozen=True)
class Outcome:
    """How one precision's file fared."""

    precision: Precision
    parity: Parity | None
    fault: str | None
    """Why the file was left out."""


def run_trial(run: Run, spec: DetectorSpec | HealthSpec, samples: Sequence[Image]) -> ParityTrial:
    """Runs a network over the samples, and times it."""
    if isinstance(spec, HealthSpec):
        starts = range(0, len(samples), CROPS_A_CALL)
        return _timed(lambda crops: run(crops)[0], [np.stack(samples[n : n + CROPS_A_CALL]) for n in starts])

    def rounded(tiles: Image) -> list[Floats]:
        """Rounds the scores, so that a float's last bit does not decide between two equal boxes."""
        xyxy, score, class_scores = run(tiles)
        return [xyxy, score.round(3), class_scores]

    return _timed(lambda image: find_boxes(rounded, image, tiling_of(spec), spec.threshold), samples)


def compare(source: ParityTrial, exported: ParityTrial, spec: DetectorSpec | HealthSpec) -> Parity:
    speed_up = round(source.seconds / exported.seconds, 2)
    if isinstance(spec, HealthSpec):
        before, after = (_rating_codes(np.concatenate(trial.results), spec) for trial in (source, exported))
        return Parity(trees=len(before), regraded=int((before != after).sum()), speed_up=speed_up)
    pairs = [_paired(*each) for each in zip(source.results, exported.results, strict=True)]
    shifts = np.concatenate([np.abs(old.xyxy - new.xyxy) for old, new in pairs])
    sides = np.concatenate([np.tile(old.xyxy[:, 2:] - old.xyxy[:, :2], 2) for old, _ in pairs])
    trees, meant = sum(map(len, source.results)), _meaning_codes(spec.labels)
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


def tolerance_fault(parity: Parity, precision: Precision, share: float | None = None) -> str | None:
    """Says how the file exceeds its tolerance, or returns None. `share` replaces the usual tolerance."""
    usual = TOLERANCES[precision]
    allowed = max(int(usual.share * parity.trees), usual.spare)
    if share is not None:
        allowed = int(share * parity.trees)
    for count, what in (parity.lost, "lost"), (parity.gained, "gained"), (parity.regraded, "regraded"):
        if count > allowed:
            return f"{count} trees {what} in {parity.trees}, where {allowed} are allowed"
    if parity.shift_share > (most := max(usual.shift_share, (share or 0) / 2)):
        return f"box edges shift by {parity.shift_share:.1%} of a side, where {most:.1%} is allowed"
    return None


def _timed(work: Callable[[Image], Any], items: Sequence[Image]) -> ParityTrial:
    def one(item: Image) -> tuple[Any, float]:
        start = time.thread_time()
        return work(item), time.thread_time() - start

    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        results, seconds = zip(*pool.map(one, items), strict=True)
    return ParityTrial(list(results), max(statistics.median(seconds), 1e-6))


def _paired(old: Detections, new: Detections) -> tuple[Detections, Detections]:
    """The boxes that both sides found, in matching order."""
    overlap = intersection_over_union(old.xyxy, new.xyxy)
    # Where one box has a row for each of two classes, each pairs with its own.
    alike = old.class_scores.argmax(1)[:, None] == new.class_scores.argmax(1)
    rows, columns = linear_sum_assignment((overlap + alike) * (overlap >= SAME_TREE_IOU), maximize=True)
    near = overlap[rows, columns] >= SAME_TREE_IOU
    return old[rows[near]], new[columns[near]]


def _meaning_codes(labels: Sequence[Label]) -> Ints:
    """A number for each label, which is equal for labels of the same grade and species."""
    meant = [(label.health, label.species) for label in labels]
    return np.array([meant.index(each) for each in meant], int)


def _rating_codes(embeddings: Floats, spec: HealthSpec) -> Ints:
    """A number for each crop, which is equal for crops that are given the same grade and species."""
    references, meant = References(spec), _meaning_codes(spec.labels)
    probabilities, rated = references(embeddings), np.zeros(len(embeddings), int)
    for among, _ in references.groups:
        rated = rated * len(meant) + meant[among[probabilities[:, among].argmax(1)]]
    return rated


def parity_table(outcomes: Sequence[Outcome], spec: DetectorSpec | HealthSpec) -> str:
    """The outcomes as a Markdown table that also lines up as plain text."""
    columns = DETECTOR_COLUMNS if isinstance(spec, DetectorSpec) else HEALTH_COLUMNS
    rows = [list(columns), *([_cells(outcome).get(name, "") for name in columns] for outcome in outcomes)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [" | ".join(map(str.ljust, row, widths)) for row in rows]
    table = "\n".join(f"| {line} |" for line in lines)
    faults = "".join(f"\n\nLeft out, {each.precision}: {each.fault}." for each in outcomes if each.fault)
    return table + faults


def _cells(outcome: Outcome) -> dict[str, str]:
    cells = {"File": outcome.precision, "Result": "left out" if outcome.fault else "passed"}
    if parity := outcome.parity:
        cells |= {
            "Trees": f"{parity.trees:,}",
            "Lost": f"{parity.lost:,}",
            "Gained": f"{parity.gained:,}",
            "Grades changed": f"{parity.regraded:,}",
            "Box shift": f"{parity.shift_px:.2f} px ({parity.shift_share:.1%})",
            "Speed-up": f"{parity.speed_up:.1f}×",
        }
    return cells
