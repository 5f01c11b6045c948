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
NEON_SITES = (
    "Tree-Top-View v6 (Roboflow treedataset-clsqo), CC BY 4.0; imagery from NSF NEON. "
    "Labelled by that project's author."
)
OIL_PALM = "palm-tree-detection-v2 v8 (Roboflow seipppp), CC BY 4.0. Labelled by that project's author."
TREELESS = (
    "OpenDroneMap's copr (CC BY-SA 4.0) and caliterra (CC0, Dennis Baldwin), and Dfratila/REUProject "
    "(no licence stated). Model-labelled as treeless."
)
HUODITANG = (
    "Huoditang dead and sick trees (github.com/CHH-github). CC BY 4.0. "
    "Dead and sick crowns labelled for a forestry student field course."
)
ATHENS = "github.com/asvcode/not-so-random-forest. No licence stated. Labelled by that project's author."
ORCHARD = (
    "Big Mix Dataset v3 (universe.roboflow.com/tree-detection-h9dcy), stereo-camera frames. "
    "CC BY 4.0 as stated by its uploader. Labeller unknown."
)
PARK = (
    "tree-detection-ntf74 v6 (Roboflow yolo-for-tree-detection), CC BY 4.0. "
    "Labelled by that project's author."
)
# The larch tiles state no resolution. At this one their median crown is 3.6 m wide.
LARCH_GSD_M = 0.06
LARCH_CLASSES = "other\nhealthy\nlight_damage\nhigh_damage\n"
# The last tiles of each training stand validate, so that Jallasvag decides nothing.
LARCH_VALIDATION_TILES = 12
# The Huoditang frames state no resolution either. At this one their broadleaf crowns are about 8 m wide.
HUODITANG_GSD_M = 0.16
# They were published squeezed from 4:3 to a square.
HUODITANG_SIZE_PX = 683, 512
HUODITANG_TEST_FLIGHT = "flight17"
# A boreal, a pine and oak, a prairie and a mountain broadleaf site.
NEON_VALIDATION_SITES = {"BONA", "JERC", "KONZ", "MLBS"}
# Tiles that were turned by an angle have black corners over half that share of their area, in radians, and
# boxes that grew by about this share of the angle.
BOX_GROWTH_A_RADIAN = 0.85
OIL_PALM_VALIDATION_TILES = 3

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


def huoditang(data: Path, work: Path) -> None:
    for row in table(data / "index.csv"):
        folder = work / ("huoditang-test" if row["flight"] == HUODITANG_TEST_FLIGHT else "huoditang-train")
        image = data / "images" / f"{row['image']}.jpg"
        write(folder, [as_published(image)], gsd_m=HUODITANG_GSD_M, background_weight=0, credit=HUODITANG)
        (folder / "classes.txt").write_text("dead\nsick\n")
        with PIL.Image.open(image) as picture:
            picture = picture.resize(HUODITANG_SIZE_PX, PIL.Image.Resampling.BICUBIC)
            picture.save(folder / "images" / image.name, quality=95)


def neon_sites(data: Path, work: Path) -> None:
    for row in table(data / "index.csv"):
        image, rows = as_published(data / "images" / row["image"])
        growth = 1 + BOX_GROWTH_A_RADIAN * 2 * float(row["black_fraction"]) * int(row["augmented"])
        boxes = [[float(word) for word in line.split()[1:]] for line in rows.splitlines() if line.strip()]
        rows = "".join(f"0 {x} {y} {w / growth:.6f} {h / growth:.6f}\n" for x, y, w, h in boxes)
        name = "neon-sites-val" if row["site"] in NEON_VALIDATION_SITES else "neon-sites-train"
        write(work / name, [(image, rows)], gsd_m=0.114, background_weight=0.6, credit=NEON_SITES)


def aerial(data: Path, work: Path) -> None:
    larch(data / "larch-casebearer", work)
    huoditang(data / "huoditang-dead-sick", work)
    neon_sites(data / "neon-19-sites", work)

    palms = [as_trees(image) for image in sorted((data / "oil-palm/images").iterdir())]
    write(work / "oil-palm-val", palms[-OIL_PALM_VALIDATION_TILES:], gsd_m=0.11, credit=OIL_PALM)
    write(work / "oil-palm-train", palms[:-OIL_PALM_VALIDATION_TILES], gsd_m=0.11, credit=OIL_PALM)
    treeless = [(image, "") for image in sorted((data / "treeless/images").iterdir())]
    write(work / "treeless", treeless, gsd_m=0.07, credit=TREELESS)

    campo = data / "campo-grande-urban-trees"
    for split in "train", "val", "test":
        images = [campo / "images" / name for name in (campo / f"splits/0/{split}.txt").read_text().split()]
        rows = [(campo / "boxes" / f"{image.stem}.txt").read_text().splitlines() for image in images]
        tiles = [
            from_corners(image, map(str.split, boxes)) for image, boxes in zip(images, rows, strict=True)
        ]
        write(work / f"campo-grande-{split}", tiles, gsd_m=0.1, credit=CAMPO_GRANDE)

    neon = data / "neon-tree-benchmark-subset"
    tile = from_deepforest(next(neon.glob("extra/*YELL*.jpg")), table(neon / "extra/annotations.csv"))
    second = as_trees(next((data / "neon-yellowstone-2/images").iterdir()))
    write(work / "yellowstone", [tile, second], gsd_m=0.1, credit=YELLOWSTONE)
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
