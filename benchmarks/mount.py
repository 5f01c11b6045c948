"""Prints how well `calibrate mount` recovers a mount and a late clock put into simulated surveys.

python benchmarks/mount.py SHARED
"""

import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
from scenes import SHARED, print_header, print_row, score, script
from scipy.spatial.transform import Rotation

import treescout
from calibration.mount import calibrate_mount
from edge.geometry.camera import Mount
from edge.geometry.rotations import mount_angles, world_from_camera, yaw_pitch_roll

INJECTED = Mount(yaw=3, pitch=-3, roll=3, clock_offset=0.3)


def spoil(scene: Any) -> tuple[float, float, float]:
    """Returns the mean angles from the logged poses to the true ones, the simulator's own tilt included."""
    seconds, true = scene.times, scene.true
    yaw_deg = np.unwrap(true[:, 3], period=360)
    if scene.kind == "flight":  # its strips are straight, and it leaps between them
        speed = np.hypot(*(true[1, :2] - true[0, :2])) / (seconds[1] - seconds[0])
        yaw = np.radians(scene.logged[:, 3])
        lag = np.column_stack([speed * np.sin(yaw), speed * np.cos(yaw), 0 * yaw]) * INJECTED.clock_offset
    else:
        columns = (*true[:, :2].T, yaw_deg)
        lag = np.column_stack(
            [each - np.interp(seconds - INJECTED.clock_offset, seconds, each) for each in columns]
        )
    mounts = []
    for logged, actual, late in zip(scene.logged, true, lag, strict=True):
        mounts.append(INJECTED.rotation @ world_from_camera(*logged[3:]).T @ world_from_camera(*actual[3:]))
        logged[[0, 1, 3]] -= late
        logged[3:] = yaw_pitch_roll(world_from_camera(*logged[3:]) @ INJECTED.rotation.T)
    return mount_angles(Rotation.from_matrix(mounts).mean().as_matrix())


@click.command()
@SHARED
@click.option("--first-seed", default=101)
@click.option("--seeds", default=3)
def main(shared: Path, first_seed: int, seeds: int) -> None:
    simulate = script(shared, "simulate")
    print_header("Survey", "Worst angle error", "Worst clock error", "Mean F1 before", "After")
    for kind, reach_m in (("drive", 3), ("flight", 2)):
        runs = []
        for seed in range(first_seed, first_seed + seeds):
            scene = simulate.build(kind, seed, simulate.Conditions(compass_bias_deg=0))
            angles = spoil(scene)
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                log, camera, truth = folder / "log.db", folder / "camera.toml", folder / "truth.csv"
                simulate.write(scene, seed, folder)
                treescout.locate(folder / "sightings.csv", log, camera=camera)
                before = score(shared, truth, log, reach_m)["f1"]
                mount = calibrate_mount(log, camera, None)[0].camera.mount
                treescout.locate(log, camera=camera)
                off_deg = abs(np.subtract((mount.yaw, mount.pitch, mount.roll), angles)).max()
                off_ms = abs(mount.clock_offset - INJECTED.clock_offset) * 1000
                runs.append((off_deg, off_ms, before, score(shared, truth, log, reach_m)["f1"]))
        (worst_deg, worst_ms, _, _), (_, _, before, after) = np.max(runs, 0), np.mean(runs, 0)
        print_row(kind, f"{worst_deg:.2f}°", f"{worst_ms:.0f} ms", f"{before:.2f}", f"{after:.2f}")


if __name__ == "__main__":
    main()
