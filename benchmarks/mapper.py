"""Prints the mapper's accuracy and speed on simulated sightings, beside the baseline's, as Markdown.

python benchmarks/mapper.py SHARED
"""

import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import numpy as np
from scenes import SHARED, check_target, exit_if_missed, print_header, print_row, score, script
from sparse_bearings import Conditions, write_scene

import treescout

CASES = [
    ("drive", {}, 0.92),
    ("drive", {"hidden_trunks": 0.8}, 0.88),
    ("drive", {"box_noise": 0.1, "widest_at": 0.4, "drift_pace": 3}, 0.90),
    ("panorama", {}, 0.94),
    ("flight", {}, 0.98),
    ("flight", {"hills_m": 20}, 0.95),
    ("flight", {"compass_bias_deg": 8}, 0.95),
    ("flight", {"photo_spacing_m": 28, "strip_spacing_m": 42}, 0.90),
    ("flight", {"gps_lag_s": 0.4, "box_noise": 0.1, "drift_pace": 3}, 0.95),
]
SPARSE_CASES: list[tuple[dict[str, Any], float]] = [
    ({}, 0.65),
    ({"found": 0.45}, 0.65),
    ({"gps_jitter_m": 0.8, "bearing_noise_deg": 2.5, "range_noise": 0.35}, 0.65),
]
POOLED = ("inside_stated_error", "median_stated_error_m", "median_error_m", "health_right")


def measure(shared: Path, scene: Path, reach_m: float, baseline: bool) -> dict[str, float]:
    camera = scene / "camera.toml" if (scene / "camera.toml").exists() else None
    with tempfile.TemporaryDirectory() as folder:
        log, started = Path(folder, "map.db"), time.process_time()
        summary = treescout.locate(scene / "sightings.csv", log, camera=camera)
        figures = {"ms": (time.process_time() - started) * 1000 / summary.frames_used, "baseline": np.nan}
        if baseline:
            treescout.locate(log, Path(folder, "baseline.db"), method="bearings")
            figures["baseline"] = score(shared, scene / "truth.csv", Path(folder, "baseline.db"), reach_m)[
                "f1"
            ]
        return figures | score(shared, scene / "truth.csv", log, reach_m)


def report(kind: str, conditions: Mapping[str, float], target: float, runs: list[dict[str, float]]) -> None:
    name = ", ".join([kind, *(f"{name}={value}" for name, value in conditions.items())])
    keys = "f1", "baseline", "ms", "inside_stated_error"
    f1, baseline, ms, inside = (np.array([run.get(key, 0) for run in runs]) for key in keys)
    beside = "" if np.isnan(baseline).any() else f"{baseline.mean():.2f}"
    scores = f"{target:.2f}", f"{f1.mean():.3f}", f"{f1.min():.3f}", beside
    print_row(name, *scores, f"{inside.mean():.0%}", f"{ms.mean():.1f}")
    check_target(f"The mean F1 of {name}", f1.mean(), least=target)


@click.command()
@SHARED
@click.option("--first-seed", default=101, help="Seeds 1 to 20 are kept for tuning.")
@click.option("--seeds", default=10)
@click.option("--flights/--no-flights", default=True)
def main(shared: Path, first_seed: int, seeds: int, flights: bool) -> None:
    simulate, everything = script(shared, "simulate"), []
    print_header("Survey", "Target", "Mean F1", "Worst F1", "Baseline F1", "Within `error_m`", "ms a frame")
    for kind, conditions, target in [case for case in CASES if flights or case[0] != "flight"]:
        runs = []
        for seed in range(first_seed, first_seed + seeds):
            with tempfile.TemporaryDirectory() as folder:
                simulate.write(
                    simulate.build(kind, seed, simulate.Conditions(**conditions)), seed, Path(folder)
                )
                runs.append(measure(shared, Path(folder), 2 if kind == "flight" else 3, kind != "flight"))
        report(kind, conditions, target, runs)
        everything += runs
    for conditions, target in SPARSE_CASES:
        runs = []
        for seed in range(first_seed, first_seed + seeds):
            with tempfile.TemporaryDirectory() as folder:
                write_scene(seed, Path(folder), Conditions(**conditions))
                runs.append(measure(shared, Path(folder), 2, baseline=True))
        report("sparse bearings", conditions, target, runs)
    report("Victoria Park", {}, 0.85, [measure(shared, shared / "scenes/victoria-park", 2, baseline=True)])
    weights = [run.get("logged", 0) for run in everything]
    for name in POOLED:
        values = [run.get(name, 0) for run in everything]
        click.echo(f"{name}: {np.average(values, weights=weights):.3f}")
    exit_if_missed()


if __name__ == "__main__":
    main()
