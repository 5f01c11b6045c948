"""Draws parks and broadleaf woods from real crowns: python aerial_parks.py WORK

The real training sets have almost no mown grass, water or hard shadow, and few large crowns in sharp focus.
The crowns come from training images only. Run datasets.py first.
"""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import tomlkit

from edge.arrays import Floats, Image
from edge.inference.detections import intersection_over_union
from training.datasets import LabelledFile, read_folder, read_picture

CREDIT = "Synthetic: larch and Campo Grande training crowns on drawn ground. Labelled by construction."
SCENES = 400
SIDE_PX = 384
GSD_M = 0.12
# Smaller cut-outs have too little texture to enlarge.
SMALLEST_SOURCE_PX = 70
# A crown with less than this share in view is undergrowth.
LEAST_VISIBLE = 0.4
NOT_LARCH = 0

Scene = Callable[[np.random.Generator], tuple[Image, list[Floats]]]


def cut_outs(files: list[LabelledFile]) -> Iterator[Image]:
    """Large, round, whole crowns of class 0 that other boxes hardly touch."""
    for file in files:
        image = read_picture(file.path)
        boxes = file.xyxy * np.array(image.shape[1::-1] * 2)
        sides = boxes[:, 2:] - boxes[:, :2]
        large = sides.min(axis=1) >= np.maximum(SMALLEST_SOURCE_PX, 0.7 * sides.max(axis=1))
        whole = ((file.xyxy > 0.01) & (file.xyxy < 0.99)).all(axis=1)
        apart = intersection_over_union(boxes, boxes).sum(axis=1) < 1.25
        for left, top, right, bottom in boxes[large & whole & apart & (file.classes == NOT_LARCH)].astype(
            int
        ):
            yield image[top:bottom, left:right].copy()


def noise(random: np.random.Generator, shape: tuple[int, ...], grain_px: float) -> Floats:
    cells = random.standard_normal([int(side / grain_px) + 2 for side in shape[:2]], np.float32)
    return cv2.resize(cells, shape[1::-1], interpolation=cv2.INTER_CUBIC)


def colour(hue_deg: float, saturation: float, value: float) -> Floats:
    return cv2.cvtColor(np.array([[[hue_deg, saturation, value]]], np.float32), cv2.COLOR_HSV2BGR).ravel()


def surface(random: np.random.Generator, bgr: Floats, roughness: float) -> Floats:
    shape = (SIDE_PX, SIDE_PX)
    light = np.sum(
        [noise(random, shape, grain) * random.uniform(0.2, 1) for grain in (1, 2.5, 9, 60)], axis=0
    )
    tint = noise(random, shape, random.uniform(6, 50))[..., None] * np.array([0.7, 0, 1], np.float32)
    return np.asarray(bgr * (1 + roughness * (light[..., None] + tint)))


def blend(below: Floats, above: Floats, mask: Floats) -> Floats:
    opacity = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.6)[..., None]
    return np.asarray(below + (above - below) * opacity)


def ground(random: np.random.Generator, grass: Floats) -> Floats:
    """Lawn, cut into islands by paving, with water and stones."""
    shape, between = (SIDE_PX, SIDE_PX), random.uniform
    scene = surface(random, grass, between(0.03, 0.1))
    if random.random() < 0.3:
        water = surface(random, colour(between(70, 220), between(0.1, 0.5), between(40, 120)), 0.03)
        scene = blend(scene, water, noise(random, shape, 250) + 0.05 * noise(random, shape, 8) > 0.3)
    if random.random() < 0.8:
        paving = surface(random, colour(between(0, 360), between(0, 0.2), between(90, 220)), 0.02)
        relief = noise(random, shape, between(40, 120))
        scene = blend(scene, paving, np.abs(relief) < between(0.15, 0.6))
    stones = noise(random, shape, between(3, 8)) + 0.6 * noise(random, shape, 60) > between(2.3, 4)
    return blend(scene, surface(random, colour(30, between(0, 0.3), between(60, 220)), 0.1), stones)


def crown(
    random: np.random.Generator, source: Image, side: int, sun: Floats, green: Floats
) -> tuple[Floats, Floats]:
    """Foliage in about this green, lit from one side, with a ragged outline."""
    size = side, max(8, round(side * random.uniform(0.8, 1)))
    inset = min(source.shape[:2]) // 10
    source = np.rot90(source[inset:-inset, inset:-inset], int(random.integers(4)))
    leaves = cv2.resize(source, size, interpolation=cv2.INTER_AREA).astype(np.float32) + 1
    leaves /= leaves.mean(axis=(0, 1))
    leaves = (leaves + leaves.mean(axis=2, keepdims=True)) / 2
    leaves *= leaves.mean(axis=2, keepdims=True) ** random.uniform(-0.5, 0.6)
    grain = noise(random, leaves.shape, random.uniform(1, 2.5))
    clumps = noise(random, leaves.shape, random.uniform(4, 10))
    x, y = np.meshgrid(*(np.linspace(-1, 1, length, dtype=np.float32) for length in size))
    radius = np.hypot(x, y)
    light = (
        random.uniform(0, 0.2) * grain + random.uniform(0, 0.2) * clumps - random.uniform(0, 0.4) * radius**2
    )
    leaves *= np.exp(light + x * sun[0] + y * sun[1])[..., None]
    gaps = noise(random, leaves.shape, random.uniform(2.5, 7)) - random.uniform(0.2, 1.8)
    leaves *= 1 - gaps.clip(0, 0.75)[..., None]
    green = green * random.lognormal(0, 0.1) * random.lognormal(0, [0.12, 0, 0.04])
    lobes = noise(random, leaves.shape, side / 5)
    mask = radius + random.uniform(0.06, 0.16) * lobes - random.uniform(0.03, 0.1) * (clumps + grain) < 0.85
    soft_px = int(random.integers(2, 5))
    return leaves / leaves.mean(axis=(0, 1)) * green, cv2.blur(mask.astype(np.float32), (soft_px, soft_px))


def placed(patch: Floats, corner: Floats) -> Floats:
    shift = np.column_stack([np.eye(2), corner.round()])
    return cv2.warpAffine(patch.astype(np.float32), shift, (SIDE_PX, SIDE_PX))


def draw(random: np.random.Generator, sources: list[Image]) -> tuple[Image, list[Floats]]:
    grass = colour(random.uniform(60, 105), random.uniform(0.3, 0.7), random.uniform(80, 175))
    green = colour(random.uniform(75, 120), random.uniform(0.25, 0.6), random.uniform(70, 160))
    # Crowns as green as the lawn and as each other, or colour alone would tell them apart.
    green += (grass - green) * min(1, random.uniform(0.2, 1.4))
    scene = ground(random, grass)
    angle = random.uniform(0, 2 * np.pi)
    sun = np.array([np.cos(angle), np.sin(angle)]) * random.uniform(0.05, 0.45)
    shade = random.uniform(0.3, 0.7) * np.array([random.uniform(1, 1.35), 1, 0.95], np.float32)
    usual_px = random.uniform(45, 120)
    is_wood = random.random() < 0.5
    wood = noise(random, scene.shape, 300) > random.uniform(-1.2, 0.2)
    if is_wood:
        scene = blend(scene, surface(random, green * random.uniform(0.3, 0.8), 0.2), wood)

    trees: list[tuple[Floats, int]] = []
    for _ in range(500 if is_wood else random.integers(2, 14)):
        centre = random.uniform(0, SIDE_PX - 1, 2)
        side = int(np.clip(usual_px * random.lognormal(0, 0.3 if is_wood else 0.5), 14, 220))
        has_room = all(np.hypot(*(centre - other)) > 0.28 * (side + width) for other, width in trees)
        if has_room and (not is_wood or wood[int(centre[1]), int(centre[0])] or random.random() < 0.01):
            trees.append((centre, side))

    on_top = np.full(scene.shape[:2], -1)
    lit, shadow, masks = scene, np.zeros(scene.shape[:2], np.float32), []
    for number, (centre, side) in enumerate(sorted(trees, key=lambda tree: tree[1])):
        leaves, mask = crown(random, sources[random.integers(len(sources))], side, sun, green)
        corner = centre - np.array(mask.shape[::-1]) / 2
        masks.append(placed(mask, corner))
        # A shadow reaches far over the ground, but only a little way over a neighbour of like height.
        reach = np.where(
            on_top < 0, placed(mask, corner - sun * side * 2), placed(mask, corner - sun * side / 4)
        )
        shadow = np.maximum(shadow, reach) * (1 - masks[-1])
        lit = lit + (placed(leaves, corner) - lit) * masks[-1][..., None]
        on_top[masks[-1] > 0.5] = number
    scene = cv2.GaussianBlur(blend(lit, lit * shade, shadow), (0, 0), random.uniform(0.3, 0.6))

    seen = [(on_top == number, mask) for number, mask in enumerate(masks)]
    # Stray leaves do not widen a box.
    solid = [(cv2.medianBlur(top.astype(np.uint8), 5), mask) for top, mask in seen]
    boxes = [cv2.boundingRect(top) for top, mask in solid if top.sum() > LEAST_VISIBLE * mask.sum()]
    xywh = [
        np.array([x + width / 2, y + height / 2, width, height]) / SIDE_PX for x, y, width, height in boxes
    ]
    return scene.clip(0, 255).astype(np.uint8), xywh


def write_scenes(folder: Path, scene: Scene, count: int, **description: float | str) -> None:
    """Each scene follows from its number, so every core can draw."""
    for part in "images", "labels":
        (folder / part).mkdir(parents=True, exist_ok=True)
    cv2.setNumThreads(0)  # its threads would not survive a fork
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(_write_scene, folder, scene), range(count), chunksize=25))
    (folder / "dataset.toml").write_text(tomlkit.dumps(description))


def _write_scene(folder: Path, scene: Scene, seed: int) -> None:
    image, boxes = scene(np.random.default_rng(seed))
    cv2.imwrite(folder / f"images/{seed}.jpg", image)
    rows = [f"0 {x:.5f} {y:.5f} {width:.5f} {height:.5f}\n" for x, y, width, height in boxes]
    (folder / f"labels/{seed}.txt").write_text("".join(rows))


def main(work: Path) -> None:
    files = read_folder(work / "larch-train").files + read_folder(work / "campo-grande-train").files
    scene = partial(draw, sources=list(cut_outs(files)))
    write_scenes(work / "parks", scene, SCENES, gsd_m=GSD_M, repeat=0.4, credit=CREDIT)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
