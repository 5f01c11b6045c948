"""Counts the sick crowns that `detect` flags:  python benchmarks/sick_crowns.py SHARED [MODEL [SENSITIVITY]]

It uses the one Huoditang flight that the aerial model did not learn from, as it was published.
"""

import csv
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import treescout

TEST_FLIGHT = "flight17"
SIDE_PX, LEAST_PX = 512, 24


def main(shared: str, model: str = "aerial", sensitivity: str = "normal") -> None:
    data = Path(shared) / "data/aerial/huoditang-dead-sick"
    rows = csv.DictReader((data / "index.csv").read_text().splitlines())
    names = [row["image"] for row in rows if row["flight"] == TEST_FLIGHT]
    with tempfile.TemporaryDirectory() as work:
        (photos := Path(work, "photos")).mkdir()
        for name in names:
            shutil.copy(data / f"images/{name}.jpg", photos)
        found = treescout.detect(photos, model=model, sensitivity=sensitivity, out=Path(work, "boxes.csv"))
    due = hits = strays = 0
    for name in names:
        labels = np.array((data / f"labels/{name}.txt").read_text().split(), float).reshape(-1, 5) * SIDE_PX
        sick = [
            box
            for box in found.boxes
            if box.image_path == f"{name}.jpg" and box.health in ("damaged", "dead")
        ]
        centres = np.reshape(
            [((box.xmin + box.xmax) / 2, (box.ymin + box.ymax) / 2) for box in sick], (-1, 1, 2)
        )
        inside = (abs(centres - labels[:, 1:3]) <= labels[:, 3:] / 2).all(2)
        large = labels[:, 3:].max(1) >= LEAST_PX
        due, hits = due + large.sum(), hits + inside.any(0)[large].sum()
        strays += (~inside.any(1)).sum()
    print(f"{hits} of {due} crowns of {LEAST_PX} px or more are flagged.")
    print(f"{strays} of {len(found.boxes)} boxes are flagged outside any labelled crown.")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
