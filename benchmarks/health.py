"""Prints the figures of a health model's card:  python benchmarks/health.py MODEL FOLDER...

Each FOLDER has a sub-folder of crops for each class or grade, as the recipes in models/recipes cut them.
Every crown is rated once, as `detect` rates it, on one thread. Intervals are 95%, with Jeffreys' prior.
With no FOLDER it times the network.
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np

from edge.inference.health import HealthRater, References
from edge.inference.model_folder import find_model
from edge.inference.verdicts import HEALTHS, verdicts
from training.evaluation.metrics import f1_interval, share_interval
from training.health.examples import EITHER, find_examples

TIMED_CROWNS, TIMED_RUNS, TIMED_SIDE_PX = 3000, 3, 60


def share(right: int, count: int) -> str:
    low, high = share_interval(right, count - right)
    return f"{right / count:.3f} ({low:.3f} to {high:.3f})"


def f1(right: int, wrong: int) -> str:
    low, high = f1_interval(right, wrong)
    return f"{2 * right / (2 * right + wrong):.2f} ({low:.2f} to {high:.2f})"


def print_set(rater: HealthRater, folder: Path) -> None:
    spec, examples = rater.spec, find_examples([folder])
    crops = [each.crops(spec.crop_px, spec.crown_share) for each in examples]
    truth = np.repeat(np.arange(len(crops)), list(map(len, crops)))
    said = verdicts(References(spec)(rater.embed(np.concatenate(crops))), spec.labels)
    grades, right = np.array(said.health), np.zeros(len(truth), bool)
    for n, each in enumerate(examples):
        names = each.name.split(EITHER)
        called = np.isin(np.array(said.label), names) | np.isin(grades, names)
        right |= (hit := called & (truth == n))
        counts = " / ".join(str((grades[truth == n] == health).sum()) for health in HEALTHS)
        figures = share(hit.sum(), len(crops[n])), f1(hit.sum(), (called != (truth == n)).sum())
        print(f"| {folder.name} | `{each.name}` | {counts} | {' | '.join(figures)} |")
    if len(examples) > 1:
        print(f"| {folder.name} | all {len(right):,} | | {share(right.sum(), len(right))} | |")


def seconds_to_rate(rater: HealthRater) -> float:
    image = np.random.default_rng(0).integers(0, 255, (TIMED_SIDE_PX, TIMED_SIDE_PX, 3), np.uint8)
    xyxy, times = np.tile([0, 0, TIMED_SIDE_PX, TIMED_SIDE_PX], (TIMED_CROWNS, 1)), []
    for _ in range(TIMED_RUNS):
        start = time.process_time()
        rater(image, xyxy)
        times.append(time.process_time() - start)
    return min(times)


def main(model: str, *folders: str) -> None:
    cv2.setNumThreads(1)
    rater = HealthRater(find_model(model), "cpu")
    if folders:
        print(f"| Set | Class | Rated {' / '.join(HEALTHS)} | Recall | F1 |\n|---|---|---|---|---|")
        for folder in folders:
            print_set(rater, Path(folder))
    else:
        print(f"{rater.session.description}: {seconds_to_rate(rater):.2f} CPU s for {TIMED_CROWNS:,} crowns")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
