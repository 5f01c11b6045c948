"""Puts sick crowns, and things that only look sick, into every canopy: python aerial_symptoms.py DATA WORK

Real sick crowns come from three cameras, and a network would learn the cameras. So each scene is a real
picture in which some crowns are browned, greyed or stripped bare, and real dead crowns are pasted. The same
brushes also paint crowns in other greens, and bare patches, mulch and rocks on the ground, so that their
marks mean nothing. Open ground gets saplings, palms and wide broadleaves, which the real sets lack.
"""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from aerial_health_crops import Crop, boxed, greenness, write
from aerial_parks import colour, noise
from aerial_woodlands import BENCHMARK_SITES
from scenes import CLASSES, DEAD, HEALTHY, HIGH_DAMAGE, UNKNOWN, Scene, read_scenes, write_scenes

from edge.arrays import Floats, Image
from edge.inference.detections import areas
from training.datasets import read_folder, read_picture
from training.detector.augment import CropSampler
from training.detector.data import load_examples
from training.detector.settings import Settings

CREDIT = (
    "Synthetic: the other training sets, with crowns recoloured, drawn and pasted. Labelled by construction."
)
SIDE_PX, GSD_M = 384, 0.1
# Room around a scene, so that anything may overhang it.
BORDER_PX = 320
# How many scenes each set gives.
SCENES = {
    "drones": 1300,
    "conifers": 400,
    "campo-grande-train": 500,
    "huoditang": 600,
    "larch-train": 500,
    "neon-tiles": 300,
    "neon-sites-train": 150,
    "yellowstone": 200,
    "oil-palm-train": 100,
    "treeless": 250,
}
# Thin branches are drawn this many times too large, and shrunk.
FINE = 3
# A real crown this wide has detail enough for a lobe of any wider one.
LOBE_PX = 85
# Ground whose brightness varies by less than this is lawn, soil or paving.
OPEN_GROUND_CONTRAST = 22
LUMA = np.array([0.114, 0.587, 0.299], np.float32)

Patch = tuple[Floats, Floats]
"""Colours, and their opacity."""
Random = np.random.Generator


def radius(shape: tuple[int, ...]) -> Floats:
    """1 on the ellipse that touches the edges."""
    return np.hypot(*np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in shape[1::-1])))


def blob(random: Random, shape: tuple[int, ...], softness: float = 0.15, ragged: float = 0.12) -> Floats:
    edge = ragged * noise(random, shape, max(shape[:2]) / 4) + ragged / 2 * noise(random, shape, 3)
    return ((0.9 - radius(shape) + edge) / softness).clip(0, 1)


def outline(random: Random, pixels: Floats) -> Floats:
    """The crown in a box with a margin, by GrabCut."""
    small = cv2.resize(pixels, (32, 32), interpolation=cv2.INTER_AREA).clip(0, 255).astype(np.uint8)
    kinds = np.uint8([cv2.GC_FGD, cv2.GC_PR_FGD, cv2.GC_PR_BGD, cv2.GC_BGD])
    marks = kinds[np.digitize(radius(small.shape), [0.5, 0.8, 0.98])]
    cv2.grabCut(small, marks, None, np.zeros((1, 65)), np.zeros((1, 65)), 1, cv2.GC_INIT_WITH_MASK)
    soft = cv2.resize(cv2.blur((marks & 1).astype(np.float32), (3, 3)), pixels.shape[1::-1])
    return ((soft - 0.5 + 0.12 * noise(random, soft.shape, 2.5) * (soft > 0.1)) * 3 + 0.5).clip(0, 1)


def tinted(random: Random, pixels: Floats, bgr: Floats, gain: float) -> Floats:
    """The same light and shade in another colour. Deep shade has little colour in any crown."""
    light = (pixels @ LUMA)[..., None]
    lit = (light / (np.percentile(light, 70) + 1)).clip(0, 1) ** 0.7
    tint = (
        bgr / (bgr @ LUMA) * (1 + 0.04 * noise(random, pixels.shape, 5)[..., None] * np.float32([-1, 0, 1]))
    )
    return pixels + (light * tint * gain - pixels) * lit


def branches(random: Random, side: int) -> Floats:
    """The opacity of a bare broadleaf or conifer, from above or leaning away from the camera."""
    size, between = side * FINE, random.uniform
    canvas = np.zeros((size, size), np.uint8)
    limb_px, twiggy = between(0.7, 1.6) * FINE * (side / 40) ** 0.5, between(0.35, 0.95)

    def grow(start: complex, angle: float, length: float, width: float, depth: int) -> None:
        for _ in range(2):
            angle += random.normal(0, 0.22)
            end = start + length / 2 * np.exp(1j * angle)
            ends = [(round(each.real), round(each.imag)) for each in (start, end)]
            cv2.line(canvas, *ends, 255 if width > 1 else int(110 + 145 * width), max(round(width), 1))
            start = end
            if depth and random.random() < twiggy:
                grow(
                    start,
                    angle + random.choice([-1, 1]) * between(0.4, 1),
                    length * 0.6,
                    width * 0.6,
                    depth - 1,
                )
        if depth:
            grow(start, angle, length * 0.6, width * 0.65, depth - 1)

    middle, lean, kind = size / 2 * (1 + 1j), between(0, 2 * np.pi), random.random()
    if kind < 0.4:
        for _ in range(random.integers(5, 11)):
            grow(middle, between(0, 2 * np.pi), size * between(0.13, 0.24), limb_px, 2 + (side > 30))
    elif kind < 0.7:
        for _ in range(random.integers(3, 7)):
            foot = middle - 0.4 * size * np.exp(1j * lean)
            grow(foot, lean + random.normal(0, 0.4), size * between(0.25, 0.4), limb_px, 3)
    else:
        stem = between(0.05, 0.48) * size * np.exp(1j * lean)
        cv2.line(
            canvas,
            *((round(each.real), round(each.imag)) for each in (middle - stem, middle + stem)),
            255,
            round(limb_px) + 1,
        )
        for along in between(-0.6, 1, random.integers(18, 50)):
            reach = (size * 0.5 - 0.5 * abs(stem)) * (1.15 - along) / 2.6
            grow(middle + along * stem, between(0, 2 * np.pi), reach, limb_px * 0.5, 1)
    fine = cv2.resize(canvas, (side, side), interpolation=cv2.INTER_AREA) / np.float32(255)
    haze = cv2.GaussianBlur(fine, (0, 0), 1 + side / 30) * between(0, 1.3)
    return (fine * between(0.7, 1.2) + haze * (1 + 0.5 * noise(random, fine.shape, 1.5))).clip(0, 1)


def fronds(random: Random, side: int, green: Floats) -> Patch:
    """A palm or a cycad from above."""
    size = side * FINE
    shade, count = np.zeros((size, size), np.uint8), random.integers(10, 30)
    for turn in range(count):
        angle, length = (
            turn * 2.4 + random.normal(0, 0.15),
            size / 4 * random.uniform(0.75, 1) * (1 - 0.4 * turn / count),
        )
        centre = size / 2 + length * np.array([np.cos(angle), np.sin(angle)])
        axes = 2 * length, size * random.uniform(0.05, 0.11)
        cv2.ellipse(
            shade,
            (centre.tolist(), axes, np.degrees(angle)),
            int(random.uniform(70, 150) + 70 * turn / count),
            -1,
        )
    light, mask = (
        cv2.resize(each.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
        for each in (shade / 140, shade > 0)
    )
    light = light / mask.clip(0.05) * (1 + 0.12 * noise(random, mask.shape, 1.3))
    return light[..., None] * green, mask


def broadleaf(random: Random, source: Patch, side: int) -> Patch:
    """A real crown at another size. A wide one has several lobes of the same tree, as old oaks do."""
    lobe = side if side < 1.5 * len(source[1]) else round(side * random.uniform(0.5, 0.65))
    layer = cv2.resize(np.dstack(source), (lobe, lobe), interpolation=cv2.INTER_AREA)
    whole = np.zeros((side, side, 4), np.float32)
    whole[..., :3] = source[0][source[1] > 0.5].mean(0)
    angles = random.uniform(0, 7) + np.arange(6) * np.pi / 3
    for reach, angle in [*((random.uniform(0.6, 1), each) for each in angles if lobe < side), (0, 0)]:
        left, top = ((side - lobe) / 2 * (1 + reach * np.array([np.cos(angle), np.sin(angle)]))).astype(int)
        under, turned = whole[top : top + lobe, left : left + lobe], np.rot90(layer, random.integers(4))
        under[..., :3] += (turned[..., :3] - under[..., :3]) * turned[..., 3:]
        under[..., 3] = np.maximum(under[..., 3], turned[..., 3])
    return whole[..., :3], whole[..., 3]


def real_green_crowns(work: Path) -> list[Patch]:
    """Whole, round, well-lit ones."""
    random, patches = np.random.default_rng(0), []
    for name, pattern in ("drones", "*"), ("campo-grande-train", "*"), ("larch-train", "*0.jpg"):
        for scene in read_scenes(work / f"graded-{name}", pattern):
            boxes = scene.xyxy[scene.classes == HEALTHY]
            for left, top, right, bottom in boxes[np.argsort(-areas(boxes))[:6]].astype(int):
                pixels = scene.image[top:bottom, left:right].astype(np.float32)
                whole = min(left, top, scene.image.shape[1] - right, len(scene.image) - bottom) > 2
                if whole and min(pixels.shape[:2]) > max(40, 0.7 * max(pixels.shape)) and pixels.mean() > 50:
                    patches.append((pixels, outline(random, pixels)))
    return patches


def real_sick_crowns(data: Path, work: Path) -> dict[int, list[Patch]]:
    """What is not green in the middle of each one's box, by grade."""
    found: dict[int, list[Image]] = {DEAD: [], HIGH_DAMAGE: []}
    for name, pattern in ("graded-huoditang", "*"), ("graded-larch-train", "*0.jpg"):
        for scene in read_scenes(work / name, pattern):
            for (left, top, right, bottom), grade in zip(scene.xyxy.astype(int), scene.classes, strict=True):
                if grade in found and min(right - left, bottom - top) >= (40 if "larch" in name else 16):
                    found[grade].append(scene.image[top:bottom, left:right])
    neon = data / "aerial/neon-alive-dead-crops"
    for row in csv.DictReader((neon / "index.csv").read_text().splitlines()):
        if (row["split"], row["label"]) == ("train", "Dead") and row["site"] not in BENCHMARK_SITES:
            crop = read_picture(neon / row["path"])
            _, green, red = cv2.mean(crop, (radius(crop.shape) < 0.5).astype(np.uint8))[:3]
            found[HIGH_DAMAGE if red > 1.1 * green else DEAD].append(crop)

    patches: dict[int, list[Patch]] = {grade: [] for grade in found}
    for grade, crops in found.items():
        for crop in crops:
            pixels = crop.astype(np.float32)
            blue, green, red = cv2.split(cv2.GaussianBlur(pixels, (0, 0), 0.7))
            sick = ((0.15 - (2 * green - red - blue) / (blue + green + red + 1)) / 0.09).clip(0, 1)
            light = pixels @ LUMA
            lit = (light / np.percentile(light, 75) * 2 - 0.7).clip(0.25, 1)
            opacity = sick * lit * ((1.05 - radius(crop.shape)) / 0.25).clip(0, 1)
            if opacity.mean() > 0.15:
                patches[grade].append((pixels / np.percentile(light, 85), opacity))
    return patches


class Painter:
    """One scene. Each public method makes one change, and keeps the boxes true."""

    def __init__(
        self, random: Random, scene: Scene, sick: dict[int, list[Patch]], foliage: list[Patch]
    ) -> None:
        self._random, self._scene, self._sick, self._foliage = random, scene, sick, foliage
        self._canvas = cv2.copyMakeBorder(scene.image, *[BORDER_PX] * 4, cv2.BORDER_REFLECT).astype(
            np.float32
        )
        self._untouched = list(
            random.permutation(np.flatnonzero((scene.classes == HEALTHY) | (scene.classes == UNKNOWN)))
        )
        self._bright = float(np.percentile(scene.image[::4, ::4] @ LUMA, 90).clip(70, 185))
        angle = random.uniform(0, 2 * np.pi)
        self._sun = np.array([np.cos(angle), np.sin(angle)])
        self._shade, self._throw = min(random.uniform(0.3, 1.1), 0.95), random.uniform(0.1, 0.6)
        self._added: list[Floats] = []
        self.painted: list[tuple[Floats, str]] = []
        """The box and class of each change, for the health network."""

    def finished(self) -> Scene:
        self._scene.image = (
            self._canvas[BORDER_PX:-BORDER_PX, BORDER_PX:-BORDER_PX].clip(0, 255).astype(np.uint8)
        )
        return self._scene

    def recolour(self, grade: int) -> None:
        random, between = self._random, self._random.uniform
        if (taken := self._take_crown()) is None:
            return
        number, pixels = taken
        mask, gain = outline(random, pixels), between(0.85, 1.35)
        if grade == HEALTHY:
            bgr = colour(between(62, 150), between(0.22, 0.7), 200)
            gain = between(0.7, 1.35)
        elif grade == HIGH_DAMAGE:
            hue = between(5, 46)
            bgr = colour(hue, between(0.22, 0.62), 200)
            patchy = between(0.7, 1.2) + between(0, 0.35) * noise(
                random, mask.shape, len(mask) / between(3, 10)
            )
            mask = mask * patchy.clip(0.2, 1)
        else:
            bgr, gain = self._bark(), between(1, 1.5)
        changed = tinted(random, pixels, bgr, gain)
        if grade == DEAD or (grade == HIGH_DAMAGE and random.random() < 0.4):
            twigs = cv2.resize(branches(random, min(max(mask.shape), 90)), mask.shape[::-1])[..., None]
            changed = changed * (between(0.45, 0.85) + twigs * between(0.2, 0.7))
        pixels += (changed - pixels) * mask[..., None]
        self._regrade(number, grade)

    def strip(self) -> None:
        """A crown gives way to what stands beside it, in shade, and to bare branches."""
        if (taken := self._take_crown()) is None:
            return
        number, pixels = taken
        box, random = self._scene.xyxy[number], self._random
        beside = self._window((box[:2] + box[2:]) / 2 + self._sun * max(pixels.shape) * 0.9, pixels.shape)
        pixels += (beside * random.uniform(0.4, 0.95) - pixels) * outline(random, pixels)[..., None]
        self._paste_bare((box[:2] + box[2:]) / 2, int(max(box[2:] - box[:2])), box[2:] - box[:2])
        self._regrade(number, DEAD)

    def add_snag(self) -> None:
        side = self._side(15, 75)
        if (centre := self._place(side, on_ground=self._random.random() < 0.15)) is not None:
            self._note(centre, self._paste_bare(centre, side), DEAD)

    def add_real(self, grade: int) -> None:
        random = self._random
        pixels, mask = self._sick[grade][random.integers(len(self._sick[grade]))]
        side = int(np.clip(max(mask.shape) * random.lognormal(-0.15, 0.35), 17, 130))
        if (centre := self._place(side, on_ground=random.random() < 0.15)) is None:
            return
        factor, turns = side / max(mask.shape), int(random.integers(4))
        pixels, mask = (
            np.rot90(cv2.resize(each, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA), turns)
            for each in (pixels, mask)
        )
        self._paste(centre, (pixels * self._bright * random.uniform(0.75, 1.25), mask), shadow=0.6)
        self._note(centre, mask, grade)

    def plant(self, kind: str, usual_px: float) -> None:
        random, between = self._random, self._random.uniform
        side = int(np.clip(usual_px * random.lognormal(0, 0.2), 12, 280))
        if (centre := self._place(side, on_ground=True)) is None:
            return
        green = colour(between(65, 125), between(0.25, 0.6), self._bright * between(0.45, 0.9))
        if side < 60 and random.random() < 0.35:
            self._soil(centre + random.normal(0, side / 8, 2), int(side * between(0.8, 1.7)))
        if kind == "palm":
            patch = fronds(random, side, green)
        else:
            fitting = [each for each in self._foliage if len(each[1]) > min(side / 1.5, LOBE_PX)]
            pixels, mask = broadleaf(random, fitting[random.integers(len(fitting))], side)
            patch = pixels * (green / pixels[mask > 0.5].mean(0)) ** between(0.2, 0.9), mask
        self._paste(centre, patch, shadow=1)
        self._note(centre, patch[1], HEALTHY)

    def add_soil(self) -> None:
        side = self._side(10, 90)
        if (centre := self._place(side, on_ground=True)) is not None:
            self._soil(centre, side)
            self.painted.append((np.r_[centre - side / 2, centre + side / 2], "ground"))

    def add_rocks(self) -> None:
        random, side = self._random, self._side(10, 60)
        if (centre := self._place(side, on_ground=True)) is None:
            return
        self.painted.append((np.r_[centre - side / 2, centre + side / 2], "ground"))
        for _ in range(random.integers(1, 6)):
            shape = tuple((side * random.uniform(0.3, 0.9, 2)).astype(int) + 4)
            facets = np.round(noise(random, shape, side / 3) * 1.5) * 0.1 + 0.05 * noise(random, shape, 1.5)
            stone = self._bark() / 200 * self._bright * random.uniform(0.6, 1.3) * (1 + facets[..., None])
            self._paste(
                centre + random.normal(0, side / 5, 2),
                (stone, blob(random, shape, 0.08)),
                shadow=1,
                height=0.25,
            )

    def _bark(self) -> Floats:
        between = self._random.uniform
        if self._random.random() < 0.3:
            return colour(between(220, 320), between(0.02, 0.18), 200)
        return colour(between(10, 50), between(0.02, 0.22), 200)

    def _side(self, least: int, most: int) -> int:
        return int(np.exp(self._random.uniform(np.log(least), np.log(most))))

    def _window(self, centre: Floats, shape: tuple[int, ...]) -> Floats:
        corner = (centre + BORDER_PX - np.array(shape[1::-1]) / 2).round().astype(int)
        left, top = corner.clip(0, len(self._canvas) - np.array(shape[1::-1]))
        return self._canvas[top : top + shape[0], left : left + shape[1]]

    def _take_crown(self) -> tuple[int, Floats] | None:
        while self._untouched:
            number = self._untouched.pop()
            box = self._scene.xyxy[number]
            size = box[2:] - box[:2]
            if size.min() >= max(14, 0.55 * size.max()) and size.max() < 200:
                self._added.append(box)
                return number, self._window((box[:2] + box[2:]) / 2, tuple((size[::-1] * 1.15).astype(int)))
        return None

    def _place(self, side: int, on_ground: bool) -> Floats | None:
        """Clear of earlier changes and of sick crowns, and hiding little of any other."""
        scene = self._scene
        for _ in range(12):
            centre = self._random.uniform(0, SIDE_PX - 1, 2)
            box = np.r_[centre - side * 0.45, centre + side * 0.45]
            others = np.vstack([scene.xyxy, *self._added])
            shared = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(1)
            kept = np.r_[np.isin(scene.classes, [HIGH_DAMAGE, DEAD]), np.ones(len(self._added), bool)]
            smaller = np.minimum(areas(others), side**2)
            if (shared > np.where(kept | on_ground, 0.08 * smaller, 0.3 * areas(others))).any():
                continue
            under = self._window(centre, (side, side))
            if on_ground:
                known = not scene.ignored[int(centre[1]), int(centre[0])]
                if known and under[..., 1].std() < OPEN_GROUND_CONTRAST + side / 10:
                    return centre
            elif greenness(under) > 0.03 and under[..., 1].std() > 10:
                return centre
        return None

    def _paste(self, centre: Floats, patch: Patch, shadow: float, height: float = 1) -> None:
        pixels, mask = patch
        under = self._window(centre - self._sun * len(mask) * self._throw * height, mask.shape)
        under *= 1 - (shadow * (1 - self._shade) * cv2.blur(mask, (2, 2)))[..., None] * np.float32(
            [0.85, 1, 1]
        )
        under = self._window(centre, mask.shape)
        under += (pixels - under) * mask[..., None]

    def _paste_bare(self, centre: Floats, side: int, size: Floats | None = None) -> Floats:
        random = self._random
        mask = branches(random, min(side, 110))
        mask = cv2.resize(mask, (side, side) if size is None else size.astype(int).tolist())
        if size is None and random.random() < 0.6:  # a gap in the canopy
            self._window(centre, mask.shape)[:] *= (
                1 - random.uniform(0.1, 0.6) * blob(random, mask.shape, 0.5)[..., None]
            )
        if random.random() < 0.4:  # neighbours overhang it
            mask = mask * (noise(random, mask.shape, side / 3) * 2 + 2.2).clip(0, 1)
        light = 1 + 0.2 * noise(random, mask.shape, 2) + 0.15 * noise(random, mask.shape, side / 3)
        bark = self._bark() / 200 * min(self._bright * random.uniform(0.8, 1.6), 235)
        self._paste(centre, (bark * light[..., None], mask), shadow=1, height=0.6)
        return mask

    def _soil(self, centre: Floats, side: int) -> None:
        random, between = self._random, self._random.uniform
        pixels = self._window(centre, (side, int(side * between(0.7, 1.3))))
        soil = tinted(random, pixels, colour(between(5, 48), between(0.1, 0.45), 200), between(0.5, 1.2))
        soil *= 1 + between(0, 0.08) * noise(random, pixels.shape, 1.5)[..., None]
        pixels += (soil - pixels) * blob(random, pixels.shape, between(0.08, 0.6), between(0.02, 0.25))[
            ..., None
        ]

    def _note(self, centre: Floats, mask: Floats, grade: int) -> None:
        left, top, width, height = cv2.boundingRect((cv2.blur(mask, (3, 3)) > 0.2).astype(np.uint8))
        corner = centre - np.array(mask.shape[::-1]) / 2 + [left, top]
        box = np.r_[corner, corner + np.array([width, height])].clip(0, SIDE_PX)
        if (box[2:] - box[:2]).min() >= 5:
            self._scene.xyxy = np.vstack([self._scene.xyxy, box])
            self._scene.classes = np.r_[self._scene.classes, grade]
            self._added.append(box)
            self.painted.append((box, CLASSES[grade]))

    def _regrade(self, number: int, grade: int) -> None:
        self._scene.classes[number] = grade
        self.painted.append((self._scene.xyxy[number], CLASSES[grade]))


def paint(painter: Painter, random: Random, crowns: int) -> Scene:
    kind, usual_px = random.choice(["palm", "broadleaf"], p=[0.35, 0.65]), np.exp(random.uniform(2.7, 4.2))
    if crowns < 12:
        for _ in range(random.integers(3)):
            painter.plant("broadleaf", random.uniform(70, 220))
        for _ in range(random.integers(14)):
            painter.plant(kind, usual_px * (1.3 if kind == "palm" else 0.85))
    for _ in range(random.integers(4)):
        painter.add_soil()
    if random.random() < 0.5:
        painter.add_rocks()
    # Beetles kill in groups.
    brown = random.poisson(min(crowns / 10, 1.2) * (4 if random.random() < 0.15 else 1))
    for grade, count in (
        (HIGH_DAMAGE, brown),
        (HEALTHY, random.poisson(min(crowns / 5, 2.5))),
        (DEAD, random.poisson(0.35)),
    ):
        for _ in range(count):
            painter.recolour(grade)
    for _ in range(random.poisson(0.45)):
        painter.strip()
    for _ in range(random.poisson(1.1)):
        painter.add_snag()
    for grade, usual in (DEAD, 1.1), (HIGH_DAMAGE, 0.5):
        for _ in range(random.poisson(usual)):
            painter.add_real(grade)
    return painter.finished()


def painted_crops(scene: Scene, painter: Painter) -> Iterator[Crop]:
    xyxy = np.reshape([box for box, _ in painter.painted], (-1, 4))
    for line, name, pixels in boxed(scene.image, scene.name, xyxy):
        yield Crop(name, pixels, painter.painted[line][1])


def painted_scenes(data: Path, work: Path, share: float = 1) -> Iterator[Scene]:
    settings = Settings(gsd_m=GSD_M, crop_px=SIDE_PX, scale=1.3, colour=0, mosaic=0, mixup=0)
    sick = real_sick_crowns(data, work)
    foliage = real_green_crowns(work)
    for name, count in SCENES.items():
        sampler = CropSampler(
            load_examples(read_folder(work / f"graded-{name}"), settings, CLASSES), settings
        )
        for number in range(round(count * share)):
            random = np.random.default_rng([number, len(name), count])
            crop = sampler.draw(random)
            # The grey corners of a turned crop are no place for a tree.
            corners = (crop.image == 128).all(2)
            ignored = (crop.background_weight == 0) | corners
            crop.image[corners] = 120  # a JPEG that ends in mid grey is taken for one that was cut off
            scene = Scene(f"{name}-{number}", crop.image, crop.xyxy, crop.classes, ignored)
            painter = Painter(random, scene, sick, foliage)
            yield paint(painter, random, len(crop.xyxy))
            if name != "neon-sites-train":  # its colours are not true
                write(painted_crops(scene, painter), {}, work / "crops/symptoms")


if __name__ == "__main__":
    data_folder, work_folder = map(Path, sys.argv[1:])
    write_scenes(
        work_folder / "symptoms", painted_scenes(data_folder, work_folder), gsd_m=GSD_M, credit=CREDIT
    )
