"""Draws open woodland from real crowns: python aerial_woodlands.py DATA WORK

The real training sets have little dry or rocky ground, and few long shadows. The crowns are the NEON alive
and dead crops, without the sites of the NEON benchmark's plots.
"""

import csv
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from aerial_parks import LEAST_VISIBLE, SIDE_PX, blend, colour, noise, surface, write_scenes

from edge.arrays import Floats, Image
from training.datasets import read_picture

CREDIT = (
    "Synthetic: crown crops of github.com/weecology/DeepTreeAttention (MIT; imagery from NSF NEON; "
    "labelled by the Weecology authors), without the sites OSBS, SJER, SOAP and TEAK, on drawn ground. "
    "Boxed by construction."
)
BENCHMARK_SITES = {"OSBS", "SJER", "SOAP", "TEAK"}
SCENES = 1200
GSD_M = 0.1
# Crops from whole tiles, whose names start with a year, have about this share of ground on each side.
TILE_CROP_MARGIN = 0.12
SMALLEST_SOURCE_PX = 22
# Enlarged further, a crop is only a blur.
LARGEST_ENLARGEMENT = 1.7
# Room around the scene, so that crowns and shadows may overhang it.
BORDER_PX = 200


def read_crowns(folder: Path) -> list[list[Image]]:
    """For each site, smallest first."""
    sites = defaultdict(list)
    for row in csv.DictReader((folder / "index.csv").read_text().splitlines()):
        if row["split"] == "train" and row["site"] not in BENCHMARK_SITES:
            crop = read_picture(folder / row["path"])
            if row["source_image"][0].isdigit():
                rows, columns = (round(side * TILE_CROP_MARGIN) for side in crop.shape[:2])
                crop = crop[rows:-rows, columns:-columns]
            if min(crop.shape[:2]) >= max(SMALLEST_SOURCE_PX, 0.65 * max(crop.shape[:2])):
                sites[row["site"]].append(crop)
    return [sorted(crops, key=len) for crops in sites.values()]


def ground(random: np.random.Generator) -> Floats:
    """Patches of dry grass, soil, rock and meadow, with stones, low scrub and fallen stems."""
    shape, between = (SIDE_PX, SIDE_PX), random.uniform

    def cover() -> Floats:
        kinds = [
            colour(between(25, 55), between(0.15, 0.45), between(140, 235)),
            colour(between(15, 40), between(0.15, 0.45), between(90, 190)),
            colour(between(0, 60), between(0.02, 0.18), between(150, 245)),
            colour(between(55, 100), between(0.2, 0.55), between(90, 190)),
        ]
        plain = surface(random, kinds[random.choice(4, p=[0.35, 0.2, 0.25, 0.2])], between(0.01, 0.035))
        grain = noise(random, shape, between(1, 3)) + noise(random, shape, between(3, 12))
        return np.asarray(plain * (1 + between(0, 0.09) * grain)[..., None])

    def patches(grain_px: float, level: float, softness: float) -> Floats:
        relief = noise(random, shape, grain_px) + 0.35 * noise(random, shape, grain_px / 5)
        return ((relief + 0.2 * noise(random, shape, 2.5) - level) / softness).clip(0, 1)

    scene = cover()
    for _ in range(random.integers(3)):
        scene = blend(scene, cover(), patches(between(25, 150), between(-0.3, 1), between(0.2, 2)))
    scrub = surface(
        random, colour(between(40, 110), between(0.15, 0.45), between(80, 160)), between(0.05, 0.15)
    )
    scene = blend(scene, scrub, patches(between(5, 30), between(1, 3.5), between(0.3, 1.2)))
    stones = patches(between(6, 24), between(1.6, 3.5), 0.15)
    scene = blend(scene, scene * 0.45, np.roll(stones, random.integers(-3, 4, 2), (0, 1)))
    scene = blend(scene, surface(random, colour(30, between(0, 0.15), between(130, 240)), 0.07), stones)
    for _ in range(random.integers(8)):
        end = random.uniform(0, SIDE_PX, 2)
        ends = np.array([end, end + random.normal(0, 45, 2)]).astype(int).tolist()
        cv2.line(scene, ends[0], ends[1], (between(90, 240),) * 3, int(random.integers(1, 5)))
    return scene


def crown(random: np.random.Generator, source: Image, side: int, sun: Floats) -> tuple[Floats, Floats]:
    """Turned so that its bright side is nearest the sun, with a ragged outline."""
    turns = [np.rot90(each, quarter) for each in (source, source[::-1]) for quarter in range(4)]

    def lit(turn: Image) -> float:
        rows, columns = turn.shape[0] // 2, turn.shape[1] // 2
        across = turn[:, -columns:, 1].mean() - turn[:, :columns, 1].mean()
        return float(sun @ [across, turn[-rows:, :, 1].mean() - turn[:rows, :, 1].mean()])

    source = np.ascontiguousarray(max(turns, key=lit))
    factor = side / max(source.shape[:2])
    method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    leaves = cv2.resize(source, None, fx=factor, fy=factor, interpolation=method).astype(np.float32)
    x, y = np.meshgrid(*(np.linspace(-1, 1, length, dtype=np.float32) for length in leaves.shape[1::-1]))
    ragged = random.uniform(0.05, 0.2) * noise(random, x.shape, side / 5)
    ragged += random.uniform(0.03, 0.16) * noise(random, x.shape, random.uniform(2, 6))
    mask = ((0.95 - np.hypot(x, y) + ragged) * side / random.uniform(3, 9)).clip(0, 1)
    mask *= 1 - (noise(random, x.shape, random.uniform(2, 6)) - random.uniform(0.3, 3)).clip(0, 0.8)
    return leaves * np.exp(random.uniform(0, 0.45) * (x * sun[0] + y * sun[1]))[..., None], mask


def under(canvas: Floats, centre: Floats, shape: tuple[int, ...]) -> Floats:
    left, top = (centre + BORDER_PX - np.array(shape[1::-1]) / 2).astype(int)
    return canvas[top : top + shape[0], left : left + shape[1]]


def cast_shadow(shadow: Floats, mask: Floats, centre: Floats, throw: Floats, taper: float) -> None:
    """The crown's outline, swept away from the sun. A conifer's narrows to a point."""
    for along in np.linspace(0.15, 1, 8):
        size = 1 - taper * along**1.5
        outline = cv2.resize(mask, None, fx=size, fy=size)
        at = centre + throw * along
        if np.abs(at - SIDE_PX / 2).max() < (SIDE_PX + len(mask)) / 2:
            part = under(shadow, at, outline.shape)
            np.maximum(part, outline[: part.shape[0], : part.shape[1]], out=part)


def draw(random: np.random.Generator, sites: list[list[Image]]) -> tuple[Image, list[Floats]]:
    between, shape = random.uniform, (SIDE_PX, SIDE_PX)
    chances = np.sqrt([len(crops) for crops in sites])
    chosen = random.choice(len(sites), 3, replace=False, p=chances / chances.sum())
    sources = [crop for site in chosen for crop in sites[site]]
    sizes = np.array([len(crop) for crop in sources])
    angle, conifers = between(0, 2 * np.pi), random.random() < 0.5
    sun = np.array([np.cos(angle), np.sin(angle)])
    usual_px = between(25, 60) if conifers else between(40, 105)
    reach, taper = (between(0.4, 2.6), 0.85) if conifers else (between(0.1, 0.8), 0.15)

    trees: list[tuple[Floats, int]] = []
    stands = noise(random, shape, between(80, 250)) > between(-1.5, 0.5)
    for _ in range(2 + int(between(0.3, 1.6) ** 2 * (SIDE_PX / usual_px) ** 2 * (1 if conifers else 0.6))):
        centre = between(0, SIDE_PX - 1, 2)
        side = int(np.clip(usual_px * random.lognormal(0, 0.4), 14, min(170, sizes.max() * 1.6)))
        has_room = all(np.hypot(*(centre - other)) > 0.36 * (side + width) for other, width in trees)
        if has_room and (stands[int(centre[1]), int(centre[0])] or random.random() < 0.2):
            trees.append((centre, side))

    inner = np.s_[BORDER_PX:-BORDER_PX, BORDER_PX:-BORDER_PX]
    lit = cv2.copyMakeBorder(ground(random), *(BORDER_PX,) * 4, cv2.BORDER_REFLECT)
    on_ground, on_crowns, foliage, on_top = (np.zeros(lit.shape[:2], np.float32) for _ in range(4))
    green = colour(between(50, 120), between(0.12, 0.45), between(80, 170))
    likeness, areas = between(0.2, 0.9), []
    for number, (centre, side) in enumerate(sorted(trees, key=lambda tree: tree[1]), start=1):
        fitting = np.flatnonzero(sizes * LARGEST_ENLARGEMENT >= side)
        nearest = min(random.choice(fitting, 3), key=lambda index: abs(sizes[index] - side))
        leaves, mask = crown(random, sources[nearest], side, sun)
        # Crops of several days and sites, brought part of the way to one light.
        leaves *= (green / leaves.mean(axis=(0, 1)).clip(1)) ** likeness * random.lognormal(0, 0.1)
        throw = -sun * side * reach * random.lognormal(0, 0.2)
        cast_shadow(on_ground, mask, centre, throw, taper)
        cast_shadow(on_crowns, mask, centre, throw * 0.4, taper)
        for canvas, value in (lit, leaves), (on_crowns, 0), (foliage, 1):
            part = under(canvas, centre, mask.shape)
            part += (value - part) * mask.reshape(*mask.shape, *[1] * (part.ndim - 2))
        under(on_top, centre, mask.shape)[mask > 0.3] = number
        areas.append((mask > 0.3).sum())

    dappled = (1 - (noise(random, shape, between(2, 5)) - between(0.6, 2.5)).clip(0, 1)) * on_ground[inner]
    shadow = dappled * (1 - foliage[inner]) + 0.7 * on_crowns[inner] * foliage[inner]
    sky = colour(between(200, 240), between(0.1, 0.6), between(10, 65))
    scene = blend(lit[inner], lit[inner] * between(0.08, 0.4) + sky, shadow)
    scene = cv2.GaussianBlur(scene, (0, 0), between(0.3, 0.6)) + noise(random, shape, 1)[..., None] * between(
        0, 4
    )

    seen = [(on_top[inner] == number).astype(np.uint8) for number in range(1, len(trees) + 1)]
    boxes = [
        cv2.boundingRect(top)
        for top, area in zip(seen, areas, strict=True)
        if top.sum() > LEAST_VISIBLE * area
    ]
    xywh = [
        np.array([x + width / 2, y + height / 2, width, height]) / SIDE_PX for x, y, width, height in boxes
    ]
    return scene.clip(0, 255).astype(np.uint8), xywh


def main(data: Path, work: Path) -> None:
    scene = partial(draw, sites=read_crowns(data / "aerial/neon-alive-dead-crops"))
    write_scenes(work / "woodlands", scene, SCENES, gsd_m=GSD_M, repeat=0.35, credit=CREDIT)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
