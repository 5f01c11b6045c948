"""Puts old broadleaves and park furniture into real pictures: python aerial_parkland.py WORK

The real sets show both only in soft focus. In a drone's sharp picture each bough of an oak looks like a small
tree, and a lamp post like a dead one. So crowns are heaped up from small copies of one real crown and boxed
whole, and posts, fixtures and stray shadows are drawn and left unboxed.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from aerial_health_crops import Crop, boxed, write
from aerial_parks import LEAST_VISIBLE, colour, noise, tight_box
from aerial_symptoms import (
    CREDIT,
    FINE,
    GSD_M,
    LUMA,
    SIDE_PX,
    Patch,
    Random,
    backdrops,
    blob,
    radius,
    real_green_crowns,
)
from scenes import HEALTHY, Scene, write_scenes

from edge.arrays import Floats

SCENES = {"campo-grande-train": 450, "drones": 450, "treeless": 300, "neon-tiles": 100}
CROWN_PX, BOUGH_PX = (70, 260), (17, 65)
# How many times over the boughs cover the crown.
BOUGH_COVER = (1.3, 3)
BOUGH_SHAPES = 4
# Neighbours in a row stand this share of their two radii apart.
SPACING = (0.7, 1.1)
FURNITURE, FURNITURE_PX = (4, 20), (16, 64)


def old_crown(random: Random, source: Patch, side: int, sun: Floats) -> Patch:
    """Its colours are shares of their mean."""
    between, inset = random.uniform, min(source[1].shape) // 6
    pixels = source[0][inset:-inset, inset:-inset] + 1
    pixels = pixels / pixels.mean((0, 1))
    pixels = (pixels + (pixels @ LUMA)[..., None]) / 2 * (pixels @ LUMA)[..., None] ** between(-0.2, 0.5)
    usual, softness = min(np.exp(between(*np.log(BOUGH_PX))), side / 2.5), between(0.15, 0.5)
    shape = (2 * round(usual),) * 2
    layers, falloff = [], between(0.4, 2.4)
    for _ in range(BOUGH_SHAPES):
        # A bough is lit at its top, and shades what lies around it.
        rim = (radius(shape) + 0.13 * noise(random, shape, usual / 2.5)).clip(0)
        lit = cv2.resize(pixels, shape) * np.exp(-falloff * rim**3)[..., None]
        layers.append(np.dstack([lit, blob(random, shape, softness, between(0.1, 0.25))]))
    count = round(between(*BOUGH_COVER) * (side / usual) ** 2)
    angle, reach = between(0, 2 * np.pi, count), np.sqrt(np.sort(random.random(count))[::-1])
    limbs = sum(between(0, 0.4 / n) * np.cos(n * angle + between(0, 7)) for n in (2, 3, 5, 7))
    places = (
        np.column_stack([np.cos(angle), np.sin(angle)]) * (reach * (1 + limbs) / (1 + limbs.max()))[:, None]
    )

    whole = np.zeros((side, side, 4), np.float32)
    whole[..., :3] = cv2.resize(pixels, (side, side)) * between(0.15, 0.55)
    dome, patchy = between(0, 0.35), between(0.05, 0.25)
    for place in places:
        size = int(np.clip(usual * random.lognormal(0, 0.3), 6, side / 2))
        bough = np.rot90(layers[random.integers(BOUGH_SHAPES)], random.integers(4))
        bough = cv2.resize(bough, (size, size))
        left, top = ((side - size) / 2 * (1 + place)).astype(int)
        under, opacity = whole[top : top + size, left : left + size], bough[..., 3:]
        light = np.exp(place @ sun - dome * place @ place + random.normal(0, patchy))
        under[..., :3] += (bough[..., :3] * light - under[..., :3]) * opacity
        under[..., 3:] = np.maximum(under[..., 3:], opacity)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(usual * between(0.3, 1)) | 1,) * 2)
    opacity = cv2.morphologyEx(whole[..., 3].copy(), cv2.MORPH_CLOSE, disc)
    opacity = (2.5 * opacity - 0.3 + 0.3 * noise(random, opacity.shape, 2) * (opacity > 0.1)).clip(0, 1)
    leaves = (
        whole[..., :3] * np.exp(between(0, 0.17) * noise(random, opacity.shape, between(1, 2.5)))[..., None]
    )
    return leaves / leaves[opacity > 0.5].mean(0), opacity


def placed(patch: Floats, centre: Floats) -> Floats:
    shift = np.column_stack([np.eye(2), (centre - len(patch) / 2).round()])
    return cv2.warpAffine(patch.astype(np.float32), shift, (SIDE_PX, SIDE_PX))


def planted(scene: Scene, random: Random, foliage: list[Patch]) -> Scene:
    """A lone tree or a short row. Trees that they hide lose their boxes."""
    between, image = random.uniform, scene.image.astype(np.float32)
    toward_sun, along = (np.array([np.cos(each), np.sin(each)]) for each in between(0, 2 * np.pi, 2))
    strength, shade = between(0, 0.45), min(between(0.35, 1.1), 1)
    bright = np.percentile(image[::4, ::4] @ LUMA, 90).clip(70, 185)
    centre, usual, last = between(0.05, 0.95, 2) * SIDE_PX, between(*CROWN_PX), 0
    along *= np.sign(along @ (SIDE_PX / 2 - centre))
    on_top, areas = np.zeros(image.shape[:2], int), []
    for number in range(1, random.integers(2, 5)):
        side = int(np.clip(usual * random.lognormal(0, 0.25), *CROWN_PX))
        centre = centre + along * (last and between(*SPACING) * (last + side) / 2)
        leaves, mask = old_crown(random, foliage[random.integers(len(foliage))], side, strength * toward_sun)
        green = colour(between(62, 115), between(0.15, 0.6), bright * between(0.4, 0.9))
        shadow = placed(mask, centre - toward_sun * side * strength) * (on_top == 0)
        image *= 1 - (1 - shade) * cv2.blur(shadow, (3, 3))[..., None]
        opacity, last = placed(mask, centre), side
        image += (placed(leaves * green, centre) - image) * opacity[..., None]
        on_top[opacity > 0.5] = number
        areas.append((mask > 0.5).sum())

    hidden = np.array(
        [(on_top[y0:y1, x0:x1] > 0).mean() for x0, y0, x1, y1 in scene.xyxy.round().astype(int)]
    )
    scene.ignored &= on_top == 0
    boxes = []
    for number, area in enumerate(areas, start=1):
        if (seen := on_top == number).sum() > LEAST_VISIBLE / 2 * area:
            boxes.append(tight_box(seen))
    kept = hidden < 1 - LEAST_VISIBLE
    scene.xyxy = np.vstack([scene.xyxy[kept], *boxes])
    scene.classes = np.r_[scene.classes[kept], np.full(len(boxes), HEALTHY)]
    scene.image = image.clip(0, 255).astype(np.uint8)
    return scene


def furniture(random: Random, side: int) -> Patch:
    """A post with its head, or a few slabs and discs."""
    between, size = random.uniform, side * FINE
    layer, is_post = np.zeros((size, size, 4), np.float32), random.random() < 0.4
    layer[..., :3] = paint = colour(between(0, 360), between(0, 0.15), between(60, 255))
    centre, angle, reach = np.full(2, size / 2), between(0, 360), size / 5
    if is_post:
        lean = 0.35 * size * np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
        ends = ((centre + way * lean).astype(int).tolist() for way in (-1, 1))
        cv2.line(layer, *ends, [*paint.tolist(), 1], int(random.integers(2, 2 * FINE)))
        centre, reach = centre + lean, size / 14
    for _ in range(random.integers(1, 6)):
        if random.random() < 0.4:
            paint = colour(between(-170, 60) % 360, between(0, 0.85) ** 2, between(25, 255))
        shape = (centre + random.normal(0, reach / 2, 2)).tolist(), between(0.3, 2.2, 2) * reach, angle
        fill = [*(paint * between(0.7, 1.1)).tolist(), 1]
        if random.random() < 0.3:
            cv2.ellipse(layer, shape, fill, -1)
        else:
            cv2.fillConvexPoly(layer, cv2.boxPoints(shape).astype(np.int32), fill)
    layer = cv2.resize(layer, (side, side), interpolation=cv2.INTER_AREA)
    return layer[..., :3] * (1 + between(0, 0.12) * noise(random, layer.shape, 2))[..., None], layer[..., 3]


def furnish(scene: Scene, random: Random) -> Floats:
    """Changes the scene, and gives the boxes of what it added."""
    image, shade = scene.image.astype(np.float32), random.uniform(0.3, 0.9)
    throw, boxes = random.normal(0, 0.15, 2), []
    for _ in range(random.integers(*FURNITURE)):
        side, centre = int(random.integers(*FURNITURE_PX)), random.uniform(0, SIDE_PX, 2)
        if ((centre > scene.xyxy[:, :2]) & (centre < scene.xyxy[:, 2:])).all(1).any():
            continue
        boxes.append(np.r_[centre - side / 2, centre + side / 2])
        if random.random() < 0.25:  # the shadow of a crown that is boxed elsewhere, or not at all
            image *= (
                1 - (1 - shade) * placed(blob(random, (side * 2 // 3,) * 2, 0.2, 0.25), centre)[..., None]
            )
            continue
        pixels, mask = furniture(random, side)
        image *= 1 - (1 - shade) * placed(mask, centre + throw * side)[..., None]
        opacity = placed(mask, centre)
        image += (placed(pixels, centre) - image) * opacity[..., None]
        scene.ignored &= cv2.dilate(opacity, np.ones((9, 9))) == 0
    scene.image = image.clip(0, 255).astype(np.uint8)
    return np.reshape(boxes, (-1, 4))


def parkland(work: Path) -> Iterator[Scene]:
    foliage = real_green_crowns(work)
    for scene, random in backdrops(work, SCENES):
        added = furnish(planted(scene, random, foliage), random)
        yield scene
        if not scene.name.startswith("neon"):  # there the furniture lies on foliage
            crops = (
                Crop(name, pixels, "ground") for _, name, pixels in boxed(scene.image, scene.name, added[:3])
            )
            write(crops, {}, work / "crops/parkland")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    write_scenes(folder / "parkland", parkland(folder), gsd_m=GSD_M, credit=CREDIT)
