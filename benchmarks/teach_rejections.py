"""What `teach` learns from rejected marks, and what that costs:  python benchmarks/teach_rejections.py DATA

At each treeless site, up to 20 of the patches that the aerial model calls sick in the first half of the
pictures are taught as rejected. Prints how many of those, of the false alarms in the other half, and of
NEON's dead test crowns are then flagged, with the rehearsal and without it.
"""

import sys
from itertools import groupby
from pathlib import Path

import numpy as np

from edge.arrays import Image, Mask
from edge.inference.health import HealthRater, References, crop_crowns
from edge.inference.model_folder import HealthSpec, find_model
from edge.inference.verdicts import NOT_A_TREE, verdicts
from export.teach import read_rehearsal
from training.datasets import list_images, read_picture
from training.health.examples import Examples, find_examples
from training.teaching import learn

PATCH_PX, MOST_REJECTED = 64, 20


def patches(path: Path, side_px: int) -> Image:
    picture = read_picture(path)
    corners = np.mgrid[: picture.shape[1] // PATCH_PX, : picture.shape[0] // PATCH_PX].reshape(2, -1).T
    return crop_crowns(picture, np.hstack([corners, corners + 1]) * PATCH_PX, side_px)


def main(data: Path) -> None:
    model = find_model("aerial")
    rater = HealthRater(model, "cpu")
    spec = rater.spec

    def flagged(crops: Image, by: HealthSpec = spec) -> Mask:
        return np.isin(verdicts(References(by)(rater.embed(crops)), by.labels).health, ("damaged", "dead"))

    neon = find_examples([data / "aerial/neon-alive-dead-crops/test"])
    dead = next(each for each in neon if each.name == "Dead").crops(spec.crop_px, 1)
    print(f"Untaught: {flagged(dead).mean():.0%} of {len(dead)} dead crowns")
    for site, group in groupby(list_images(data / "aerial/treeless/images"), lambda path: path.name[:5]):
        paths = list(group)
        halves = paths[: len(paths) // 2], paths[len(paths) // 2 :]
        first, second = (np.concatenate([patches(each, spec.crop_px) for each in half]) for half in halves)
        rejected, others = first[flagged(first)], second[flagged(second)]
        rejected = rejected[:: len(rejected) // MOST_REJECTED + 1]
        if not (len(rejected) and len(others)):
            continue
        examples = [Examples(data, NOT_A_TREE, rejected.copy, view="aerial")]
        for name, rehearsal in ("rehearsed", read_rehearsal(model, rater, [])), ("not rehearsed", None):
            taught = learn(examples, rater.embed, spec, "aerial", {}, {}, True, rehearsal).spec
            print(
                f"{site}, {name}: {flagged(rejected, taught).sum()} of {len(rejected)} rejected,",
                f"{flagged(others, taught).sum()} of {len(others)} other false alarms,",
                f"{flagged(dead, taught).mean():.0%} of the dead",
            )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
