"""`treescout run`."""

from signal import SIGTERM
from typing import Any

import click

import treescout
from edge.threads import stop_requests
from treescout.commands import options
from treescout.commands.reporting import print_summary, progress_bar


@click.command()
@click.argument("source", required=False)
@click.option(
    "--telemetry",
    metavar="FILE|ADDRESS",
    help="A track, flight log or table of positions, if it is not found by itself; "
    "or gpsd://HOST:PORT or mavlink:ADDRESS.",
)
@options.of_a_survey
@click.option("--area", type=options.FILE, help="GIS polygons: log only the trees inside them.")
@click.option(
    "--date", metavar="YYYY-MM-DD", help="The day that an orthomosaic was flown. By default from its tags."
)
@click.option("--bands", metavar="R,G,B", help="An orthomosaic's red, green and blue bands, such as 3,2,1.")
@click.option("--crs", metavar="CRS", help="An orthomosaic's coordinate system, such as EPSG:32633.")
@click.option(
    "--time-lapse", type=float, metavar="FACTOR", help="How many times faster than life a video plays."
)
@click.option(
    "--time-zone", type=float, metavar="HOURS", help="How far the clock that states no zone is ahead of UTC."
)
@click.option("--config", type=options.FILE, help="A unit.toml. Options override it.")
def run(**chosen: Any) -> None:
    """Survey a recording or live cameras into a log of trees.

    SOURCE is a video, a folder of photos, a whole card or an orthomosaic; or rtsp://…, /dev/video0,
    gst:PIPELINE or watch:FOLDER. A live survey runs until Ctrl-C or SIGTERM.
    """
    with stop_requests(SIGTERM), progress_bar() as progress:
        summary = treescout.run(**options.typed(chosen), progress=progress)
    print_summary(summary)
