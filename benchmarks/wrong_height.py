"""Checks that `detect` does not depend on a stated height:  python benchmarks/wrong_height.py SHARED [MODEL]

Photos of the real flights are copied with their height above take-off three times too large and too small.
The figure is F1 between the boxes of a copy and of its original, at an overlap of 0.5.
"""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

import treescout
from edge.arrays import Floats
from edge.inference.detections import intersection_over_union

FLIGHTS = ("brighton-beach", "jwcate-park", "tuniu-rtk-oblique")
PHOTOS, TARGET = 4, 0.8
HEIGHT = re.compile(rb"(?:(?<=RelativeAltitude=.)|(?<=RelativeAltitude>))[-+.0-9]+")


def with_height(jpeg: bytes, factor: float) -> bytes:
    """The new number is as long as the old, so the file's structure stays the same."""
    changed, count = HEIGHT.subn(lambda old: (b"%+.9f" % (float(old[0]) * factor))[: len(old[0])], jpeg)
    assert count, "the photo states no height"
    return changed


def boxes(jpeg: bytes, model: str) -> Floats:
    with tempfile.TemporaryDirectory() as work:
        (photo := Path(work, "photo.jpg")).write_bytes(jpeg)
        found = treescout.detect(photo, model=model, out=Path(work, "boxes.csv")).boxes
    return np.reshape([(box.xmin, box.ymin, box.xmax, box.ymax) for box in found], (-1, 4))


def main(shared: str, model: str = "aerial") -> None:
    totals = np.zeros(2)
    for flight in FLIGHTS:
        paths, counts = sorted(Path(shared, f"data/aerial/flight-{flight}/images").iterdir()), np.zeros(2)
        for path in paths[:: max(len(paths) // PHOTOS, 1)][:PHOTOS]:
            right, *wrong = (boxes(with_height(path.read_bytes(), each), model) for each in (1, 3, 1 / 3))
            for other in wrong:
                same = intersection_over_union(right, other) >= 0.5
                counts += 2 * same[linear_sum_assignment(~same)].sum(), len(right) + len(other)
        print(f"{flight}: F1 {counts[0] / counts[1]:.3f}")
        totals += counts
    print(f"All: F1 {totals[0] / totals[1]:.3f}")
    sys.exit(int(totals[0] / totals[1] < TARGET))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
