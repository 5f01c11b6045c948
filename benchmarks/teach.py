"""How well `teach` learns from a few crops:  python benchmarks/teach.py MODEL EXAMPLES FOLDER...

Draws EXAMPLES crops of each class from each FOLDER, teaches them, and rates the folder's other crops.
Prints the mean of the classes' recalls, and its range over the draws.
"""

import sys
from pathlib import Path

import numpy as np

from edge.inference.health import HealthRater, References
from edge.inference.model_folder import find_model
from training.health.examples import EITHER, Examples, find_examples
from training.teaching import learn

DRAWS = 10


def mean_recalls(model: str, count: int, folder: Path) -> list[float]:
    found = find_model(model)
    rater, random = HealthRater(found, "cpu"), np.random.default_rng(0)
    share = rater.spec.crown_share
    crops = {
        each.name: each.crops(rater.spec.crop_px, share)
        for each in find_examples([folder])
        if EITHER not in each.name
    }
    crops = {name: each for name, each in crops.items() if len(each) > count}
    embeddings = [rater.embed(each) for each in crops.values()]
    grades = {name: "healthy" for name in crops if name == "Alive"}
    means = []
    for _ in range(DRAWS):
        drawn = [random.choice(len(each), count, replace=False) for each in embeddings]
        examples = [
            Examples(folder, name, each[chosen].copy, share)
            for (name, each), chosen in zip(crops.items(), drawn, strict=True)
        ]
        lesson = learn(examples, rater.embed, rater.spec, found.manifest.view, grades, {})
        references, labels = References(lesson.spec), lesson.spec.labels
        recalls = []
        for label, every, chosen in zip(lesson.taught, embeddings, drawn, strict=True):
            among = next(among for among, _ in references.groups if labels.index(label) in among)
            said = among[references(np.delete(every, chosen, 0))[:, among].argmax(1)]
            recalls.append((said == labels.index(label)).mean())
        means.append(float(np.mean(recalls)))
    return means


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    for name in sys.argv[3:]:
        recalls = mean_recalls(sys.argv[1], int(sys.argv[2]), Path(name))
        print(f"{name}: {np.mean(recalls):.2f} ({min(recalls):.2f} to {max(recalls):.2f})")
