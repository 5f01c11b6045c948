"""Turns the public data sets into YOLO folders: python datasets.py DATA WORK"""

import csv
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

import PIL.Image
import tomlkit

LARCH = (
    "Swedish Forest Agency (2021), Forest Damages - Larch Casebearer 1.0, National Forest Data Lab. "
    "Community Data License Agreement, Permissive. Labelled by the Agency's project."
)
CAMPO_GRANDE = (
    "Zamboni et al. (2021), Remote Sensing 13(13):2482, split 0; imagery from Campo Grande city hall. "
    "No licence stated. Labelled by the paper's authors."
)
YELLOWSTONE = (
    "Sample tile of github.com/weecology/DeepForest (MIT); imagery from NSF NEON. "
    "Labels as published by the DeepForest project."
)
NEON = "NeonTreeEvaluation (Weinstein et al. 2021); imagery from NSF NEON. Labelled by one observer."
HUODITANG = (
    "Huoditang dead and sick trees (github.com/CHH-github), every third frame. CC BY 4.0. "
    "Labelled for a forestry student field course; healthy trees are not boxed."
)
ATHENS = "github.com/asvcode/not-so-random-forest. No licence stated. Labelled by that project's author."
ORCHARD = (
    "Big Mix Dataset v3 (universe.roboflow.com/tree-detection-h9dcy), stereo-camera frames. "
    "CC BY 4.0 as stated by its uploader. Labeller unknown."
)
# The larch tiles state no resolution. At this one their median crown is 3.6 m wide.
LARCH_GSD_M = 0.06
LARCH_CLASSES = "other\nhealthy\nlight_damage\nhigh_damage\n"
# The last tiles of each training stand validate, so that Jallasvag decides nothing.
LARCH_VALIDATION_TILES = 12
# The Huoditang frames state no resolution either. At this one their broadleaf crowns are about 8 m wide.
HUODITANG_GSD_M = 0.18

Labelled = tuple[Path, str]


def write(folder: Path, images: Iterable[Labelled], **description: float | str) -> None:
    for part in "images", "labels":
        (folder / part).mkdir(parents=True, exist_ok=True)
    for image, rows in images:
        shutil.copyfile(image, folder / "images" / image.name)
        (folder / "labels" / f"{image.stem}.txt").write_text(rows)
    (folder / "dataset.toml").write_text(tomlkit.dumps(description))


def as_published(image: Path) -> Labelled:
    return image, (image.parents[1] / "labels" / f"{image.stem}.txt").read_text()


def as_trees(image: Path) -> Labelled:
    rows = as_published(image)[1].splitlines()
    return image, "".join(f"0 {row.split(maxsplit=1)[1]}\n" for row in rows if row.strip())


def from_corners(image: Path, boxes: Iterable[Iterable[str]]) -> Labelled:
    with PIL.Image.open(image) as picture:
        width, height = picture.size
    rows = ""
    for box in boxes:
        left, top, right, bottom = map(float, box)
        x, y = (left + right) / 2 / width, (top + bottom) / 2 / height
        rows += f"0 {x:.6f} {y:.6f} {(right - left) / width:.6f} {(bottom - top) / height:.6f}\n"
    return image, rows


def table(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def from_deepforest(image: Path, rows: list[dict[str, str]]) -> Labelled:
    own = [row for row in rows if row["image_path"] == image.name]
    return from_corners(image, ([row[edge] for edge in ("xmin", "ymin", "xmax", "ymax")] for row in own))


def larch(data: Path, work: Path) -> None:
    parts: dict[str, list[Labelled]] = {"train": [], "val": [], "jallasvag": []}
    for stand in "B01", "B03", "B04", "B05":
        tiles = [as_published(image) for image in sorted(data.glob(f"images/{stand}_*.jpg"))]
        if stand == "B03":
            parts["jallasvag"] = tiles
        else:
            # A tile of forest with no boxes was never labelled.
            tiles = [tile for tile in tiles if tile[1].strip()]
            parts["train"] += tiles[:-LARCH_VALIDATION_TILES]
            parts["val"] += tiles[-LARCH_VALIDATION_TILES:]
    for name, tiles in parts.items():
        write(work / f"larch-{name}", tiles, gsd_m=LARCH_GSD_M, credit=LARCH)
        (work / f"larch-{name}/classes.txt").write_text(LARCH_CLASSES)


def aerial(data: Path, work: Path) -> None:
    larch(data / "larch-casebearer", work)
    frames = map(as_trees, sorted((data / "huoditang-dead-sick/images").glob("*.jpg"))[::3])
    write(
        work / "huoditang", frames, gsd_m=HUODITANG_GSD_M, background_weight=0, repeat=0.4, credit=HUODITANG
    )

    campo = data / "campo-grande-urban-trees"
    for split in "train", "val", "test":
        images = [campo / "images" / name for name in (campo / f"splits/0/{split}.txt").read_text().split()]
        rows = [(campo / "boxes" / f"{image.stem}.txt").read_text().splitlines() for image in images]
        tiles = [
            from_corners(image, map(str.split, boxes)) for image, boxes in zip(images, rows, strict=True)
        ]
        write(work / f"campo-grande-{split}", tiles, gsd_m=0.1, repeat=2.5, credit=CAMPO_GRANDE)

    neon = data / "neon-tree-benchmark-subset"
    tile = from_deepforest(next(neon.glob("extra/*YELL*.jpg")), table(neon / "extra/annotations.csv"))
    write(work / "yellowstone", [tile], gsd_m=0.1, repeat=8, credit=YELLOWSTONE)
    annotations = table(neon / "annotations.csv")
    plots = [from_deepforest(image, annotations) for image in sorted((neon / "images").iterdir())]
    write(work / "neon-test", plots, gsd_m=0.1, credit=NEON)


def street(data: Path, work: Path) -> None:
    athens = data / "athens-street-trees"
    for split in "train", "val", "test":
        names = [row["image"] for row in table(athens / "index.csv") if row["split"] == split]
        frames = [as_trees(athens / "images" / name) for name in names]
        write(work / f"athens-{split}", frames, background_weight=0.6, credit=ATHENS)
    frames = [as_trees(image) for image in sorted((data / "orchard-track-trees/images").glob("*.jpg"))]
    write(work / "orchard", frames, background_weight=0.6, repeat=0.5, credit=ORCHARD)


if __name__ == "__main__":
    data_folder, work_folder = map(Path, sys.argv[1:])
    aerial(data_folder / "aerial", work_folder)
    street(data_folder / "street", work_folder)
