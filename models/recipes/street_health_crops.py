"""Cut the street health network's real crops:  street_health_crops.py DATA WORK

DATA holds the `street/` data sets. WORK gets crops/PART/SITE/CLASS, for the parts train, val and test. Every
crop was model-labelled from contact sheets; street_health_labels.csv lists those that are not in full leaf.
"""

import sys
from collections.abc import Container, Iterator
from pathlib import Path

from aerial_health_crops import Crop, boxed, model_labels, write, yolo_tiles
from datasets import table
from street_parks import park_photos

# A narrower tree is a blur far down the street.
MIN_SIDE_PX = 24


def trees(folder: Path, source: str, frames: Container[str] | None = None) -> Iterator[Crop]:
    labels = model_labels(source, "street")
    for stem, image, _, xyxy in yolo_tiles(folder):
        if frames is None or stem in frames:
            for _, name, pixels in boxed(image, stem, xyxy, MIN_SIDE_PX):
                yield Crop(name, pixels, labels.get(name, "healthy"))


def park_trees(data: Path, part: str) -> Iterator[Crop]:
    for photo in park_photos(data, part):
        for line, name, pixels in boxed(photo.image, photo.name, photo.xyxy, MIN_SIDE_PX):
            yield Crop(name, pixels, photo.grades[line])


def main(data: Path, work: Path) -> None:
    athens, crops = data / "street/athens-street-trees", work / "crops"
    write(trees(data / "street/orchard-track-trees", "orchard"), {}, crops / "train/orchard")
    for part in "train", "val", "test":
        frames = {Path(row["image"]).stem for row in table(athens / "index.csv") if row["split"] == part}
        for site, found in ("athens", trees(athens, "athens", frames)), ("parks", park_trees(data, part)):
            # A tree that lies between two grades trains, but no answer about it is right or wrong.
            clear = (crop for crop in found if part == "train" or "+" not in str(crop.label))
            write(clear, {}, crops / part / site)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
