"""Prints how well simulated surveys merge and compare, as Markdown.

python benchmarks/merge_compare.py SHARED
"""

import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import click
import numpy as np
from pyproj import Proj
from scenes import SHARED, check_target, exit_if_missed, print_header, print_row, score, script
from scipy.spatial import cKDTree

import treescout
from office.compare.surveys import detect_changes
from office.merge import merge

YEAR_S = 365 * 86400
CHANGED = 0.05  # the share of trees for each of felled, new, worsened and recovered
SECOND_COVERS = 0.7  # of the first survey's frames
REACH_M = {"flight": 2, "drive": 3}
NOISY = {"box_noise": 0.1, "widest_at": 0.4, "drift_pace": 3}
LATE_S = 1.2  # by which a clock is wrong, which is 12 m of street
LEAST_PRECISION = 0.95  # of a drive's `gone` and `new`
KINDS = ("worse", "better", "new", "gone")


def part(scene: Any, frames: slice) -> Any:
    start, stop, _ = frames.indices(len(scene.times))
    boxes = scene.boxes[(scene.boxes[:, 0] >= start) & (scene.boxes[:, 0] < stop)].copy()
    boxes[:, 0] -= start
    poses = {name: getattr(scene, name)[frames].copy() for name in ("times", "true", "logged")}
    return replace(scene, boxes=boxes, **poses)


def located(simulate: ModuleType, scene: Any, seed: int, folder: Path) -> Path:
    if not (folder / "log.db").exists():
        simulate.write(scene, seed, folder)
        treescout.locate(folder / "sightings.csv", folder / "log.db", camera=folder / "camera.toml")
    return folder / "log.db"


def split(shared: Path, kind: str, seed: int, folder: Path) -> dict[int, dict[str, float]]:
    """The scores, by the offset that is put between the halves."""
    simulate = script(shared, "simulate")
    scene = simulate.build(kind, seed, simulate.Conditions())
    simulate.write(scene, seed, folder)
    middle = len(scene.times) // 2 if kind == "flight" else len(scene.times) * 3 // 4
    halves = part(scene, slice(middle)), part(scene, slice(middle, None))
    figures = {}
    for offset_m in (0, 6):
        logs = []
        for side, half in zip((-1, 1), halves, strict=True):
            moved = replace(half, logged=half.logged + side * offset_m / 2 * np.array([0.6, 0.8, 0, 0, 0, 0]))
            logs.append(located(simulate, moved, seed, folder / f"half{side}-{offset_m}"))
        (merged := folder / f"merged{offset_m}.db").unlink(missing_ok=True)
        merge(logs, merged)
        figures[offset_m] = score(shared, folder / "truth.csv", merged, REACH_M[kind])
    return figures


def two_years(simulate: ModuleType, kind: str, seed: int, **faults: float) -> tuple[Any, Any, Any, Any]:
    """The two scenes, all the trees, and their fates. The second has its own faults, and is shorter."""
    conditions, rng = simulate.Conditions(**faults), np.random.default_rng([seed, 7])
    whole = simulate.build(kind, seed, conditions)
    trees, draw = whole.trees, rng.random(len(whole.trees)) // CHANGED
    fate, grade = np.full(len(trees), "unchanged", object), trees[:, 5]
    fate[draw == 0], fate[draw == 1] = "gone", "new"
    fate[(draw == 2) & (grade < 2)], fate[(draw >= 15) & (grade == 1)] = "worse", "better"
    first = replace(whole, trees=trees[fate != "new"])
    grown = trees.copy()
    grown[:, 5] += (fate == "worse").astype(int) - (fate == "better")
    other = simulate.build(kind, seed + 1000, conditions)
    count = min(int(SECOND_COVERS * len(whole.times)), len(other.times))
    logged = whole.logged[:count].copy()
    logged[:, :4] = whole.true[:count, :4]
    if kind == "flight":  # straight down, the true yaw is mixed with the roll
        logged[:, 3] = whole.logged[:count, 3]
    else:
        logged[:, 3] += (other.logged - other.true)[:count, 3]
    logged[:, :3] += (other.logged - other.true)[:count, :3]
    second = replace(
        whole,
        trees=grown[fate != "gone"],
        times=whole.times[:count] + YEAR_S,
        true=whole.true[:count],
        logged=logged,
    )
    for scene in (first, second):
        simulate.look(rng, scene, conditions)
    return first, second, trees, fate


def in_view(simulate: ModuleType, scene: Any, trees: Any) -> Any:
    """How many frames had each tree's crown in the picture, and near enough to report."""
    crowns = np.column_stack([trees[:, :2], trees[:, 2] + 0.75 * trees[:, 3]])
    frames = np.zeros(len(trees), int)
    for pose in scene.true:
        seen = (crowns - pose[:3]) @ simulate.axes(*pose[3:]).T
        inside = (abs(seen[:, :2]) * scene.focal < seen[:, 2:] * scene.size / 2).all(1)
        frames += inside & (scene.kind == "flight" or np.linalg.norm(seen, axis=1) < 35)
    return frames


def change(shared: Path, kind: str, seed: int, folder: Path, **faults: float) -> Counter[str]:
    """A change is due if both surveys had its place in three frames. Any change reported must be true."""
    simulate = script(shared, "simulate")
    first, second, trees, fate = two_years(simulate, kind, seed, **faults)
    points, _ = detect_changes(
        *(located(simulate, each, seed, folder / f"year{n}") for n, each in enumerate((first, second)))
    )
    latitude, longitude = simulate.PLACES[seed % len(simulate.PLACES)]
    plane = Proj(proj="aeqd", lat_0=latitude, lon_0=longitude, ellps="WGS84")
    distance, nearest = cKDTree(trees[:, :2]).query(np.column_stack(plane(*points.positions.T[::-1])))
    looks = [in_view(simulate, scene, trees) for scene in (first, second)]
    due, said, counts = (looks[0] >= 3) & (looks[1] >= 3), points.columns["change"], Counter[str]()
    for each in KINDS:
        right = np.unique(nearest[(said == each) & (fate[nearest] == each) & (distance < REACH_M[kind] + 1)])
        counts.update({f"{each} said": sum(said == each), f"{each} right": len(right)})
        counts.update({f"{each} due": sum(due & (fate == each)), f"{each} found": sum(due[right])})
    counts["outside"], counts["outside gone"] = (
        sum(looks[1] == 0),
        sum((said == "gone") & (looks[1][nearest] == 0)),
    )
    return counts


def late_clock(shared: Path, kind: str, seed: int, folder: Path) -> Counter[str]:
    """The changes between a drive and itself a year later, with every pose logged too late."""
    simulate = script(shared, "simulate")
    first = two_years(simulate, kind, seed)[0]
    logged = first.logged.copy()
    logged[:, 3] = np.unwrap(logged[:, 3], period=360)
    logged = np.transpose([np.interp(first.times + LATE_S, first.times, each) for each in logged.T])
    late = replace(first, times=first.times + YEAR_S, logged=logged)
    points, _ = detect_changes(
        located(simulate, first, seed, folder / "year0"), located(simulate, late, seed, folder / "late")
    )
    return Counter(points.counts)


@click.command()
@SHARED
@click.option("--first-seed", default=101, help="Seeds 1 to 20 are kept for tuning.")
@click.option("--seeds", default=10)
@click.option("--keep", type=click.Path(path_type=Path), help="A folder in which to keep and reuse the logs.")
def main(shared: Path, first_seed: int, seeds: int, keep: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        cases = {
            kind: [
                (shared, kind, seed, (keep or Path(scratch)) / f"{kind}{seed}")
                for seed in range(first_seed, first_seed + seeds)
            ]
            for kind in REACH_M
        }
        print_header("Split in two", "Offset between the halves", "Mean F1", "Worst F1", "Trees")
        for kind, runs in cases.items():
            figures = [split(*run) for run in runs]
            for offset in figures[0]:
                f1, trees = (np.array([each[offset][key] for each in figures]) for key in ("f1", "logged"))
                print_row(kind, f"{offset} m", f"{f1.mean():.3f}", f"{f1.min():.3f}", f"{trees.sum():.0f}")
                if kind == "flight":
                    check_target(f"F1 of a flight's halves {offset} m apart", f1.mean(), least=0.95)
        print_header("Two surveys", "Change", "Due", "Precision", "Recall")
        changes = {kind: [change(*run) for run in runs] for kind, runs in cases.items()}
        changes["noisy drive"] = [change(*run[:3], run[3] / "noisy", **NOISY) for run in cases["drive"]]
        for kind, counts in changes.items():
            total = sum(counts, Counter[str]())
            for each in KINDS:
                said, right, due, found = (total[f"{each} {n}"] for n in ("said", "right", "due", "found"))
                print_row(kind, each, due, f"{right / max(said, 1):.3f}", f"{found / max(due, 1):.3f}")
                worse = min(right / max(said, 1), found / max(due, 1))
                if kind in cases:
                    check_target(f"The worse of precision and recall for a {kind}'s {each}", worse, least=0.9)
                if "drive" in kind and each in ("gone", "new"):
                    check_target(
                        f"Precision for a {kind}'s {each}", right / max(said, 1), least=LEAST_PRECISION
                    )
            print_row(
                kind, "outside the second survey", total["outside"], f"{total['outside gone']} gone", ""
            )
        total = sum((late_clock(*run) for run in cases["drive"]), Counter[str]())
        click.echo(f"\nDrives against themselves with the clock {LATE_S} s late: {dict(total)}")
    exit_if_missed()


if __name__ == "__main__":
    main()
