"""Reduces labelled boxes to points, sizes them again in each way, and prints their overlap with the labels.

python benchmarks/point_boxes.py LARCH
"""

from pathlib import Path

import click
import numpy as np

from edge.arrays import Floats
from training.datasets import squares
from training.labels.options import LabelOptions
from training.labels.point_boxes import size_points
from training.labels.reading import read_labels
from training.labels.scene import Labels
from training.labels.splits import read_sites

GSD_M, SIDE_PX = 0.06, 640
FIXED_SIDES_M = np.arange(2, 6, 0.1)


def overlaps(truth: Floats, boxes: Floats) -> Floats:
    one, other = truth.reshape(-1, 2, 2), boxes.clip(0, SIDE_PX).reshape(-1, 2, 2)
    shared = (np.minimum(one[:, 1], other[:, 1]) - np.maximum(one[:, 0], other[:, 0])).clip(0).prod(1)
    return shared / (np.ptp(one, axis=1).prod(1) + np.ptp(other, axis=1).prod(1) - shared)


def sized(labels: Labels, box: str) -> Floats:
    for scene in labels.scenes:
        scene.trees.xyxy[:] = np.nan
    size_points(labels, box)
    return np.vstack([scene.trees.xyxy for scene in labels.scenes])


@click.command()
@click.argument("larch", type=click.Path(exists=True, path_type=Path))
@click.option("--site", default="Jallasvag")
def main(larch: Path, site: str) -> None:
    print(f"| Points off by | Boxes | Mean IoU | Share with IoU 0.5 |\n{'|---' * 4}|")
    for error_m in 0, 0.5:
        labels, random = read_labels([larch], LabelOptions(gsd=GSD_M)), np.random.default_rng(0)
        read_sites(labels, [larch], None)
        labels.scenes = [scene for scene in labels.scenes if scene.site == site]
        for scene in labels.scenes:
            scene.trees.point += random.normal(0, error_m / GSD_M, scene.trees.point.shape)
        truth = np.vstack([scene.trees.xyxy for scene in labels.scenes])
        points = np.vstack([scene.trees.point for scene in labels.scenes])
        best_m = FIXED_SIDES_M[
            np.argmax([overlaps(truth, squares(points, m / GSD_M)).mean() for m in FIXED_SIDES_M])
        ]
        for box in f"{best_m:.1f}m", "neighbours", "image":
            iou = overlaps(truth, sized(labels, box))
            print(f"| {error_m} m | `{box}` | {iou.mean():.3f} | {(iou >= 0.5).mean():.3f} |")


if __name__ == "__main__":
    main()
