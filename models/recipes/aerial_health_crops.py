"""Cut the aerial health model's crops:  aerial_health_crops.py DATA WORK

DATA holds the `aerial/` data sets. WORK has the folders of aerial_labels.py, and gets crops/SOURCE/CLASS.
A crop takes its
class from aerial_health_labels.csv (model-labelled from contact sheets) where that lists it, and
otherwise from its publisher's label and the rules here.
"""

import csv
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from datasets import HUODITANG_TEST_FLIGHT, table
from scenes import HEALTHY, read_scenes

from edge.arrays import Floats, Image

# A smaller box is a sliver at a tile's edge, or too few pixels to judge.
MIN_SIDE_PX = 12
TRAINING_STANDS, VALIDATION_STAND = "B0[145]_*", "B03_*"
LARCH_CLASSES = [None, "healthy", "light_damage", "high_damage"]
# Above these, contact sheets sorted by `greenness` showed green crowns. Each camera has its own cast.
LARCH_GREEN = 0.135
NEON_GREEN = 0.04
CAMPO_GRANDE_GREEN = 0.11
HUODITANG_GREEN = 0.3
# Above this, Huoditang's dead boxes hold a thin snag among green neighbours rather than a crown.
HUODITANG_SNAG_GREEN = 0.15
HUODITANG_PATCHES_PER_FRAME = 12
PATCH_PX = (24, 80)
# Larch tiles have unboxed crowns. Patches less green than the first figure showed roads, soil and bracken;
# so did those below LARCH_GREEN whose brightness varies by less than the second.
BARE_GREEN, BARE_CONTRAST = 0.035, 24
# A green patch whose brightness varies by more than this may be an unboxed crown, and not a lawn.
LAWN_CONTRAST = 12
# A larch tile with fewer boxes may be partly labelled.
FULLY_LABELLED_BOXES = 20


@dataclass(frozen=True)
class Crop:
    name: str
    pixels: Image
    label: str | None


def model_labels(source: str, view: str = "aerial") -> dict[str, str]:
    with Path(__file__).with_name(f"{view}_health_labels.csv").open(newline="") as file:
        return {row["crop"]: row["label"] for row in csv.DictReader(file) if row["source"] == source}


def greenness(pixels: Image) -> float:
    """Excess green of the middle of a crop, as a share of its brightness."""
    rows, columns = pixels.shape[0] // 4, pixels.shape[1] // 4
    blue, green, red = cv2.mean(pixels[rows:-rows, columns:-columns])[:3]
    return (2 * green - red - blue) / (blue + green + red + 1)


def boxed(
    image: Image, stem: str, xyxy: Floats, least_px: int = MIN_SIDE_PX
) -> Iterator[tuple[int, str, Image]]:
    """Line number, name and pixels of each box that is large enough."""
    for line, (left, top, right, bottom) in enumerate(xyxy.round().clip(0).astype(int)):
        pixels = image[top:bottom, left:right]
        if min(pixels.shape[:2]) >= least_px:
            yield line, f"{stem}-{line}", pixels


def unboxed(
    image: Image, stem: str, xyxy: Floats, tries: int, rng: np.random.Generator
) -> Iterator[tuple[str, Image]]:
    """Those of some random squares that touch no box."""
    side = rng.integers(*PATCH_PX, (tries, 1))
    corner = rng.integers(0, np.array(image.shape[1::-1]) - side)
    patches = np.c_[corner, corner + side]
    touching = ((patches[:, None, :2] < xyxy[:, 2:]) & (patches[:, None, 2:] > xyxy[:, :2])).all(2)
    return ((name, pixels) for _, name, pixels in boxed(image, stem, patches[~touching.any(1)]))


def yolo_tiles(folder: Path, pattern: str = "*") -> Iterator[tuple[str, Image, list[int], Floats]]:
    for path in sorted((folder / "labels").glob(f"{pattern}.txt")):
        image = cv2.imread(str(folder / "images" / f"{path.stem}.jpg"))
        rows = np.array(path.read_text().split(), float).reshape(-1, 5)
        centre, half = rows[:, 1:3], rows[:, 3:] / 2
        xyxy = np.c_[centre - half, centre + half] * np.tile(image.shape[1::-1], 2)
        yield path.stem, image, rows[:, 0].astype(int).tolist(), xyxy


def larch_boxes(aerial: Path, stands: str) -> Iterator[Crop]:
    for stem, image, classes, xyxy in yolo_tiles(aerial / "larch-casebearer", stands):
        for line, name, pixels in boxed(image, stem, xyxy):
            yield Crop(name, pixels, LARCH_CLASSES[classes[line]])


def larch(aerial: Path) -> Iterator[Crop]:
    """Every healthy one, since they are few, and some of the rest."""
    rated = (crop for crop in larch_boxes(aerial, TRAINING_STANDS) if crop.label)
    return (crop for number, crop in enumerate(rated) if crop.label == "healthy" or number % 2)


def larch_neighbours(aerial: Path) -> Iterator[Crop]:
    """The unrated spruce, pine and birch: a source apart, or they would swamp the healthy larches."""
    for crop in larch_boxes(aerial, TRAINING_STANDS):
        if not crop.label:
            yield Crop(crop.name, crop.pixels, "healthy" if greenness(crop.pixels) > LARCH_GREEN else None)


def neon(aerial: Path) -> Iterator[Crop]:
    # Other years' photos of a benchmark plot show the same trees, and SOAP's tiles may hold SOAP_061.
    plots = [
        path.stem.rpartition("_")[0] for path in (aerial / "neon-tree-benchmark-subset/images").iterdir()
    ]
    reserved, relabelled = (*plots, "2018_SOAP_"), model_labels("neon")
    for path in sorted((aerial / "neon-alive-dead-crops/train").glob("*/*.jpg")):
        # A few names are in both folders, and the model labels are of the Dead crop.
        if path.name.startswith(reserved) or (path.parent.name == "Alive" and path.stem in relabelled):
            continue
        pixels = cv2.imread(str(path))
        if path.parent.name == "Dead":
            yield Crop(path.stem, pixels, "dead")
        elif greenness(pixels) > NEON_GREEN:
            yield Crop(path.stem, pixels, "healthy")
        else:
            yield Crop(path.stem, pixels, "healthy+light_damage+high_damage")


def campo_grande_tiles(aerial: Path, split: str = "train") -> Iterator[tuple[str, Image, Floats]]:
    folder = aerial / "campo-grande-urban-trees"
    for file in map(Path, (folder / f"splits/0/{split}.txt").read_text().split()):
        xyxy = np.array((folder / "boxes" / f"{file.stem}.txt").read_text().split(), float).reshape(-1, 4)
        yield file.stem, cv2.imread(str(folder / "images" / file)), xyxy


def campo_grande(aerial: Path) -> Iterator[Crop]:
    for stem, image, xyxy in campo_grande_tiles(aerial):
        for _, name, pixels in boxed(image, stem, xyxy):
            yield Crop(name, pixels, "healthy" if greenness(pixels) > CAMPO_GRANDE_GREEN else None)


def huoditang(aerial: Path) -> Iterator[Crop]:
    """Its boxes, and green canopy between them, so that this camera alone does not mean a sick tree."""
    rng = np.random.default_rng(0)
    flights = {row["image"]: row["flight"] for row in table(aerial / "huoditang-dead-sick/index.csv")}
    for stem, image, classes, xyxy in yolo_tiles(aerial / "huoditang-dead-sick"):
        if flights[stem] == HUODITANG_TEST_FLIGHT:
            continue
        for line, name, pixels in boxed(image, stem, xyxy):
            if classes[line]:
                yield Crop(name, pixels, "light_damage+high_damage")
            else:
                yield Crop(name, pixels, "dead" if greenness(pixels) < HUODITANG_SNAG_GREEN else None)
        for name, pixels in unboxed(image, f"{stem}-canopy", xyxy, HUODITANG_PATCHES_PER_FRAME, rng):
            yield Crop(name, pixels, "healthy" if greenness(pixels) > HUODITANG_GREEN else None)


def larch_ground(aerial: Path, stands: str = TRAINING_STANDS) -> Iterator[Crop]:
    rng = np.random.default_rng(0)
    for stem, image, _, xyxy in yolo_tiles(aerial / "larch-casebearer", stands):
        if len(xyxy) >= FULLY_LABELLED_BOXES:
            for name, pixels in unboxed(image, f"{stem}-ground", xyxy, 120, rng):
                smooth = pixels[..., 1].std() < BARE_CONTRAST
                bare = greenness(pixels) < (LARCH_GREEN if smooth else BARE_GREEN)
                yield Crop(name, pixels, "ground" if bare else None)


def neon_tile(aerial: Path, name: str) -> tuple[Image, Floats, list[str]]:
    extra = aerial / "neon-tree-benchmark-subset/extra"
    with (extra / "annotations.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["image_path"] == name]
    xyxy = np.array([[row[edge] for edge in ("xmin", "ymin", "xmax", "ymax")] for row in rows], float)
    return cv2.imread(str(extra / name)), xyxy, [row["label"] for row in rows]


def open_ground(aerial: Path) -> Iterator[Crop]:
    """Roofs, roads, soil and dry grass. A green patch may be a lawn or an unboxed bush."""
    rng = np.random.default_rng(0)
    image, xyxy, _ = neon_tile(aerial, "2019_YELL_2_541000_4977000_image_crop.jpg")
    for name, pixels in unboxed(image, "yellowstone", xyxy, 1500, rng):
        yield Crop(name, pixels, "ground")
    for stem, image, xyxy in campo_grande_tiles(aerial):
        for name, pixels in unboxed(image, f"{stem}-ground", xyxy, 12, rng):
            yield Crop(name, pixels, "ground" if greenness(pixels) < CAMPO_GRANDE_GREEN else "healthy+ground")


def green_crowns(folder: Path, ground_tries: int) -> Iterator[Crop]:
    """A graded folder's healthy crowns, and squares that touch no crown."""
    rng = np.random.default_rng(0)
    for scene in read_scenes(folder):
        for _, name, pixels in boxed(scene.image, scene.name, scene.xyxy[scene.classes == HEALTHY]):
            yield Crop(name, pixels, "healthy")
        image = scene.image if scene.ignored is None else scene.image * ~scene.ignored[..., None]
        for name, pixels in unboxed(image, f"{scene.name}-ground", scene.xyxy, ground_tries, rng):
            if pixels.any(2).mean() > 0.98:
                leafy = greenness(pixels) > NEON_GREEN and pixels[..., 1].std() > LAWN_CONTRAST
                yield Crop(name, pixels, "healthy+ground" if leafy else "ground")


def write(crops: Iterator[Crop], relabelled: dict[str, str], folder: Path) -> None:
    for crop in crops:
        if label := relabelled.get(crop.name, crop.label):
            (folder / label).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / label / f"{crop.name}.png"), crop.pixels)


def main(data: Path, work: Path) -> None:
    for source in (larch, larch_neighbours, neon, campo_grande, huoditang, larch_ground, open_ground):
        write(source(data / "aerial"), model_labels(source.__name__), work / "crops" / source.__name__)
    for name, ground_tries in (
        ("drones", 100),
        ("conifers", 30),
        ("huoditang", 0),
        ("neon-tiles", 0),
        ("oil-palm-train", 0),
        ("treeless", 15),
        ("parks", 0),
    ):
        write(green_crowns(work / f"graded-{name}", ground_tries), {}, work / "crops" / f"{name}-green")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
