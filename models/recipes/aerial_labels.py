"""Model-labels the pictures with no boxes, and grades all boxes: python aerial_labels.py DATA WORK

The teacher of aerial_teacher.py draws the boxes, and ground where it is unsure counts neither way. A box's
grade is its publisher's, or `healthy` if its crown is not much less green than its picture's others, or else
unknown. Each folder NAME becomes graded-NAME.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from aerial_health_crops import boxed, greenness
from aerial_teacher import SETTINGS, Backbone, Head
from scenes import (
    DEAD,
    HEALTHY,
    HIGH_DAMAGE,
    LIGHT_DAMAGE,
    UNKNOWN,
    Scene,
    read_scenes,
    write_scenes,
)

from edge.arrays import Floats, Image, Ints
from edge.inference.detections import Detections, intersection_over_union
from edge.inference.detector import find_boxes
from training.datasets import read_folder, read_picture, rescale
from training.detector.saved import TILING

UNLABELLED = (
    "Drone pictures from public repositories (no licence stated), NSF NEON tiles, "
    "Tuniu River (Yu-Huang Wang), Garfield Park (CC0) and an OpenAerialMap orchard. Model-labelled."
)
# Few of the pictures state a scale. These metres a pixel are judged from cars, roads and crowns.
PICTURES = {
    "neon-tiles": {"unlabelled/images/neon-*": 0.1},
    "conifers": {
        "unlabelled/images/bc-conifer__DJI_011*": 0.07,
        "unlabelled/images/bc-conifer__DJI_012*": 0.16,
        "unlabelled/images/sweden-*": 0.05,
    },
    "drones": {
        "unlabelled/images/campus-*": 0.11,
        "unlabelled/images/japan-*": 0.12,
        "flight-tuniu-rtk-oblique/images/*": 0.11,
        "flight-garfield-autumn/images/*_0[01]6?_RGB*": 0.06,
        "orthomosaics/oam_orchard_10cm.tif": 0.08,
    },
}
# Bare spruces and birches, model-labelled by eye, in hundredths of the picture's sides.
BARE_CROWNS = {
    "backsjon": [(48, 65, 58, 74), (43, 70, 51, 78), (62, 56, 71, 66), (57, 82, 66, 92), (84, 83, 95, 93)],
    "lidhem": [(68.5, 30, 75, 40), (82, 22, 87.5, 36), (87, 11, 92, 22), (29, 8, 33, 21), (89, 1, 93, 11)],
}
# The teacher's score at which a box is a tree, and below which it is background.
SURE, DOUBTFUL = 0.33, 0.18
# Huoditang's boxes were drawn with room around each crown.
HUODITANG_BOX_SHARE = 0.85
# A crown is taken for healthy down to this share of the median greenness of its picture's crowns.
LEAST_GREEN_SHARE = 0.45
LARCH_GRADES = np.array([UNKNOWN, HEALTHY, LIGHT_DAMAGE, HIGH_DAMAGE])


class Teacher:
    def __init__(self, work: Path) -> None:
        self._backbone, self._head = Backbone(), Head().eval()
        self._head.load_state_dict(torch.load(work / "teacher.pt"))

    @torch.no_grad()
    def cells(self, tiles: Image) -> list[Floats]:
        images = torch.from_numpy(tiles)
        cells = self._head(images, self._backbone(images).float())
        return [
            cells.xyxy.numpy(),
            cells.tree_logits.sigmoid().numpy(),
            cells.class_logits.softmax(-1).numpy(),
        ]

    def __call__(self, image: Image, gsd_m: float, lowest: float = DOUBTFUL) -> Detections:
        scaled = rescale(image, *[gsd_m / SETTINGS.gsd_m] * 2)
        found = find_boxes(self.cells, scaled, replace(TILING, tile_px=704, margin_px=48), lowest)
        return replace(found, xyxy=found.xyxy * image.shape[1] / scaled.shape[1])


def green_or_unknown(image: Image, xyxy: Floats) -> Ints:
    green = np.full(len(xyxy), 0.0)
    for line, _, pixels in boxed(image, "", xyxy, 4):
        green[line] = greenness(pixels)
    least = max(LEAST_GREEN_SHARE * np.median(green), 0.02) if len(green) else 0
    return np.where(green > least, HEALTHY, UNKNOWN)


def taught(name: str, image: Image, found: Detections) -> Scene:
    sure, unsure = found.xyxy[found.score >= SURE], np.zeros(image.shape[:2], bool)
    for left, top, right, bottom in found.xyxy[found.score < SURE].clip(0).astype(int).tolist():
        unsure[top:bottom, left:right] = True
    return Scene(name, image, sure, green_or_unknown(image, sure), unsure)


def remembered(teacher: Teacher, work: Path, name: str, image: Image, gsd_m: float) -> Detections:
    """The teacher takes seconds a picture, so its boxes are kept for the next run."""
    path = work / "teacher-boxes" / f"{name}.npz"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        np.savez(path, **vars(teacher(image, gsd_m, 0.1)))
    found = Detections(**np.load(path))
    return found[found.score >= DOUBTFUL]


def with_sick(name: str, image: Image, found: Detections, sick: Floats, grades: Ints) -> Scene:
    """The teacher's boxes, but for those on crowns that are known to be sick."""
    others = taught(name, image, found[(intersection_over_union(found.xyxy, sick) < 0.2).all(1)])
    return replace(others, xyxy=np.vstack([sick, others.xyxy]), classes=np.r_[grades, others.classes])


def unlabelled(teacher: Teacher, aerial: Path, work: Path, patterns: dict[str, float]) -> Iterator[Scene]:
    """At 10 cm a pixel."""
    for pattern, gsd_m in patterns.items():
        for path in sorted(aerial.glob(pattern)):
            image = rescale(read_picture(path), gsd_m / 0.1, gsd_m / 0.1)
            bare = [box for place, boxes in BARE_CROWNS.items() if place in path.name for box in boxes]
            sick = np.reshape(bare, (-1, 4)) / 100 * np.tile(image.shape[1::-1], 2)
            found = remembered(teacher, work, path.stem, image, 0.1)
            scene = with_sick(path.stem, image, found, sick, np.full(len(sick), DEAD))
            if "garfield" in pattern:  # the teacher misses its bare crowns, so only lawn is background
                _, green, red = cv2.split(cv2.blur(image, (15, 15)))
                scene.ignored |= cv2.dilate((red > green).astype(np.uint8), np.ones((15, 15))) > 0
            if "lidhem" in path.name:  # its pale crowns are pines in the sun
                scene.classes[scene.classes == UNKNOWN] = HEALTHY
            yield scene


def huoditang(teacher: Teacher, work: Path) -> Iterator[Scene]:
    """Its own sick crowns, and the teacher's others. Frames overlap, so the teacher sees only every third."""
    gsd_m = read_folder(work / "huoditang-train").description.gsd_m
    for number, own in enumerate(read_scenes(work / "huoditang-train")):
        centre, half = (own.xyxy[:, :2] + own.xyxy[:, 2:]) / 2, (own.xyxy[:, 2:] - own.xyxy[:, :2]) / 2
        sick = np.hstack([centre - HUODITANG_BOX_SHARE * half, centre + HUODITANG_BOX_SHARE * half])
        grades = np.where(own.classes == 0, DEAD, HIGH_DAMAGE)
        if number % 3:
            yield Scene(own.name, own.image, sick, grades, np.ones(own.image.shape[:2], bool))
            continue
        found = remembered(teacher, work, own.name, own.image, gsd_m)
        yield with_sick(own.name, own.image, found, sick, grades)


def graded(name: str, scene: Scene) -> Scene:
    if name.startswith("larch"):
        classes = LARCH_GRADES[scene.classes]
        classes = np.where(classes == UNKNOWN, green_or_unknown(scene.image, scene.xyxy), classes)
    elif name.startswith(
        ("neon-sites", "woodlands")
    ):  # the first's colours were equalised, the second mixes grades
        classes = np.full(len(scene.xyxy), UNKNOWN)
    else:
        classes = green_or_unknown(scene.image, scene.xyxy)
    return replace(scene, classes=classes)


def main(data: Path, work: Path) -> None:
    teacher, aerial = Teacher(work), data / "aerial"
    for name, patterns in PICTURES.items():
        write_scenes(
            work / f"graded-{name}", unlabelled(teacher, aerial, work, patterns), gsd_m=0.1, credit=UNLABELLED
        )
    description = read_folder(work / "huoditang-train").description
    credit = f"{description.credit} The other crowns are model-labelled."
    write_scenes(work / "graded-huoditang", huoditang(teacher, work), gsd_m=description.gsd_m, credit=credit)
    for name in (
        *(
            f"{each}-{part}"
            for each in ("larch", "campo-grande", "neon-sites", "oil-palm")
            for part in ("train", "val")
        ),
        *("yellowstone", "treeless", "parks", "woodlands"),
    ):
        description = read_folder(work / name).description.model_dump()
        write_scenes(
            work / f"graded-{name}", (graded(name, each) for each in read_scenes(work / name)), **description
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
