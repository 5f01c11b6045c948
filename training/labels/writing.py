"""Writes tiles as the YOLO folders that training reads."""

import csv
import shutil
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
import tomlkit

from edge.arrays import Floats, Ints
from edge.files.atomic import free_name
from edge.telemetry.pose_csv import guarded
from training.labels.canvas import Canvas
from training.labels.ground import unlabelled
from training.labels.tiles import Tile
from training.yolo import CLASSES_NAME, DESCRIPTION_NAME, GROUPS_NAME, Description

JPEG_QUALITY = 95
LEAST_LABELLED = 0.02  # of a tile with no trees: less teaches nothing


def write_tiles(
    tiles: list[Tile],
    class_names: list[str],
    description: Description,
    out: Path,
    black: bool,
    step: Callable[[], None],
) -> int:
    """Returns the number of trees that were written, each counted once."""
    groups: dict[Path, list[tuple[str, str]]] = {}
    written = set()
    for _, of_scene in groupby(tiles, lambda tile: id(tile.scene)):
        canvas = None
        for tile in of_scene:
            canvas = canvas or Canvas(tile.scene)
            name, own = _write(tile, canvas, class_names, out / tile.split, black)
            written |= {(id(tile.scene), row) for row in own.tolist()}
            if name:
                groups.setdefault(out / tile.split, []).append((guarded(name), guarded(tile.group)))
            step()
    for folder, rows in groups.items():
        (folder / CLASSES_NAME).write_text("".join(f"{name}\n" for name in class_names), "utf-8")
        (folder / DESCRIPTION_NAME).write_text(
            tomlkit.dumps(description.model_dump(exclude_defaults=True)), "utf-8"
        )
        with (folder / GROUPS_NAME).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([("image", "group"), *rows])
    return len(written)


def _write(tile: Tile, canvas: Canvas, class_names: list[str], folder: Path, black: bool) -> tuple[str, Ints]:
    """Returns the picture's name, empty if it shows too little that is labelled, and its trees' rows."""
    trees, size, own = tile.scene.trees, np.array(tile.size), tile.own
    corner, extent = tile.bounds[:2], tile.bounds[2:] - tile.bounds[:2]
    ignored = unlabelled(tile.scene, canvas.size, tile.bounds, tile.size)
    image, stem = None, canvas.path.stem.lstrip(".")
    if canvas.mosaic or tile.block or tile.size != canvas.size or (black and ignored.any()):
        image, known = canvas.view(tile.bounds, tile.size)
        x, y = ((trees.point[own] - corner) / extent * size).astype(int).clip(0, size - 1).T
        own, ignored = own[known[y, x]], ignored | ~known
        image[ignored if black else ~known] = 0

    def fractions(xyxy: Floats) -> Floats:
        return ((xyxy - np.tile(corner, 2)) / np.tile(extent, 2)).clip(0, 1)  # type: ignore[no-any-return]

    own = own[(np.diff(fractions(trees.xyxy[own]).reshape(-1, 2, 2), axis=1) > 0).all((1, 2))]
    # A doubtful crown, or the edge of one that stands in the next tile, is not background either.
    for rows, unjudged in (np.setdiff1d(tile.rows, own), True), (own, False):
        for left, top, right, bottom in np.rint(fractions(trees.xyxy[rows]) * np.tile(size, 2)).astype(int):
            ignored[top:bottom, left:right] = unjudged
    if not len(own) and (~ignored).mean() < LEAST_LABELLED:
        return "", own

    def place(part: str, name: str) -> Path:
        (folder / part).mkdir(parents=True, exist_ok=True)
        return folder / part / name

    stem += "_{:.0f}_{:.0f}".format(*corner) if tile.block else ""
    labels = free_name(place("labels", f"{stem}.txt"))
    xyxy = fractions(trees.xyxy[own])
    rows = np.hstack([(xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]])
    numbers = [class_names.index(name) for name in trees.name[own]]
    np.savetxt(labels, np.column_stack([numbers, rows]), "%d %.6f %.6f %.6f %.6f")
    if trees.from_point[own].any():
        np.savetxt(place("points", labels.name), (trees.point[own] - corner) / extent, "%.6f")
    if ignored.any():
        mask = cv2.imencode(".png", ignored * np.uint8(255), (cv2.IMWRITE_PNG_BILEVEL, 1))[1]
        place("ignore", f"{labels.stem}.png").write_bytes(mask.tobytes())
    picture = place("images", labels.stem + (canvas.path.suffix if image is None else ".jpg"))
    if image is None:
        shutil.copyfile(canvas.path, picture)
    else:
        picture.write_bytes(
            cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1].tobytes()
        )
    return picture.name, own
