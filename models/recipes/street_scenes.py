"""Plants cut-out trees on real streets, in leaf, discoloured, thinned and bare:  street_scenes.py DATA WORK

WORK has the results of datasets.py, street_parks.py and street_health_crops.py. It gets the YOLO folders
`planted`, `planted-tall` and `parks-PART`, and crops/train gets planted and recoloured trees,
and backgrounds.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from aerial_health_crops import Crop, unboxed, write
from datasets import PARK
from scenes import Scene, read_scenes, write_scenes
from street_parks import park_photos

from edge.arrays import Floats, Image
from edge.inference.detections import areas
from edge.inference.health import STREET_CROWN

PLANTED = "Trees cut out of the training park photos, and planted in the training frames of Athens."
TRIES_A_FRAME = 14
GRADE_CHANCES = {"healthy": 0.36, "damaged": 0.3, "dead": 0.34}
HORIZON = 0.6  # of a frame's height, in Athens
# A planted tree and another may hide this share of each other's box.
MOST_HIDDEN = 0.3
# A tree that changes its box by fewer grey levels cannot be seen against what is behind it.
LEAST_CONTRAST = 13
# Blue, green and red of dying leaves: straw, yellow, tan, rust, red-brown and grey-brown.
DYING = np.array(
    [(55, 105, 125), (30, 110, 135), (55, 92, 128), (40, 78, 145), (55, 78, 135), (76, 95, 118)], np.float32
)
# The share of its leaves that a thinned crown keeps, and the share that turn on a discoloured one.
THINNED, TURNED = (0.18, 0.45), (0.4, 1.3)
# Real crops are recoloured only if this share of the crown is plainly green.
LEAST_GREEN = 0.45
# Athens has unboxed trees. A patch that is greener or darker than this may be of one.
BACKGROUND_GREEN, BACKGROUND_LEVEL = 0.12, 70

random = np.random.default_rng(0)


@dataclass(frozen=True)
class Planting:
    rounds: int
    """How many times each frame is planted."""
    height: tuple[float, float]
    """Of the frame's."""
    width: tuple[float, float]
    crown: tuple[float, float]
    below_horizon: tuple[float, float]
    """These three are shares of the tree's height."""
    raised_chance: float


MIXED = Planting(6, (0.2, 1.0), (0.45, 1.1), (0.6, 0.85), (0.1, 0.3), raised_chance=0.65)
# Slender trees on long trunks, often cut by the frame's top. Without them, boxes stop short of the ground.
TALL = Planting(3, (0.3, 1.3), (0.3, 0.7), (0.45, 0.7), (0.18, 0.36), raised_chance=1)


def between(low: float, high: float) -> float:
    return float(low * (high / low) ** random.random())


def patches(shape: tuple[int, ...], share: float, across: tuple[int, ...]) -> Floats:
    """A soft mask over this share of a picture. `across` counts its blobs of each size along one side."""
    layers = (random.standard_normal((count, count), np.float32) for count in across)
    field = sum(cv2.resize(layer, shape[1::-1], interpolation=cv2.INTER_CUBIC) for layer in layers)
    mask: Floats = (3 * (np.quantile(np.asarray(field)[::3, ::3], min(share, 1)) - field) + 0.5).clip(0, 1)
    return mask


def green_leaves(pixels: Floats) -> Floats:
    blue, green, red = cv2.split(cv2.blur(pixels[..., :3], (3, 3)))
    leaves: Floats = (np.minimum(green - blue, 2 * (green - red) + 0.1 * green) / (0.12 * green + 3)).clip(
        0, 1
    )
    return leaves


def discoloured(pixels: Floats, leaves: Floats | float) -> Floats:
    first, second = DYING[random.integers(len(DYING), size=2)]
    colour = first + patches(pixels.shape, 0.5, (4, 12))[..., None] * (second - first)
    dying = pixels[..., 1:2] * colour * np.float32(between(0.9, 1.3) / 100)
    turned = (leaves * patches(pixels.shape, random.uniform(*TURNED), (3, 3, 16)))[..., None]
    result = pixels.copy()
    result[..., :3] += turned * (dying - pixels[..., :3])
    return result


def over(front: Floats, back: Floats) -> Floats:
    """Both have their colours multiplied by their opacity, which is the fourth channel."""
    both: Floats = front + (1 - front[..., 3:]) * back
    return both


class Nursery:
    def __init__(self, folder: Path, planting: Planting) -> None:
        self.planting = planting
        self._cut_outs = {
            grade: [self._read(path) for path in sorted((folder / grade).iterdir())]
            for grade in GRADE_CHANCES
        }

    @staticmethod
    def _read(path: Path) -> Floats:
        pixels = np.array(cv2.imread(path, cv2.IMREAD_UNCHANGED), np.float32)
        pixels[..., 3] /= 255
        pixels[..., :3] *= pixels[..., 3:]
        return pixels

    def _any(self, grade: str, width: int, height: int) -> Floats:
        choices = self._cut_outs[grade]
        tree = cv2.resize(
            choices[random.integers(len(choices))], (width, height), interpolation=cv2.INTER_AREA
        )
        return cv2.flip(tree, 1) if random.random() < 0.5 else tree

    def _standard(self, grade: str, width: int, height: int) -> Floats:
        """A park tree's crown reaches the ground, so it is raised on the trunk of a bare one."""
        tree, crown_px = (
            np.zeros((height, width, 4), np.float32),
            round(height * random.uniform(*self.planting.crown)),
        )
        tree[height // 3 :, width // 4 : width // 4 + width // 2] = self._any(
            "dead", width // 2, height - height // 3
        )
        tree[:crown_px] = over(self._any(grade, width, crown_px), tree[:crown_px])
        return tree

    def _thinned(self, width: int, height: int) -> Floats:
        wood, crown_px = self._any("dead", width, height), round(0.8 * height)
        leaves = self._any("healthy" if random.random() < 0.75 else "damaged", width, crown_px)
        twigs = (6 * cv2.blur(wood[:crown_px, :, 3], (width // 12 + 1,) * 2)).clip(0, 1)
        kept = patches(leaves.shape, random.uniform(*THINNED), (int(between(3, 10)), 24, 56))
        wood[:crown_px] = over(leaves * (twigs * kept)[..., None], wood[:crown_px])
        return wood

    def grow(self, grade: str, width: int, height: int) -> Floats:
        if grade == "dead":
            tree = self._any(grade, width, height)
            # Wood that has lost its bark is paler than the winter trees that were photographed.
            bleached = tree[..., 3:] * np.array([150, 165, 175], np.float32)
            tree[..., :3] += random.uniform(-0.6, 0.7, 1).clip(0) * (bleached - tree[..., :3])
            return tree
        shaped = self._standard if random.random() < self.planting.raised_chance else self._any
        if grade == "healthy" or (kind := random.random()) < 0.25:
            return shaped(grade, width, height)
        return (
            self._thinned(width, height) if kind < 0.7 else discoloured(shaped("healthy", width, height), 1)
        )


def lit(tree: Floats, street: Image) -> Floats:
    """In the street's colour cast, from sunlit to a silhouette, and at times behind a veil of glare."""
    cast = np.array(cv2.mean(street)[:3], np.float32)
    colour = tree[..., :3] * (cast / cast.mean()) ** 0.7 * between(0.55, 1.5)
    veil = random.uniform(-0.3, 0.3, 1).clip(0.02).astype(np.float32)
    colour += veil * (tree[..., 3:] * 1.3 * cast - colour)
    return cv2.GaussianBlur(np.dstack([colour, tree[..., 3]]), (0, 0), between(0.3, 0.7))


def free_place(scene: Scene, planting: Planting) -> tuple[int, int, int, int] | None:
    """A box that stands on the ground. It may reach out of the frame."""
    rows, columns = scene.image.shape[:2]
    height = rows * between(*planting.height)
    width = height * between(*planting.width)
    middle, foot = (
        random.uniform(0.03, 0.97) * columns,
        HORIZON * rows + height * between(*planting.below_horizon),
    )
    box = np.array([[middle - width / 2, foot - height, middle + width / 2, foot]])
    low, high = np.maximum(box, scene.xyxy)[:, :2], np.minimum(box, scene.xyxy)[:, 2:]
    if ((high - low).clip(0).prod(1) > MOST_HIDDEN * np.minimum(areas(box), areas(scene.xyxy))).any():
        return None
    left, top, right, bottom = box[0].round().astype(int).tolist()
    return left, top, right, bottom


def plant(scene: Scene, nursery: Nursery) -> Iterator[Crop]:
    """Adds trees to the scene, and gives their crops."""
    for attempt in range(TRIES_A_FRAME):
        if not (box := free_place(scene, nursery.planting)):
            continue
        grade = str(random.choice(list(GRADE_CHANCES), p=list(GRADE_CHANCES.values())))
        left, top, right, bottom = seen = np.clip(box, 0, scene.image.shape[1::-1] * 2)
        tree = nursery.grow(grade, box[2] - box[0], box[3] - box[1])
        tree = lit(tree[top - box[1] : bottom - box[1], left - box[0] : right - box[0]], scene.image)
        behind = scene.image[top:bottom, left:right]
        pixels = (tree[..., :3] + (1 - tree[..., 3:]) * behind).clip(0, 255).astype(np.uint8)
        crown = np.s_[: round(STREET_CROWN * len(pixels))]
        if cv2.absdiff(pixels[crown], behind[crown]).mean() < LEAST_CONTRAST:
            continue
        # Before another tree's leaves, a bare crown looks like a thin one.
        if grade == "dead" and green_leaves(np.array(behind[crown], np.float32)).mean() > LEAST_GREEN:
            grade = "damaged+dead"
        behind[:] = pixels
        scene.xyxy, scene.classes = np.vstack([scene.xyxy, seen]), np.append(scene.classes, 0)
        yield Crop(f"{scene.name}-{attempt}", pixels, grade)


def planted_streets(work: Path, planting: Planting) -> Iterator[Scene]:
    nursery = Nursery(work / "cut-outs", planting)
    for number in range(planting.rounds):
        for scene in read_scenes(work / "athens-train"):
            scene.name += f"-{number}"
            if crops := list(plant(scene, nursery)):
                if planting is MIXED:
                    write(iter(crops), {}, work / "crops/train/planted")
                yield scene


def recoloured(crops: Path) -> Iterator[Crop]:
    for path in sorted([*crops.glob("athens/healthy/*"), *crops.glob("parks/healthy/*")]):
        pixels = np.array(cv2.imread(path), np.float32)
        leaves = green_leaves(pixels)
        if leaves[: round(STREET_CROWN * len(leaves))].mean() > LEAST_GREEN:
            yield Crop(path.stem, discoloured(pixels, leaves).clip(0, 255).astype(np.uint8), "damaged")


def backgrounds(work: Path) -> Iterator[Crop]:
    """Without these, a false box on a wall, a pole or the sky would be graded as a bare tree."""
    for scene in read_scenes(work / "athens-train"):
        above_road = scene.image[: round(1.2 * HORIZON * len(scene.image))]
        for name, pixels in unboxed(above_road, scene.name, scene.xyxy, TRIES_A_FRAME, random):
            if (
                green_leaves(pixels.astype(np.float32)).mean() < BACKGROUND_GREEN
                and pixels.mean() > BACKGROUND_LEVEL
            ):
                yield Crop(name, pixels, "background")


def write_trees(folder: Path, scenes: Iterator[Scene], **description: float | str) -> None:
    write_scenes(folder, scenes, **description)
    (folder / "classes.txt").write_text("tree")


def main(data: Path, work: Path) -> None:
    write_trees(
        work / "planted", planted_streets(work, MIXED), background_weight=0.6, repeat=0.06, credit=PLANTED
    )
    write(backgrounds(work), {}, work / "crops/train/athens")
    write(recoloured(work / "crops/train"), {}, work / "crops/train/recoloured")
    write_trees(
        work / "planted-tall", planted_streets(work, TALL), background_weight=0.6, repeat=0.2, credit=PLANTED
    )
    for part in "train", "val", "test":
        photos = park_photos(data, part)
        scenes = (Scene(each.name, each.image, each.xyxy, np.zeros(len(each.xyxy), int)) for each in photos)
        write_trees(work / f"parks-{part}", scenes, background_weight=0.4, repeat=0.25, credit=PARK)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
