"""Prints the figures of the aerial health model's card:  python benchmarks/health.py DATA [MODEL]

DATA holds the `aerial/` data sets. Every crown is rated once, from its labelled box, on one thread.
"""

import csv
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from edge.arrays import Floats, Image, Ints
from edge.inference.health import HealthRater
from edge.inference.manifest import GRADES, Precision
from edge.inference.models import Model, find_model

LARCH_CLASSES = ["other", "healthy", "light_damage", "high_damage"]
# The far end of what a survey gives: 12 cm a pixel, compressed, with box edges off by this share.
COARSE_SCALE, COARSE_JPEG_QUALITY, COARSE_BOX_ERROR = 0.5, 75, 0.08
# Thinner boxes are slivers at a tile's edge.
SMALLEST_SIDE_PX = 4
CONFIDENCE_BINS = 10
TIMED_CROWNS, TIMED_RUNS = 3000, 5


@dataclass(frozen=True)
class Photo:
    image: Image
    xyxy: Floats
    labels: list[str]


def jallasvag(aerial: Path) -> Iterator[Photo]:
    folder = aerial / "larch-casebearer"
    for path in sorted((folder / "labels").glob("B03_*.txt")):
        image = cv2.imread(str(folder / "images" / f"{path.stem}.jpg"))
        rows = np.array(path.read_text().split(), float).reshape(-1, 5)
        centre, half = rows[:, 1:3], rows[:, 3:] / 2
        xyxy = np.c_[centre - half, centre + half] * np.tile(image.shape[1::-1], 2)
        yield Photo(image, xyxy, [LARCH_CLASSES[int(number)] for number in rows[:, 0]])


def coarsened(photos: list[Photo]) -> Iterator[Photo]:
    random = np.random.default_rng(0)
    for photo in photos:
        small = cv2.resize(photo.image, None, fx=COARSE_SCALE, fy=COARSE_SCALE, interpolation=cv2.INTER_AREA)
        jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, COARSE_JPEG_QUALITY])[1]
        sides = np.tile(photo.xyxy[:, 2:] - photo.xyxy[:, :2], 2)
        loose = photo.xyxy + random.normal(0, COARSE_BOX_ERROR * sides)
        yield Photo(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), loose * COARSE_SCALE, photo.labels)


def neon_test(aerial: Path) -> Iterator[Photo]:
    for path in sorted((aerial / "neon-alive-dead-crops/test").glob("*/*.jpg")):
        image = cv2.imread(str(path))
        yield Photo(image, np.array([[0, 0, *image.shape[1::-1]]]), [path.parent.name])


def soap_061(aerial: Path) -> Iterator[Photo]:
    folder, name = aerial / "neon-tree-benchmark-subset/extra", "SOAP_061.jpg"
    with (folder / "annotations.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["image_path"] == name]
    xyxy = np.array([[row[edge] for edge in ("xmin", "ymin", "xmax", "ymax")] for row in rows], float)
    yield Photo(cv2.imread(str(folder / name)), xyxy, [row["label"] for row in rows])


def campo_grande_test(aerial: Path) -> Iterator[Photo]:
    folder = aerial / "campo-grande-urban-trees"
    for file in map(Path, (folder / "splits/0/test.txt").read_text().split()):
        xyxy = np.array((folder / "boxes" / f"{file.stem}.txt").read_text().split(), float).reshape(-1, 4)
        xyxy = xyxy[(xyxy[:, 2:] - xyxy[:, :2]).min(axis=1) >= SMALLEST_SIDE_PX]
        yield Photo(cv2.imread(str(folder / "images" / file)), xyxy, ["tree"] * len(xyxy))


class Ratings:
    """A set's crowns. A crown's grade is the one whose classes have the most probability together."""

    def __init__(self, rater: HealthRater, photos: list[Photo]) -> None:
        by_class = np.concatenate([rater(photo.image, photo.xyxy) for photo in photos])
        by_grade = by_class @ [[label.health == grade for grade in GRADES] for label in rater.spec.labels]
        self.truth = np.array([label for photo in photos for label in photo.labels])
        self.name = np.array([label.name for label in rater.spec.labels])[by_class.argmax(axis=1)]
        self.grade = np.array(GRADES)[by_grade.argmax(axis=1)]
        self.confidence = by_grade.max(axis=1)

    def counts(self) -> dict[str, str]:
        return {
            f"{label}, rated {' / '.join(GRADES)}": " / ".join(
                str((self.grade[self.truth == label] == grade).sum()) for grade in GRADES
            )
            for label in np.unique(self.truth)
        }


def larch_figures(ratings: Ratings) -> dict[str, str]:
    rated, healthy = ratings.truth != "other", ratings.truth == "healthy"
    right = ratings.grade == np.where(healthy, "healthy", "damaged")
    bins: Ints = (ratings.confidence[rated] * CONFIDENCE_BINS).astype(int).clip(max=CONFIDENCE_BINS - 1)
    gaps = np.bincount(bins, ratings.confidence[rated] - right[rated])
    shares = {
        f"grade right, {rated.sum():,} larches": right[rated].mean(),
        "recall of grade healthy": right[healthy].mean(),
        "recall of grade damaged": right[rated & ~healthy].mean(),
        "recall of class light_damage": (
            ratings.name[ratings.truth == "light_damage"] == "light_damage"
        ).mean(),
        "recall of class high_damage": (ratings.name[ratings.truth == "high_damage"] == "high_damage").mean(),
        "expected calibration error": abs(gaps).sum() / rated.sum(),
        f"rated healthy, {(~rated).sum()} other trees": (ratings.grade[~rated] == "healthy").mean(),
    }
    return {name: f"{share:.3f}" for name, share in shares.items()}


def seconds_to_rate(rater: HealthRater, photo: Photo) -> float:
    xyxy, times = np.resize(photo.xyxy, (TIMED_CROWNS, 4)), []
    for _ in range(TIMED_RUNS):
        start = time.process_time()
        rater(photo.image, xyxy)
        times.append(time.process_time() - start)
    return min(times)


def measure(model: Model, precision: Precision, aerial: Path) -> dict[str, str]:
    spec = model.manifest.health
    spec = spec.model_copy(update={"variants": {precision: spec.variants[precision]}})
    rater = HealthRater(replace(model, manifest=model.manifest.model_copy(update={"health": spec})), "cpu")
    larches = list(jallasvag(aerial))
    sets = {
        "Jallasvag": larch_figures(Ratings(rater, larches)),
        "Jallasvag, coarse": larch_figures(Ratings(rater, list(coarsened(larches)))),
        "NEON test": Ratings(rater, list(neon_test(aerial))).counts(),
        "SOAP_061": Ratings(rater, list(soap_061(aerial))).counts(),
        "Campo Grande test": Ratings(rater, list(campo_grande_test(aerial))).counts(),
        "Speed": {f"CPU seconds for {TIMED_CROWNS:,} crowns": f"{seconds_to_rate(rater, larches[0]):.2f}"},
    }
    return {f"{name} | {row}": value for name, rows in sets.items() for row, value in rows.items()}


def main(data: str, model: str = "aerial") -> None:
    cv2.setNumThreads(1)
    fp32, int8 = (
        measure(find_model(model), precision, Path(data, "aerial")) for precision in ("fp32", "int8")
    )
    print("| Set | Figure | FP32 | INT8 |\n|---|---|---|---|")
    for row in fp32:
        print(f"| {row} | {fp32[row]} | {int8[row]} |")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
