"""Gives each labelled point a box: a fixed square, or one sized from its neighbours or from the picture.

Sizing from the picture runs a detector over the whole canvas, which `evaluate` also does to score a mosaic.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from edge.arrays import Floats, Mask, stacked
from edge.inference.detections import Detections, suppress_duplicates
from edge.inference.predictor import Predictions, Predictor
from edge.inference.scaling import SHARP_FACTOR, resized
from edge.mapping.registration import best_pairs
from edge.sources.orthomosaic import plan_windows
from training.datasets import squares
from training.evaluation.metrics import overlaps
from training.labels.scene import Canvas, Labels

# Fitted on three larch stands, where a crown is a little wider than the way to its nearest neighbours.
NEIGHBOURS, SPACINGS = 2, 1.15
LOCALITY = 0.85  # the rest is the stand's usual spacing, which steadies a point that was placed carelessly
# A tree with more room than this does not fill it. It is also the width of one with no neighbours.
SIDE_RANGE_M = (0.5, 6.0)
LOWEST_SCORE = 0.05  # the point says that a tree is there, so even a doubtful box shows how large it is
RIVALS = 8  # boxes that are considered for a point
TOWARDS_CROWN = 0.5  # a point and a detector's centre err about as much as each other


def size_points(labels: Labels, box: str, model: str = "aerial", tile_gsd_m: float | None = None) -> None:
    """Gives a box to every tree that has only a point, in the way that the option `box` names.

    A side in pixels is in those of `tile_gsd_m`, or else in each picture's own.
    """
    scenes = [scene for scene in labels.scenes if np.isnan(scene.trees.xyxy).any()]
    predictor = Predictor(model, "aerial").unrated() if scenes and box == "image" else None
    how = Counter[str]()
    for scene in scenes:
        trees, bare = scene.trees, np.isnan(scene.trees.xyxy[:, 0])
        if box.endswith("px") and not (tile_gsd_m and Canvas(scene).pixel_m is not None):
            trees.xyxy[bare] = squares(trees.point[bare], float(box[:-2]))
            how[f"as squares of {box}"] += int(bare.sum())
            continue
        canvas = Canvas(scene)
        pixel_m = np.tile(canvas.known_pixel_m, 2)
        points_m, matched = trees.point * pixel_m[:2], np.zeros(len(trees), bool)
        if predictor:
            crowns = predict_on_canvas(canvas, predictor, LOWEST_SCORE, trees.point[bare], for_crops=False)
            xyxy_m, matched = from_crowns(points_m, replace(crowns, xyxy=crowns.xyxy * pixel_m))
            method = "from their neighbours"
        elif box == "neighbours":
            xyxy_m, method = from_neighbours(points_m), "from their neighbours"
        else:
            side_m = float(box[:-2]) * (tile_gsd_m or 0) if box.endswith("px") else float(box.rstrip("m"))
            xyxy_m, method = squares(points_m, side_m), f"as squares of {side_m:.3g} m"
        trees.xyxy[bare] = xyxy_m[bare] / pixel_m
        how.update({"from the image": int((bare & matched).sum()), method: int((bare & ~matched).sum())})
    if how:
        labels.notes.append("Points were sized: " + ", ".join(f"{n:,} {way}" for way, n in (+how).items()))


def from_neighbours(points_m: Floats) -> Floats:
    """Squares whose sides follow the distance to each point's nearest neighbours."""
    if len(points_m) < 2:
        return squares(points_m, SIDE_RANGE_M[1])
    nearest = list(range(2, min(NEIGHBOURS + 1, len(points_m)) + 1))
    distance_m = KDTree(points_m).query(points_m, nearest)[0].clip(SIDE_RANGE_M[0])
    spacing_m = np.exp(np.log(distance_m).mean(1))
    side_m = SPACINGS * spacing_m**LOCALITY * np.median(spacing_m) ** (1 - LOCALITY)
    return squares(points_m, side_m.clip(*SIDE_RANGE_M))


def from_crowns(points_m: Floats, crowns_m: Detections) -> tuple[Floats, Mask]:
    """Each point takes a detected crown that it lies in, and no crown is taken twice.

    The other points are sized from their neighbours. Returns the boxes, and which points found a crown.
    """
    xyxy, matched = from_neighbours(points_m), np.zeros(len(points_m), bool)
    if not len(crowns_m):
        return xyxy, matched
    centres = (crowns_m.xyxy[:, :2] + crowns_m.xyxy[:, 2:]) / 2
    sizes = crowns_m.xyxy[:, 2:] - crowns_m.xyxy[:, :2]
    rivals = min(RIVALS, len(crowns_m))
    point = np.repeat(np.arange(len(points_m)), rivals)
    crown = KDTree(centres).query(points_m, rivals)[1].ravel()
    towards_rim = 2 * np.linalg.norm((points_m[point] - centres[crown]) / sizes[crown], axis=1)
    chosen = best_pairs(point, -1 - crown, (1 - towards_rim) * np.sqrt(crowns_m.score[crown]))
    point, crown = point[chosen], crown[chosen]
    middles = points_m[point] + TOWARDS_CROWN * (centres[crown] - points_m[point])
    xyxy[point], matched[point] = np.hstack([middles - sizes[crown] / 2, middles + sizes[crown] / 2]), True
    return xyxy, matched


def predict_on_canvas(
    canvas: Canvas, predictor: Predictor, lowest: float, near: Floats | None = None, for_crops: bool = True
) -> Predictions:
    """Runs an aerial predictor over a canvas of any size, window by window. Boxes are in its pixels.

    With `near`, only the windows that hold those points are searched. `for_crops` reads them finely enough
    for the health network.
    """
    spec = predictor.spec
    parts = []
    for window in plan_windows(canvas.size, canvas.known_pixel_m, spec):
        bounds = np.array(window.bounds, float)
        if near is not None and not ((near >= bounds[:2]) & (near < bounds[2:])).all(1).any():
            continue
        zoom = float(np.clip(window.step.min(), 1, SHARP_FACTOR)) if for_crops else 1.0
        width, height = window.scaled
        sharp, known = canvas.view(bounds, (round(width * zoom), round(height * zoom)))
        sharp[~known] = spec.pad_value
        found = predictor.predict(resized(sharp, window.scaled), sharp, window.scaled, lowest)
        corners = window.to_source(found.xyxy.reshape(-1, 2, 2))
        parts.append(replace(found, xyxy=corners.reshape(-1, 4))[window.owns(corners.mean(axis=1))])
    if not parts:
        class_scores, votes = np.zeros((0, len(spec.labels))), np.zeros((0, len(predictor.labels)))
        return Predictions(np.zeros((0, 4)), np.zeros(0), class_scores, votes)
    return parts[0] if len(parts) == 1 else _without_repeats(stacked(parts), spec.nms_iou)


def _without_repeats(found: Predictions, iou: float) -> Predictions:
    """Suppresses the boxes that two windows both found. Suppression over all boxes would take too long."""
    rows, others, overlap = overlaps(found.xyxy, found.xyxy)
    repeated = np.zeros(len(found), bool)
    repeated[rows[(overlap > iou) & (rows != others)]] = True
    return stacked([found[~repeated], suppress_duplicates(found[repeated], iou)])
