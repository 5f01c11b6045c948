"""`treescout review`."""

import sys
import time
from pathlib import Path

import click

from edge.threads import stop_requests
from treescout.commands import options

WAKE_S = 0.2


@click.command()
@click.argument("log", type=options.FILE)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, any that is free.")
@click.option("--open/--no-open", "launch", default=True, help="Open the page in the browser.")
def review(log: Path, port: int, launch: bool) -> None:
    """Confirm, reject or regrade a log's trees by keyboard, on a local page."""
    from office.review import ReviewQueue, reviewing

    queue = ReviewQueue(log)
    with stop_requests() as stop, reviewing(queue, port) as address:
        click.echo(address)
        click.echo("Each key is saved to the log at once. Press Ctrl-C here to end.", err=True)
        if launch and sys.stderr.isatty():
            click.launch(address)
        while not stop.is_set():
            time.sleep(WAKE_S)
    click.echo(f"{queue.reviewed:,} trees in {log} are reviewed.", err=True)
