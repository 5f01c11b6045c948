"""Prints the mapper's cost a frame and its memory, early and late in one very long survey. Not for Windows.

python benchmarks/long_survey.py SHARED drive|flight [--repeats N]
"""

import resource
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import click
from scenes import SHARED, print_header, print_row, script

from edge.geometry.camera import read_rig
from edge.inference.model_folder import Label
from edge.log.writer import SurveyPlan, writing_survey
from edge.settings import Settings
from edge.sources.sightings import read_sightings

REPEATS = {"drive": 75, "flight": 155}  # nearly 300 km; 200,000 trees
APART_DEG = {"drive": 0.05, "flight": 0.006}  # of longitude, so that each repeat covers new ground
SEED = 101


@click.command()
@SHARED
@click.argument("kind", type=click.Choice(list(REPEATS)))
@click.option("--repeats", type=int, help="How many simulated surveys are laid end to end.")
def main(shared: Path, kind: str, repeats: int | None) -> None:
    simulate, repeats = script(shared, "simulate"), repeats or REPEATS[kind]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        simulate.write(simulate.build(kind, SEED, simulate.Conditions()), SEED, folder)
        sightings = read_sightings(folder / "sightings.csv", read_rig(folder / "camera.toml"), Settings())
        plan = SurveyPlan(
            "long", folder, sightings.view, [Label(name=n) for n in sightings.labels], Settings(), {}
        )
        print_header("Frames so far", "ms a frame, lately", "Peak memory")
        with writing_survey(folder / "long.db", plan) as writer:
            for repeat in range(repeats):
                started = time.process_time()
                for frame, sighted in sightings:
                    longitude, time_s = (
                        frame.pose.longitude + repeat * APART_DEG[kind],
                        frame.pose.time_s + repeat * 600,
                    )
                    pose = replace(frame.pose, longitude=longitude, time_s=time_s)
                    writer.add(replace(frame, key=f"{repeat}{frame.key}", pose=pose), sighted)
                    writer.commit_if_due()
                if repeat in (0, 1, repeats // 10, repeats // 2, repeats - 1):
                    ms = (time.process_time() - started) * 1000 / len(sightings)
                    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
                    print_row(f"{writer.tally.used:,}", f"{ms:.1f}", f"{megabytes:.0f} MB")
            click.echo(f"{writer.finish(0).new_trees:,} trees")


if __name__ == "__main__":
    main()
