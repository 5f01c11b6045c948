"""`treescout locate`."""

from signal import SIGTERM
from typing import Any

import click

import treescout
from edge.threads import stop_requests
from treescout.commands import options
from treescout.commands.reporting import print_summary, progress_bar


@click.command()
@click.argument("source", type=options.FILE)
@click.option(
    "--log", type=options.FILE, help="By default survey.db for a CSV, and a log is solved in place."
)
@options.camera
@click.option(
    "--method",
    type=click.Choice(["map", "bearings"]),
    default="map",
    help="bearings is the three-station baseline, for comparison.",
)
@options.pitch
@options.facing
@options.terrain
def locate(**chosen: Any) -> None:
    """Place the trees of a Sightings CSV, or solve a log again."""
    with stop_requests(SIGTERM), progress_bar() as progress:
        summary = treescout.locate(**chosen, progress=progress)
    print_summary(summary)
