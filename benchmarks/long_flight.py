"""Prints the mapping cost a photo and the memory, early and late in one long flight. Not for Windows.

python -m benchmarks.long_flight [--photos N]

The photos are small and synthetic, and their boxes are given, so only the growth of these figures counts.
"""

import resource
import tempfile
import time
from pathlib import Path

import click

from benchmarks.scenes import check_target, exit_if_missed
from edge.log.writer import SurveyPlan, writing_survey
from edge.settings import Settings
from tests.parkland import LABELS, Flight, strips

STRIP_PHOTOS, STRETCHES = 50, 5


def report(what: str, photos: int, seconds: float) -> None:
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    click.echo(f"| {what} | {seconds * 1000 / photos:.1f} | {megabytes:.0f} MB |")


@click.command()
@click.option("--photos", default=5000)
def main(photos: int) -> None:
    flight, stretch = Flight(strips(photos // STRIP_PHOTOS, STRIP_PHOTOS)), photos // STRETCHES
    plan, spent_s = SurveyPlan("long", "park", "aerial", LABELS, Settings(), {}), 0.0
    stretches_s: list[float] = []
    click.echo("| Stage | ms a photo | Peak memory |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, writing_survey(Path(folder, "long.db"), plan) as writer:
        for done, frame in enumerate(flight.frames(), 1):
            started = time.process_time()
            writer.add(*frame)
            writer.commit_if_due()
            spent_s += time.process_time() - started
            if done % stretch == 0:
                report(f"Photos up to {done:,}", stretch, spent_s)
                stretches_s.append(spent_s)
                spent_s = 0.0
        started = time.process_time()
        trees = writer.finish(0).new_trees
        report(f"On landing, for {trees:,} trees", photos, time.process_time() - started)
    check_target("the last stretch's time over the first's", stretches_s[-1] / stretches_s[0], most=1.3)
    exit_if_missed()


if __name__ == "__main__":
    main()
