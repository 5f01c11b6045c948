"""One demo from end to end: draw a survey, run the pipeline on its files, and compare with the truth."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edge.geometry.earth import offsets_m
from edge.survey.summary import Progress, Summary
from treescout.api import read_trees, run
from treescout.demo.drive import drive_scene
from treescout.demo.flight import flight_scene
from treescout.demo.map_picture import draw_map
from treescout.demo.outputs import fresh_picture
from treescout.demo.scene import ORIGIN, record
from treescout.demo.score import pair_trees

SCENES = {"flight": flight_scene, "drive": drive_scene}
SEED = 0


@dataclass(frozen=True)
class Trial:
    summary: Summary
    verdict: str
    """How many of the known trees were found and how far off, in a sentence or two."""
    picture: Path


def run_trial(kind: str, log: Path, progress: Progress | None = None) -> Trial:
    rng = np.random.default_rng(SEED)
    scene = SCENES[kind](rng)
    with tempfile.TemporaryDirectory(prefix="treescout-demo-") as folder:
        files = record(scene, rng, Path(folder))
        summary = run(
            files.photos, log=log, telemetry=files.telemetry, camera=files.camera, progress=progress
        )
    trees = read_trees(log)
    logged_m = offsets_m(ORIGIN, np.reshape([(tree.latitude, tree.longitude) for tree in trees], (-1, 2)))
    health = [tree.health for tree in trees]
    score = pair_trees(
        logged_m, np.array([(tree.east_m, tree.north_m) for tree in scene.trees]), scene.reach_m
    )

    verdict = f"Found {score.found} of {len(scene.trees)} known trees within {scene.reach_m:g} m"
    if score.found:
        verdict += f", a median {np.median(score.errors_m):.2f} m off"
    verdict += f"; {score.false} false."
    pairs = zip(score.logged, score.known, strict=True)
    right = [health[one] == scene.trees[other].health for one, other in pairs if health[one] != "unrated"]
    if right:
        verdict += f" Health is right for {sum(right)} of {len(right)}."

    title = f"TreeScout demo: a synthetic {kind}"
    picture = fresh_picture(log)
    with picture.open("xb") as file:
        draw_map(title, verdict, scene.positions_m[:, :2], scene.trees, logged_m, health).save(file, "PNG")
    return Trial(replace(summary, sidecars=()), verdict, picture)  # those files are gone again
