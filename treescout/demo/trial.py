"""One demo: draw a survey, run the pipeline on its files, and score the trees that it found."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edge.arrays import Floats
from edge.errors import InputError
from edge.files.atomic import free_name
from edge.geometry.geodesy import offsets_m
from edge.log.summary import Progress, Summary
from edge.mapping.registration import match_trees
from treescout.api import read_trees, run
from treescout.demo.map_picture import draw_map
from treescout.demo.scenes import ORIGIN, DemoScene, drive_scene, flight_scene, record

SCENES = {"flight": flight_scene, "drive": drive_scene}
SEED = 0


@dataclass(frozen=True)
class DemoResult:
    summary: Summary
    verdict: str
    """How many of the known trees were found and how far off, in a sentence or two."""
    picture: Path


def run_trial(kind: str, log: Path, progress: Progress | None = None) -> DemoResult:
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
    verdict = _verdict(scene, logged_m, health)

    title = f"TreeScout demo: a synthetic {kind}"
    picture = fresh_picture(log)
    with picture.open("xb") as file:
        draw_map(title, verdict, scene.positions_m[:, :2], scene.trees, logged_m, health).save(file, "PNG")
    return DemoResult(replace(summary, sidecars=()), verdict, picture)  # those files are gone again


def _verdict(scene: DemoScene, logged_m: Floats, health: Sequence[str]) -> str:
    known_m = np.array([(tree.east_m, tree.north_m) for tree in scene.trees])
    matches = match_trees(logged_m, known_m, scene.reach_m, optimal=True)
    verdict = f"Found {len(matches)} of {len(known_m)} known trees within {scene.reach_m:g} m"
    if len(matches):
        verdict += f", a median {np.median(matches.distance_m):.2f} m off"
    verdict += f"; {len(logged_m) - len(matches)} false."
    right = [
        health[logged] == scene.trees[known].health
        for logged, known in zip(matches.first, matches.second, strict=True)
        if health[logged] != "unrated"
    ]
    if right:
        verdict += f" Health is right for {sum(right)} of {len(right)}."
    return verdict


def fresh_log(kind: str, wanted: Path | None) -> Path:
    """A name that no file has, so that synthetic trees never reach a real survey's log."""
    if wanted is None:
        return free_name(Path(f"demo-{kind}.db"), also=".png")
    if os.path.lexists(wanted):
        raise InputError(wanted, "already exists, and the demo's synthetic trees go only into a new log")
    return wanted


def fresh_picture(log: Path) -> Path:
    return free_name(log.with_suffix(".png"), also=".png")
